"""Has the node rank a log's queries by the team's whole search, alone and under any model."""

import contextlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_reranker.backends.client.backend import ClientBackend
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.backends.trial import Trial
from dssm_reranker.clicks.judging import ids_in_index
from dssm_reranker.cluster.documents import read_texts, sample_ids
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import InvalidInput
from dssm_reranker.evaluation.metrics import PerQuery

_DEPTH = 50
_POSSIBLE_NEIGHBOURS = 20_000

Orders = Mapping[str, Sequence[str]]
"""For each query text, its hits, best first: their ids, or what the search collapses them by."""


class Pair(Protocol):
    """A query text, and a document as the log names it."""

    @property
    def query(self) -> str: ...

    @property
    def doc(self) -> str: ...


class Scoreboard:
    """Holds BM25's hits for some pairs' queries, and says where each pair's document comes in any order of them."""

    def __init__(self, runner: QueryRunner, pairs: Sequence[Pair], id_field: str | None) -> None:
        self._runner = runner
        self._texts = sorted({pair.query for pair in pairs})
        self._depth = min(_DEPTH, runner.target.max_hits)
        found = runner.rank(self._texts, None, self._depth, "Searching the log's queries")
        self.bm25 = self._by_text([[hit.id for hit in hits] for hits in found])
        self.ids: Mapping[str, str] = {}
        """The `_id` of each of the log's documents that the index has."""
        with contextlib.suppress(InvalidInput):  # That hardly any id joins is for the checks to say.
            self.ids = ids_in_index(runner.cluster, runner.target, sorted({pair.doc for pair in pairs}), id_field)
        self._groups = runner.groups(self.ids.values())
        deployment = runner.target.saved.deployment if runner.target.saved else Deployment(name="")
        self._trial = Trial(runner, deployment, self._possible_neighbours)

    def orders(self, model: Bundle, weight: float) -> Orders:
        """Ranks each query as the deployment would, if that model served."""
        expand = self._trial.deployment.ranking.expand
        return self._by_text(self._trial.rank(Encoder(model.path), weight, self._texts, self._depth, expand=expand))

    def scores(self, orders: Orders, pairs: Sequence[Pair]) -> PerQuery:
        """Gives the reciprocal rank of each pair's document: 1 if it is first, 1/2 if second, and 0 if not found."""
        scores = []
        for pair in pairs:
            order = orders[pair.query]
            group = self._groups.get(self.ids.get(pair.doc, ""))
            scores.append(1 / (order.index(group) + 1) if group in order else 0.0)
        return np.array(scores, np.float64)

    def _by_text(self, rankings: Sequence[Sequence[str]]) -> Orders:
        groups = self._runner.groups(chain.from_iterable(rankings))
        return {text: [groups[id] for id in ids] for text, ids in zip(self._texts, rankings, strict=True)}

    def _possible_neighbours(self, fields: Sequence[str]) -> Mapping[str, Sequence[str]]:
        cluster, target = self._runner.cluster, self._runner.target
        if self._trial.deployment.mode == "script" and not ClientBackend(cluster).has_knn():
            return {}
        ids = sample_ids(cluster, target, _POSSIBLE_NEIGHBOURS).union(self.ids.values())
        return read_texts(cluster, target, ids, fields, self._runner.progress)
