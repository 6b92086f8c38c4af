"""Drops the searches that say nothing of relevance, and merges repeats."""

from dssm_reranker.clicks.logs.events import count
from dssm_reranker.data.tables import Database
from dssm_reranker.errors import DssmError

MAX_QUERY_CHARACTERS = 1000

_BOTS = """
CREATE TABLE bots AS
WITH days AS (SELECT client, count(*) AS searches FROM searches WHERE client IS NOT NULL GROUP BY client, time::DATE),
busiest AS (SELECT client, max(searches) AS searches FROM days GROUP BY client)
SELECT client FROM busiest WHERE searches > (SELECT greatest(100, 10 * quantile_disc(searches, 0.75)) FROM busiest)
UNION SELECT client FROM searches WHERE robot
UNION SELECT client FROM results JOIN searches USING (search) WHERE shown > 0 GROUP BY client
    HAVING sum(clicks) >= 30 AND sum(clicks) >= 0.9 * count(*) AND count(*) >= 5 * count(DISTINCT search)
"""

# A vote is one client's searches for the same words on one day.
_VOTES = """
ALTER TABLE searches ADD COLUMN vote UBIGINT;
UPDATE searches SET vote = if(client IS NULL, search, hash(client, query, time::DATE));
"""


def clean(db: Database, *, keep_bots: bool) -> dict[str, int]:
    """Leaves `searches` with a `vote` each. Returns how many searches were dropped, or merged, for each reason."""
    reasons = {
        "with no words": "coalesce(query, '') = ''",
        f"over {MAX_QUERY_CHARACTERS:,} characters": f"len(query) > {MAX_QUERY_CHARACTERS}",
    }
    if not keep_bots:
        db.execute(_BOTS)
        reasons["by bots"] = "robot OR client IN (FROM bots WHERE client IS NOT NULL)"
    dropped = {why: db.execute(f"DELETE FROM searches WHERE {test}").fetchall()[0][0] for why, test in reasons.items()}
    if not count(db, "results SEMI JOIN searches USING (search) WHERE clicks > 0"):
        left_out = "".join(f" {n:,} searches {why} were left out." for why, n in dropped.items() if n)
        raise DssmError(
            f"The log has no click that joins to a query's words.{left_out} "
            + ("If those are people, add --keep-bots." if dropped.get("by bots") else "Give queries and events both.")
        )
    db.execute(_VOTES)
    return dropped | {"repeated": count(db, "searches") - count(db, "(SELECT DISTINCT vote FROM searches)")}
