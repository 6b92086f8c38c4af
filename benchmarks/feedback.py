"""Closes the loop: simulated users see what the node serves and favour its top, and each hour's clicks are learnt.

python benchmarks/feedback.py [--clicks-alone] [--days 14] [--url URL]

The shop is the demo's generated one. After two weeks of clicks on BM25 and a first `retrain`, tastes change for some
queries: the product that is served tenth becomes the best, or the one that is served first becomes a poor one.
`--clicks-alone` logs neither positions nor the results that nobody clicked.
"""

import argparse
import contextlib
import csv
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from statistics import fmean

from costs.bench import heading, row
from dssm_plugin import LocalNode
from dssm_reranker import Connection, connect
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.demo.shop import generate_shop
from dssm_reranker.demo.simulation import PAGE, Engine, Row, Users, by_bm25, until_next_refresh, with_frequencies

_INDEX = "feedback"
_EARLIER_DAYS = 14
_CLIENTS = 10_000
_OTHER_SEARCHES_AN_HOUR = 50
_SEARCHES_AN_HOUR = (10, 2, 0.5)
_QUERIES_OF_EACH_KIND = 2
_USUAL_GRADES = (0.5, 2)
_BETTER_GRADE = 3
_WORSE_GRADE = 0.5
_OF_CLICKS_ALONE = ("client_id", "query", "timestamp", "doc_id")

_BETTER = "better, tenth"
_BETTER_BUT_UNLIKE = "better, tenth, lacks a word"
"""Its query names a colour that only four products have, so the tenth is far behind in BM25 and in the towers."""
_WORSE = "worse, first"


@dataclass
class Case:
    """A query, and the product whose rank is followed."""

    kind: str
    query: JudgedQuery
    product: str = ""
    ranks: list[int | None] = field(default_factory=list)
    """After each hour."""

    def change_tastes(self, engine: Engine) -> None:
        page = engine(self.query, "").ids
        self.product, grade = (page[0], _WORSE_GRADE) if self.kind == _WORSE else (page[PAGE - 1], _BETTER_GRADE)
        self.query = replace(self.query, grades={**self.query.grades, self.product: grade})

    def report(self) -> None:
        is_right = [(rank == 1) != (self.kind == _WORSE) for rank in self.ranks]
        hours = is_right.index(True) + 1 if any(is_right) else None
        since = f"{fmean(is_right[hours - 1 :]):.0%}" if hours else ""
        last_rank = self.ranks[-1] or f"over {PAGE}"
        row(self.kind, self.query.text, f"{self.query.frequency:g}", hours or "never", since, last_rank)


def choose_cases(dataset: Dataset) -> list[Case]:
    """Each is for another kind of thing, so that none borrows from another's clicks."""
    rng = random.Random(0)
    titles = {id: source["title"].split(" ", 2) for id, source in dataset.documents()}
    things = sorted({thing for _, _, thing in titles.values()})
    kinds = product((_BETTER, _BETTER_BUT_UNLIKE, _WORSE), _SEARCHES_AN_HOUR, range(_QUERIES_OF_EACH_KIND))
    cases = []
    for (kind, searches, _), thing in zip(kinds, things, strict=False):
        text = f"blue {thing}" if kind == _BETTER_BUT_UNLIKE else thing
        wanted = [id for id, (_, colour, its_thing) in titles.items() if text in (its_thing, f"{colour} {its_thing}")]
        grades = {id: rng.uniform(*_USUAL_GRADES) for id in wanted}
        cases.append(Case(kind, JudgedQuery(text, text, grades, searches)))
    return cases


def other_queries(dataset: Dataset, cases: Sequence[Case]) -> list[JudgedQuery]:
    taken = {case.query.text for case in cases}
    others = with_frequencies([one for one in read_judgments(dataset.judgments("train")) if one.text not in taken])
    return [replace(query, frequency=query.frequency * _OTHER_SEARCHES_AN_HOUR) for query in others]


def append(log: Path, rows: Iterable[Row], *, clicks_alone: bool) -> None:
    is_new = not log.exists()
    with log.open("a", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _OF_CLICKS_ALONE if clicks_alone else Row._fields, extrasaction="ignore")
        if is_new:
            writer.writeheader()
        writer.writerows(one._asdict() for one in rows if one.clicked or not clicks_alone)


def measure(connection: Connection, folder: Path, days: int, *, clicks_alone: bool) -> None:
    cluster, log, config = connection.cluster, folder / "clicks.csv", folder / "dssm.toml"
    dataset = generate_shop(folder / "dataset")
    dataset.load(cluster, _INDEX)
    cases = choose_cases(dataset)
    others = other_queries(dataset, cases)
    queries = [*(case.query for case in cases), *others]
    searches_an_hour = round(sum(query.frequency for query in queries))
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days)

    earlier = Users(_CLIENTS, searches_an_hour * 24 * _EARLIER_DAYS)
    engine = by_bm25(cluster, _INDEX, dataset.template, queries)
    append(log, earlier.rows(queries, engine, _EARLIER_DAYS, start), clicks_alone=clicks_alone)
    connection.init(config, index=_INDEX, query=dataset.folder / "query.json", fields=dataset.fields, logs=log)
    first = connection.retrain(config)
    if not (first.promoted and first.trained):
        raise SystemExit(first.reason)
    signals = ", ".join(f"{name} {value:.2g}" for name, value in first.trained.signals.items())
    print(f"Weight {first.trained.weight:g}, with the signals {signals}.", flush=True)

    engine = until_next_refresh(cluster, _INDEX, dataset.template)
    for case in cases:
        case.change_tastes(engine)
    queries = [*(case.query for case in cases), *others]
    outcomes: Counter[str] = Counter()
    for hour in range(1, 24 * days + 1):
        users = Users(_CLIENTS, searches_an_hour, seed=hour)
        append(log, users.rows(queries, engine, 1 / 24, start + timedelta(hours=hour)), clicks_alone=clicks_alone)
        result = connection.retrain(config)
        outcomes.update({"hours": 1, "refused": result.refused, "with clicks left out": bool(result.left_out)})
        outcomes.update({"bursts": len(result.bursts), "trainings": result.kind == "training"})
        engine = until_next_refresh(cluster, _INDEX, dataset.template)
        for case in cases:
            case.ranks.append(engine(case.query, "").rank_of(case.product))
    report(cases, outcomes)


def report(cases: Sequence[Case], outcomes: Mapping[str, int]) -> None:
    heading("product", "query", "searches an hour", "hours until it leads, or drops", "so since", "last rank")
    for case in cases:
        case.report()
    heading(*outcomes)
    row(*outcomes.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks-alone", action="store_true")
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--url", help=f"A node with the plugin and no index {_INDEX}, in place of a new one.")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode()).url
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure(connect(url), folder, options.days, clicks_alone=options.clicks_alone)


if __name__ == "__main__":
    main()
