"""Scores each batch before it is learnt, and finds the periods in which the tracker was broken.

A click *agrees* if other days' users favoured its document for its query. A tracker that logs the wrong tile or other
ids makes the share that agree collapse, and so do bots that click all over. A query is observed only once in some
hours, so that a launch, which changes a few busy queries, hardly moves that share.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from statistics import fmean, median_high
from typing import NamedTuple

from dssm_encoder.formats.manifest import Period
from dssm_reranker.data.database import Database
from dssm_reranker.learning.batch import moment
from dssm_reranker.learning.findings import DAY_SECONDS, Agreement
from dssm_reranker.learning.state import Ledger

_DAYS = 56
_SLOT_SECONDS = 6 * 3600
_MOST_OBSERVED = 50_000
_FAVOURED = 0.6
"""Of the leader's votes. A document gets a vote from each day: the square root of its clients."""
_FEWEST_VOTES = 2.5
_FEWEST_FOR_A_BASELINE = 50
_BASELINE_MEMORY = 5000
_HIGHEST_BASELINE = 0.8
_WHEN_BROKEN = 0.4
"""Of the baseline."""
_EVIDENCE = 12.0
"""The log-likelihood ratio that it takes to freeze, or to thaw."""

_LATE_SECONDS = 3600
_FEWEST_UNCLICKED = 100
_FEWEST_QUERIES = 100

# Each query's slots start at another time, or the busy ones would all be observed at once. A late file may be from
# another tracker than the one that was observed in its slots.
_OBSERVED = f"""
CREATE TABLE observed AS
WITH slots AS (
    SELECT hash(query, tenant, (second + (query & 16383)) // {_SLOT_SECONDS}, 'slot') AS id, query, tenant,
        arg_min({{'key': key, 'second': second, 'day': day}}, (second, batch.id)) AS first
    FROM batch WHERE NOT reformulated AND second > $since GROUP BY ALL
)
SELECT id, query, tenant, first.* FROM slots
WHERE first.second < $late OR id NOT IN (SELECT id FROM state.seen SEMI JOIN slots USING (id))
ORDER BY id LIMIT {_MOST_OBSERVED}
"""

_DAYS_OF_THE_STATE = """
SELECT query, tenant, key, day, sum(clients) AS clients
FROM state.sums ANTI JOIN state.held USING (query, tenant, key, day)
WHERE speed = 0 AND NOT of_popularity AND query IN (SELECT query FROM observed) GROUP BY ALL
"""
_DAYS_OF_THE_BATCH = """
SELECT query, tenant, key, day, count(DISTINCT chooser) AS clients FROM batch WHERE NOT ({is_left_out}) GROUP BY ALL
"""

_AGREEMENT = f"""
WITH days AS (SELECT *, sqrt(clients) AS votes FROM ({{days}}) WHERE day >= $first_day),
totals AS (SELECT query, tenant, key, sum(votes) AS votes FROM days GROUP BY ALL),
of_other_days AS (
    SELECT id, second, observed.key AS chosen, totals.key, totals.votes - coalesce(days.votes, 0) AS votes
    FROM observed JOIN totals USING (query, tenant) LEFT JOIN days ON
        (days.query, days.tenant, days.key, days.day) = (totals.query, totals.tenant, totals.key, observed.day)
)
SELECT second, chosen, arg_max(key, votes), coalesce(max(votes) FILTER (key = chosen), 0) >= {_FAVOURED} * max(votes)
FROM of_other_days GROUP BY id, second, chosen HAVING max(votes) >= {_FEWEST_VOTES} ORDER BY second, id
"""

_SEARCHED_SINCE = f"""
SELECT count(DISTINCT search), count(DISTINCT search) FILTER (epoch(logged) > $clock + {DAY_SECONDS})
FROM (
    SELECT search, logged FROM searches
    UNION ALL SELECT hash(id, as_query(query)), time FROM state.events WHERE query <> '' AND NOT robot
)
WHERE logged > make_timestamp($clock::BIGINT * 1000000) AND logged < now()
"""

_FIRST_TWO = """
SELECT count(DISTINCT query), count(*) FILTER (position = 1), count(*) FILTER (position = 2)
FROM results JOIN searches USING (search) WHERE clicks > 0 AND shown > 0 AND NOT counted
"""


class _Observation(NamedTuple):
    second: int
    key: str
    leader: str
    agrees: bool


