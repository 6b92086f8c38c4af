"""Simulated users, who click what judgments say is relevant, if they look that far down."""

import csv
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.deployment.target import Target
from dssm_reranker.query.template import QueryTemplate

PAGE = 10
_ZIPF_EXPONENT = 0.8
_CLICK_BY_MISTAKE = 0.03
_CLICK_ON_THE_BEST = 0.7
"""The chance of a click on a result that was examined: one that is not relevant, and one of the top grade."""
_BUYS = 0.1
"""Of the clicks on a result of the top grade, the share that end in a purchase."""


@dataclass(frozen=True)
class Page:
    """The results that one search showed."""

    ids: Sequence[str]
    arm: str = ""
    teams: Sequence[str] = ()

    def rank_of(self, id: str) -> int | None:
        """Counts from 1, and gives None for a document that is not shown."""
        return self.ids.index(id) + 1 if id in self.ids else None


class Row(NamedTuple):
    """One shown result in a log, or a search that found nothing."""

    query_id: str
    client_id: str
    query: str
    timestamp: str
    arm: str
    doc_id: str = ""
    position: int | None = None
    clicked: int = 0
    purchased: int = 0
    team: str = ""


Engine = Callable[[JudgedQuery, str], Page]
"""Answers a query for a client."""


@dataclass(frozen=True)
class Users:
    """Simulated users. Some search far more than others, some click more, and some queries are far more common."""

    clients: int
    searches: int
    examinations: Sequence[float] = tuple(rank**-0.7 for rank in range(1, PAGE + 1))
    """The chance of examining each position. No more results than these are shown."""
    seed: int = 0

    def write_log(
        self, path: Path, queries: Sequence[JudgedQuery], engine: Engine, days: float = 0, until: datetime | None = None
    ) -> Path:
        """Writes a new log of their `rows`."""
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(Row._fields)
            writer.writerows(self.rows(queries, engine, days, until))
        return path

    def rows(
        self, queries: Sequence[JudgedQuery], engine: Engine, days: float = 0, until: datetime | None = None
    ) -> Iterator[Row]:
        """Yields a row for each shown result. The searches are dated evenly over the `days` before `until`, or now.

        Each query is as common as its frequency says. If those are all the same, some are drawn.
        """
        rng = np.random.default_rng(self.seed)
        top_grade = max(grade for query in queries for grade in query.grades.values())
        eagerness = rng.uniform(0.5, 1, self.clients)
        frequencies = np.array([query.frequency for query in queries], np.float64)
        query_of_each = _draw(rng, frequencies if np.ptp(frequencies) else _uneven(rng, len(queries)), self.searches)
        client_of_each = _draw(rng, _uneven(rng, self.clients), self.searches)
        for number in range(self.searches):
            query = queries[query_of_each[number]]
            client = client_of_each[number]
            page = engine(query, f"client-{client}")
            time = (until or datetime.now(UTC)) - timedelta(days * (1 - number / self.searches))
            search = (f"search-{self.seed}-{number}", f"client-{client}", query.text, time.isoformat(), page.arm)
            if not page.ids:
                yield Row(*search)
            draws = rng.random(len(self.examinations)).tolist()
            for rank, (id, draw) in enumerate(zip(page.ids, draws, strict=False)):
                relevance = query.grades.get(id, 0) / top_grade
                attraction = _CLICK_BY_MISTAKE + (_CLICK_ON_THE_BEST - _CLICK_BY_MISTAKE) * relevance
                click_chance = self.examinations[rank] * eagerness[client] * attraction
                clicked = draw < click_chance
                purchased = draw < click_chance * _BUYS * relevance
                team = page.teams[rank] if page.teams else ""
                yield Row(*search, id, rank + 1, int(clicked), int(purchased), team)


def simulate_clicks(
    cluster: Cluster,
    index: str,
    dataset: Dataset,
    out: Path,
    *,
    per_query: int = 20,
    examinations: Sequence[float] = Users.examinations,
    jitter: float = 0.7,
) -> Path:
    """Writes the log of four weeks in which users search BM25 for the dataset's training queries."""
    queries = read_judgments(dataset.judgments("train"))
    searches = per_query * len(queries)
    users = Users(searches // 4 + 1, searches, examinations)
    engine = by_bm25(cluster, index, dataset.template, queries, jitter, len(examinations))
    return users.write_log(out, queries, engine, days=28)


def with_frequencies(queries: Sequence[JudgedQuery]) -> list[JudgedQuery]:
    """Gives each query a lasting share of the searches, by Zipf's law. The shorter a query, the more common."""
    queries = sorted(queries, key=lambda query: len(query.text.split()))
    weights = np.arange(1, len(queries) + 1) ** -_ZIPF_EXPONENT
    shares = (weights / weights.sum()).tolist()
    return [replace(query, frequency=share) for query, share in zip(queries, shares, strict=True)]


def by_bm25(
    cluster: Cluster,
    index: str,
    template: QueryTemplate,
    queries: Sequence[JudgedQuery],
    jitter: float = 0.7,
    shown: int = PAGE,
) -> Engine:
    """Serves BM25's rankings of some queries, as `replayed` blurs them."""
    runner = QueryRunner(cluster, Target.to_read(cluster, index), template)
    hits = runner.rank([query.text for query in queries], None, shown + PAGE)
    return replayed(queries, [[hit.id for hit in found] for found in hits], jitter)


def replayed(queries: Sequence[JudgedQuery], rankings: Sequence[Sequence[str]], jitter: float) -> Engine:
    """Serves fixed rankings, with each rank blurred by `jitter`, as stock and statistics blur a real one over weeks."""
    rng = np.random.default_rng(0)
    ranked = {query.id: ranking for query, ranking in zip(queries, rankings, strict=True)}

    def engine(query: JudgedQuery, _: str) -> Page:
        ids = ranked[query.id]
        blurred_ranks = np.arange(len(ids)) + rng.normal(0, jitter, len(ids))
        return Page([ids[rank] for rank in np.argsort(blurred_ranks)])

    return engine


def live(cluster: Cluster, index: str, template: QueryTemplate) -> Engine:
    """Searches as an application in an experiment does: it sends the client's id, and logs the arm."""

    def engine(query: JudgedQuery, client: str) -> Page:
        body = template.fill(query.text)
        body["size"] = PAGE
        body["ext"] = {"dssm": body.get("ext", {}).get("dssm", {}) | {"client_id": client}}
        response = cluster.request("POST", index, "_search", body=body)
        hits = response["hits"]["hits"]
        arm = response.get("ext", {}).get("dssm", {}).get("arm", "")
        teams = [hit["fields"]["dssm_arm"][0] for hit in hits] if arm else []
        return Page([hit["_id"] for hit in hits], arm, teams)

    return engine


def until_next_refresh(cluster: Cluster, index: str, template: QueryTemplate) -> Engine:
    """Serves what the node does now. It asks once for each query, since the answer is the same for every client."""

    @functools.cache
    def page(text: str) -> Page:
        response = cluster.request("POST", index, "_search", body=template.fill(text) | {"size": PAGE})
        return Page([hit["_id"] for hit in response["hits"]["hits"]])

    return lambda query, _: page(query.text)


def _uneven(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    return rng.lognormal(size=count)


def _draw(rng: np.random.Generator, weights: NDArray[np.float64], draws: int) -> list[int]:
    return list(rng.choice(len(weights), draws, p=weights / weights.sum()).tolist())
