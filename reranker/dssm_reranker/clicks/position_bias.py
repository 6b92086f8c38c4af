"""How likely users are to look at each position.

In the position-based model, P(click) = P(looks at the position) * P(likes the result). Only a result that one query
showed at several positions can tell the two apart.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

POSITIONS = 100
"""Deeper ones count as the last of these."""
DEFAULT_EXPONENT = 1.0
_LEAST = 0.02
"""A lower propensity would let one click outweigh all others."""
_EVIDENCE = 50
"""The Fisher information that the exponent needs: a standard error of 0.14."""
_WOBBLE = 0.15
"""How far, in logarithms, one step of the curve is expected to differ from a power law's."""

Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class PositionBias:
    estimated: bool
    """Otherwise it is the default, 1 / position."""
    propensities: list[float]
    """From position 1, where it is 1."""


def estimate_bias(
    pairs: NDArray[np.int64], positions: NDArray[np.int64], shown: Doubles, clicks: Doubles
) -> PositionBias:
    """Each array has an entry for a pair (a query and a document, numbered from 0) at a position (from 1).

    Given a pair's total, its clicks fall on the positions in proportion to shown * propensity, however good the pair
    is. This maximises that likelihood, over curves near a power law.
    """
    log_rank, at = np.log(np.arange(1, POSITIONS + 1)), positions - 1
    totals, observed = np.bincount(pairs, clicks), np.bincount(at, clicks, POSITIONS)

    def shares(log_curve: Doubles) -> tuple[Doubles, Doubles]:
        exposure = shown * np.exp(log_curve)[at]
        sums = np.bincount(pairs, exposure)
        return exposure / sums[pairs], np.asarray(sums, np.float64)

    def curve(parameters: Doubles) -> Doubles:
        return np.asarray(-parameters[0] * log_rank + np.cumsum([0, *parameters[1:]]))

    def loss(parameters: Doubles) -> tuple[float, Doubles]:
        share, sums = shares(log_curve := curve(parameters))
        excess = np.bincount(at, totals[pairs] * share, POSITIONS) - observed
        pull = (parameters - start) / spread**2
        gradient = np.array([-excess @ log_rank, *np.cumsum(excess[::-1])[::-1][1:]]) + pull
        return float(totals @ np.log(sums) - observed @ log_curve + pull @ (parameters - start) / 2), gradient

    start, spread = np.zeros(POSITIONS), np.full(POSITIONS, _WOBBLE)
    start[0], spread[0] = DEFAULT_EXPONENT, 1
    share = shares(curve(start))[0] if len(pairs) else shown
    variances = np.bincount(pairs, share * log_rank[at] ** 2) - np.bincount(pairs, share * log_rank[at]) ** 2
    estimated = bool(totals @ variances >= _EVIDENCE)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x if estimated else start
    return PositionBias(estimated, np.clip(np.exp(curve(best)), _LEAST, None).round(4).tolist())
