"""Cuts a log into days, counted back from its end, and draws some of their clicks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import Progress
from dssm_reranker.clicks.judging import log_times
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.database import Database, count_rows, delete_rows, read_column, sql_string

_DAY_SECONDS = 86_400
_EARLIER_DAYS = 14
_NEW_CLICKS = 2500
_EARLIER_CLICKS = 1000
_FEWEST_A_DAY = 100

_DATED = f"""
CREATE TABLE dated AS
SELECT search, query, context, client, logged AS time,
    floor(($end - epoch(logged)) / {_DAY_SECONDS})::INTEGER AS age, epoch(logged) > $since AS is_new
FROM searches
"""
# A client is a regular if the log has a search of theirs from before the new days.
_CLICKS = """
CREATE TABLE dated_clicks AS
SELECT search, query, context, client, time, age, is_new, doc, position, clicks,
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
    SELECT age, query, arg_min({'doc': doc, 'position': position, 'context': context}, hash(search, doc) / clicks)
        AS click, sum(clicks)::DOUBLE AS stands_for
    FROM dated_clicks WHERE is_new = $is_new AND age <= $oldest GROUP BY age, query
)
SELECT age, $is_new, query, click.doc, click.position, stands_for, click.context FROM drawn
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
    period: Period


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
    context: str | None = None


def date_searches(db: Database, logs: Logs, progress: Progress) -> Period:
    """Adds the column `logged` to `searches`, and returns the log's period. Searches outside that are deleted.

    It is each search's own time. If most have none, it is the time at which its file was last changed.
    """
    db.execute("ALTER TABLE searches ADD COLUMN logged TIMESTAMP")
    if 2 * count_rows(db, "searches WHERE time >= 'epoch'") > count_rows(db, "searches"):
        db.execute("UPDATE searches SET logged = time")
    else:
        db.execute("UPDATE searches SET logged = now()")
        for file in logs.files:
            changed = file.stat().st_mtime
            db.execute(f"UPDATE searches SET logged = to_timestamp({changed}) WHERE origin = {logs.origin_sql(file)}")
    first, last = log_times(db, "(SELECT logged AS time FROM searches)") or (0, 0)
    strays = delete_rows(db, "searches", f"logged IS NULL OR epoch(logged) NOT BETWEEN {first} AND {last}")
    if strays:
        progress.note(f"{strays:,} searches have no time, or one that is far from all others, and are left out.")
    return Period(first=datetime.fromtimestamp(first, UTC), last=datetime.fromtimestamp(last, UTC))


def leave_out(db: Database, periods: Iterable[Period]) -> None:
    """Deletes the searches of some periods."""
    for period in periods:
        first, last = (sql_string(time.replace(tzinfo=None)) for time in (period.first, period.last))
        delete_rows(db, "searches", f"logged BETWEEN {first} AND {last}")


def read_days(db: Database, log: Period, since: datetime | None) -> list[Day]:
    """Lists the days that have searches, oldest first. Those after `since` are new; with none, the last week's are.

    It makes the tables `dated` and `dated_clicks`.
    """
    since = since or log.last - timedelta(weeks=1)
    db.execute(_DATED, {"end": log.last.timestamp(), "since": since.timestamp()})
    db.execute(_CLICKS)
    days = []
    for age, is_new, searches, clicks, first, last in db.execute(_DAYS).fetchall():
        period = Period(first=first.replace(tzinfo=UTC), last=last.replace(tzinfo=UTC))
        days.append(Day(age, is_new, searches, clicks, period))
    return days


def draw_clicks(db: Database, days: Sequence[Day], earlier_days: int = _EARLIER_DAYS) -> list[Click]:
    """Draws some clicks from each new day, and from each of the last `earlier_days` before those."""
    new = [day for day in days if day.is_new]
    earlier = [day for day in days if not day.is_new][-earlier_days:]
    clicks = []
    for is_new, some_days, wanted in ((True, new, _NEW_CLICKS), (False, earlier, _EARLIER_CLICKS)):
        if some_days:
            each_day = max(wanted // len(some_days), _FEWEST_A_DAY)
            rows = db.execute(_DRAW, {"is_new": is_new, "oldest": some_days[0].age, "each_day": each_day}).fetchall()
            clicks += [Click(*row) for row in rows]
    return clicks


def earlier_documents(db: Database) -> set[str]:
    """Gives the documents, as the log names them, that it has from before the new days."""
    return set(read_column(db, "SELECT DISTINCT doc FROM results JOIN dated USING (search) WHERE NOT is_new"))
