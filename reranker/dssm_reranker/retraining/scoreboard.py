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
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.documents import find_keys, read_texts, sample_keys
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.evaluation.metrics import PerQuery

_DEPTH = 50
_POSSIBLE_NEIGHBOURS = 20_000


class Click(NamedTuple):
    """A query text in a context, and a document as the log names it."""

    query: str
    context: str | None
    doc: str
    worth: float


class Scoreboard:
    """Gives the reciprocal rank of each click's document: 1 if it is first, 1/2 if second, and 0 if not found."""

    def __init__(self, runner: QueryRunner, clicks: Sequence[Click], keying: Keying) -> None:
        self._runner = runner
        self._clicks = clicks
        self._searches = list(dict.fromkeys((click.query, click.context) for click in clicks))
        self._bodies = [_within_tenant(runner.body(*search), search[1], keying) for search in self._searches]
        self._depth = min(_DEPTH, runner.target.max_hits)
        self._keys = find_keys(runner.cluster, runner.target, {click.doc for click in clicks})
        deployment = runner.target.saved.deployment if runner.target.saved else Deployment(name="")
        self._trial = Trial(runner, deployment, self._possible_neighbours)

    def bm25_scores(self) -> PerQuery:
        """Scores the team's own search."""
        found = self._runner.search(self._bodies, None, self._depth, "Searching the latest queries")
        return self._scores([[hit.id for hit in hits] for hits in found])

    def scores(self, encoder: Encoder, clicks: Clicks, weight: float) -> PerQuery:
        """Scores what the deployment would serve with that model and those clicks."""
        expand = self._trial.deployment.ranking.expand
        return self._scores(self._trial.rank(encoder, clicks, weight, self._bodies, self._depth, expand=expand))

    def _scores(self, rankings: Sequence[Sequence[str]]) -> PerQuery:
        """A hit counts for all that the search collapses with it."""
        groups = self._runner.groups(chain(self._keys.values(), *rankings))
        orders = {search: [groups[key] for key in keys] for search, keys in zip(self._searches, rankings, strict=True)}
        scores = []
        for click in self._clicks:
            order = orders[click.query, click.context]
            group = groups.get(self._keys.get(click.doc, ""))
            scores.append(1 / (order.index(group) + 1) if group in order else 0.0)
        return np.array(scores, np.float64)

    def _possible_neighbours(self, fields: Sequence[str]) -> Mapping[str, Sequence[str]]:
        cluster, target = self._runner.cluster, self._runner.target
        if self._trial.deployment.mode == "script" and not ClientBackend(cluster).has_knn():
            return {}
        keys = sample_keys(cluster, target, _POSSIBLE_NEIGHBOURS).union(self._keys.values())
        return read_texts(cluster, target, keys, fields, self._runner.progress)


def _within_tenant(body: Json, context: str | None, keying: Keying) -> Json:
    """A tenant's users search only its own documents."""
    if keying.is_shared or not keying.context_field:
        return body
    return body | {"post_filter": {"term": {keying.context_field: context}}}
