"""How many clients, and days, an experiment needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dssm_reranker.errors import InvalidInput
from dssm_reranker.experiments.analysis import MIN_CLIENTS
from dssm_reranker.experiments.sequential import PRIMARY_ALPHA, boundary

POWER = 0.8
"""The chance of finding the planned effect, if it is there."""

_USUAL_ANALYSES = 14
"""How often the report is taken to be read, where the days are not known. Otherwise it is once a day."""
_MAX_ANALYSES = 100
_WALKS = 20_000


@dataclass(frozen=True)
class Traffic:
    """What an experiment's size depends on: a metric's mean and spread, and how fast clients come."""

    mean: float
    deviation: float
    """Of the metric, between clients."""
    new_clients: Sequence[float] = ()
    """On each day from the first. The last is taken to go on for ever."""
    early_deviations: Mapping[int, float] = field(default_factory=dict)
    """After so many days. A client's mean over few searches varies more, so a short test needs more clients."""
    highest: float = 1
    """What the metric can't pass."""

    def deviation_after(self, days: int | None) -> float:
        """Estimates the deviation between clients in a test of so many days, or in a long one if that is None."""
        by_days = {**self.early_deviations, len(self.new_clients): self.deviation}
        interpolated = np.interp(days or math.inf, list(by_days.keys()), list(by_days.values()))
        return max(self.deviation, float(interpolated))

    @classmethod
    def at_most(cls, mean: float) -> Self:
        """Assumes the largest deviation that a metric with this mean can have, for use where there is no log.

        A metric from 0 to 1 varies most if each client has one search, which scores one or the other.
        """
        if not 0 <= mean <= 1:
            raise InvalidInput("Give `baseline` as a share from 0 to 1: 0.3 is 30%.")
        return cls(mean, math.sqrt(mean * (1 - mean)))


@dataclass(frozen=True)
class SampleSize:
    """What it takes to find a relative `effect` on a metric whose mean is `baseline`, with a chance of `power`."""

    baseline: float
    effect: float
    power: float
    clients: int
    """Over all arms."""
    days: int | None
    """None if it isn't known how fast new clients come, or if no more do."""


def sample_size(
    traffic: Traffic, effect: float, shares: Sequence[int] = (1, 1), clients_per_day: float | None = None
) -> SampleSize:
    """Works out the size by which a daily report finds a relative `effect` in the smallest arm, 4 times in 5.

    `shares` has each arm's, the control's first. `clients_per_day` replaces the traffic's own rate of new clients.
    Raises `InvalidInput` if the metric never varies, or can't rise by that much.
    """
    if len(shares) < 2 or min(shares) < 1:
        raise InvalidInput("Give `shares` for each of two or more arms. Each must be at least 1.")
    if not (traffic.mean > 0 and traffic.deviation > 0):
        raise InvalidInput("The metric never varies in this traffic, so no effect on it can be planned for.")
    absolute_effect = effect * traffic.mean
    if not 0 < absolute_effect <= traffic.highest - traffic.mean:
        raise InvalidInput(f"{traffic.mean:.3f} can't rise by {effect:.0%}. Give `effect` as a share: 0.05 is 5%.")

    control_share, *treatment_shares = shares
    alpha = PRIMARY_ALPHA / len(treatment_shares)
    # The variance of the difference between two arms is this, times a client's variance, over the number of clients.
    variance_factor = sum(shares) * (1 / control_share + 1 / min(treatment_shares))
    fewest_clients = 2 * MIN_CLIENTS * sum(shares) / min(shares)
    new_clients = [clients_per_day] if clients_per_day else traffic.new_clients

    days = None
    for _ in range(4):  # The size depends a little on the number of days, and that on the size.
        analyses = min(days or _USUAL_ANALYSES, _MAX_ANALYSES)
        drift = _drift_needed(analyses, alpha)
        needed = variance_factor * (drift * traffic.deviation_after(days) / absolute_effect) ** 2
        clients = math.ceil(max(needed, fewest_clients))
        days = _days_to_reach(clients, new_clients)
    return SampleSize(baseline=traffic.mean, effect=effect, power=POWER, clients=clients, days=days)


def _drift_needed(analyses: int, alpha: float) -> float:
    """Finds the effect, in standard errors at the planned size, that takes `POWER` of random walks over the boundary.

    A walk is the noise in the difference between two arms, seen at evenly spaced analyses.
    """
    progress = np.arange(1, analyses + 1) / analyses
    steps = np.random.default_rng(0).normal(scale=analyses**-0.5, size=(_WALKS, analyses))
    walks = steps.cumsum(axis=1)
    distances = boundary(progress, alpha) * np.sqrt(progress) - walks
    least_drift_to_cross = (distances / progress).min(axis=1)
    return float(np.quantile(least_drift_to_cross, POWER))


def _days_to_reach(clients: int, new_clients: Sequence[float]) -> int | None:
    if len(new_clients) == 0:
        return None
    totals = np.cumsum(new_clients)
    if totals[-1] >= clients:
        return int(np.searchsorted(totals, clients)) + 1
    lasting_rate = new_clients[-1]
    if not lasting_rate:
        return None
    further_days: int = math.ceil((clients - totals[-1]) / lasting_rate)
    return len(totals) + further_days
