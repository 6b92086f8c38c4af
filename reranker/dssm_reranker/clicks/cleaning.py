"""Drops the searches that say nothing of relevance, and merges repeats."""

from dataclasses import dataclass

from dssm_reranker.clicks.logs.options import Read
from dssm_reranker.data.database import Database, count_rows, delete_rows
from dssm_reranker.errors import InvalidInput

MAX_QUERY_CHARACTERS = 1000
SEARCHES_FOR_A_CLIENT = 10
"""Where searches name no client, so many are taken for one person's before a query is shown to anyone."""

_BY_BOTS = "by bots"
_REPEATED = "repeated"
_PLACEHOLDERS = "rows with (not set) or (other)"

_BOTS = """
CREATE TABLE bots AS
WITH days AS (SELECT client, count(*) AS searches FROM searches WHERE client IS NOT NULL GROUP BY client, time::DATE),
busiest AS (SELECT client, max(searches) AS searches FROM days GROUP BY client)

-- A bot searches far more in a day than other clients do,
SELECT client FROM busiest WHERE searches > (SELECT greatest(100, 10 * quantile_disc(searches, 0.75)) FROM busiest)

-- or its user agent says what it is,
UNION SELECT client FROM searches WHERE robot

-- or it clicks nearly every result, on pages that have several.
UNION SELECT client FROM results JOIN searches USING (search) WHERE shown > 0 GROUP BY client
    HAVING sum(clicks) >= 30 AND sum(clicks) >= 0.9 * count(*) AND count(*) >= 5 * count(DISTINCT search)
"""

_VOTES = """
ALTER TABLE searches ADD COLUMN vote UBIGINT;
ALTER TABLE searches ADD COLUMN tenant VARCHAR;
ALTER TABLE searches ADD COLUMN later BOOLEAN DEFAULT false;
ALTER TABLE searches ADD COLUMN recent DOUBLE DEFAULT 0;
UPDATE searches SET vote = if(client IS NULL, search, hash(client, query, time::DATE, context));
"""
_AS_STORES = "UPDATE searches SET context = lower(context) WHERE context <> lower(context)"
_AS_TENANTS = "UPDATE searches SET tenant = context"


@dataclass(frozen=True)
class Cleaned:
    """What was read of some logs, and what was dropped."""

    read: list[Read]
    searches: int
    dropped: dict[str, int]
    """How many searches were dropped, or merged, for each reason."""


def clean(db: Database, read: list[Read], *, keep_bots: bool, share_clicks: bool = True) -> Cleaned:
    """Deletes the useless rows of `searches`, and gives each of the others a `vote`.

    One client's searches for the same query text on one day share a vote, so that repeating a search adds no weight.
    Without `share_clicks`, a search's context is its `tenant` too.
    """
    searches = count_rows(db, "searches")
    conditions = {
        "with no words": "coalesce(query, '') = ''",
        f"over {MAX_QUERY_CHARACTERS:,} characters": f"len(query) > {MAX_QUERY_CHARACTERS}",
    }
    if not share_clicks:
        conditions["with no context"] = "context IS NULL"
    if not keep_bots:
        db.execute(_BOTS)
        conditions[_BY_BOTS] = "robot OR client IN (FROM bots WHERE client IS NOT NULL)"

    dropped = {}
    for reason, condition in conditions.items():
        dropped[reason] = delete_rows(db, "searches", condition)

    db.execute(_VOTES)
    db.execute(_AS_STORES if share_clicks else _AS_TENANTS)
    votes = count_rows(db, "(SELECT DISTINCT vote FROM searches)")
    dropped[_REPEATED] = count_rows(db, "searches") - votes
    dropped[_PLACEHOLDERS] = sum(one.placeholders for one in read)
    return Cleaned(read, searches, dropped)


def check_clicks_remain(db: Database, cleaned: Cleaned) -> None:
    """Raises `InvalidInput` if cleaning has left no click, and says what it dropped."""
    if count_rows(db, "results SEMI JOIN searches USING (search) WHERE clicks > 0"):
        return
    dropped = {reason: count for reason, count in cleaned.dropped.items() if reason not in (_REPEATED, _PLACEHOLDERS)}
    left_out = [f"{count:,} searches {reason} were left out." for reason, count in dropped.items() if count]
    advice = (
        "If those are people, add `keep_bots=True`."
        if dropped.get(_BY_BOTS)
        else "Give the searches and their clicks both."
    )
    raise InvalidInput(" ".join(["The log has no click that joins to a query's words.", *left_out, advice]))
