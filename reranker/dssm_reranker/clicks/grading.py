"""From cleaned searches to grades: what a result earned, over how often it was examined.

The SQL here has a few terms of its own:

- A *vote* is one client's searches for the same query text on one day. They count as one search.
- A *topic* is a query text on one side of the split in time, and of one tenant if there are any.
- A *cell* is a topic, a document and a position, with the counts of all votes added up.
- A search is *blind* if its log has the clicks alone, and doesn't say what else was shown.
- A *stray* click is one that means nothing. Any result gets some, in proportion to how often it is looked at.
- A *reformulation* is a search with a click, soon after the same client's search for another text that got none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dssm_reranker.clicks.position_bias import (
    DEFAULT_EXPONENT,
    POSITIONS,
    PositionBias,
    estimate_bias,
    steepest_plausible,
)
from dssm_reranker.clicks.reformulations import find_reformulations
from dssm_reranker.data.database import Database, count_rows

TOP_GRADE = 3
MAX_REFORMULATION_WORTH = 2
"""Many who find nothing give up, so each reformulation stands for several users: at most this many."""
MAX_STRAY_RATE = 0.05
SMOOTHING = 1
"""Every pair starts with this many examinations and no click, so one lucky click earns less than many."""

_MAX_CELLS = 2_000_000
"""The position bias is estimated from no more than these."""

_MIN_TOPICS = 30
"""Only over this many queries is an engine's order surely no worse than chance."""

_MIN_POSITIONS = 5

_VOTES = """
CREATE OR REPLACE TABLE with_impressions AS SELECT DISTINCT search FROM results WHERE shown > 0;
CREATE OR REPLACE TABLE votes AS
SELECT vote, hash(query, later, tenant) AS topic, query, later, tenant, min(counted) AS counted,
    NOT bool_or(search IN (FROM with_impressions)) AS blind, count(*) AS searches, avg(recent) AS recent
FROM searches GROUP BY vote, query, later, tenant
"""

_CELLS = f"""
CREATE OR REPLACE TABLE cells AS
WITH joined AS NOT MATERIALIZED (
    SELECT vote, topic, blind, searches, searches.recent, results.*
    FROM results JOIN searches USING (search) JOIN votes USING (vote, later)
),
per_vote AS (
    SELECT topic, doc, position, blind, recent, shown, clicks, earned FROM joined WHERE searches = 1
    UNION ALL
    -- Each of a client's repeats has its share of one vote.
    SELECT topic, doc, position, blind, recent, shown / searches, clicks / searches, earned / searches
    FROM joined WHERE searches > 1
)
SELECT topic, doc,
    if(position IS NULL, NULL, least(position, {POSITIONS})) AS position,
    sum(if(blind, 0, greatest(shown, clicks))) AS shown,
    sum(if(blind, 0, clicks)) AS seen_clicks,
    sum(clicks) AS clicks,
    sum(recent * if(blind, 0, greatest(shown, clicks))) AS recent_shown,
    sum(recent * clicks) AS recent_clicks,
    sum(earned) AS earned
FROM per_vote GROUP BY ALL
"""

# Counts don't say how many searches there were: at least as many as a result was shown, or as there were clicks.
_TOPICS = """
CREATE OR REPLACE TABLE topics AS
WITH sums AS (
    SELECT topic, sum(shown) AS shown, sum(clicks) FILTER (blind) AS clicks
    FROM results JOIN searches USING (search) JOIN votes USING (vote, later) WHERE votes.counted GROUP BY topic, doc
),
counts AS (SELECT topic, max(shown) AS shown, sum(clicks) AS clicks FROM sums GROUP BY topic)
SELECT topic, query, later, tenant, avg(recent) AS recent_share,
    count(*) FILTER (blind AND NOT counted) + coalesce(min(clicks), 0) AS blind,
    count(*) FILTER (NOT counted) + coalesce(min(clicks), 0) + coalesce(min(shown), 0) AS frequency
FROM votes LEFT JOIN counts USING (topic) GROUP BY topic, query, later, tenant
"""

# Only a clicked result that one query showed at several positions says anything of the bias.
_MOVED_RESULTS = """
WITH seen AS (SELECT hash(topic, doc) AS pair, * FROM cells WHERE shown > 0 AND position IS NOT NULL)
SELECT pair, position, shown::DOUBLE AS shown, seen_clicks::DOUBLE AS clicks FROM seen
WHERE pair IN (SELECT pair FROM seen GROUP BY pair HAVING count(*) > 1 AND sum(seen_clicks) > 0)
ORDER BY pair, position LIMIT ?
"""

_FIRST_PAGE = """
SELECT position, (sum(shown) + (SELECT sum(blind) FROM topics))::DOUBLE AS shown, sum(clicks)::DOUBLE AS clicks
FROM cells WHERE position <= 10 GROUP BY position ORDER BY position
"""

_ESTIMATES = """
CREATE MACRO propensity_at(position) AS coalesce(({propensities}::DOUBLE[])[position], 1);

-- Correcting for position multiplies stray clicks too. So only what they can't explain, even by luck, counts
-- in full. The rest keeps a little, so that a clicked result still comes before one that nobody clicked.
CREATE MACRO genuine(earned, examinations) AS
    greatest(earned - {stray_rate} * examinations - 2 * sqrt({stray_rate} * examinations), earned / 20);

-- Users who didn't look at a result are counted from its position, or from their reformulations: whichever finds more.
CREATE MACRO by_position(earned, examinations) AS genuine(earned, examinations) / (examinations + {smoothing});
CREATE MACRO by_reformulations(earned, mined, examinations) AS
    genuine(earned, examinations) + {reformulation_worth} * mined;
CREATE MACRO wanted_rate(earned, mined, examinations, searches) AS greatest(
    by_position(earned, examinations), by_reformulations(earned, mined, examinations) / (searches + {smoothing})
);

CREATE MACRO as_grade(rate, top_rate) AS round({top_grade} * least(rate / top_rate, 1), 3);
"""

