"""Whether one ranking beats another on the same queries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from dssm_reranker.evaluation.metrics import PerQuery

_MAX_CHANGE = 1.0
"""Every metric runs from 0 to 1. A t-interval does not know that, and on a few queries it reaches far beyond."""


@dataclass(frozen=True)
class Difference:
    """The mean change in a metric, with its 95% interval and p-value from a paired t-test."""

    mean: float
    low: float
    high: float
    p_value: float
    wins: int
    """How many queries score higher."""
    losses: int
    """How many queries score lower."""

    @classmethod
    def between(cls, before: PerQuery, after: PerQuery) -> Self:
        """Compares two rankings by their scores on the same queries, given in the same order."""
        changes = after - before
        mean = float(changes.mean())
        margin, p_value = _t_test(changes)
        return cls(
            mean=mean,
            low=max(mean - margin, -_MAX_CHANGE),
            high=min(mean + margin, _MAX_CHANGE),
            p_value=p_value,
            wins=int((changes > 0).sum()),
            losses=int((changes < 0).sum()),
        )


def _t_test(changes: PerQuery) -> tuple[float, float]:
    """Returns half the width of the mean's 95% interval, and the two-sided p-value for a mean of 0.

    scipy's own paired test gives NaN for a single query, and for queries that don't change. Both are usual here.
    """
    degrees_of_freedom = len(changes) - 1
    if degrees_of_freedom < 1:
        return _MAX_CHANGE, 1.0

    mean = float(changes.mean())
    standard_error = float(changes.std(ddof=1) / np.sqrt(len(changes)))
    if standard_error == 0:
        p_value = 1.0 if mean == 0 else 0.0
        return 0.0, p_value

    critical_t = float(special.stdtrit(degrees_of_freedom, 0.975))
    p_value = 2 * float(special.stdtr(degrees_of_freedom, -abs(mean) / standard_error))
    return critical_t * standard_error, p_value
