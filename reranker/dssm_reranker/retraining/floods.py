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
_FEWEST_REGULARS = 0.05
"""As a share of the clients. A log with session ids, or with no earlier days, has fewer."""

_PAIRS = """
CREATE TABLE clicked_pairs AS
SELECT age, query, doc, count(DISTINCT coalesce(client, search::VARCHAR)) AS clients,
    count(DISTINCT client) FILTER (by_a_regular) AS regulars, mode(context) AS context
FROM dated_clicks WHERE is_new GROUP BY ALL
"""
_SUSPECTS = f"""
SELECT age, query, doc, clients, regulars, context FROM clicked_pairs
WHERE clients >= {_FEWEST_CLIENTS} AND regulars < {_SHARE_OF_USUAL} * $usual * clients ORDER BY clients DESC LIMIT 1000
"""
_LARGEST = f"""
SELECT age, query, doc, clients, NULL, context FROM clicked_pairs
QUALIFY clients >= greatest({3 * _FEWEST_CLIENTS}, 0.05 * sum(clients) OVER (PARTITION BY age)) ORDER BY clients DESC
"""


@dataclass(frozen=True)
class Crowd:
    """The clients who clicked one document for one query on one day."""

    age: int
    query: str
    doc: str
    clients: int
    regulars: int | None
    """How many of them had searched before the new days. None if the log can't show that."""
    context: str | None = None


def find_crowds(db: Database) -> list[Crowd]:
    """Lists the crowds of the new days that have far too few regulars, the largest first.

    If the log has hardly any regulars, it lists those that make a twentieth of their day's clicks.
    """
    db.execute(_PAIRS)
    # Each result counts once, so that the crowds themselves hardly lower this.
    [(usual,)] = db.execute("SELECT coalesce(avg(regulars / clients), 0) FROM clicked_pairs").fetchall()
    if usual < _FEWEST_REGULARS:
        return [Crowd(*row) for row in db.execute(_LARGEST).fetchall()]
    suspects = [Crowd(*row) for row in db.execute(_SUSPECTS, {"usual": usual}).fetchall()]
    return [crowd for crowd in suspects if bdtr(crowd.regulars, crowd.clients, usual) < _CHANCE]
