"""Whether one ranking beats another on the same queries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from dssm_reranker.evaluation.metrics import PerQuery


@dataclass(frozen=True)
class Difference:
    """The mean change in a metric, with its 95% interval and p-value from a paired t-test."""

    mean: float
    low: float
    high: float
    p_value: float
    wins: int
    losses: int

    @classmethod
    def between(cls, before: PerQuery, after: PerQuery) -> Self:
        change = after - before
        mean, freedom = float(change.mean()), len(change) - 1
        if freedom < 1:
            margin, p_value = 1.0, 1.0
        elif error := float(change.std(ddof=1) / np.sqrt(len(change))):
            margin = float(special.stdtrit(freedom, 0.975)) * error
            p_value = 2 * float(special.stdtr(freedom, -abs(mean) / error))
        else:
            margin, p_value = 0.0, float(mean == 0)
        return cls(mean, mean - margin, mean + margin, p_value, int((change > 0).sum()), int((change < 0).sum()))
