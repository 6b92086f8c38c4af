"""How likely users are to examine each position.

In the position-based model, P(click) = P(examines the position) * P(likes the result). The first factor is the
position's propensity. Only a result that one query showed at several positions can tell the two apart.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

POSITIONS = 100
"""Deeper ones count as the last of these."""
DEFAULT_EXPONENT = 1.0
"""Of the power law, 1 / position ** exponent."""

_MIN_PROPENSITY = 0.02
"""A lower propensity would let one click outweigh all others."""
_MIN_INFORMATION = 50
"""The Fisher information that the exponent needs: a standard error of 0.14."""
_STEP_DEVIATION = 0.15
"""How far, in logarithms, one step of the curve is expected to differ from a power law's."""

Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

_LOG_POSITIONS = np.log(np.arange(1, POSITIONS + 1))

# A curve's parameters are a power law's exponent, and then how far each step down the page departs from that law.
_PRIOR_MEANS = np.array([DEFAULT_EXPONENT] + [0.0] * (POSITIONS - 1))
_PRIOR_DEVIATIONS = np.array([1.0] + [_STEP_DEVIATION] * (POSITIONS - 1))


@dataclass(frozen=True)
class PositionBias:
    """The chance that users examine each position, relative to the first."""

    estimated: bool
    """Whether it comes from the log. Otherwise it is 1 / position, or flatter if the log's clicks are."""
    propensities: list[float]
    """From position 1, where it is 1."""
    removed: bool = True
    """False if the log has no positions. Every propensity is then 1."""


def estimate_bias(
    pairs: Integers, positions: Integers, shown: Doubles, clicks: Doubles, default_exponent: float = DEFAULT_EXPONENT
) -> PositionBias:
    """Estimates the propensities from results that moved, or gives a power law if too few did.

    Each array has an entry for a pair (a query and a document, numbered from 0) at a position (from 1).

    Given a pair's total, its clicks fall on the positions in proportion to shown * propensity, however good the pair
    is. This maximises that likelihood, over curves near a power law.
    """
    model = _ClickModel(pairs, positions, shown, clicks)
    estimated = len(pairs) > 0 and model.exponent_information() >= _MIN_INFORMATION
    parameters = _power_law(default_exponent)
    if estimated:
        parameters = scipy.optimize.minimize(model.loss_and_gradient, _PRIOR_MEANS, jac=True, method="L-BFGS-B").x
    propensities = np.exp(_log_propensities(parameters))
    return PositionBias(estimated, np.clip(propensities, _MIN_PROPENSITY, None).round(4).tolist())


def steepest_plausible(positions: Integers, shown: Doubles, clicks: Doubles) -> float:
    """Gives the default exponent, or less if the log's clicks surely fall off more slowly down the page than that.

    Better results come first, on the whole, so looks can't fall off faster than clicks do. A steeper curve would make
    the bottom of the page seem the best, and turning every ranking over would seem a gain.
    """
    if len(positions) < 2:
        return DEFAULT_EXPONENT
    model = _ClickModel(np.zeros_like(positions), positions, shown, clicks)
    exponent = scipy.optimize.minimize_scalar(
        lambda exponent: model.loss_and_gradient(_power_law(exponent))[0], bounds=(0, DEFAULT_EXPONENT)
    ).x
    is_surely_less = (DEFAULT_EXPONENT - exponent) ** 2 * model.exponent_information() > 3**2
    return float(exponent) if is_surely_less else DEFAULT_EXPONENT


def _power_law(exponent: float) -> Doubles:
    return np.array([exponent, *_PRIOR_MEANS[1:]])


def _log_propensities(parameters: Doubles) -> Doubles:
    exponent = parameters[0]
    departures = np.cumsum([0, *parameters[1:]])
    return np.asarray(-exponent * _LOG_POSITIONS + departures)


class _ClickModel:
    """How well a curve of propensities explains where each pair's clicks fell."""

    def __init__(self, pairs: Integers, positions: Integers, shown: Doubles, clicks: Doubles) -> None:
        self._pairs = pairs
        self._slots = positions - 1
        self._shown = shown
        self._clicks_by_pair = np.bincount(pairs, clicks)
        self._clicks_by_position = np.bincount(self._slots, clicks, POSITIONS)

    def exponent_information(self) -> float:
        """Returns the Fisher information on the exponent, at the default curve.

        Each click adds the variance of its pair's log position.
        """
        shares, _ = self._examinations(_log_propensities(_PRIOR_MEANS))
        log_positions = _LOG_POSITIONS[self._slots]
        means = np.bincount(self._pairs, shares * log_positions)
        mean_squares = np.bincount(self._pairs, shares * log_positions**2)
        variances = mean_squares - means**2
        return float(self._clicks_by_pair @ variances)

    def loss_and_gradient(self, parameters: Doubles) -> tuple[float, Doubles]:
        """Returns the negative log posterior of a curve's parameters, up to a constant, and its gradient."""
        log_propensities = _log_propensities(parameters)
        shares, examinations_by_pair = self._examinations(log_propensities)
        data_loss = self._clicks_by_pair @ np.log(examinations_by_pair) - self._clicks_by_position @ log_propensities

        expected_clicks = np.bincount(self._slots, self._clicks_by_pair[self._pairs] * shares, POSITIONS)
        excess = expected_clicks - self._clicks_by_position
        # A step moves its own position and every deeper one.
        excess_from_here_down = np.cumsum(excess[::-1])[::-1]
        data_gradient = np.array([-excess @ _LOG_POSITIONS, *excess_from_here_down[1:]])

        from_prior = parameters - _PRIOR_MEANS
        prior_gradient = from_prior / _PRIOR_DEVIATIONS**2
        prior_loss = prior_gradient @ from_prior / 2
        return float(data_loss + prior_loss), data_gradient + prior_gradient

    def _examinations(self, log_propensities: Doubles) -> tuple[Doubles, Doubles]:
        """Returns each entry's share of its pair's expected examinations, and each pair's total."""
        examinations = self._shown * np.exp(log_propensities)[self._slots]
        by_pair = np.asarray(np.bincount(self._pairs, examinations), np.float64)
        return examinations / by_pair[self._pairs], by_pair
