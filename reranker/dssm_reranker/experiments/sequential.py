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

# Together, these make the 5% chance that a verdict may be false.
PRIMARY_ALPHA = 0.04
GUARDRAIL_ALPHA = 0.009
MISMATCH_ALPHA = 0.001

_AT_PLANNED_SIZE = 8.5
"""The mixture's precision that makes an interval narrowest at the planned size."""
_PRIOR_CLIENTS = 100
"""How tightly the mixture of other splits gathers around the planned one, as a number of clients."""


def boundary(progress: ArrayLike, alpha: float) -> Doubles:
    """Returns half an interval's width in standard errors, once `progress` times the planned clients are in.

    >>> boundary([0.1, 1, 10], 0.05).round(2).tolist()
    [3.79, 3.04, 3.25]
    """
    precision = _AT_PLANNED_SIZE * np.asarray(progress)
    squared = (1 + 1 / precision) * (np.log1p(precision) - 2 * np.log(alpha))
    return np.asarray(np.sqrt(squared))


@dataclass(frozen=True)
class Interval:
    """An estimate of a difference, the arm minus the control, with its bounds."""

    mean: float
    low: float
    high: float

    @classmethod
    def between(cls, control: Doubles, arm: Doubles, width: float) -> Self:
        """Compares two separate groups, from a value for each client. `width` is in standard errors."""
        unpooled_variance = control.var(ddof=1) / len(control) + arm.var(ddof=1) / len(arm)
        # A small arm that has seen no conversion yet has no variance of its own.
        pooled_variance = np.concatenate([control, arm]).var(ddof=1) * (1 / len(control) + 1 / len(arm))
        standard_error = np.sqrt(max(unpooled_variance, pooled_variance))
        return cls._around(arm.mean() - control.mean(), width * standard_error)

    @classmethod
    def paired(cls, control: Doubles, arm: Doubles, width: float) -> Self:
        """Compares two arms whose clients saw both, from their values in the same order."""
        changes = arm - control
        standard_error = np.sqrt(np.mean(changes**2) / len(changes))
        return cls._around(changes.mean(), width * standard_error)

    def over(self, base: float) -> Self:
        """Gives the difference as a share of `base`."""
        return type(self)(self.mean / base, self.low / base, self.high / base)

    @classmethod
    def _around(cls, mean: float, margin: float) -> Self:
        return cls(float(mean), float(mean - margin), float(mean + margin))


def is_mismatched(clients: list[int], shares: list[int]) -> bool:
    """Tells whether the arms' sizes are too far from their shares to be chance.

    It compares the likelihood of the sizes under the planned split with that under a Dirichlet mixture of splits.
    """
    counts = np.array(clients)
    planned_split = np.array(shares) / sum(shares)
    prior = _PRIOR_CLIENTS * planned_split
    posterior = prior + counts
    mixture_log_likelihood = gammaln(prior.sum()) - gammaln(posterior.sum())
    mixture_log_likelihood += (gammaln(posterior) - gammaln(prior)).sum()
    planned_log_likelihood = counts @ np.log(planned_split)
    return bool(mixture_log_likelihood - planned_log_likelihood > -np.log(MISMATCH_ALPHA))
