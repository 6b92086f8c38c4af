"""Reads from cleaned logs what users sought, what they then chose, and how they reworded it."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import Progress
from dssm_reranker.clicks.cleaning import SEARCHES_FOR_A_CLIENT
from dssm_reranker.clicks.period import log_times
from dssm_reranker.clicks.reformulations import find_reformulations
from dssm_reranker.data.database import Database, count_rows, delete_rows, read_column, sql_string
from dssm_reranker.errors import InvalidInput
from dssm_reranker.learning.batch import moment
from dssm_reranker.learning.findings import DAY_SECONDS

MOST_REPLAYED = 1000
_LONGEST_RECENT_SECONDS = 7 * DAY_SECONDS

# One client's repeats within a day stand for one search. Counts, and rows that name neither a search nor a client,
# stand for as many as their commonest result was shown in.
_VISITS = """
CREATE TABLE visits AS
WITH by_result AS (
    SELECT counted OR (alone AND client IS NULL) AS pooled, if(pooled, hash(context, time, origin), vote) AS visit,
        query, client, doc, min(time) AS first, sum(greatest(shown, 1)) AS shown,
        sum(coalesce(clicks, 0) + loose_click::INTEGER) AS clicks
    FROM searches LEFT JOIN results USING (search) GROUP BY ALL
)
SELECT query, client, min(first) AS time, if(pooled, greatest(max(shown), sum(clicks)), 1) AS searches,
    least(sum(clicks), searches) AS clicked
