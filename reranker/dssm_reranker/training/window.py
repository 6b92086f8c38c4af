"""Chooses how many hits a model reranks. Collecting them is about half the time that reranking adds."""

import numpy as np

from dssm_encoder.arrays import Floats
from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_reranker.evaluation.difference import Difference, Sample
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.training.candidates import Candidates
from dssm_reranker.training.setting import Setting

_SMALLER_WINDOWS = (30, 50)
_PAGES = 2
"""A window holds at least this many pages."""
_FEWEST_QUERIES = 500
"""Fewer could hide a loss for more than one query in a hundred."""
_MOST_LOST = 0.02
"""Of the gain, at the worse end of the 95% interval."""


def smallest_window(candidates: Candidates, merit: Floats, setting: Setting, sample: Sample, page_size: int) -> int:
    """Finds the smallest window that keeps the gain which the default gives these held-out queries."""
    if sample.size < _FEWEST_QUERIES:
        return DEFAULT_WINDOW

    def ndcg(merit: Floats) -> PerQuery:
        return candidates.ndcg(candidates.scores(merit, setting.weight, setting.rule))

    by_default = ndcg(merit)
    gain = sample.mean(by_default - candidates.ndcg(candidates.scores(merit, 0)))
    ranks = np.arange(merit.shape[1])
    for window in _SMALLER_WINDOWS:
        change = Difference.between(by_default, ndcg(merit * (ranks < window)), sample)
        if window >= _PAGES * page_size and change.low >= -_MOST_LOST * gain:
            return window
    return DEFAULT_WINDOW
