"""Chooses the mixing weight by reranking BM25's candidates offline, as the engine will."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dssm_encoder.scoring import Floats, mix
from dssm_reranker.relevance.difference import Difference
from dssm_reranker.relevance.judgments import JudgedQuery
from dssm_reranker.relevance.metrics import PRIMARY, PerQuery, Scorer, means
from dssm_reranker.search.searcher import Hit

WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0)
_MOST_FROM_CLICKS = 2.5
"""A little under the weight that the loss trains for."""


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
        self._baseline = self._primary.per_query([ids[:10] for ids in self._ids])[PRIMARY]

    def cosines(self, query_vectors: Floats, document_vectors: Floats) -> Cosines:
        values = np.stack(
            [document_vectors[rows] @ query for query, rows in zip(query_vectors, self._rows, strict=True)]
        )
        has_query, has_document = (np.asarray(vectors.any(axis=1)) for vectors in (query_vectors, document_vectors))
        known = has_document[self._rows] & np.isfinite(self._bm25) & has_query[:, None]
        neutral = float(values[known].mean()) if known.any() else 0.0
        return Cosines(np.where(known, values, np.float32(neutral)), neutral)

    def gains(self, cosines: Cosines) -> dict[float, Difference]:
        """The change in nDCG@10 at each of `WEIGHTS`."""
        return {weight: Difference.between(self._baseline, self._ndcg(cosines, weight)) for weight in WEIGHTS}

    def metrics(self, cosines: Cosines, weight: float) -> dict[str, float]:
        return means(self._all.per_query(self._reranked(cosines, weight, self._rows.shape[1])))

    def _ndcg(self, cosines: Cosines, weight: float) -> PerQuery:
        return self._primary.per_query(self._reranked(cosines, weight, 10))[PRIMARY]

    def _reranked(self, cosines: Cosines, weight: float, depth: int) -> list[list[str]]:
        orders = np.argsort(-mix(self._bm25, cosines.values, weight), axis=1, kind="stable")[:, :depth].tolist()
        return [[ids[rank] for rank in order[: len(ids)]] for ids, order in zip(self._ids, orders, strict=True)]


def choose_weight(gains: Mapping[float, Difference], *, from_clicks: bool = False) -> float:
    """The weight whose gain is surest: the best lower end of the 95% interval, or 0 if none is above 0.

    A larger weight changes more rankings and so widens the interval. With few labels, this shrinks it toward 0.

    Clicks can't be trusted to place the peak. They show no gain from below the page, which favours a small weight, and
    a bias that is overcorrected favours a huge one. So they get the largest usual weight that they can't tell from it.
    """
    sure = {w: gain for w, gain in gains.items() if gain.low > 0 and (w <= _MOST_FROM_CLICKS or not from_clicks)}
    if not sure:
        return 0.0
    surest = max(sure, key=lambda weight: sure[weight].low)
    return max(w for w, gain in sure.items() if gain.mean >= sure[surest].low) if from_clicks else surest
