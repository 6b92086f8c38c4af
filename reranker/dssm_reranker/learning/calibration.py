"""Fits what a click is worth, and how fast it should fade, to a whole log."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.clicks.table import Speeds
from dssm_reranker.clicks.grading import Estimates, estimate
from dssm_reranker.data.database import Database
from dssm_reranker.learning.findings import DAY_SECONDS, Calibration

_SLOW_DAYS = (7, 14, 28, 56, 112)
_MEDIUM_PRIORS = (4, 8, 16, 32)
_FAST_PRIORS = (4, 8, 16)
"""With a larger one, a launch would take too long to lead, however seldom the log has had one."""
_FEWEST_CLICKS = 500
_MOST_CLICKS = 300_000
_LEAST_CHANCE = 1e-3
_LEAST_GAIN = 3
"""In log-likelihood, over the default speeds."""
_LEAST_GENUINE = 0.3

_Doubles = NDArray[np.float64]

# Whole queries are drawn, and each client's first click on a result.
_REPLAY = f"""
SELECT dense_rank() OVER (ORDER BY query) AS query, dense_rank() OVER (ORDER BY query, key) AS pair,
    min(second) / {DAY_SECONDS} AS day
FROM batch WHERE hash(query) % (1 + (SELECT count(*) FROM batch) // {_MOST_CLICKS})::UBIGINT = 0
GROUP BY batch.query, key, chooser ORDER BY day, hash(chooser)
"""


def calibrate(db: Database, *, is_shared: bool) -> Calibration:
    """Reads the tables `searches`, `results` and `batch`. Tenants get the defaults, which mix no clicks."""
    found = estimate(db)
    speeds = _best_speeds(db) if is_shared else Speeds()
    return Calibration(speeds=speeds, worths=_worths(found), reformulation_worth=found.reformulation_worth)


def _worths(found: Estimates) -> tuple[float, ...]:
    """A click counts for more where fewer users look, and for less where more of the clicks are strays."""
    if not found.bias.removed:
        return (1,)
    propensities = np.array(found.bias.propensities)
    genuine = np.ones(len(propensities))
    for position, shown, clicks in found.first_page:
        strays = found.stray_rate * propensities[position - 1] * shown
        genuine[position - 1 :] = max(1 - strays / max(clicks, 1), _LEAST_GENUINE)
    return tuple((genuine / genuine[0] / propensities).round(2).tolist())


def _best_speeds(db: Database) -> Speeds:
    """Replays the log, and finds the speeds under which the clicks before each click predict it best."""
    clicks = {name: np.asarray(column) for name, column in db.execute(_REPLAY).fetchnumpy().items()}
    default = Speeds()
    if len(clicks["day"]) < _FEWEST_CLICKS or np.ptp(clicks["day"]) < _SLOW_DAYS[0]:
        return default
    _, *faster = default.half_life_days
    earlier = {
        half_life: [_faded_before(clicks[group], clicks["day"], half_life) for group in ("pair", "query")]
        for half_life in (*_SLOW_DAYS, *faster)
    }

    def log_likelihood(speeds: Speeds) -> float:
        chances = np.zeros(len(clicks["day"]))
        for half_life, prior in zip(speeds.half_life_days, (1, *speeds.priors), strict=True):
            of_pair, of_query = earlier[half_life]
            chances = (of_pair + prior * chances) / (of_query + prior)
        return float(np.log(chances + _LEAST_CHANCE).sum()) + _LEAST_GAIN * (speeds == default)

    medium, fast = faster
    priors = list(product(_MEDIUM_PRIORS, _FAST_PRIORS))
    tried = (Speeds(half_life_days=(slow, medium, fast), priors=one) for slow, one in product(_SLOW_DAYS, priors))
    return max(tried, key=log_likelihood)


def _faded_before(groups: NDArray[np.int64], days: _Doubles, half_life: float) -> _Doubles:
    """For each click, in order of time, adds up what is left of the earlier ones in its group."""
    order = np.argsort(groups, kind="stable")
    ages = (days[order] - days[0]) * np.log(2) / half_life
    # Each group starts so long after the one before that nothing is left of that.
    logs = ages + groups[order] * (ages.max() + 50)
    sums = np.empty(len(days))
    sums[order] = np.expm1(np.logaddexp.accumulate(logs) - logs)
    return sums
