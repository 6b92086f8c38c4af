"""The ranking that a run would serve, which is gathered only for a report."""

from dataclasses import dataclass, field

from dssm_encoder.clicks.table import Clicks, Keying
from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.manifest import Period
from dssm_reranker.clicks.cleaning import SEARCHES_FOR_A_CLIENT
from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.learning.counting import whole_table
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.state import Ledger
from dssm_reranker.retraining.scoreboard import Click, draw_clicks

_MOST_COMPARED = 200
_DAYS = 28

_IF_NOTHING_IS_NEW = """
CREATE TABLE IF NOT EXISTS batch (query BIGINT, tenant BIGINT, text VARCHAR, context_name VARCHAR)
"""

# The state has only a query's words, and a context's hash. A query that one client alone has typed is never listed.
_BUSY = f"""
WITH pairs AS (
    SELECT query, tenant, key, sum(clients) AS clients FROM state.sums
    WHERE speed = 0 AND NOT of_popularity AND day > $today - {_DAYS} GROUP BY ALL
),
busy AS (
    SELECT query, tenant, arg_max(key, clients) AS key, sum(clients) AS clients
    FROM pairs GROUP BY ALL HAVING max(clients) >= $fewest
),
named AS (SELECT query, tenant, mode(text) AS text, mode(context_name) AS context FROM batch GROUP BY ALL)
SELECT coalesce(text, words), context, key, clients::DOUBLE
FROM busy JOIN state.queries USING (query) LEFT JOIN named USING (query, tenant)
WHERE tenant = 0 OR context IS NOT NULL ORDER BY clients DESC, words LIMIT {_MOST_COMPARED}
"""


@dataclass
class Proposal:
    """Each step of a run fills in its own part."""

    towers: Encoder | None = None
    clicks: Clicks | None = None
    busy: list[Click] = field(default_factory=list)
    """The commonest queries, each with its number of clients as its worth."""
    unlearnt: list[Click] = field(default_factory=list)
    """Some clicks that are later than all that serve."""

    def take_clicks(self, db: Database, ledger: Ledger, keying: Keying, served: Period | None) -> None:
        """Reads a state that has just learnt a batch, or has found none."""
        if self.clicks is not None or ledger.log is None:
            return
        has_batch = count_rows(db, "duckdb_tables() WHERE table_name = 'batch'")
        knows_clients = has_batch and count_rows(db, "searches WHERE client IS NOT NULL")
        if served and has_batch:
            self.unlearnt = draw_clicks(db, ledger.calibration, served.last.timestamp() + 1)
        db.execute(_IF_NOTHING_IS_NEW)
        bounds = {"today": ledger.clock // DAY_SECONDS, "fewest": 2 if knows_clients else 2 * SEARCHES_FOR_A_CLIENT}
        self.busy = [Click(*row) for row in db.execute(_BUSY, bounds).fetchall()]
        self.clicks = whole_table(db, keying, ledger.calibration.speeds, ledger.clock)
