"""From cleaned searches to grades: what a result earned, over how often it was looked at."""

import numpy as np

from dssm_reranker.clicks.logs.events import count
from dssm_reranker.clicks.position_bias import POSITIONS, PositionBias, estimate_bias
from dssm_reranker.data.tables import Database

TOP_GRADE = 3
CART, PURCHASE = 1, 2
"""What each adds to the 1 of its click."""
REWORDED = 0.5
"""What a query earns from a click after its rewording."""
REWORDING_SECONDS = 120
SMOOTHING = 1
"""Every pair starts with this many looks and no click, so one lucky click earns less than many."""

_MAX_CELLS = 2_000_000

# A log of clicks alone doesn't say what else was shown. Such a search is blind.
_CELLS = f"""
CREATE TABLE seeing AS SELECT DISTINCT search FROM results WHERE shown > 0;
CREATE TABLE votes AS
SELECT vote, hash(query, later) AS topic, query, later, min(counted) AS counted,
    NOT bool_or(search IN (FROM seeing)) AS blind, count(*) AS searches
FROM searches GROUP BY vote, query, later;

CREATE TABLE cells AS
WITH joined AS NOT MATERIALIZED (
    SELECT vote, topic, blind, searches, results.*
    FROM results JOIN searches USING (search) JOIN votes USING (vote, later)
), once AS (
    SELECT topic, doc, position, blind, shown, clicks, carts, purchases FROM joined WHERE searches = 1
    UNION ALL
    -- Each of a client's repeats has its share of one vote.
    SELECT topic, doc, position, blind, shown / searches, clicks / searches, carts / searches, purchases / searches
    FROM joined WHERE searches > 1
)
SELECT topic, doc, if(position IS NULL, NULL, least(position, {POSITIONS})) AS position,
    sum(if(blind, 0, greatest(shown, clicks))) AS shown, sum(if(blind, 0, clicks)) AS seen_clicks,
    sum(clicks) AS clicks, sum(clicks + {CART} * carts + {PURCHASE} * purchases) AS earned
FROM once GROUP BY ALL;

-- Counts don't say how many searches there were: at least as many as a result was shown, or as there were clicks.
CREATE TABLE topics AS
WITH sums AS (
    SELECT topic, sum(shown) AS shown, sum(clicks) FILTER (blind) AS clicks
    FROM results JOIN searches USING (search) JOIN votes USING (vote, later) WHERE votes.counted GROUP BY topic, doc
), counts AS (SELECT topic, max(shown) AS shown, sum(clicks) AS clicks FROM sums GROUP BY topic)
SELECT topic, query, later,
    count(*) FILTER (blind AND NOT counted) + coalesce(min(clicks), 0) AS blind,
    count(*) FILTER (NOT counted) + coalesce(min(clicks), 0) + coalesce(min(shown), 0) AS frequency
FROM votes LEFT JOIN counts USING (topic) GROUP BY topic, query, later;
"""

_REWORDINGS = f"""
CREATE TABLE rewordings AS
WITH timed AS (
    SELECT *, search IN (SELECT search FROM results WHERE clicks > 0) AS clicked
    FROM searches WHERE client IS NOT NULL AND time IS NOT NULL
), content AS (SELECT vote FROM timed WHERE clicked)
SELECT DISTINCT failed.vote, hash(failed.query, failed.later) AS topic, doc
FROM (FROM timed ANTI JOIN content USING (vote)) AS failed
    ASOF JOIN (FROM timed WHERE clicked) AS next ON failed.client = next.client AND failed.time < next.time
    JOIN results ON results.search = next.search
WHERE clicks > 0 AND next.later = failed.later AND next.time <= failed.time + INTERVAL {REWORDING_SECONDS} SECONDS
"""

_GRADES = f"""
CREATE TABLE grades AS
WITH direct AS (
    SELECT topic, doc, sum(earned) AS earned, sum(shown * propensity) AS looks,
        sum(clicks) / nullif(sum(clicks / propensity), 0) AS typical_propensity
    FROM (SELECT *, coalesce($propensities[position], 1) AS propensity FROM cells) GROUP BY topic, doc
), mined AS (SELECT topic, doc, count(*) AS reworded FROM rewordings GROUP BY topic, doc),
rates AS (
    SELECT query, later, frequency, doc, coalesce(looks, 0) + coalesce(blind * typical_propensity, 0) AS all_looks,
        coalesce(earned / (all_looks + {SMOOTHING}), 0)
            + coalesce({REWORDED} * reworded / (frequency + {SMOOTHING}), 0) AS rate
    FROM direct FULL JOIN mined USING (topic, doc) JOIN topics USING (topic)
    QUALIFY max(rate) OVER (PARTITION BY topic) > 0
)
-- A result that hardly anyone saw is unjudged, not irrelevant. The best hundredth get the top grade.
SELECT query, later, doc, ceil(frequency)::BIGINT AS frequency, round(all_looks, 2) AS looks,
    round({TOP_GRADE} * least(rate / (SELECT quantile_disc(rate, 0.99) FROM rates WHERE rate > 0), 1), 3) AS grade
FROM rates WHERE rate > 0 OR all_looks >= 0.1
"""


def grade(db: Database) -> tuple[PositionBias, int]:
    """Makes `grades` from `results`, and from `searches` with their `vote` and whether they are `later` than a split.

    Returns the bias that was removed, and the number of searches that were paired with a rewording's click.
    """
    db.execute(_CELLS)
    db.execute(_REWORDINGS)
    bias = _bias(db)
    db.execute(_GRADES, {"propensities": bias.propensities})
    return bias, count(db, "(SELECT DISTINCT vote FROM rewordings)")


def _bias(db: Database) -> PositionBias:
    moved = db.execute(f"""
        WITH seen AS (SELECT hash(topic, doc) AS pair, * FROM cells WHERE shown > 0 AND position IS NOT NULL)
        SELECT pair, position, shown::DOUBLE AS shown, seen_clicks::DOUBLE AS clicks FROM seen
        WHERE pair IN (SELECT pair FROM seen GROUP BY pair HAVING count(*) > 1 AND sum(seen_clicks) > 0)
        ORDER BY pair, position LIMIT {_MAX_CELLS}
    """).fetchnumpy()
    pairs = np.unique(moved["pair"], return_inverse=True)[1]
    positions, shown, clicks = (np.asarray(moved[name]) for name in ("position", "shown", "clicks"))
    return estimate_bias(pairs, positions, shown, clicks)
