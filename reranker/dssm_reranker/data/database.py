"""The scratch DuckDB database that tables and logs are read into."""

import contextlib
import functools
import json
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import duckdb

from dssm_reranker.errors import InvalidInput

Database = duckdb.DuckDBPyConnection

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_WHITE_SPACE = " \t\r\n\u00a0"


@contextlib.contextmanager
def temporary_database(gigabytes: int = 1) -> Iterator[Database]:
    """Opens an empty database, and deletes it afterwards. What doesn't fit in its memory goes to disk."""
    with tempfile.TemporaryDirectory(prefix="dssm-") as scratch:
        config = {"memory_limit": f"{gigabytes}GB", "temp_directory": scratch, "autoinstall_known_extensions": "false"}
        with duckdb.connect(Path(scratch, "tables.duckdb"), config={**config}) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                with _ended_by_signals(db):
                    yield db
            except duckdb.OutOfMemoryException as error:
                raise InvalidInput(
                    f"The data is too large for {gigabytes} GB of memory and the room in {Path(scratch).parent}. "
                    "Set TMPDIR to a larger disk, or give fewer weeks of logs."
                ) from error


@contextlib.contextmanager
def _ended_by_signals(db: Database) -> Iterator[None]:
    """DuckDB runs a signal's handler, and would then wait for its other threads to finish the query."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _SIGNALS if is_main_thread}
    raised: list[BaseException] = []

    def handle(usual: Callable[..., object], *arguments: object) -> None:
        try:
            usual(*arguments)
        except BaseException as error:
            raised.append(error)
            db.interrupt()
            raise

    try:
        with contextlib.ExitStack() as restoring:
            for number, usual in handlers.items():
                if callable(usual):
                    signal.signal(number, functools.partial(handle, usual))
                    restoring.callback(signal.signal, number, usual)
            yield
    except Exception:
        if raised:  # DuckDB has put an error of its own in the place of the handler's.
            raise raised[0] from None
        raise


def scratch_folder(db: Database) -> Path:
    """Returns the folder that is deleted with the database."""
    [folder] = read_column(db, "SELECT current_setting('temp_directory')")
    return Path(folder)


def sql_string(value: object) -> str:
    """Quotes a value as an SQL string.

    >>> print(sql_string("it's"))
    'it''s'
    """
    return "'" + str(value).replace("'", "''") + "'"


def trimmed_sql(column: str) -> str:
    """Returns the SQL for a column's text without the white space around it, or NULL if nothing is left."""
    # DuckDB's trim is slow, and few values need it.
    ends = [f"{function}({column}, '{space}')" for function in ("prefix", "suffix") for space in _WHITE_SPACE]
    trimmed = f"nullif(trim({column}, '{_WHITE_SPACE}'), '')"
    return f"CASE WHEN {column} = '' OR {' OR '.join(ends)} THEN {trimmed} ELSE {column} END"


def count_rows(db: Database, rows: str) -> int:
    """Counts the rows that the SQL `FROM {rows}` gives."""
    [(count,)] = db.execute(f"SELECT count(*) FROM {rows}").fetchall()
    return int(count)


def delete_rows(db: Database, table: str, condition: str) -> int:
    """Deletes the rows of a table for which an SQL condition holds, and returns how many there were."""
    [(count,)] = db.execute(f"DELETE FROM {table} WHERE {condition}").fetchall()
    return int(count)


def create_table(db: Database, table: str, /, **columns: tuple[str, Sequence[object]]) -> None:
    """Makes a table of some Python lists. Each column is its SQL type, and its values."""
    # One JSON text passes to DuckDB far faster than a list of Python values does.
    selected = ", ".join(f"unnest(?::JSON::{kind}[]) AS {column}" for column, (kind, _) in columns.items())
    db.execute(
        f"CREATE OR REPLACE TABLE {table} AS SELECT {selected}", [json.dumps(one) for _, one in columns.values()]
    )


def read_column(db: Database, select: str) -> list[str]:
    """Runs a query that selects one column of text, and returns its values."""
    return [value for (value,) in db.execute(select).fetchall()]
