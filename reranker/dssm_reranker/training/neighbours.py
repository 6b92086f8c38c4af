"""Finds out how near a document must be for expansion to add it, and which hits that would give each query."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dssm_encoder.formats.click_memory import ClickMemory
from dssm_encoder.formats.vocabulary import Vocabulary
from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.scoring.rule import DEFAULT_WINDOW, Floats
from dssm_encoder.text.word_hashing import WordHashing
from dssm_reranker.backends.query_runner import Hit
from dssm_reranker.training.candidates import Corpus

_NONSENSE_WITH_NEIGHBOURS = 0.01
"""The share of nonsense queries that may have any neighbour in the index."""
_FAMILIAR_WITH_STRAYS = 0.3
"""The share of real queries that may have a neighbour by chance alone, beside their true ones."""
_NONSENSE_QUERIES = 2000
_LEAST_COSINE = 0.3
"""Below this, a real query has a great many neighbours, however few nonsense has."""
_BATCH = 100


def nonsense(documents: Sequence[Sequence[str]], hashing: WordHashing, seed: int) -> list[str]:
    """Generates queries of one to three made-up words, from the letters of some documents."""
    counts = Counter("".join(word for texts in documents[:1000] for word in hashing.words(" ".join(texts))))
    letters = sorted(counts) or ["x"]
    # The root, because a hand that falls on the keys hits rare letters more often than a language does.
    chances = np.sqrt([counts[letter] + 1 for letter in letters])
    random = np.random.default_rng(seed)

    def word() -> str:
        return "".join(random.choice(letters, random.integers(5, 10), p=chances / chances.sum()))

    return [" ".join(word() for _ in range(random.integers(1, 4))) for _ in range(_NONSENSE_QUERIES)]


def least_cosines(nonsense_vectors: Floats, document_vectors: Floats, documents_in_index: int) -> list[float]:
    """Finds how near a neighbour must be: to any query, and to a familiar one. The documents are some of the index."""
    nearest = [cosines.max() for cosines in _cosines(nonsense_vectors, document_vectors)]
    share_read = min(1, len(document_vectors) / max(documents_in_index, 1))
    with_none = (1 - np.array([_NONSENSE_WITH_NEIGHBOURS, _FAMILIAR_WITH_STRAYS])) ** share_read
    return [round(cosine, 3) for cosine in np.clip(np.quantile(nearest, with_none), _LEAST_COSINE, 1).tolist()]


def typical_best_score(hits: Mapping[str, Sequence[Hit]], hashing: WordHashing) -> float:
    """Finds what BM25 typically gives the best hit of a query of one word."""
    best = [found[0].score / math.sqrt(len(hashing.words(text)) or 1) for text, found in hits.items() if found]
    return float(f"{np.median(best):.4g}") or 1.0


def expanded_hits(
    hits: Mapping[str, Sequence[Hit]],
    query_vectors: Floats,
    document_vectors: Floats,
    corpus: Corpus,
    memory: ClickMemory,
    expansion: Expansion,
    vocabulary: Vocabulary,
) -> dict[str, list[Hit]]:
    """Gives each query text the window that it would have with expansion. `query_vectors` are in the same order."""
    ids = list(corpus.positions)
    expanded = {}
    for (text, found), cosines in zip(hits.items(), _cosines(query_vectors, document_vectors), strict=True):
        words = corpus.hashing.words(text)
        base_score = expansion.base_score(len(words))
        least = expansion.familiar_cosine if vocabulary.is_familiar(words) else expansion.min_cosine
        added = {ids[row]: base_score * float(cosines[row]) for row in np.flatnonzero(cosines >= least)}
        scores = added | dict.fromkeys(memory.clicked(text), base_score)
        for hit in found:
            scores[hit.id] = max(hit.score, scores.get(hit.id, 0))
        window = sorted(scores, key=lambda id: -scores[id])[:DEFAULT_WINDOW]
        expanded[text] = [Hit(id, scores[id]) for id in window]
    return expanded


def _cosines(query_vectors: Floats, document_vectors: Floats) -> Iterator[Floats]:
    """Each query's cosines with all the documents, a batch at a time."""
    for start in range(0, len(query_vectors), _BATCH):
        yield from query_vectors[start : start + _BATCH] @ document_vectors.T
