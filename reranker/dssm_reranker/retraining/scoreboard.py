"""Has the node rank a log's queries by the team's whole search, alone and under any model."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from dssm_encoder.clicks.table import Clicks, Keying
from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_reranker.backends.client.backend import ClientBackend
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.backends.trial import Trial
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.documents import find_keys, read_texts, sample_keys
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.evaluation.metrics import PerQuery

_DEPTH = 50
_POSSIBLE_NEIGHBOURS = 20_000

Search = tuple[str, str | None]
"""A query text, and its context."""
Orders = Mapping[Search, Sequence[str]]
"""For each search, its hits, best first: their keys, or what it collapses them by."""


class Pair(Protocol):
    """A query text in a context, and a document as the log names it."""

    @property
    def query(self) -> str: ...

    @property
    def context(self) -> str | None: ...

    @property
    def doc(self) -> str: ...


class Scoreboard:
    """Holds BM25's hits for some pairs' searches, and says where each pair's document comes in any order of them."""

    def __init__(self, runner: QueryRunner, pairs: Sequence[Pair], keying: Keying) -> None:
        self._runner = runner
        self._searches = list(dict.fromkeys((pair.query, pair.context) for pair in pairs))
        self._bodies = [_within_tenant(runner.body(*search), search[1], keying) for search in self._searches]
        self._depth = min(_DEPTH, runner.target.max_hits)
        found = runner.search(self._bodies, None, self._depth, "Searching the log's queries")
        self.bm25 = self._by_search([[hit.id for hit in hits] for hits in found])

        self.keys = find_keys(runner.cluster, runner.target, {pair.doc for pair in pairs})
        """The key of each of the log's documents that the index has."""
        self._groups = runner.groups(self.keys.values())
        deployment = runner.target.saved.deployment if runner.target.saved else Deployment(name="")
        self._trial = Trial(runner, deployment, self._possible_neighbours)

    def orders(self, model: Bundle, clicks: Clicks, weight: float) -> Orders:
        """Ranks each search as the deployment would, if that model served with those clicks."""
        expand = self._trial.deployment.ranking.expand
        found = self._trial.rank(Encoder(model.path), clicks, weight, self._bodies, self._depth, expand=expand)
        return self._by_search(found)

    def scores(self, orders: Orders, pairs: Sequence[Pair]) -> PerQuery:
        """Gives the reciprocal rank of each pair's document: 1 if it is first, 1/2 if second, and 0 if not found."""
        scores = []
        for pair in pairs:
            order = orders[pair.query, pair.context]
            group = self._groups.get(self.keys.get(pair.doc, ""))
            scores.append(1 / (order.index(group) + 1) if group in order else 0.0)
        return np.array(scores, np.float64)

    def _by_search(self, rankings: Sequence[Sequence[str]]) -> Orders:
        groups = self._runner.groups(chain.from_iterable(rankings))
        return {search: [groups[key] for key in keys] for search, keys in zip(self._searches, rankings, strict=True)}

    def _possible_neighbours(self, fields: Sequence[str]) -> Mapping[str, Sequence[str]]:
        cluster, target = self._runner.cluster, self._runner.target
        if self._trial.deployment.mode == "script" and not ClientBackend(cluster).has_knn():
            return {}
        keys = sample_keys(cluster, target, _POSSIBLE_NEIGHBOURS).union(self.keys.values())
        return read_texts(cluster, target, keys, fields, self._runner.progress)


def _within_tenant(body: Json, context: str | None, keying: Keying) -> Json:
    """A tenant's users search only its own documents."""
    if keying.is_shared or not keying.context_field:
        return body
    return body | {"post_filter": {"term": {keying.context_field: context}}}
