"""Simulated users, who click what judgments say is relevant, if they look that far down."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.deployment.target import Target
from dssm_reranker.query.template import QueryTemplate

PAGE = 10
_COLUMNS = ("query_id", "client_id", "query", "timestamp", "arm", "doc_id", "position", "clicked", "purchased", "team")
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

    def write_log(self, path: Path, queries: Sequence[JudgedQuery], engine: Engine, days: float = 0) -> Path:
        """Writes a log with a row for each shown result. The searches are dated evenly over the last `days`."""
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(_COLUMNS)
            writer.writerows(self._rows(queries, engine, days))
        return path

    def _rows(self, queries: Sequence[JudgedQuery], engine: Engine, days: float) -> Iterator[tuple[object, ...]]:
        rng = np.random.default_rng(self.seed)
        top_grade = max(grade for query in queries for grade in query.grades.values())
        eagerness = rng.uniform(0.5, 1, self.clients)
        query_of_each = _uneven(rng, len(queries), self.searches)
        client_of_each = _uneven(rng, self.clients, self.searches)
        for number in range(self.searches):
            query = queries[query_of_each[number]]
            client = client_of_each[number]
            page = engine(query, f"client-{client}")
            time = datetime.now(UTC) - timedelta(days * (1 - number / self.searches))
            search = (f"search-{number}", f"client-{client}", query.text, time.isoformat(), page.arm)
            if not page.ids:
                yield (*search, "", "", 0, 0, "")
            draws = rng.random(len(self.examinations)).tolist()
            for rank, (id, draw) in enumerate(zip(page.ids, draws, strict=False)):
                relevance = query.grades.get(id, 0) / top_grade
                attraction = _CLICK_BY_MISTAKE + (_CLICK_ON_THE_BEST - _CLICK_BY_MISTAKE) * relevance
                click_chance = self.examinations[rank] * eagerness[client] * attraction
                clicked = draw < click_chance
                purchased = draw < click_chance * _BUYS * relevance
                team = page.teams[rank] if page.teams else ""
                yield (*search, id, rank + 1, int(clicked), int(purchased), team)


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
    runner = QueryRunner(cluster, Target.to_read(cluster, index), dataset.template)
    hits = runner.rank([query.text for query in queries], None, len(examinations) + PAGE)
    rankings = [[hit.id for hit in found] for found in hits]
    searches = per_query * len(queries)
    users = Users(searches // 4 + 1, searches, examinations)
    return users.write_log(out, queries, replayed(queries, rankings, jitter), days=28)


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


def _uneven(rng: np.random.Generator, choices: int, draws: int) -> list[int]:
    weights = rng.lognormal(size=choices)
    return list(rng.choice(choices, draws, p=weights / weights.sum()).tolist())
