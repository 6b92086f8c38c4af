"""Finds crowds of strangers who all click one result, as bots with many client ids do.

People who come for a real change are a mix of regulars and newcomers. A crowd with hardly any regular is not.
"""

from dataclasses import dataclass

from scipy.special import bdtr

from dssm_reranker.data.database import Database

_FEWEST_CLIENTS = 10
_CHANCE = 1e-6
"""How seldom people may seem to be a crowd. A log has thousands of results on each day."""
_SHARE_OF_USUAL = 0.25

_PAIRS = """
CREATE TABLE clicked_pairs AS
SELECT age, query, doc, count(DISTINCT client) AS clients, count(DISTINCT client) FILTER (by_a_regular) AS regulars
FROM dated_clicks WHERE is_new AND client IS NOT NULL GROUP BY ALL
"""
_SUSPECTS = f"""
SELECT age, query, doc, clients, regulars FROM clicked_pairs
WHERE clients >= {_FEWEST_CLIENTS} AND regulars < {_SHARE_OF_USUAL} * $usual * clients ORDER BY clients DESC LIMIT 1000
"""


@dataclass(frozen=True)
class Crowd:
    """The clients who clicked one document for one query on one day."""

    age: int
    query: str
    doc: str
    clients: int
    regulars: int
    """How many of them had searched before the new days."""


def find_crowds(db: Database) -> list[Crowd]:
    """Lists the crowds of the new days that have far too few regulars, the largest first."""
    db.execute(_PAIRS)
    # Each result counts once, so that the crowds themselves hardly lower this.
    [(usual,)] = db.execute("SELECT coalesce(avg(regulars / clients), 0) FROM clicked_pairs").fetchall()
    suspects = [Crowd(*row) for row in db.execute(_SUSPECTS, {"usual": usual}).fetchall()]
    return [crowd for crowd in suspects if bdtr(crowd.regulars, crowd.clients, usual) < _CHANCE]
