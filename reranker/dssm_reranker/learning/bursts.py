"""Finds click bursts: crowds of strangers who all click one result on one day, as bots with many client ids do.

People who come for a real change are a mix of regulars and newcomers. A *regular* is a client who was seen on an
earlier day. A burst's clicks are held back, and all others count as before.
"""

from datetime import date, timedelta

from dssm_reranker.data.database import Database
from dssm_reranker.learning.findings import DAY_SECONDS, Burst

_FEWEST_CLIENTS = 10
_FEWEST_REGULARS = 0.05
"""As a share of the clients. A log with session ids has fewer."""
_SURPRISE = 11
"""How unlikely so few regulars must be among people, as a negative logarithm."""
_FEWEST_WITHOUT_REGULARS = 60
_NEW_DAYS = 14

# Only the days and the queries of the latest batch are looked at.
_BURSTS = f"""
CREATE TEMP TABLE bursts AS
WITH pairs AS NOT MATERIALIZED (FROM state.sums WHERE speed = 0 AND NOT of_popularity AND clients > 0),
cells AS (
    SELECT query, tenant, key, day, sum(clients) AS clients, sum(regulars) AS regulars
    FROM pairs WHERE query IN (SELECT query FROM batch) GROUP BY ALL
),
crowds AS (
    FROM cells SEMI JOIN batch USING (query, tenant, key, day) ANTI JOIN state.held USING (query, tenant, key, day)
    WHERE clients >= {_FEWEST_CLIENTS} AND day > $accepted_day
),
-- Each result counts once, so that the crowds themselves hardly lower this.
usual AS (
    SELECT tenant, day, least(avg(share), 0.9) AS share FROM (
        SELECT tenant, day, sum(regulars) / sum(clients) AS share
        FROM pairs WHERE day IN (SELECT day FROM crowds) GROUP BY tenant, day, query, key
    ) GROUP BY ALL
),
calendar AS (SELECT day, row_number() OVER (ORDER BY day) AS number FROM (SELECT DISTINCT day FROM pairs)),
week_before AS (
    SELECT crowds.*, least(this.number - 1, 7) AS days,
        coalesce(sum(cells.clients) FILTER (cells.key = crowds.key), 0) / days AS of_pair,
        coalesce(sum(cells.clients), 0) / days AS of_query
    FROM crowds JOIN calendar AS this USING (day)
        LEFT JOIN (cells JOIN calendar AS that USING (day)) AS cells
        ON (cells.query, cells.tenant) = (crowds.query, crowds.tenant) AND this.number - cells.number BETWEEN 1 AND 7
    WHERE this.number > 1
    GROUP BY crowds.query, crowds.tenant, crowds.key, crowds.day, crowds.clients, crowds.regulars, this.number
),
suspects AS (
    SELECT query, tenant, key, day, clients FROM week_before JOIN usual USING (tenant, day)
    WHERE regulars < share / 4 * clients AND share >= {_FEWEST_REGULARS} AND {_SURPRISE} <
            regulars * ln(greatest(regulars, 1) / clients / greatest(share, 1e-9))
            + (clients - regulars) * ln(greatest(1 - regulars / clients, 1e-9) / (1 - share))
        OR regulars <= share * clients AND share < 4 * {_FEWEST_REGULARS}
            AND clients >= greatest({_FEWEST_WITHOUT_REGULARS}, 5 * of_pair, 2 * of_query)
),
leaders AS (
    SELECT query, tenant, day, arg_max(key, clients) AS key FROM (
        SELECT suspects.query, suspects.tenant, suspects.day, cells.key, sum(cells.clients) AS clients
        FROM (SELECT DISTINCT query, tenant, day FROM suspects) AS suspects
        JOIN (FROM cells ANTI JOIN state.held USING (query, tenant, key, day)
            ANTI JOIN suspects USING (query, tenant, key, day)) AS cells USING (query, tenant)
        WHERE cells.day < suspects.day GROUP BY ALL
    ) GROUP BY ALL
),
-- A document that the log has only just met may be a launch, which draws strangers too.
launches AS (
    SELECT query, tenant, key, day FROM suspects JOIN state.seen ON id = hash(tenant, key, 'document')
    GROUP BY ALL HAVING min(second) // {DAY_SECONDS} > greatest(day - {_NEW_DAYS}, (SELECT min(day) + 1 FROM calendar))
)
FROM suspects ANTI JOIN leaders USING (query, tenant, key, day) ANTI JOIN launches USING (query, tenant, key, day)
"""

_HAS_CROWDS = f"""
FROM state.sums SEMI JOIN batch USING (query, tenant, key, day)
SELECT 1 WHERE speed = 0 AND NOT of_popularity GROUP BY query, tenant, key, day
HAVING sum(clients) >= {_FEWEST_CLIENTS} AND 4 * sum(regulars) < sum(clients) LIMIT 1
"""


def hold_bursts(db: Database, accepted_day: int) -> list[Burst]:
    """Finds the bursts that the batch has a part in, after a day up to which an operator has accepted all."""
    if not db.execute(_HAS_CROWDS).fetchall():
        return []
    db.execute(_BURSTS, {"accepted_day": accepted_day})
    db.execute("INSERT INTO state.held SELECT query, tenant, key, day FROM bursts")
    found = db.execute("SELECT day, words, key, clients FROM bursts JOIN state.queries USING (query) ORDER BY ALL")
    return [
        Burst(day=date(1970, 1, 1) + timedelta(day), query=words, key=key, clients=clients)
        for day, words, key, clients in found.fetchall()
    ]