FROM by_result GROUP BY pooled, visit, query, client
"""

# A query that only one client typed may tell who that is. It goes no further than this.
_QUERIES = f"""
CREATE TABLE queries AS
SELECT query, sum(searches) AS searches, sum(clicked) AS clicked,
    greatest(count(DISTINCT client), sum(if(client IS NULL, searches, 0)) // {SEARCHES_FOR_A_CLIENT}) AS clients,
    coalesce(sum(searches) FILTER (epoch(time) >= $recent), 0) AS lately
FROM visits GROUP BY query HAVING clients > 1
"""

_FAVOURITES = """
CREATE TABLE favourites AS
WITH choices AS (
    SELECT query, doc, coalesce(hash(client), vote) AS chooser, max(if(counted, clicks, 1)) AS clicks
    FROM (
        SELECT query, doc, client, vote, counted, clicks FROM results JOIN searches USING (search) WHERE clicks > 0
        UNION ALL SELECT query, doc, client, vote, false, 1 FROM reformulations
    )
    SEMI JOIN queries USING (query) GROUP BY ALL
)
SELECT query, doc, sum(clicks) AS choosers FROM choices GROUP BY query, doc
QUALIFY row_number() OVER (PARTITION BY query ORDER BY choosers DESC, doc) = 1
"""

_REWORDINGS = """
SELECT query, reworded, count(DISTINCT client) AS clients FROM reformulations WHERE reworded <> query
GROUP BY ALL HAVING clients > 1 ORDER BY clients DESC, query, reworded
"""

# A count's square root varies by a half, so this asks for three standard deviations.
_RISING = """
SELECT query, (searches - lately) * $pace AS usual FROM queries
WHERE lately >= 2 * usual AND sqrt(lately) - sqrt(usual + 1) >= 1.5 ORDER BY lately DESC, query LIMIT $most
"""

_DETAILS = """
SELECT query, searches, clicked, lately, doc, coalesce(choosers, 0) FROM queries LEFT JOIN favourites USING (query)
QUALIFY row_number() OVER (ORDER BY searches DESC, query) <= $most OR list_contains($named::VARCHAR[], query)
ORDER BY searches DESC, query
"""


class Sought(NamedTuple):
    """A query that several clients have typed."""

    query: str
    searches: int
    clicked: int
    """How many of those searches led to a click."""
    lately: int
    favourite: str | None
    """What most clients chose for it, at once or after rewording it, as the log names that."""
    choosers: int


class Rewording(NamedTuple):
    """A query that got no click, and what several clients then typed with success."""

    query: str
    reworded: str
    clients: int


@dataclass(frozen=True)
class Demand:
    """Holds the commonest queries of some searches, and those that are often reworded or are rising."""

    log: Period | None
    searches: int
    clicked: int
    by_day: dict[date, int]
    recent_days: float
    queries: list[Sought]
    rewordings: list[Rewording]
    usual: dict[str, float]
    """For each rising query, the searches that it would have had lately, at its earlier share of the traffic."""


def keep_only(db: Database, context: str | None, since: datetime | None, until: datetime | None) -> None:
    """Deletes the searches of other contexts and times. Raises `InvalidInput` if that leaves none."""
    if context is not None:
        contexts = read_column(db, "SELECT DISTINCT context FROM searches WHERE context IS NOT NULL ORDER BY 1")
        if not contexts:
            raise InvalidInput('The log names no context. Say which column does: `headers={"context": "HEADER"}`')
        if context not in contexts:
            raise InvalidInput(f"The log has no search in {context!r}. It has: {', '.join(contexts[:40])}.")
        delete_rows(db, "searches", f"context IS DISTINCT FROM {sql_string(context)}")
    if since or until:
        times = log_times(db)
        if times is None:
            raise InvalidInput("The log has no timestamp. Leave out `since` and `until`.")
        start, end = (one.timestamp() if one else bound for one, bound in ((since, 0), (until, 1e18)))
        delete_rows(db, "searches", f"time IS NULL OR epoch(time) < {start} OR epoch(time) >= {end}")
        if not count_rows(db, "searches"):
            log = Period(first=moment(times[0]), last=moment(times[1]))
            raise InvalidInput(f"The log runs from {log}, and has no search between `since` and `until`.")


def read_demand(db: Database, most: int, progress: Progress) -> Demand:
    """Sums up the table `searches`. It lists at most `most` rewordings, and as many rising queries."""
    times = log_times(db)
    first, last = times or (0, 0)
    recent_seconds = min((last - first) / 4, _LONGEST_RECENT_SECONDS)
    db.execute(_VISITS)
    db.execute(_QUERIES, {"recent": last - recent_seconds})
    find_reformulations(db)
    db.execute(_FAVOURITES)

    totals = "SELECT sum(searches), sum(clicked), sum(if(epoch(time) >= ?, searches, 0)) FROM visits"
    [(searches, clicked, lately)] = db.execute(totals, [last - recent_seconds]).fetchall()
    _note_what_is_missing(db, clicked, progress)
    usual = {}
    if searches > lately:
        usual = dict(db.execute(_RISING, {"pace": lately / (searches - lately), "most": most}).fetchall())
    rewordings = [Rewording(*row) for row in db.execute(_REWORDINGS).fetchall()]
    named = [*usual, *(one.query for one in rewordings[:most])]
    queries = [Sought(*row) for row in db.execute(_DETAILS, {"most": MOST_REPLAYED, "named": named}).fetchall()]

    days = "SELECT time::DATE, sum(searches) FROM visits WHERE epoch(time) BETWEEN ? AND ? GROUP BY 1 ORDER BY 1"
    return Demand(
        log=times and Period(first=moment(first), last=moment(last)),
        searches=searches,
        clicked=clicked,
        by_day=dict(db.execute(days, [first, last]).fetchall()),
        recent_days=recent_seconds / DAY_SECONDS,
        queries=queries,
        rewordings=rewordings,
        usual=usual,
    )


def _note_what_is_missing(db: Database, clicked: int, progress: Progress) -> None:
    if not clicked:
        progress.note("The log has no clicks, so it shows only the queries that find nothing, and those that rise.")
    if not count_rows(db, "visits WHERE client IS NOT NULL"):
        progress.note(
            f"The log has no client_id, so a query needs {2 * SEARCHES_FOR_A_CLIENT} searches to count as more than "
            "one person's, and reformulations can't be seen."
        )
