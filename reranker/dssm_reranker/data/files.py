"""Opens a file through DuckDB, compressed or not, and says what is wrong with one that can't be read."""

import contextlib
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from dssm_reranker.data.database import Database, read_column, sql_string
from dssm_reranker.errors import InvalidInput

_HEAD_LINES = 50
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}

_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def read_head(db: Database, path: Path) -> list[str]:
    """Returns a file's first lines, from which its format can be told. A Parquet file gives none.

    Raises `InvalidInput` for a file that is missing, empty, a workbook, or not in UTF-8.
    """
    if not path.is_file():
        raise InvalidInput(f"There is no file {path}.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == _PARQUET_MAGIC:
        return []
    if magic in _WORKBOOK_MAGICS:
        raise InvalidInput(f"{path} is a workbook or an archive. Save the table as CSV UTF-8.")
    if magic.startswith(_UTF_16_MARKS):
        raise InvalidInput(f"{path} is in UTF-16. Save it as UTF-8.")

    with explain_read_errors(path):
        head = read_column(db, f"{_select_lines(path)} LIMIT {_HEAD_LINES}")
    if not any(line.strip() for line in head):
        raise InvalidInput(f"{path} is empty.")
    return head


def read_lines(db: Database, path: Path) -> list[str]:
    """Returns every line of a text file, without its line end."""
    with explain_read_errors(path):
        return read_column(db, _select_lines(path))


def is_json(head: Sequence[str]) -> bool:
    """Tells whether a file's first lines start a JSON object, or a list of objects."""
    return re.match(r'\s*(\[\s*)?\{\s*"', "".join(head)) is not None


def json_records_sql(path: Path, head: Sequence[str]) -> str:
    """Returns the SQL for a table with the `json` of each record, in JSON Lines or in one list."""
    is_list = "".join(head).lstrip().startswith("[")
    layout = "array" if is_list else "auto"
    return f"read_json_objects({reader_arguments(path)}, format = '{layout}', maximum_object_size = 128000000)"


def path_sql(path: Path) -> str:
    """Returns the SQL string that names exactly this file. DuckDB would take a bare path for a glob."""
    return sql_string(glob.escape(str(path.absolute())))


def reader_arguments(path: Path) -> str:
    """Returns the arguments that make one of DuckDB's text readers open this file."""
    compression = _COMPRESSIONS.get(path.suffix.lower(), "uncompressed")
    return f"{path_sql(path)}, compression = '{compression}'"


@contextlib.contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turns DuckDB's report on a malformed file into an `InvalidInput` of one sentence."""
    try:
        yield
    except (duckdb.Error, UnicodeError) as error:
        report = str(error)
        if "utf-8" in report.lower():
            raise InvalidInput(f"{path} is not in UTF-8. Save it as UTF-8.") from error
        raise InvalidInput(f"{path} is malformed. {_cause(report)}. Mend that.") from error


def _cause(report: str) -> str:
    # DuckDB's advice is about its own options, which the user can't set.
    without_advice = re.split(r"Possible (?:fixes|Solution)|\n\n| Try ", report)[0]
    _, _, cause = without_advice.partition("Error: ")
    one_line = " ".join(cause.split())
    return one_line[:400].rstrip(".")


def _select_lines(path: Path) -> str:
    # With no quote, and a separator that text doesn't have, each line is one value.
    return (
        f"SELECT coalesce(line, '') FROM read_csv({reader_arguments(path)}, columns = {{line: 'VARCHAR'}}, "
        "delim = chr(1), quote = '', escape = '', "
        "header = false, auto_detect = false, strict_mode = false, max_line_size = 16000000)"
    )
