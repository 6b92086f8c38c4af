"""Reranks BM25's candidates offline, as the engine will."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dssm_encoder.scoring.rule import Floats, reranked_score
from dssm_reranker.backends.query_runner import Hit
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer


@dataclass(frozen=True)
class Cosines:
    """Holds the cosine of each query with each of its candidates."""

    values: Floats
    """[queries, depth]."""
    neutral: float
    """The mean over the candidates, which a document with no vector gets."""


class Candidates:
    """Holds each dev query's hits from BM25, and scores their order under any model and weight.

    `positions` gives each document's row in the vectors that will be passed.
    """

    def __init__(
        self, queries: Sequence[JudgedQuery], hits: Sequence[Sequence[Hit]], positions: Mapping[str, int]
    ) -> None:
        usable_hits = [_with_position(found, positions) for found in hits]
        self._depth = max(1, *map(len, usable_hits))
        self._ids: list[list[str]] = []
        # A query with fewer hits is padded with candidates that sort last.
        self._rows = np.zeros((len(queries), self._depth), np.int64)
        self._bm25 = np.full((len(queries), self._depth), -np.inf, np.float32)
        for query, found in enumerate(usable_hits):
            self._ids.append([hit.id for hit in found])
            self._rows[query, : len(found)] = [positions[hit.id] for hit in found]
            self._bm25[query, : len(found)] = [hit.score for hit in found]
        self._ndcg_scorer = Scorer(queries, [PRIMARY])
        self._full_scorer = Scorer(queries)

    def cosines(self, query_vectors: Floats, document_vectors: Floats) -> Cosines:
        """Compute each query's cosine with its candidates. Where either has no vector, it is the neutral one."""
        by_query = [document_vectors[rows] @ query for query, rows in zip(query_vectors, self._rows, strict=True)]
        values = np.stack(by_query)
        query_has_vector = np.asarray(query_vectors.any(axis=1))
        document_has_vector = np.asarray(document_vectors.any(axis=1))
        is_hit = np.isfinite(self._bm25)
        has_cosine = is_hit & document_has_vector[self._rows] & query_has_vector[:, None]
        neutral = float(values[has_cosine].mean()) if has_cosine.any() else 0.0
        return Cosines(np.where(has_cosine, values, np.float32(neutral)), neutral)

    def metrics(self, cosines: Cosines, weight: float) -> dict[str, PerQuery]:
        """Compute every metric for each query, after reranking at this weight."""
        return self._full_scorer.per_query(self._reranked(cosines, weight, self._depth))

    def ndcg(self, cosines: Cosines, weight: float) -> PerQuery:
        """Compute nDCG@10 for each query, after reranking at this weight."""
        return self._ndcg_scorer.per_query(self._reranked(cosines, weight, 10))[PRIMARY]

    def _reranked(self, cosines: Cosines, weight: float, depth: int) -> list[list[str]]:
        scores = reranked_score(self._bm25, cosines.values, weight)
        orders = np.argsort(-scores, axis=1, kind="stable")[:, :depth]
        rankings = []
        for ids, order in zip(self._ids, orders.tolist(), strict=True):
            rankings.append([ids[rank] for rank in order[: len(ids)]])
        return rankings


def _with_position(hits: Sequence[Hit], positions: Mapping[str, int]) -> list[Hit]:
    return [hit for hit in hits if hit.id in positions]
