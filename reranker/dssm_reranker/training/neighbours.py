"""Finds out how near a document must be for expansion to add it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dssm_encoder.arrays import Floats
from dssm_encoder.text.word_hashing import WordHashing
from dssm_reranker.training.windows import WindowHit

_NONSENSE_WITH_NEIGHBOURS = 0.01
"""The share of nonsense queries that may have any neighbour in the index."""
_FAMILIAR_WITH_STRAYS = 0.5
"""The share of real queries that may have a neighbour by chance alone, beside their true ones."""
_NONSENSE_QUERIES = 2000
_LEAST_COSINE = 0.3
"""Below this, a real query has a great many neighbours, however few nonsense has."""
_BATCH = 100


def nonsense(documents: Sequence[Sequence[str]], hashing: WordHashing, seed: int) -> list[str]:
    """Generates made-up words whose letters follow each other as in some documents.

    They stand for queries for things that the index doesn't have, which come nearer to it than random letters do.
    """
    words = {word for texts in documents[:1000] for word in hashing.words(" ".join(texts))} or {"x"}
    followers = defaultdict(list)
    for word in sorted(words):
        for letter, follower in zip(f" {word}", word, strict=False):
            followers[letter].append(follower)
    random = np.random.default_rng(seed)

    def made_up() -> str:
        letters = " "
        for _ in range(random.integers(5, 10)):
            choices = followers.get(letters[-1]) or followers[" "]
            letters += choices[random.integers(len(choices))]
        return letters.strip()

    return [word for word in (made_up() for _ in range(_NONSENSE_QUERIES)) if word not in words] or ["x"]


def least_cosines(nonsense_vectors: Floats, document_vectors: Floats, documents_in_index: int) -> list[float]:
    """Finds how near a neighbour must be: to any query, and to a familiar one. The documents are some of the index."""
    nearest = [cosines.max() for cosines in _cosines(nonsense_vectors, document_vectors)]
    share_read = min(1, len(document_vectors) / max(documents_in_index, 1))
    with_none = (1 - np.array([_NONSENSE_WITH_NEIGHBOURS, _FAMILIAR_WITH_STRAYS])) ** share_read
    return [round(cosine, 3) for cosine in np.clip(np.quantile(nearest, with_none), _LEAST_COSINE, 1).tolist()]


def typical_best_score(hits: Mapping[str, Sequence[WindowHit]], hashing: WordHashing) -> float:
    """Finds what BM25 typically gives the best hit of a query of one word."""
    best = [
        max(hit.score for hit in found) / math.sqrt(len(hashing.words(text)) or 1)
        for text, found in hits.items()
        if found
    ]
    return float(f"{np.median(best):.4g}") or 1.0


def _cosines(query_vectors: Floats, document_vectors: Floats) -> Iterator[Floats]:
    """Each query's cosines with all the documents, a batch at a time."""
    for start in range(0, len(query_vectors), _BATCH):
        yield from query_vectors[start : start + _BATCH] @ document_vectors.T
