"""How many clients, and days, an experiment needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dssm_reranker.errors import DssmError
from dssm_reranker.experiments.analysis import MIN_CLIENTS
from dssm_reranker.experiments.sequential import PRIMARY_ALPHA, boundary

POWER = 0.8
_USUAL_LOOKS, _MOST_LOOKS = 14, 100


@dataclass(frozen=True)
class Traffic:
    mean: float
    deviation: float
    """Of the metric, between clients."""
    new_clients: Sequence[float] = ()
    """On each day from the first. The last is taken to go on for ever."""
    early_deviations: Mapping[int, float] = field(default_factory=dict)
    """After so many days. A client's mean over few searches varies more, so a short test needs more clients."""

    def deviation_after(self, days: int | None) -> float:
        known = {**self.early_deviations, len(self.new_clients): self.deviation}
        return max(self.deviation, float(np.interp(days or math.inf, list(known), list(known.values()))))

    @classmethod
    def at_most(cls, mean: float) -> Self:
        """A metric from 0 to 1 varies most if each client has one search, which scores one or the other."""
        return cls(mean, math.sqrt(mean * (1 - mean)))


@dataclass(frozen=True)
class Plan:
    baseline: float
    effect: float
    power: float
    clients: int
    """Over all arms."""
    days: int | None


def plan(traffic: Traffic, effect: float, shares: Sequence[int] = (1, 1), clients_per_day: float | None = None) -> Plan:
    """The size by which a daily `report` finds a relative `effect` in the smallest arm, 4 times in 5."""
    if not (traffic.mean > 0 and traffic.deviation > 0):
        raise DssmError("The metric never varies in this traffic, so no effect on it can be planned for.")
    if not 0 < effect * traffic.mean <= 1 - traffic.mean:
        raise DssmError(f"{traffic.mean:.3f} can't rise by {effect:.0%}. Give --effect as a share: 0.05 is 5%.")
    spread = sum(shares) * (1 / shares[0] + 1 / min(shares[1:]))
    days = None
    for _ in range(4):  # The size depends a little on the number of days, and that on the size.
        drift = _drift_needed(min(days or _USUAL_LOOKS, _MOST_LOOKS), PRIMARY_ALPHA / (len(shares) - 1))
        needed = spread * (drift * traffic.deviation_after(days) / (effect * traffic.mean)) ** 2
        clients = math.ceil(max(needed, 2 * MIN_CLIENTS * sum(shares) / min(shares)))
        days = _days([clients_per_day] if clients_per_day else traffic.new_clients, clients)
    return Plan(traffic.mean, effect, POWER, clients, days)


def _drift_needed(looks: int, alpha: float) -> float:
    """The effect, in standard errors at the planned size, that takes `POWER` of random walks over the boundary."""
    progress = np.arange(1, looks + 1) / looks
    walks = np.random.default_rng(0).normal(scale=looks**-0.5, size=(20_000, looks)).cumsum(axis=1)
    least = ((boundary(progress, alpha) * np.sqrt(progress) - walks) / progress).min(axis=1)
    return float(np.quantile(least, POWER))


def _days(new_clients: Sequence[float], clients: int) -> int | None:
    so_far = np.cumsum(new_clients)
    if len(so_far) and so_far[-1] >= clients:
        return int(np.searchsorted(so_far, clients)) + 1
    return len(so_far) + math.ceil((clients - so_far[-1]) / new_clients[-1]) if any(new_clients[-1:]) else None
