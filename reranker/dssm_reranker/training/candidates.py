"""Reranks BM25's candidates offline, as the engine will."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.formats.click_memory import ClickMemory
from dssm_encoder.scoring.rule import Floats, Signals, reranked_score
from dssm_encoder.text.signature import Signatures, query_probes
from dssm_encoder.text.word_hashing import WordHashing
from dssm_reranker.backends.query_runner import Hit
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.metrics import PerQuery, Scorer

_DISCOUNTS = 1 / np.log2(np.arange(10) + 2)


@dataclass(frozen=True)
class Corpus:
    """Holds what is known of each document that training has read, apart from its vector."""

    positions: Mapping[str, int]
    """Each document's row, here and in any array of vectors."""
    hashing: WordHashing
    signatures: Signatures
    numbers: Mapping[str, Floats]
    """By numeric field."""


@dataclass(frozen=True)
class Cosines:
    """Holds the cosine of each query text with each of its candidates."""

    values: Floats
    """[texts, depth]."""
    neutral: float
    """The mean over the candidates, which a document with no vector gets."""


class Candidates:
    """Holds the hits of each query text, with their signals, and scores any order of them for the judged queries.

    Arrays over the hits are [texts, depth]. Several judged queries may have one text.
    """

    def __init__(
        self, queries: Sequence[JudgedQuery], hits: Mapping[str, Sequence[Hit]], corpus: Corpus, memory: ClickMemory
    ) -> None:
        self.queries = queries
        self.texts = list(dict.fromkeys(query.text for query in queries))
        found = [[hit for hit in hits[text] if hit.id in corpus.positions] for text in self.texts]
        self._ids = [[hit.id for hit in of_text] for of_text in found]
        shape = len(self.texts), max(1, *map(len, found))

        # A text with fewer hits is padded with candidates that sort last.
        self.bm25 = np.full(shape, -np.inf, np.float32)
        self._documents = np.zeros(shape, np.int64)
        self.coverage, self._clicks, self._popularity = np.zeros((3, *shape), np.float32)
        for row, (text, ids) in enumerate(zip(self.texts, self._ids, strict=True)):
            filled = row, slice(len(ids))
            clicked = memory.clicked(text)
            self.bm25[filled] = [hit.score for hit in found[row]]
            self._documents[filled] = [corpus.positions[id] for id in ids]
            probes = query_probes(corpus.hashing.words(text))
            self.coverage[filled] = corpus.signatures.coverage(probes, self._documents[filled])
            self._clicks[filled] = [clicked.get(id, 0) for id in ids]
            self._popularity[filled] = [memory.popularity(id) for id in ids]
        self.is_hit: NDArray[np.bool_] = np.isfinite(self.bm25)
        self._numbers = {field: values[self._documents] for field, values in corpus.numbers.items()}

        rows = {text: row for row, text in enumerate(self.texts)}
        self.rows = np.array([rows[query.text] for query in queries])
        """The row of each judged query's text."""
        self.grades = np.zeros((len(queries), shape[1]), np.float32)
        """[queries, depth]."""
        for position, query in enumerate(queries):
            ids = self._ids[rows[query.text]]
            self.grades[position, : len(ids)] = [query.grades.get(id, 0) for id in ids]
        self._relevant = self.grades.nonzero()
        self._ideal = np.array([_ideal_dcg(query) for query in queries])

    def cosines(self, query_vectors: Floats, document_vectors: Floats) -> Cosines:
        """Compute each text's cosine with its candidates. Where either has no vector, it is the neutral one."""
        by_text = [document_vectors[rows] @ query for query, rows in zip(query_vectors, self._documents, strict=True)]
        values = np.stack(by_text)
        query_has_vector = np.asarray(query_vectors.any(axis=1))
        document_has_vector = np.asarray(document_vectors.any(axis=1))
        has_cosine = self.is_hit & document_has_vector[self._documents] & query_has_vector[:, None]
        neutral = float(values[has_cosine].mean()) if has_cosine.any() else 0.0
        return Cosines(np.where(has_cosine, values, np.float32(neutral)), neutral)

    def signals(self, cosines: Cosines) -> Signals:
        """Put some towers' cosines beside the signals that don't depend on the towers."""
        return Signals(cosines.values, self.coverage, self._clicks, self._popularity, self._numbers)

    def ndcg(self, merit: Floats, weight: float) -> PerQuery:
        """Compute nDCG@10 for each judged query, after reranking. It is `metrics`' own, only many times faster."""
        queries, hits = self._relevant
        scores = reranked_score(self.bm25, merit, weight)[self.rows[queries]]
        own_scores = scores[np.arange(len(hits)), hits, None]
        wins_a_tie = np.arange(scores.shape[1]) < hits[:, None]
        ranks = np.count_nonzero((scores > own_scores) | ((scores == own_scores) & wins_a_tie), axis=1)
        discounts = np.append(_DISCOUNTS, 0)[np.minimum(ranks, len(_DISCOUNTS))]
        gains = np.bincount(queries, self.grades[queries, hits] * discounts, minlength=len(self.queries))
        return np.asarray(gains / self._ideal)

    def metrics(self, merit: Floats, weight: float) -> dict[str, PerQuery]:
        """Compute every metric for each judged query, after reranking."""
        rankings = self.rankings(merit, weight)
        return Scorer(self.queries).per_query([rankings[row] for row in self.rows])

    def rankings(self, merit: Floats, weight: float) -> list[list[str]]:
        """List the ids of each text's hits, after reranking."""
        rankings = []
        orders = np.argsort(-reranked_score(self.bm25, merit, weight), axis=1, kind="stable")
        for ids, order in zip(self._ids, orders.tolist(), strict=True):
            rankings.append([ids[rank] for rank in order[: len(ids)]])
        return rankings


def _ideal_dcg(query: JudgedQuery) -> float:
    """A query with no relevant document gets 1, so that it scores 0."""
    best = sorted(query.grades.values(), reverse=True)[: len(_DISCOUNTS)]
    return float(best @ _DISCOUNTS[: len(best)]) or 1.0
