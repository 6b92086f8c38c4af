"""The one table that every log is read into, and the SQL that reads its values."""

from itertools import chain
from pathlib import Path

from dssm_encoder.progress import Progress
from dssm_reranker.data.database import Database

ACTIONS = {
    "shown": ("impression", "result_impression"),
    "clicks": ("click", "item_click", "result_click", "product_click", "click_through"),
    "carts": ("add_to_cart", "cart", "add_to_basket"),
    "purchases": ("purchase", "buy", "order", "conversion"),
}
"""For each count, the names of the actions that add 1 to it."""
KNOWN_ACTIONS = tuple(chain.from_iterable(ACTIONS.values()))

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

-- A placeholder would make one client of everyone who isn't known.
CREATE MACRO as_client(text) AS
    CASE WHEN lower(text) NOT IN ('', '-', 'null', 'undefined', 'unknown', 'anonymous', 'guest') THEN text END;

CREATE MACRO as_action(text) AS replace(replace(lower(trim(text)), ' ', '_'), '-', '_');

CREATE MACRO as_position(text) AS try_cast(try_cast(replace(text, ',', '.') AS DOUBLE) AS INTEGER);

-- A whole number, with or without thousands separators, or a spreadsheet's word for true or false. Else it is NULL.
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
    """Creates the empty table `events`, and the SQL macros that turn a log's text into its values."""
    db.execute(_SCHEMA)


def action_counts_sql(action: str) -> str:
    """Returns the SQL for the four counts of an event, given the SQL for the name of its action."""
    counts = [f"coalesce({action} IN {names}, false)::INTEGER AS {count}" for count, names in ACTIONS.items()]
    return ", ".join(counts)


def note_other_actions(db: Database, table: str, path: Path, progress: Progress) -> None:
    """Names the commonest actions that count for nothing, since one of them may be the team's own word for a click."""
    commonest = db.execute(f"""
        SELECT action, count(*) AS events FROM {table} WHERE as_action(action) NOT IN {KNOWN_ACTIONS}
        GROUP BY action ORDER BY events DESC, action LIMIT 5
    """).fetchall()
    if commonest:
        names = ", ".join(f"{action[:40]!r} ({events:,})" for action, events in commonest)
        progress.note(f"{path.name} has actions that are no impression, click, add_to_cart or purchase: {names}.")
