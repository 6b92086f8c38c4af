"""Simulated users, who click what judgments say is relevant, if they look that far down."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.query.template import QueryTemplate

PAGE = 10
_COLUMNS = ("query_id", "client_id", "query", "timestamp", "arm", "doc_id", "position", "clicked", "purchased", "team")
_MISTAKEN, _SURE = 0.03, 0.7
"""The chance of a click on a result that was looked at: one that is not relevant, and one of the top grade."""
_BUYS = 0.1


@dataclass(frozen=True)
class Page:
    ids: Sequence[str]
    arm: str = ""
    teams: Sequence[str] = ()


Engine = Callable[[JudgedQuery, str], Page]
"""Answers a query for a client."""


@dataclass(frozen=True)
class Users:
    """Some search far more than others, some click more, and some queries are far more common."""

    clients: int
    searches: int
    looks: Sequence[float] = tuple(rank**-0.7 for rank in range(1, PAGE + 1))
    """The chance of looking at each position. No more results than these are shown."""
    seed: int = 0

    def write_log(
        self, path: Path, queries: Sequence[JudgedQuery], engine: Engine, days: float = 0, progress: Progress = SILENT
    ) -> Path:
        """A row for each shown result. The searches are dated evenly over the last `days`."""
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(_COLUMNS)
            writer.writerows(self._rows(queries, engine, days, progress))
        return path

    def _rows(
        self, queries: Sequence[JudgedQuery], engine: Engine, days: float, progress: Progress
    ) -> Iterator[tuple[object, ...]]:
        rng = np.random.default_rng(self.seed)
        top = max(grade for query in queries for grade in query.grades.values())
        eagerness = rng.uniform(0.5, 1, self.clients)
        asked, askers = (_uneven(rng, choices, self.searches) for choices in (len(queries), self.clients))
        for number, (at, client) in enumerate(zip(asked, askers, strict=True)):
            query, page = queries[at], engine(queries[at], f"client-{client}")
            time = datetime.now(UTC) - timedelta(days * (1 - number / self.searches))
            search = (f"search-{number}", f"client-{client}", query.text, time.isoformat(), page.arm)
            if not page.ids:
                yield (*search, "", "", 0, 0, "")
            for rank, (id, luck) in enumerate(zip(page.ids, rng.random(len(self.looks)).tolist(), strict=False)):
                relevance = query.grades.get(id, 0) / top
                chance = self.looks[rank] * eagerness[client] * (_MISTAKEN + (_SURE - _MISTAKEN) * relevance)
                team = page.teams[rank] if page.teams else ""
                yield (*search, id, rank + 1, int(luck < chance), int(luck < chance * _BUYS * relevance), team)
            if (number + 1) % 100 == 0:
                progress.advance("Simulating users", number + 1, self.searches)


def replayed(queries: Sequence[JudgedQuery], rankings: Sequence[Sequence[str]], jitter: float) -> Engine:
    """Serves fixed rankings, with each rank blurred by `jitter`, as stock and statistics blur a real one over weeks."""
    rng, ranked = np.random.default_rng(0), dict(zip((query.id for query in queries), rankings, strict=True))

    def engine(query: JudgedQuery, _: str) -> Page:
        ids = ranked[query.id]
        return Page([ids[rank] for rank in np.argsort(np.arange(len(ids)) + rng.normal(0, jitter, len(ids)))])

    return engine


def live(cluster: Cluster, index: str, template: QueryTemplate) -> Engine:
    """Searches as an application in an experiment does: it sends the client's id, and logs the arm."""

    def engine(query: JudgedQuery, client: str) -> Page:
        body = template.fill(query.text)
        body["size"] = PAGE
        body["ext"] = {"dssm": body.get("ext", {}).get("dssm", {}) | {"client_id": client}}
        response = cluster.request("POST", index, "_search", body=body)
        hits, arm = response["hits"]["hits"], response.get("ext", {}).get("dssm", {}).get("arm", "")
        return Page([hit["_id"] for hit in hits], arm, [hit["fields"]["dssm_arm"][0] for hit in hits if arm])

    return engine


def _uneven(rng: np.random.Generator, choices: int, draws: int) -> list[int]:
    weights = rng.lognormal(size=choices)
    return list(rng.choice(choices, draws, p=weights / weights.sum()).tolist())
