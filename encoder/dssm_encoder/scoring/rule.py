"""The scoring rule. ScoringRule.java is its twin."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

MAX_WEIGHT = 10.0
DEFAULT_WINDOW = 100
"""How many of each shard's best hits are reranked."""
MAX_WINDOW = 10_000


def reranked_score(bm25: Floats, cosine: Floats, weight: float) -> Floats:
    """Combine BM25 scores and cosines into the scores that hits are ordered by.

    A score is never below BM25's, and equals it at weight 0.

    >>> reranked_score(np.float32([2, 2]), np.float32([-1, 0]), weight=1).round(2).tolist()[0]
    2.0
    """
    return np.asarray(bm25 * np.exp(weight * (1 + cosine)), np.float32)
