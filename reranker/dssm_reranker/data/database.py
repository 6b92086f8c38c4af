"""The scratch DuckDB database that tables and logs are read into."""

import contextlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

Database = duckdb.DuckDBPyConnection

_WHITE_SPACE = " \t\r\n\u00a0"


@contextlib.contextmanager
def temporary_database() -> Iterator[Database]:
    """Opens an empty database, and deletes it afterwards. What doesn't fit in a gigabyte goes to disk."""
    with tempfile.TemporaryDirectory(prefix="dssm-") as scratch:
        config = {"memory_limit": "1GB", "temp_directory": scratch, "autoinstall_known_extensions": "false"}
        with duckdb.connect(Path(scratch, "tables.duckdb"), config={**config}) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield db
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # DuckDB raises this in place of what a signal's handler raised.
                    raise KeyboardInterrupt from None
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