_GRADES = """
CREATE TABLE grades AS
WITH direct AS (
    SELECT topic, doc, sum(earned) AS earned, sum(shown * propensity) AS seen_examinations,
        sum(clicks) / nullif(sum(clicks / propensity), 0) AS typical_propensity
    FROM (SELECT *, propensity_at(position) AS propensity FROM cells) GROUP BY topic, doc
),
mined AS (SELECT topic, doc, count(*) AS reformulated FROM reformulations GROUP BY topic, doc),
rates AS (
    SELECT topic, query, later, tenant, frequency, doc,
        -- Each blind search is taken to have shown the result where it is typically clicked.
        coalesce(seen_examinations, 0) + coalesce(blind * typical_propensity, 0) AS examinations,
        wanted_rate(coalesce(earned, 0), coalesce(reformulated, 0), examinations, frequency) AS rate
    FROM direct FULL JOIN mined USING (topic, doc) JOIN topics USING (topic)
    QUALIFY max(rate) OVER (PARTITION BY topic) > 0
)
-- The best hundredth get the top grade.
SELECT *, as_grade(rate, top_rate) AS grade
FROM rates, (SELECT quantile_disc(rate, 0.99) AS top_rate FROM rates WHERE rate > 0)
-- A result that hardly anyone saw is unjudged, not irrelevant.
WHERE rate > 0 OR examinations >= 0.1
"""


@dataclass(frozen=True)
class Estimates:
    """How a log's users behave, apart from what they want."""

    bias: PositionBias
    stray_rate: float
    reformulation_worth: float
    first_page: Sequence[tuple[int, float, float]]
    """Each of the top ten positions, with how often it was shown and clicked. A few queries give none."""


def estimate(db: Database) -> Estimates:
    """Reads `results`, and `searches` with their `vote`, and whether they are `recent` and `later` than a split."""
    db.execute(_VOTES)
    db.execute(_CELLS)
    db.execute(_TOPICS)
    find_reformulations(db)

    # Nothing is estimated from all tenants' clicks together, or each would have a part in the others' counts.
    has_tenants = bool(count_rows(db, "searches WHERE tenant IS NOT NULL"))
    page = [] if has_tenants else _first_page(db)
    bias = _position_bias(db, page, may_estimate=not has_tenants)
    return Estimates(bias, _stray_rate(page, bias), 1 if has_tenants else _reformulation_worth(db), page)


def grade(db: Database) -> tuple[PositionBias, int]:
    """Grades each query's results, into the table `grades`.

    Returns the bias that was removed, and the number of searches that were paired with a reformulation's click.
    """
    found = estimate(db)
    macros = _ESTIMATES.format(
        stray_rate=f"{found.stray_rate}::DOUBLE",
        reformulation_worth=f"{found.reformulation_worth}::DOUBLE",
        propensities=list(found.bias.propensities),
        smoothing=SMOOTHING,
        top_grade=TOP_GRADE,
    )
    db.execute(macros)
    db.execute(_GRADES)
    return found.bias, count_rows(db, "(SELECT DISTINCT vote FROM reformulations)")


def _first_page(db: Database) -> list[tuple[int, float, float]]:
    if count_rows(db, "(SELECT DISTINCT topic FROM cells WHERE clicks > 0)") < _MIN_TOPICS:
        return []
    return db.execute(_FIRST_PAGE).fetchall()


def _position_bias(db: Database, page: Sequence[tuple[int, float, float]], *, may_estimate: bool) -> PositionBias:
    if not count_rows(db, "cells WHERE position IS NOT NULL"):
        return PositionBias(estimated=False, propensities=[1.0] * POSITIONS, removed=False)
    moved = db.execute(_MOVED_RESULTS, [_MAX_CELLS if may_estimate else 0]).fetchnumpy()
    _, pair_numbers = np.unique(moved["pair"], return_inverse=True)
    return estimate_bias(
        pairs=pair_numbers,
        positions=np.asarray(moved["position"]),
        shown=np.asarray(moved["shown"]),
        clicks=np.asarray(moved["clicks"]),
        default_exponent=steepest_plausible(*map(np.array, zip(*page, strict=True))) if page else DEFAULT_EXPONENT,
    )


def _stray_rate(page: Sequence[tuple[int, float, float]], bias: PositionBias) -> float:
    """How often a look ends in a stray click: no more often than at the worst position, and never often."""
    rates = [clicks / (shown * bias.propensities[position - 1]) for position, shown, clicks in page if shown]
    return min(*rates, MAX_STRAY_RATE) if len(rates) >= _MIN_POSITIONS else 0.0


def _reformulation_worth(db: Database) -> float:
    without_a_click = count_rows(db, "searches ANTI JOIN (FROM results WHERE clicks > 0) USING (search)")
    per_reformulation = without_a_click / max(count_rows(db, "reformulations"), 1)
    return min(max(per_reformulation, 1), MAX_REFORMULATION_WORTH)
