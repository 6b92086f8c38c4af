"""The one table that every log is read into, and the SQL that reads its values."""

from dssm_encoder.progress import Progress
from dssm_reranker.data.tables import Database
from dssm_reranker.errors import DssmError

ACTIONS = {
    "shown": ("impression", "result_impression"),
    "clicks": ("click", "item_click", "result_click", "product_click", "click_through"),
    "carts": ("add_to_cart", "cart", "add_to_basket"),
    "purchases": ("purchase", "buy", "order", "conversion"),
}
"""For each count, the names of the actions that add 1 to it."""
KNOWN_ACTIONS = tuple(name for names in ACTIONS.values() for name in names)

_SCHEMA = r"""
CREATE TABLE events (
    id UBIGINT,         -- A hash of what ties the events of one search together.
    origin UBIGINT,     -- A hash of the file or application, each of which has its own first position.
    query VARCHAR, client VARCHAR, time TIMESTAMP,
    doc VARCHAR,        -- NULL in the record of the search itself.
    position INTEGER,
    shown BIGINT DEFAULT 0, clicks BIGINT DEFAULT 0, carts BIGINT DEFAULT 0, purchases BIGINT DEFAULT 0,
    listed BOOLEAN DEFAULT false,   -- From a UBI query's list of hits.
    counted BOOLEAN DEFAULT false,  -- The sum of many searches.
    robot BOOLEAN DEFAULT false,
    experiment VARCHAR, arm VARCHAR, team VARCHAR
);
CREATE MACRO is_robot(agent) AS coalesce(regexp_matches(agent, '(?i)bot([/;)-]|$)|crawl|spider|headless'), false);
CREATE MACRO as_client(text) AS
    CASE WHEN lower(text) NOT IN ('', '-', 'null', 'undefined', 'unknown', 'anonymous', 'guest') THEN text END;
CREATE MACRO as_action(text) AS replace(replace(lower(trim(text)), ' ', '_'), '-', '_');
CREATE MACRO as_position(text) AS try_cast(try_cast(replace(text, ',', '.') AS DOUBLE) AS INTEGER);
CREATE MACRO as_count(text) AS CASE
    WHEN text IS NULL OR text = '0' THEN 0
    WHEN text = '1' THEN 1
    WHEN regexp_full_match(text, '\d{1,12}([.,]00?)?') THEN regexp_extract(text, '\d+')::BIGINT
    WHEN regexp_full_match(text, '\d{1,3}([,''\pZ]\d{3}){1,3}([.]00?)?')
        THEN regexp_replace(text, '[.]00?$|\D', '', 'g')::BIGINT
    WHEN lower(text) IN ('true', 't', 'yes', 'y', 'x', 'wahr', 'vrai', 'verdadero') THEN 1
    WHEN lower(text) IN ('false', 'f', 'no', 'n', 'falsch', 'faux', 'falso') THEN 0
END;
"""


def create_events(db: Database) -> None:
    db.execute(_SCHEMA)


def counts_of(action: str) -> str:
    """SQL for the four counts of an event, from the name of its `action`."""
    return ", ".join(f"coalesce({action} IN {names}, false)::INTEGER AS {count}" for count, names in ACTIONS.items())


def note_other_actions(db: Database, table: str, origin: object, progress: Progress) -> None:
    """Names the commonest actions that count for nothing, since one of them may be the team's own word for a click."""
    others = f"SELECT action, count(*) FROM {table} WHERE as_action(action) NOT IN {KNOWN_ACTIONS} GROUP BY action"
    if commonest := db.execute(f"{others} ORDER BY 2 DESC, 1 LIMIT 5").fetchall():
        names = ", ".join(f"{name[:40]!r} ({events:,})" for name, events in commonest)
        progress.note(f"{origin} has actions that are no impression, click, add_to_cart or purchase: {names}.")


def count(db: Database, rows: str) -> int:
    """How many rows the SQL `FROM {rows}` gives."""
    return int(db.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0])


def refuse(db: Database, table: str, column: str, wrong: str, origin: object, expected: str) -> None:
    """Raises for the first row of which `wrong` is true."""
    first = f"SELECT row, {column} FROM {table} WHERE {column} IS NOT NULL AND ({wrong}) ORDER BY row LIMIT 1"
    if bad := db.execute(first).fetchone():
        raise DssmError(f"Row {bad[0]:,} of {origin} has {bad[1][:80]!r} for {column}. Write {expected}.")