def screen(
    db: Database, ledger: Ledger, log: Period, accepted: Period | None, in_index: Callable[[set[str]], Collection[str]]
) -> tuple[dict[Period, str], Agreement | None]:
    """Gives each broken period of the batch with its reason, and the figures. It updates the ledger's `flaw` too.

    A whole log is held against its own other days, so the majority decides. An operator may have `accepted` a change:
    nothing before its end is then screened, and nothing before its start has a vote. A period stays in `left_out`
    until its clicks come again, and agree.
    """
    start = log.last.timestamp() - _DAYS * DAY_SECONDS
    since = max(start, accepted.last.timestamp() if accepted else 0)
    db.execute(_OBSERVED, {"since": since, "late": ledger.clock - _LATE_SECONDS})
    days = _DAYS_OF_THE_STATE if ledger.log else _DAYS_OF_THE_BATCH.format(is_left_out=within_sql(ledger.left_out))
    first_day = max(start, accepted.first.timestamp() if accepted else 0) // DAY_SECONDS
    rows = db.execute(_AGREEMENT.format(days=days), {"first_day": first_day}).fetchall()
    observations = [_Observation(*row) for row in rows]

    fresh = [one for one in observations if not any(_is_within(one, period) for period in ledger.left_out)]
    baseline = _baseline(ledger, fresh)
    _drop_mended(ledger, observations, baseline)
    if ledger.log:  # Old lines are read again now and then, and say nothing of the tracker as it is now.
        observations = fresh

    verdicts, doubt = _verdicts(observations, baseline, ledger.doubt)
    present: Collection[str] = ()
    if any(verdicts):  # If a favourite has left the index, users must choose another.
        present = in_index({key for one in observations if not one.agrees for key in (one.key, one.leader)})
        observations = [one for one in observations if one.agrees or one.leader in present]
        verdicts, doubt = _verdicts(observations, baseline, ledger.doubt)

    broken = _periods(observations, verdicts, baseline, present, ledger, log)
    if doubt > 0 and not observations and ledger.log and log.last > ledger.log.last:
        broken = {Period(first=ledger.log.last, last=log.last): ledger.flaw or ""}
    sound = [one for one, is_broken in zip(observations, verdicts, strict=True) if not is_broken]
    _note(ledger, sound, broken, doubt)
    agreeing = [one.agrees for one in observations]
    return broken, Agreement(len(agreeing), fmean(agreeing), baseline) if agreeing else None


def within_sql(periods: Collection[Period], second: str = "second") -> str:
    """Returns the SQL condition that a time in seconds is in one of some periods."""
    ranges = [f"{second} BETWEEN {one.first.timestamp()} AND {one.last.timestamp()}" for one in periods]
    return " OR ".join(ranges) or "false"


def missing_clicks(db: Database, clock: int) -> str | None:
    """Says so if searches go on long after the last click, in this batch and in those before it."""
    [(searches, a_day_later)] = db.execute(_SEARCHED_SINCE, {"clock": clock}).fetchall()
    if min(searches, 10 * a_day_later) < _FEWEST_UNCLICKED:
        return None
    return (
        f"The {searches:,} searches since {moment(clock):%Y-%m-%d %H:%M} have no click. The tracker may have stopped."
    )


def shifted_clicks(db: Database) -> str | None:
    """Says so if a whole log names the result after the one that was clicked, which only what was shown can tell."""
    [(queries, on_first, on_second)] = db.execute(_FIRST_TWO).fetchall()
    if queries < _FEWEST_QUERIES or 5 * on_first >= on_second:
        return None
    return (
        f"The first result has {on_first:,} clicks, and the second {on_second:,}. "
        "The tracker may be logging the neighbouring result."
    )


