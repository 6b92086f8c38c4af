"""Has the node rank a log's queries by the team's whole search, alone and under any model."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from dssm_encoder.clicks.table import Clicks, Keying
from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.client.backend import ClientBackend
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.backends.trial import Trial
from dssm_reranker.cluster.documents import find_keys, read_texts, sample_keys
from dssm_reranker.data.database import Database
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.evaluation.difference import Sample
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.learning.findings import Calibration

_DEPTH = 50
_POSSIBLE_NEIGHBOURS = 20_000
_MOST_DRAWN = 1500

# Users click what is shown first, which would favour the serving order for ever. So a click has its position's worth.
_DRAW = f"""
SELECT text, context_name, doc, sum(($worths)[least(coalesce(position, 1), len($worths))])::DOUBLE, count(*)
FROM (
    FROM batch ANTI JOIN state.held USING (query, tenant, key, day)
    WHERE second >= $start AND NOT reformulated ORDER BY id LIMIT {_MOST_DRAWN}
)
GROUP BY ALL ORDER BY ALL
"""


class Click(NamedTuple):
    """A query text in a context, and a document as the log names it."""

    query: str
    context: str | None
    doc: str
    worth: float
    times: int = 1
    """How many clicks have that worth together."""


class Ranked(NamedTuple):
    """A model, with the clicks that it reads and its weight."""

    encoder: Encoder
    clicks: Clicks
    weight: float


def draw_clicks(db: Database, calibration: Calibration, start: float) -> list[Click]:
    """Draws some of a batch's clicks, from a second on."""
    rows = db.execute(_DRAW, {"start": start, "worths": list(calibration.worths)}).fetchall()
    return [Click(*row) for row in rows]


class Scoreboard:
    """Gives the reciprocal rank of each click's document: 1 if it is first, 1/2 if second, and 0 if not found."""

    def __init__(self, runner: QueryRunner, clicks: Sequence[Click], keying: Keying) -> None:
        self._runner = runner
        self._clicks = clicks
        self._searches = list(dict.fromkeys((click.query, click.context) for click in clicks))
        self._bodies = [runner.body_in(*search, keying) for search in self._searches]
        self._depth = min(_DEPTH, runner.target.max_hits)
        self._keys = find_keys(runner.cluster, runner.target, {click.doc for click in clicks})
        deployment = runner.target.saved.deployment if runner.target.saved else Deployment(name="")
        self._trial = Trial(runner, deployment, self._possible_neighbours)

    @property
    def sample(self) -> Sample:
        """How much each click counts."""
        return Sample.weighted(np.array([click.worth for click in self._clicks], np.float64))

    def rankings(self, ranked: Ranked | None) -> list[list[str]]:
        """Lists the keys that each click's search gets from the deployment with that model, or with none."""
        if ranked:
            found = self._trial.rank(*ranked, self._bodies, self._depth, expand=self._trial.deployment.ranking.expand)
        else:
            answers = self._runner.search(self._bodies, None, self._depth, "Searching the latest queries")
            found = [[hit.id for hit in hits] for hits in answers]
        by_search = dict(zip(self._searches, found, strict=True))
        return [by_search[click.query, click.context] for click in self._clicks]

    def scores(self, ranked: Ranked | None) -> PerQuery:
        """Scores those rankings. A hit counts for all that the search collapses with it."""
        rankings = self.rankings(ranked)
        groups = self._runner.groups(chain(self._keys.values(), *rankings))
        scores = []
        for click, keys in zip(self._clicks, rankings, strict=True):
            order = [groups[key] for key in keys]
            group = groups.get(self._keys.get(click.doc, ""))
            scores.append(1 / (order.index(group) + 1) if group in order else 0.0)
        return np.array(scores, np.float64)

    def _possible_neighbours(self, fields: Sequence[str]) -> Mapping[str, Sequence[str]]:
        cluster, target = self._runner.cluster, self._runner.target
        if self._trial.deployment.mode == "script" and not ClientBackend(cluster).has_knn():
            return {}
        keys = sample_keys(cluster, target, _POSSIBLE_NEIGHBOURS).union(self._keys.values())
        return read_texts(cluster, target, keys, fields, self._runner.progress)
