"""Intervals that stay valid however often they are read.

They are asymptotic confidence sequences from a normal mixture (Robbins, 1970; Waudby-Smith et al., 2024): the chance
that one ever misses the truth is at most its alpha.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

Doubles = NDArray[np.float64]

PRIMARY_ALPHA, GUARDRAIL_ALPHA, MISMATCH_ALPHA = 0.04, 0.009, 0.001
"""Together, the 5% that a verdict may be false."""

_AT_PLANNED_SIZE = 8.5
"""The mixture's precision that makes an interval narrowest at the planned size."""


def boundary(progress: ArrayLike, alpha: float) -> Doubles:
    """Half an interval's width in standard errors, once `progress` times the planned clients are in.

    >>> boundary([0.1, 1, 10], 0.05).round(2).tolist()
    [3.79, 3.04, 3.25]
    """
    precision = _AT_PLANNED_SIZE * np.asarray(progress)
    return np.asarray(np.sqrt((1 + 1 / precision) * (np.log1p(precision) - 2 * np.log(alpha))))


@dataclass(frozen=True)
class Interval:
    """Of a difference: the arm minus the control."""

    mean: float
    low: float
    high: float

    @classmethod
    def between(cls, control: Doubles, arm: Doubles, width: float) -> Self:
        """From a value for each client. `width` is in standard errors."""
        apart = control.var(ddof=1) / len(control) + arm.var(ddof=1) / len(arm)
        # A small arm that has seen no conversion yet has no variance of its own.
        pooled = np.concatenate([control, arm]).var(ddof=1) * (1 / len(control) + 1 / len(arm))
        return cls._around(arm.mean() - control.mean(), width * np.sqrt(max(apart, pooled)))

    @classmethod
    def paired(cls, control: Doubles, arm: Doubles, width: float) -> Self:
        """For clients who saw both."""
        change = arm - control
        return cls._around(change.mean(), width * np.sqrt(np.mean(change**2) / len(change)))

    @classmethod
    def _around(cls, mean: float, margin: float) -> Self:
        return cls(float(mean), float(mean - margin), float(mean + margin))


def is_mismatched(clients: list[int], shares: list[int]) -> bool:
    """Whether the arms' sizes are too far from their shares to be chance, by a Dirichlet mixture of likelihoods."""
    counts, expected = np.array(clients), np.array(shares) / sum(shares)
    prior = 100 * expected
    mixed = gammaln(prior.sum()) - gammaln((prior + counts).sum()) + (gammaln(prior + counts) - gammaln(prior)).sum()
    return bool(mixed - counts @ np.log(expected) > -np.log(MISMATCH_ALPHA))