def _baseline(ledger: Ledger, observations: Sequence[_Observation]) -> float:
    """The share that agrees in sound traffic, or 0 if too little is known. At first it is the median day's."""
    if ledger.observed >= _FEWEST_FOR_A_BASELINE:
        return ledger.agreed / ledger.observed
    if len(observations) < _FEWEST_FOR_A_BASELINE:
        return 0
    days = [list(day) for _, day in groupby(observations, key=lambda one: one.second // DAY_SECONDS)]
    typical = median_high(fmean(one.agrees for one in day) for day in days)
    return typical if len(observations) >= 10 * len(days) else fmean(one.agrees for one in observations)


def _evidence(observation: _Observation, baseline: float) -> float:
    """The log-likelihood ratio that the tracker was broken."""
    sound = min(baseline, _HIGHEST_BASELINE)
    return math.log(_WHEN_BROKEN if observation.agrees else (1 - _WHEN_BROKEN * sound) / (1 - sound))


def _is_within(observation: _Observation, period: Period) -> bool:
    return period.first.timestamp() <= observation.second <= period.last.timestamp()


def _drop_mended(ledger: Ledger, observations: Sequence[_Observation], baseline: float) -> None:
    for period in list(ledger.left_out) if baseline else ():
        if sum(_evidence(one, baseline) for one in observations if _is_within(one, period)) < -_EVIDENCE:
            if period == ledger.left_out[-1]:
                ledger.doubt = None
            ledger.left_out.remove(period)


def _verdicts(observations: Sequence[_Observation], baseline: float, doubt: float | None) -> tuple[list[bool], float]:
    """Finds the likeliest run of sound and broken times, by Viterbi's algorithm, if each change costs `_EVIDENCE`.

    The doubt is the log-likelihood ratio that the latest time is broken. Returns that too.
    """
    doubt = -_EVIDENCE if doubt is None else doubt
    if not baseline:
        return [False] * len(observations), doubt
    by_time: dict[int, float] = defaultdict(float)
    for one in observations:
        by_time[one.second] += _evidence(one, baseline)

    doubts = {}
    for second, added in by_time.items():
        doubt = doubts[second] = min(max(doubt, -_EVIDENCE), _EVIDENCE) + added
    is_broken = doubt > 0
    verdicts = {}
    for second, then in reversed(doubts.items()):
        is_broken = verdicts[second] = then > 0 if abs(then) > _EVIDENCE else is_broken
    return [verdicts[one.second] for one in observations], doubt


def _periods(
    observations: Sequence[_Observation],
    verdicts: Sequence[bool],
    baseline: float,
    present: Collection[str],
    ledger: Ledger,
    log: Period,
) -> dict[Period, str]:
    """A broken period reaches to the sound observations on either side of it, or else to the batch's ends."""
    periods = {}
    for is_broken, run in groupby(range(len(verdicts)), key=verdicts.__getitem__):
        positions = list(run)
        if is_broken:
            before, after = positions[0] - 1, positions[-1] + 1
            start = min(ledger.log.last, moment(observations[0].second)) if ledger.log else log.first
            first = moment(observations[before].second + 1) if before >= 0 else start
            if after < len(verdicts):
                last = moment(observations[after].second - 1)
            else:
                is_late = ledger.log is not None and ledger.log.last == log.last
                last = moment(observations[-1].second) if is_late else log.last
            goes_on = before < 0 and ledger.flaw if (ledger.doubt or 0) > 0 else None
            reason = goes_on or _reason([observations[at] for at in positions], baseline, present)
            periods[Period(first=first, last=last)] = reason
    return periods


def _reason(observations: Sequence[_Observation], baseline: float, present: Collection[str]) -> str:
    joined = fmean(one.agrees or one.key in present for one in observations)
    if joined < 0.5:
        return (
            f"Only {joined:.0%} of the clicks are on documents that the index has. "
            "The tracker may be logging other ids."
        )
    agreed = fmean(one.agrees for one in observations)
    return (
        f"Only {agreed:.0%} of the clicks are on a result that users favour on other days, against a usual "
        f"{baseline:.0%}. The tracker may be logging the wrong results, or bots may be clicking."
    )


def _note(ledger: Ledger, sound: Sequence[_Observation], broken: dict[Period, str], doubt: float) -> None:
    kept = min(1, _BASELINE_MEMORY / max(ledger.observed, 1))
    ledger.agreed = kept * ledger.agreed + sum(one.agrees for one in sound)
    ledger.observed = kept * ledger.observed + len(sound)
    ledger.doubt = doubt
    ledger.flaw = next(reversed(broken.values()), ledger.flaw) if doubt > 0 else None

    periods, ledger.left_out = [*ledger.left_out, *broken], []
    for period in sorted(periods, key=lambda period: period.first):
        if ledger.left_out and period.first <= ledger.left_out[-1].last:
            earlier = ledger.left_out.pop()
            ledger.left_out.append(Period(first=earlier.first, last=max(earlier.last, period.last)))
        else:
            ledger.left_out.append(period)
