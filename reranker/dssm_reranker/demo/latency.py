"""Times two kinds of search against each other."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Latency:
    """How long searches took, in milliseconds, as the client sees them."""

    searches: int
    bm25_median: float
    reranked_median: float
    bm25_p99: float
    reranked_p99: float


def compare_latency(
    bm25: Callable[[str], object], reranked: Callable[[str], object], queries: Sequence[str]
) -> Latency:
    """Times both on each query, back to back. They take turns to go first, so that noise and caches favour neither."""
    times = np.zeros((2, len(queries)))
    for position, text in enumerate(queries):
        for side in (position % 2, 1 - position % 2):
            start = time.perf_counter()
            (bm25, reranked)[side](text)
            times[side, position] = 1000 * (time.perf_counter() - start)
    medians, p99s = np.percentile(times, [50, 99], axis=1).tolist()
    return Latency(len(queries), *medians, *p99s)
