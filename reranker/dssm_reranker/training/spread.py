"""Measures how far a model spreads the scores of its best hits, against how far BM25 does."""

import math

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.scoring.rule import Signals
from dssm_encoder.scoring.signals import SIGNALS
from dssm_encoder.scoring.spread import Spread
from dssm_reranker.training.candidates import Candidates, Scores
from dssm_reranker.training.setting import Setting

_RANK = 5
_FEWEST_QUERIES = 20
_LEAST_GAP = 0.05
"""If BM25's best hits are closer than this, they are as good as tied, and tell nothing."""


def measure_spread(candidates: Candidates, signals: Signals, setting: Setting, best_score: float) -> Spread | None:
    """Compares the mean logarithmic gap from rank 1 to rank 5. Returns None if too few queries have such hits."""
    of_few_queries = [name for name, signal in SIGNALS.items() if signal.usual_best is None]
    merit = setting.rule.merit({name: values for name, values in signals.items() if name not in of_few_queries})
    with np.errstate(divide="ignore"):
        log_bm25 = np.log(np.where(candidates.is_hit, candidates.bm25, 0))
    reranked = log_bm25 + setting.weight * merit
    before, after = (_gaps(candidates.collapsed(scores)) for scores in (log_bm25, reranked))
    if len(before) < _FEWEST_QUERIES or before.mean() < _LEAST_GAP:
        return None
    gamma = max(after.mean() / before.mean(), 1)
    best_merits = merit[np.arange(len(merit)), reranked.argmax(axis=1)][candidates.is_hit.any(axis=1)]
    slope = math.sqrt(gamma**2 - 1) / setting.weight
    return Spread(slope=round(slope, 4), best_merit=round(float(np.median(best_merits)), 4), best_score=best_score)


def _gaps(log_scores: Scores) -> NDArray[np.float64]:
    best = np.sort(log_scores, axis=1)[:, -_RANK:]
    best = best[np.isfinite(best).sum(axis=1) == _RANK]
    return np.asarray(best[:, -1] - best[:, 0], np.float64)
