"""Drops the searches that say nothing of relevance, and merges repeats."""

from collections.abc import Mapping

from dssm_reranker.data.database import Database, count_rows, delete_rows
from dssm_reranker.errors import InvalidInput

MAX_QUERY_CHARACTERS = 1000

_BY_BOTS = "by bots"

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
UPDATE searches SET vote = if(client IS NULL, search, hash(client, query, time::DATE, context));
"""
_AS_STORES = "UPDATE searches SET context = lower(context) WHERE context <> lower(context)"
_AS_TENANTS = "UPDATE searches SET tenant = context"


def clean(db: Database, *, keep_bots: bool, share_clicks: bool = True) -> dict[str, int]:
    """Deletes the useless rows of `searches`, and gives each of the others a `vote`.

    One client's searches for the same query text on one day share a vote, so that repeating a search adds no weight.
    Without `share_clicks`, a search's context is its `tenant` too.
    Returns how many searches were dropped, or merged, for each reason. Raises `InvalidInput` if no click is left.
    """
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
    _check_clicks_remain(db, dropped)

    db.execute(_VOTES)
    db.execute(_AS_STORES if share_clicks else _AS_TENANTS)
    votes = count_rows(db, "(SELECT DISTINCT vote FROM searches)")
    dropped["repeated"] = count_rows(db, "searches") - votes
    return dropped


def _check_clicks_remain(db: Database, dropped: Mapping[str, int]) -> None:
    if count_rows(db, "results SEMI JOIN searches USING (search) WHERE clicks > 0"):
        return
    left_out = [f"{count:,} searches {reason} were left out." for reason, count in dropped.items() if count]
    advice = (
        "If those are people, add `keep_bots=True`."
        if dropped.get(_BY_BOTS)
        else "Give the searches and their clicks both."
    )
    raise InvalidInput(" ".join(["The log has no click that joins to a query's words.", *left_out, advice]))
