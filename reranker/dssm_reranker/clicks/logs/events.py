"""The one table that every log is read into, and the SQL that reads its values."""

from dssm_reranker.data.database import Database

_SCHEMA = r"""
CREATE OR REPLACE TABLE events (
    id UBIGINT,         -- A hash of what ties the events of one search together.
    origin UBIGINT,     -- A hash of the file or application, each of which has its own first position.
    query VARCHAR, client VARCHAR, time TIMESTAMP,
    doc VARCHAR,        -- NULL in the record of the search itself.
    position INTEGER,
    shown BIGINT DEFAULT 0, clicks BIGINT DEFAULT 0, carts BIGINT DEFAULT 0, purchases BIGINT DEFAULT 0,
    earned DOUBLE DEFAULT 0,        -- What those are worth, in clicks.
    revenue DOUBLE DEFAULT 0,
    listed BOOLEAN DEFAULT false,   -- From a search's list of hits.
    counted BOOLEAN DEFAULT false,  -- The sum of many searches.
    alone BOOLEAN DEFAULT false,    -- It has no id, so it is known only by its place in its file.
    unjoined BOOLEAN DEFAULT false, -- It names no search, by an id or by its text.
    page UBIGINT,       -- A hash of the page that it happened on.
    site VARCHAR,       -- The host of the search that a click came from, where that may be another site.
    robot BOOLEAN DEFAULT false,
    experiment VARCHAR, arm VARCHAR, team VARCHAR,
    context VARCHAR     -- A store, a country or a tenant.
);

CREATE OR REPLACE MACRO is_robot(agent) AS
    coalesce(regexp_matches(agent, '(?i)bot([/;)-]|$)|crawl|spider|headless'), false);

-- A placeholder would make one client of everyone who isn't known.
CREATE OR REPLACE MACRO as_client(text) AS
    CASE WHEN lower(text) NOT IN ('', '-', 'null', 'undefined', 'unknown', 'anonymous', 'guest') THEN text END;

-- This is query_key, but that it drops invisible characters too. The two joiners are part of a word's spelling.
-- Most text is printable ASCII with single spaces, and is spared the slow way.
CREATE OR REPLACE MACRO as_query(text) AS CASE
    WHEN regexp_full_match(text, '[!-~]+( [!-~]+)*') THEN lower(text)
    ELSE trim(regexp_replace(nfc_normalize(lower(text)), '(\pZ|[^\PC\x{200c}\x{200d}])+', ' ', 'g'))
END;
"""


def create_events(db: Database) -> None:
    """Creates the empty table `events`, and the SQL macros that turn a log's text into its values."""
    db.execute(_SCHEMA)
