"""Makes a whole click table from a log that has been judged. It uses the tables of usage.py."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from dssm_encoder.clicks.building import base_of
from dssm_encoder.clicks.hashes import context_hash, query_hash
from dssm_encoder.clicks.part import Pairs, Part
from dssm_encoder.clicks.table import ClickTable, Keying
from dssm_encoder.text.alphabet import Alphabet
from dssm_reranker.data.database import Database, read_column

# As in everyone's row, a store's clients count once each, and the one that counts most is left out.
_COUNTS = """
CREATE OR REPLACE TABLE counts AS
WITH per_client AS (
    SELECT topic, context, doc, max(earned * of_all * decay) AS now
    FROM choices JOIN worth USING (topic, doc) WHERE context IS NOT NULL GROUP BY topic, context, doc, chooser
),
by_store AS (SELECT topic, context, doc, sum(now) - max(now) AS clicks FROM per_client GROUP BY ALL)
SELECT query, tenant AS context, doc, clicks FROM judgments WHERE clicks > 0
UNION ALL
SELECT query, context, doc, by_store.clicks FROM by_store JOIN judgments USING (topic, doc)
WHERE tenant IS NULL AND by_store.clicks > 0
UNION ALL
SELECT NULL, tenant, doc, max(popularity) FROM judgments WHERE popularity > 0 GROUP BY tenant, doc
"""
_DISTINCT = "SELECT DISTINCT {column} FROM counts ORDER BY 1 NULLS LAST"
_NUMBERED = """
SELECT dense_rank() OVER (ORDER BY query NULLS LAST) - 1 AS query_number,
    dense_rank() OVER (ORDER BY context NULLS LAST) - 1 AS context_number,
    (dense_rank() OVER (ORDER BY doc) - 1)::UINTEGER AS document, clicks::FLOAT AS clicks,
    query IS NULL AS is_popularity
FROM counts ORDER BY 1, 2, 3
"""


@dataclass(frozen=True)
class Counted:
    """Holds all of a log's clicks as one part, and how they fade."""

    whole: Part
    keying: Keying
    as_of: datetime | None
    """The time at which a click counts in full. None for a log with no times."""
    half_life_seconds: float

    def table(self, id: str) -> ClickTable:
        """Readies the clicks for searches."""
        return ClickTable([(self.whole, 1)], self.keying, id)

    def share_left_since(self, earlier: datetime | None) -> float:
        """Gives what is left now of a click that counted in full at an earlier time."""
        if not earlier or not self.as_of:
            return 1
        return float(0.5 ** (max((self.as_of - earlier).total_seconds(), 0) / self.half_life_seconds))


def count_clicks(db: Database, keying: Keying, alphabet: Alphabet) -> Counted:
    """Counts the clicks of each query in each context and in all, and each document's popularity."""
    db.execute(_COUNTS)
    texts, contexts, keys = (read_column(db, _DISTINCT.format(column=name)) for name in ("query", "context", "doc"))
    queries = np.array([0 if text is None else query_hash(text, alphabet) for text in texts], np.int64)
    within = np.array([context_hash(context, is_shared=keying.is_shared) for context in contexts], np.int64)

    columns = {name: np.asarray(one) for name, one in db.execute(_NUMBERED).fetchnumpy().items()}
    rows = queries[columns["query_number"]] ^ within[columns["context_number"]]
    counts = Pairs(rows, columns["document"], columns["clicks"])
    whole = base_of(keys, counts.take(~columns["is_popularity"]), counts.take(columns["is_popularity"]))

    [(last, half_life)] = db.execute("SELECT last, half_life FROM periods").fetchall()
    return Counted(whole, keying, last and last.replace(tzinfo=UTC), half_life)
