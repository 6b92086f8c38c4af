"""From graded searches to the signals that a model remembers, and to what it takes to validate those by time.

It uses the terms, tables and macros of grading.py. A *choice* is one client's click on a document for a topic,
which may have come after a reformulation. A log's last fifth is *recent*, and the rest is *earlier*.
"""

from dssm_reranker.clicks.grading import SMOOTHING
from dssm_reranker.data.database import Database

RECENT_SHARE = 0.2
MIN_HALF_LIFE_DAYS = 7
HALF_LIVES_IN_A_LOG = 8
"""A long log has a longer half-life, or most of it would count for nothing."""
MAX_UNITS = 100
"""A row that counts many clicks stands for at most so many clients."""

# Quantiles, because one wrong clock must not age every other click.
_PERIODS = f"""
CREATE TABLE periods AS
WITH bounds AS (
    SELECT later, quantile_disc(time, 0.01) AS first, quantile_disc(time, {1 - RECENT_SHARE}) AS cut,
        quantile_disc(time, 0.999) AS last
    FROM searches GROUP BY later
)
SELECT later, cut, last,
    greatest({MIN_HALF_LIFE_DAYS} * 86400, epoch(last - first) / {HALF_LIVES_IN_A_LOG}) AS half_life,
    -- Times that are missing, or nearly all alike, can't split a log. Chance does it then.
    count(*) FILTER (time > cut) >= count(*) * {RECENT_SHARE} / 4 AS by_time
FROM searches JOIN bounds USING (later) GROUP BY later, first, cut, last
"""

# A row of counts with no time stands for many users, so it is recent in part.
_RECENT = f"""
CREATE OR REPLACE TABLE searches AS
SELECT searches.* EXCLUDE (recent), CASE
    WHEN by_time THEN coalesce(time > cut, false)::DOUBLE
    WHEN counted THEN {RECENT_SHARE}
    ELSE (hash(coalesce(hash(client), vote), 'split') % 1000 < {RECENT_SHARE} * 1000)::DOUBLE
END AS recent
FROM searches JOIN periods USING (later)
"""

_CHOICES = f"""
CREATE TABLE choices AS
WITH direct AS (
    SELECT topic, later, doc, vote, time, if(searches.counted, NULL, client) AS client, searches.recent, searches,
        context, least(clicks, {MAX_UNITS}) AS units,
        results.earned / units AS earned
    FROM results JOIN searches USING (search) JOIN votes USING (vote, later) WHERE clicks > 0
),
clicks AS (
    SELECT topic, later, doc, vote, unnest(range(units)) AS unit, time, client, recent AS chance_of_recent, earned,
        searches AS repeats, false AS reformulated, context
    FROM direct
    UNION ALL
    SELECT topic, later, doc, vote, 0, time, client, recent, 1, 1, true, context FROM reformulations
)
SELECT topic, later, doc, earned, repeats, reformulated, context,
    if(client IS NULL, hash(vote, unit), hash(client)) AS chooser,
    hash(chooser, 'split') % 1000 < chance_of_recent * 1000 AS recent,
    coalesce(0.5 ** (greatest(epoch(last - coalesce(time, cut)), 0) / half_life), 1) AS decay,
    coalesce(0.5 ** (greatest(epoch(if(by_time, cut, last) - time), 0) / half_life), 1) AS earlier_decay
FROM clicks JOIN periods USING (later)
"""

