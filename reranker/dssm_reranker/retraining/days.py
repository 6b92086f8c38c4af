"""Cuts a log into days, counted back from its end, and draws some of their clicks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dssm_encoder.formats.manifest import Period
from dssm_reranker.clicks.judging import log_times
from dssm_reranker.data.database import Database, delete_rows

_DAY_SECONDS = 86_400
_EARLIER_DAYS = 14
_NEW_CLICKS = 2500
_EARLIER_CLICKS = 1000
_FEWEST_A_DAY = 100

# A client is a regular if the log has an earlier search of theirs. A log with no times is all one new day.
_TABLES = f"""
CREATE TABLE dated AS
SELECT search, query, client, time, coalesce(floor(($end - epoch(time)) / {_DAY_SECONDS}), 0)::INTEGER AS age,
    coalesce(epoch(time) > $since, true) AS is_new
FROM searches WHERE $end IS NULL OR epoch(time) <= $end
"""
_CLICKS = """
CREATE TABLE dated_clicks AS
SELECT search, query, client, time, age, is_new, doc, position, clicks,
    coalesce(client IN (SELECT client FROM dated WHERE NOT is_new), false) AS by_a_regular
FROM results JOIN dated USING (search) WHERE clicks > 0
"""
_DAYS = """
SELECT age, is_new, count(*), coalesce(sum(clicks), 0)::BIGINT, min(time), max(time)
FROM dated LEFT JOIN (SELECT search, sum(clicks) AS clicks FROM dated_clicks GROUP BY search) USING (search)
GROUP BY age, is_new ORDER BY age DESC, is_new
"""
# One click for each query on each day, so that a change in a few busy queries hardly moves a mean.
_DRAW = """
WITH drawn AS (
    SELECT age, query, arg_min({'doc': doc, 'position': position}, hash(search, doc) / clicks) AS click,
        sum(clicks)::DOUBLE AS stands_for
    FROM dated_clicks WHERE is_new = $is_new AND age <= $oldest GROUP BY age, query
)
SELECT age, $is_new, query, click.doc, click.position, stands_for FROM drawn
QUALIFY row_number() OVER (PARTITION BY age ORDER BY hash(query, age)) <= $each_day
ORDER BY age, query
"""


@dataclass(frozen=True)
class Day:
    """One day of a log, or the part of it on one side of the serving model's last search."""

    age: int
    """The last day's is 0."""
    is_new: bool
    searches: int
    clicks: int
    period: Period | None


@dataclass(frozen=True)
class Click:
    """A click that was drawn to stand for one query on one day."""

    age: int
    is_new: bool
    query: str
    doc: str
    """As the log names it."""
    position: int | None
    stands_for: float
    """How many clicks that query got on that day."""


def period_of(db: Database) -> Period | None:
    """Finds the times of the log's first and last search."""
    times = log_times(db)
    return times and Period(first=datetime.fromtimestamp(times[0], UTC), last=datetime.fromtimestamp(times[1], UTC))


def leave_out(db: Database, periods: Iterable[Period]) -> None:
    """Deletes the searches of some periods."""
    for period in periods:
        delete_rows(db, "searches", f"epoch(time) BETWEEN {period.first.timestamp()} AND {period.last.timestamp()}")


def read_days(db: Database, log: Period | None, since: datetime | None) -> list[Day]:
    """Lists the days that have searches, oldest first. Those after `since` are new; with none, the last week's are.

    It makes the tables `dated` and `dated_clicks`.
    """
    end = log and log.last.timestamp()
    last_old_second = log and (since or log.last - timedelta(weeks=1)).timestamp()
    db.execute(_TABLES, {"end": end, "since": last_old_second})
    db.execute(_CLICKS)
    days = []
    for age, is_new, searches, clicks, first, last in db.execute(_DAYS).fetchall():
        period = first and Period(first=first.replace(tzinfo=UTC), last=last.replace(tzinfo=UTC))
        days.append(Day(age, is_new, searches, clicks, period))
    return days


def draw_clicks(db: Database, days: Sequence[Day]) -> list[Click]:
    """Draws some clicks from each new day, and from each of the last days before those."""
    new = [day for day in days if day.is_new]
    earlier = [day for day in days if not day.is_new][-_EARLIER_DAYS:]
    clicks = []
    for is_new, some_days, wanted in ((True, new, _NEW_CLICKS), (False, earlier, _EARLIER_CLICKS)):
        if some_days:
            each_day = max(wanted // len(some_days), _FEWEST_A_DAY)
            rows = db.execute(_DRAW, {"is_new": is_new, "oldest": some_days[0].age, "each_day": each_day}).fetchall()
            clicks += [Click(*row) for row in rows]
    return clicks
