"""What a learner keeps between runs: one DuckDB file, which each batch changes in one transaction.

It is a cache. Without it, the logs are read from their start.
"""

import contextlib
import secrets
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import duckdb
from pydantic import BaseModel, Field

from dssm_encoder.formats.manifest import Period, content_id
from dssm_reranker.data.database import Database, read_column, sql_string
from dssm_reranker.learning.findings import Burst, Calibration
from dssm_reranker.learning.following import Cursor

_FORMAT = 2
_SCHEMA = """
CREATE TABLE state.ledger (content VARCHAR);

-- A hash of each event, client, choice and document that has been met.
CREATE TABLE state.seen (id UBIGINT, second BIGINT, worth FLOAT);

CREATE TABLE state.queries (query BIGINT, words VARCHAR);

CREATE TABLE state.sums (
    query BIGINT, tenant BIGINT, context BIGINT,    -- Hashes, as the click table has them. 0 stands for none.
    key VARCHAR, day INTEGER, speed TINYINT,
    of_popularity BOOLEAN,                          -- A client then counts once for the document, whatever the query.
    clicks DOUBLE,                                  -- Their worth at the start of the day.
    top DOUBLE,                                     -- That of the one client who counts most.
    clients INTEGER, regulars INTEGER,              -- Those who had not made this choice before.
    through BIGINT                                  -- The ledger's count of clicks when it last changed.
);

CREATE TABLE state.held (query BIGINT, tenant BIGINT, key VARCHAR, day INTEGER);
"""


class Ledger(BaseModel):
    """Says how far a state has come."""

    settings: str
    """A hash of all that decides how events are read and counted. Under other settings, the state is of no use."""
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    salt: str = Field(default_factory=secrets.token_hex)
    """For pseudonyms. Unlike the id, it never leaves the state."""
    cursors: list[Cursor] = []
    marks: dict[str, int] = {}
    """How far the logs in the cluster have been read."""
    safe_marks: dict[str, int] = {}
    """Where the next reading of them starts. A shard may show its writes out of order, so that is a little earlier."""

    clicks: int = 0
    """How many have been learnt."""
    log: Period | None = None
    """Its end is the time at which a click counts in full."""
    latest: list[int] = []
    """The times of the latest few clicks."""
    calibration: Calibration = Calibration()
    compacted_rows: int = 0

    agreed: float = 0
    observed: float = 0
    doubt: float | None = None
    """The screening's three: how well sound clicks agree with earlier ones, and how broken the latest look."""
    left_out: list[Period] = []
    bursts: list[Burst] = []
    flaw: str | None = None
    """Why the latest clicks can't be trusted."""

    @property
    def clock(self) -> int:
        """The log's end, in seconds since 1970."""
        return int(self.log.last.timestamp()) if self.log else 0


def resume(db: Database, file: Path, settings: str, id: str, clicks: int = 0) -> Ledger | None:
    """Attaches a state as `state`.

    Returns None if it is missing or damaged, has another id or other settings, or has learnt fewer `clicks`.
    """
    if file.exists():
        with contextlib.suppress(duckdb.Error, ValueError):
            db.execute(f"ATTACH {sql_string(file)} AS state")
            [content] = read_column(db, "FROM state.ledger")
            ledger = Ledger.model_validate_json(content)
            if (ledger.id, ledger.settings) == (id, settings_id(settings)) and ledger.clicks >= clicks:
                return ledger
    db.execute("DETACH DATABASE IF EXISTS state")
    return None


def start(db: Database, file: Path, settings: str) -> Ledger:
    """Attaches an empty state as `state`."""
    _delete(file)
    db.execute(f"ATTACH {sql_string(file)} AS state; {_SCHEMA}")
    return Ledger(settings=settings_id(settings))


def copy(db: Database, file: Path, destination: Path, settings: str, id: str) -> Ledger | None:
    """Attaches a copy of a state that nothing has open, as `resume` would."""
    _delete(destination)
    shutil.copy(file, destination)
    return resume(db, destination, settings, id)


def move(db: Database, file: Path, destination: Path) -> None:
    """Detaches the state that is in a file, and has it take the place of another."""
    db.execute("DETACH state")
    _delete(destination)
    file.replace(destination)


@contextlib.contextmanager
def changing(db: Database, ledger: Ledger) -> Iterator[None]:
    """Saves a block's writes to the state together with the ledger, or none of them. It may write to nothing else."""
    db.begin()
    yield
    db.execute("DELETE FROM state.ledger; INSERT INTO state.ledger VALUES (?)", [ledger.model_dump_json()])
    db.commit()


def settings_id(settings: str) -> str:
    """Hashes all that decides how events are counted."""
    return content_id([_FORMAT, duckdb.__version__, settings])  # DuckDB's hashes may change between its releases.


def _delete(file: Path) -> None:
    for path in (file, Path(f"{file}.wal")):
        path.unlink(missing_ok=True)
