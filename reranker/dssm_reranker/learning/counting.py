"""Makes a click table's base, or a delta, from the state's sums.

- Of the clients who chose a result, the one who counts most is left out. So none can displace what several chose.
- A lone client's click counts for a little, while few have clicked for the query and no two of them agree.
- At the slow speed, a result's two busiest days count for little more than its third. So a burst is soon forgotten.
"""

import numpy as np

from dssm_encoder.clicks.building import ALL_DOCUMENTS, part_of
from dssm_encoder.clicks.part import SPEEDS, Pairs, Part
from dssm_encoder.clicks.similar import MAX_QUERIES, LoggedQuery
from dssm_encoder.clicks.table import UNFADED, ClickTable, Keying, Speeds
from dssm_reranker.data.database import Database, read_column, sql_string
from dssm_reranker.learning.findings import DAY_SECONDS

_LONE_WORTH = 0.5
_BUSY_CLIENTS = 8
_FEWEST_DAYS_TO_CAP = 7

# `within` is the context of a row of the table: a store, a tenant, or 0 for everyone. Popularity has the query 0.
_COUNTS = f"""
CREATE OR REPLACE TEMP TABLE counts AS
WITH counted AS NOT MATERIALIZED (
    FROM state.sums ANTI JOIN state.held USING (query, tenant, key, day) WHERE day <= $clock / {DAY_SECONDS}
),
changed AS (SELECT DISTINCT query, key, tenant, context FROM state.sums WHERE through > $since),
days AS (
    SELECT if(of_popularity, 0, query) AS query, tenant, within, key, speed, day,
        sum(clicks) AS clicks, max(top) AS top, sum(clients) AS clients
    FROM (
        SELECT *, unnest(if(context = tenant, [tenant], [tenant, context])) AS within FROM counted
        WHERE if(of_popularity, key IN (SELECT key FROM changed), query IN (SELECT query FROM changed))
    )
    GROUP BY ALL
),
capped AS (
    SELECT *, if((SELECT count(DISTINCT day) FROM state.sums) < {_FEWEST_DAYS_TO_CAP}, NULL,
        2 * coalesce(nth_value(clients, 3) OVER busiest_first, 0) + 4) AS cap
    FROM days WINDOW busiest_first AS (
        PARTITION BY query, within, key, speed ORDER BY clients DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
),
faded AS (
    SELECT *, 0.5 ** (($clock / {DAY_SECONDS} - day) / ($half_lives)[speed + 1]) AS share,
        if(speed = 0 AND clients > cap, (cap + ln(1 + greatest(clients - cap, 0))) / clients, 1) AS steady
    FROM capped
),
by_speed AS (
    SELECT query, tenant, within, key, speed, sum(clients) AS clients, sum(clicks * share) AS total,
        greatest(total - max(top * share), 0) * sum(clicks * share * steady) / greatest(total, 1e-30) AS of_several
    FROM faded GROUP BY query, tenant, within, key, speed
),
pairs AS (SELECT query, tenant, within, key, clients FROM by_speed WHERE speed = 0),
queries AS (
    SELECT query, tenant, sum(clients) AS clients, max(clients) < 2 AND sum(clients) < {_BUSY_CLIENTS} AS is_open
    FROM pairs WHERE within = tenant GROUP BY ALL
),
totals AS (
    SELECT within, speed, sum(clicks * 0.5 ** (($clock / {DAY_SECONDS} - day) / ($half_lives)[speed + 1])) AS count
    FROM (
        SELECT unnest(if(context = tenant, [tenant], [tenant, context])) AS within, speed, day, clicks
        FROM (SELECT tenant, context, speed, day, sum(clicks) AS clicks FROM counted WHERE of_popularity GROUP BY ALL)
    )
    WHERE within IN (SELECT tenant FROM changed UNION SELECT context FROM changed) GROUP BY ALL
),
every_count AS (
    SELECT query, tenant, within, key, speed, queries.clients, CASE
        WHEN pairs.clients >= 2 THEN of_several
        WHEN is_open AND query <> 0 THEN {_LONE_WORTH} * least(total, 1)
        ELSE 0
    END AS count
    FROM by_speed JOIN pairs USING (query, tenant, within, key) JOIN queries USING (query, tenant)
    UNION ALL SELECT 0, NULL, within, {sql_string(ALL_DOCUMENTS)}, speed, 0, count FROM totals
    -- A row whose every click is held back must still take the place of the one that was uploaded.
    UNION ALL SELECT DISTINCT unnest([query, 0]), tenant, within, key, 0, 0, 0 FROM (
        SELECT *, unnest([tenant, context]) AS within
        FROM state.sums SEMI JOIN state.held USING (query, tenant, key, day)
        WHERE through > $since
    )
)
SELECT query, max(tenant) AS tenant, within, key, max(clients) AS clients,
    {", ".join(f"coalesce(sum(count) FILTER (speed = {speed}), 0)::FLOAT AS at_{speed}" for speed in range(SPEEDS))}
FROM every_count GROUP BY query, within, key
"""

_NUMBERED = """
SELECT query = 0 AS is_popularity, xor(query, within) AS row,
    (dense_rank() OVER (ORDER BY key) - 1)::UINTEGER AS document, COLUMNS('^at_')
FROM counts ORDER BY row, document
"""

# What only one client has typed may be private.
_LENDERS = f"""
SELECT query, any_value(words), tenant FROM counts JOIN state.queries USING (query)
WHERE within = tenant AND clients >= 2 GROUP BY query, tenant HAVING sum(at_0) > 0
ORDER BY round(sum(at_0), 3) DESC, query LIMIT {MAX_QUERIES}
"""


def whole_table(db: Database, keying: Keying, speeds: Speeds, clock: int) -> ClickTable:
    """Counts the state's clicks up to a time, into a table that is only tried."""
    return ClickTable([(count_clicks(db, speeds, clock), UNFADED)], keying, f"until-{clock}", speeds)


def count_clicks(db: Database, speeds: Speeds, clock: float, *, since: int = 0) -> Part:
    """Counts the clicks up to the day of a time, as they stand then. With `since`, it is a delta of later ones."""
    db.execute(_COUNTS, {"clock": clock + 0.0, "half_lives": list(speeds.half_life_days), "since": since})
    keys = read_column(db, "SELECT DISTINCT key FROM counts ORDER BY key")
    columns = {name: np.asarray(column) for name, column in db.execute(_NUMBERED).fetchnumpy().items()}
    counts = np.stack([columns[f"at_{speed}"] for speed in range(SPEEDS)], axis=1)
    pairs = Pairs(columns["row"], columns["document"], counts)
    is_popularity = columns["is_popularity"]

    lenders = [LoggedQuery(query, words.split(), tenant) for query, words, tenant in db.execute(_LENDERS).fetchall()]
    return part_of(keys, pairs.take(~is_popularity), pairs.take(is_popularity), lenders, is_delta=bool(since))
