"""Adds a batch's clicks to the state's sums, by query, document and day.

A client counts once for a query and a result. So a repeat adds only what has faded of their earlier click.
"""

from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.learning.findings import DAY_SECONDS, Calibration
from dssm_reranker.learning.state import Ledger

_HALF_LIVES_KEPT = 10
_FEWEST_TO_COMPACT = 100_000

# A choice's *level* is the logarithm of its worth, at a time that is the same for all.
_CHOICES = """
CREATE TABLE batch_choices AS
SELECT *, if(of_popularity, hash(tenant, key, chooser, 'popular'), hash(query, tenant, key, chooser)) AS id,
    row_number() OVER () AS number
FROM (
    SELECT query, tenant, context, key, chooser, second, day, unnest([false, true]) AS of_popularity,
        (earned * if(reformulated, $reformulation_worth, ($worths)[least(coalesce(position, 1), len($worths))]))::FLOAT
            AS worth
    FROM batch
)
"""

_FIRST_MEETINGS = """
CREATE TABLE met AS
SELECT id, min(second) AS second FROM (
    SELECT hash(hash(client), 'client') AS id, epoch(logged)::BIGINT AS second FROM searches WHERE client IS NOT NULL
    UNION ALL
    SELECT hash(tenant, key, 'document'), second FROM batch
    UNION ALL
    SELECT hash(0::BIGINT, coalesce(key, doc), 'document'), epoch(logged)::BIGINT
    FROM results JOIN searches USING (search) LEFT JOIN named USING (doc) WHERE shown > 0
) GROUP BY id
"""

_REMEMBER = """
INSERT INTO state.seen SELECT id, second, NULL FROM met ANTI JOIN state.seen USING (id);
INSERT INTO state.queries SELECT DISTINCT query, words FROM texts SEMI JOIN batch USING (query)
    ANTI JOIN state.queries USING (query);
"""

_ADD = f"""
INSERT INTO state.sums BY NAME
WITH with_earlier AS (
    SELECT id, second, worth, NULL AS number FROM state.seen SEMI JOIN batch_choices USING (id)
    UNION ALL SELECT id, second, worth, number FROM batch_choices
),
standing AS (
    SELECT number, [
        max(log2(worth::DOUBLE) + second / $slow) OVER earlier,
        max(log2(worth::DOUBLE) + second / $medium) OVER earlier,
        max(log2(worth::DOUBLE) + second / $fast) OVER earlier
    ] AS levels
    FROM with_earlier
    WINDOW earlier AS (
        PARTITION BY id ORDER BY number IS NOT NULL, second, number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),
clients AS (
    SELECT chooser, min(seen.second) // {DAY_SECONDS} AS first_day
    FROM (SELECT DISTINCT chooser FROM batch) JOIN state.seen ON seen.id = hash(chooser, 'client') GROUP BY chooser
),
at_each_speed AS (
    SELECT *, levels[speed + 1] AS level, [$slow, $medium, $fast][speed + 1] AS half_life,
        worth * 2 ** (second % {DAY_SECONDS} / half_life) AS in_full
    FROM batch_choices JOIN standing USING (number) LEFT JOIN clients USING (chooser), range(3) AS speeds (speed)
    WHERE second > $clock - {_HALF_LIVES_KEPT} * half_life
)
SELECT query, tenant, context, key, day, speed, of_popularity, $through AS through,
    sum(in_full * if(level IS NULL, 1, 1 - 2 ** least(level - log2(worth::DOUBLE) - second / half_life, 0))) AS clicks,
    max(in_full) AS top,
    count(*) FILTER (level IS NULL) AS clients, count(*) FILTER (level IS NULL AND first_day < day) AS regulars
FROM at_each_speed GROUP BY ALL
"""

_COMPACT = """
CREATE OR REPLACE TABLE state.sums AS
SELECT query, tenant, context, key, day, speed, of_popularity, sum(clicks) AS clicks, max(top) AS top,
    sum(clients)::INTEGER AS clients, sum(regulars)::INTEGER AS regulars, max(through) AS through
FROM state.sums WHERE day >= ({first_days})[speed + 1] GROUP BY ALL ORDER BY day;
DELETE FROM state.seen WHERE second < {first_second};
DELETE FROM state.queries WHERE query NOT IN (SELECT query FROM state.sums);
"""


def prepare_sums(db: Database, calibration: Calibration) -> None:
    """Makes the scratch tables that `add_to_sums` reads."""
    db.execute(_CHOICES, {"worths": list(calibration.worths), "reformulation_worth": calibration.reformulation_worth})
    db.execute(_FIRST_MEETINGS)


def add_to_sums(db: Database, ledger: Ledger, clock: int) -> None:
    """Writes the batch into the state, and counts it in the ledger."""
    ledger.clicks += count_rows(db, "batch")
    days = ledger.calibration.speeds.half_life_days
    half_lives = {name: float(DAY_SECONDS * one) for name, one in zip(("slow", "medium", "fast"), days, strict=True)}
    db.execute(_REMEMBER)
    db.execute(_ADD, half_lives | {"clock": clock, "through": ledger.clicks})
    db.execute("INSERT INTO state.seen SELECT id, second, worth FROM batch_choices")

    # Each time that the sums have doubled, so that the cost for each click stays the same.
    rows = count_rows(db, "state.sums")
    if ledger.compacted_rows and rows > max(2 * ledger.compacted_rows, _FEWEST_TO_COMPACT):
        first_days = [int(clock // DAY_SECONDS - _HALF_LIVES_KEPT * one) - 1 for one in days]
        db.execute(_COMPACT.format(first_days=first_days, first_second=first_days[0] * DAY_SECONDS))
        ledger.compacted_rows = count_rows(db, "state.sums")
    ledger.compacted_rows = ledger.compacted_rows or rows
