"""Reranks BM25's candidates offline, as the engine will."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dssm_encoder.scoring.rule import Floats, mix
from dssm_reranker.backends.query_runner import Hit
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer


@dataclass(frozen=True)
class Cosines:
    values: Floats
    """[queries, depth]."""
    neutral: float
    """The mean over the candidates, which a document with no vector gets."""


class Candidates:
    """Each dev query's hits from BM25. `positions` gives each document's row in the vectors that will be passed."""

    def __init__(
        self, queries: Sequence[JudgedQuery], hits: Sequence[Sequence[Hit]], positions: Mapping[str, int]
    ) -> None:
        hits = [[hit for hit in found if hit.id in positions] for found in hits]
        self._ids = [[hit.id for hit in found] for found in hits]
        shape = (len(queries), max(1, *map(len, hits)))
        self._rows, self._bm25 = np.zeros(shape, np.int64), np.full(shape, -np.inf, np.float32)
        for query, found in enumerate(hits):
            self._rows[query, : len(found)] = [positions[hit.id] for hit in found]
            self._bm25[query, : len(found)] = [hit.score for hit in found]
        self._primary, self._all = Scorer(queries, [PRIMARY]), Scorer(queries)

    def cosines(self, query_vectors: Floats, document_vectors: Floats) -> Cosines:
        values = np.stack(
            [document_vectors[rows] @ query for query, rows in zip(query_vectors, self._rows, strict=True)]
        )
        has_query, has_document = (np.asarray(vectors.any(axis=1)) for vectors in (query_vectors, document_vectors))
        known = has_document[self._rows] & np.isfinite(self._bm25) & has_query[:, None]
        neutral = float(values[known].mean()) if known.any() else 0.0
        return Cosines(np.where(known, values, np.float32(neutral)), neutral)

    def metrics(self, cosines: Cosines, weight: float) -> dict[str, PerQuery]:
        return self._all.per_query(self._reranked(cosines, weight, self._rows.shape[1]))

    def ndcg(self, cosines: Cosines, weight: float) -> PerQuery:
        return self._primary.per_query(self._reranked(cosines, weight, 10))[PRIMARY]

    def _reranked(self, cosines: Cosines, weight: float, depth: int) -> list[list[str]]:
        orders = np.argsort(-mix(self._bm25, cosines.values, weight), axis=1, kind="stable")[:, :depth].tolist()
        return [[ids[rank] for rank in order[: len(ids)]] for ids, order in zip(self._ids, orders, strict=True)]
