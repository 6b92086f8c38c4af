"""Pairs a search that got no click with what its client clicked soon after, for another text."""

from dssm_reranker.data.database import Database

REFORMULATION_SECONDS = 120

_REFORMULATIONS = f"""
CREATE OR REPLACE TABLE reformulations AS
WITH timed AS (
    SELECT *, search IN (SELECT search FROM results WHERE clicks > 0) AS clicked
    FROM searches WHERE client IS NOT NULL AND time IS NOT NULL
),
satisfied AS (SELECT vote FROM timed WHERE clicked)
SELECT failed.vote, hash(failed.query, failed.later, failed.tenant) AS topic, failed.later, failed.client, doc,
    failed.query, arg_max(next.query, next.time) AS reworded,
    failed.context, max(failed.search) AS search, max(failed.time) AS time, max(failed.recent) AS recent
FROM (FROM timed ANTI JOIN satisfied USING (vote)) AS failed
    ASOF JOIN (FROM timed WHERE clicked) AS next ON failed.client = next.client AND failed.time < next.time
    JOIN results ON results.search = next.search
WHERE clicks > 0 AND next.later = failed.later AND next.time <= failed.time + INTERVAL {REFORMULATION_SECONDS} SECONDS
    AND next.context IS NOT DISTINCT FROM failed.context
GROUP BY ALL
"""


def find_reformulations(db: Database) -> None:
    """Makes the table `reformulations`, from `searches` that have been cleaned."""
    db.execute(_REFORMULATIONS)