# A choice's worth is how many users wanted the document, for each one who is seen to choose it. Each part of the log
# is worked out from its own searches, or validation would know the recent ones in advance.
_WORTH = f"""
CREATE MACRO in_part(part, whole, recent) AS
    CASE part WHEN 'all' THEN whole WHEN 'recent' THEN recent ELSE greatest(whole - recent, 0) END;

CREATE TABLE worth AS
WITH parts (part) AS (VALUES ('all'), ('earlier'), ('recent')),
sums AS (
    SELECT topic, doc, part,
        sum(if(reformulated, 0, earned / repeats)) AS direct, sum(if(reformulated, earned, 0)) AS mined
    FROM choices JOIN parts ON part IN ('all', if(recent, 'recent', 'earlier')) GROUP BY ALL
),
cells_by_part AS (
    SELECT topic, doc, part, propensity_at(position) AS propensity,
        in_part(part, shown, recent_shown) AS shown, in_part(part, clicks, recent_clicks) AS clicks
    FROM cells JOIN sums USING (topic, doc)
),
exposure AS (
    SELECT topic, doc, part, sum(shown) AS shown, sum(shown * propensity) AS seen_examinations,
        sum(clicks) / nullif(sum(clicks / propensity), 0) AS typical_propensity
    FROM cells_by_part GROUP BY ALL
),
by_part AS (
    SELECT topic, doc, part, in_part(part, 1, recent_share) AS share,
        coalesce(seen_examinations, 0) + coalesce(blind * share * typical_propensity, 0) AS looks,
        by_position(direct, looks) * (coalesce(shown, 0) + blind * share + {SMOOTHING}) AS if_all_looked,
        greatest(if_all_looked, by_reformulations(direct, mined, looks)) / (direct + mined) AS worth,
        as_grade(wanted_rate(direct, mined, looks, topics.frequency * share), top_rate) AS part_grade
    FROM sums LEFT JOIN exposure USING (topic, doc, part) JOIN topics USING (topic) JOIN grades USING (topic, doc)
)
SELECT topic, doc, max(worth) FILTER (part = 'all') AS of_all, max(worth) FILTER (part = 'earlier') AS of_earlier,
    max(worth) FILTER (part = 'recent') AS of_recent, max(part_grade) FILTER (part = 'earlier') AS earlier_grade
FROM by_part GROUP BY topic, doc
"""

# Each client counts once, and the one that counts most is left out. So no client can make a signal alone.
_USAGE = """
CREATE TABLE judgments AS
WITH per_client AS (
    SELECT topic, later, doc, chooser,
        max(earned * of_all * decay) AS now,
        max(if(recent, 0, earned * of_earlier * earlier_decay)) AS at_cut,
        max(if(recent, earned * of_recent, 0)) AS lately
    FROM choices JOIN worth USING (topic, doc) GROUP BY ALL
),
pairs AS (
    SELECT topic, doc, sum(now) - max(now) AS clicks, sum(at_cut) - max(at_cut) AS earlier_clicks,
        sum(lately) AS recent_clicks, count(*) FILTER (lately > 0) AS recent_clients
    FROM per_client GROUP BY ALL
),
documents AS (
    SELECT later, tenant, doc, sum(now) - max(now) AS popularity, sum(at_cut) - max(at_cut) AS earlier_popularity
    FROM (
        SELECT later, tenant, doc, max(now) AS now, max(at_cut) AS at_cut
        FROM per_client JOIN topics USING (topic, later) GROUP BY later, tenant, doc, chooser
    )
    GROUP BY ALL
)
SELECT topic, query, grades.later, grades.tenant, grades.doc, grade, ceil(frequency)::BIGINT AS frequency, examinations,
    coalesce(clicks, 0) AS clicks,
    coalesce(popularity, 0) AS popularity,
    coalesce(earlier_grade, 0) AS earlier_grade,
    coalesce(earlier_clicks, 0) AS earlier_clicks,
    coalesce(earlier_popularity, 0) AS earlier_popularity,
    coalesce(recent_clicks, 0) AS recent_clicks,
    coalesce(recent_clients, 0) AS recent_clients
FROM grades LEFT JOIN worth USING (topic, doc) LEFT JOIN pairs USING (topic, doc) LEFT JOIN documents
    ON grades.later = documents.later AND grades.doc = documents.doc
        AND grades.tenant IS NOT DISTINCT FROM documents.tenant
"""


def mark_recent(db: Database) -> None:
    """Fills the column `recent` of `searches`: how much of each is in the log's recent part, from 0 to 1."""
    db.execute(_PERIODS)
    db.execute(_RECENT)


def measure_usage(db: Database) -> None:
    """Makes the table `judgments`: the rows of `grades`, each with the columns of its `Usage`."""
    for step in (_CHOICES, _WORTH, _USAGE):
        db.execute(step)
