"""Opens a file through DuckDB, in whatever form it was saved, and says what is wrong with one that can't be read."""

import contextlib
import glob
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from dssm_reranker.data import charsets, workbooks
from dssm_reranker.data.database import Database, read_column, scratch_folder, sql_string
from dssm_reranker.data.headers import HEAD_LINES, Roles
from dssm_reranker.data.places import File, RemoteFile
from dssm_reranker.errors import InvalidInput

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}

PARQUET_MAGIC = b"PAR1"
_COMPRESSED_MAGICS = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd")
_ENVELOPES = {
    r'\s*\{\s*("took"|"_scroll_id"|"hits"\s*:\s*\{)': "$.hits.hits[*]",
    r'\s*\{\s*"events"\s*:\s*\[': "$.events[*]",
    r'\s*\{\s*"batch"\s*:\s*\[': "$.batch[*]",
    r'\s*\{\s*"next"\s*:[^{]*"results"\s*:\s*\[': "$.results[*]",
}
"""How a search response, a batch of events and a page from an API start, and where each has its records."""


@dataclass(frozen=True)
class Source:
    """A file that DuckDB can read."""

    path: File
    """As the user gave it."""
    readable: Path
    """The same file, or a copy of it in UTF-8."""
    head: tuple[str, ...] = ()
    """Its first lines, from which its format can be told. A Parquet file has none."""
    is_workbook: bool = False

    @property
    def is_parquet(self) -> bool:
        return not self.head

    @property
    def is_json(self) -> bool:
        """Whether it starts a JSON object, or a list of objects."""
        return re.match(r'\s*(\[\s*)?\{\s*"', "".join(self.head)) is not None

    @property
    def envelope(self) -> str | None:
        """The JSON path of its records, if they are wrapped in a response or a request."""
        start = "".join(self.head)
        return next((json_path for pattern, json_path in _ENVELOPES.items() if re.match(pattern, start)), None)

    @property
    def arguments(self) -> str:
        """The arguments that make one of DuckDB's readers open exactly this file, and take no column from its path."""
        exact_path = sql_string(glob.escape(str(self.readable.absolute())))
        return f"{exact_path}, hive_partitioning = false"

    @property
    def text_arguments(self) -> str:
        """The same, for a reader of text."""
        compression = COMPRESSIONS.get(self.readable.suffix.lower(), "uncompressed")
        return f"{self.arguments}, compression = '{compression}'"


def open_source(db: Database, path: File, roles: Roles | None = None, copy: Path | None = None) -> Source:
    """Makes a file readable for as long as the database is open. `roles` tell which sheet of a workbook is meant.

    Given a `copy` of some of its lines, that is read in its place.
    Raises `InvalidInput` for a file that is missing, empty, or neither text, Parquet nor a workbook.
    """
    content = copy or local_copy(db, path)
    if not content.is_file():
        raise InvalidInput(f"There is no file {path}.")
    with content.open("rb") as file:
        magic = file.read(4)
    if magic == PARQUET_MAGIC:
        return Source(path, content)
    if magic.startswith(_COMPRESSED_MAGICS) and content.suffix.lower() not in COMPRESSIONS:
        raise InvalidInput(f"{path} is compressed. Unpack it, or give a file whose name ends in .gz or .zst.")

    readable = scratch_folder(db) / uuid.uuid4().hex
    is_workbook = magic in workbooks.MAGICS
    if is_workbook:
        workbooks.copy_as_csv(content, readable, roles or {})
    elif _must_be_streamed(content) or charsets.is_utf_8(content):
        readable = content
    else:
        charsets.copy_as_utf_8(content, readable, path)

    source = Source(path, readable, is_workbook=is_workbook)
    with explain_read_errors(source):
        head = read_column(db, f"{lines_sql(source)} LIMIT {HEAD_LINES}")
    if not any(line.strip() for line in head):
        raise InvalidInput(f"{path} is empty.")
    return replace(source, head=tuple(head))


def local_copy(db: Database, file: File) -> Path:
    """Gives a path at which a file can be read for as long as the database is open."""
    if not isinstance(file, RemoteFile):
        return file
    copy = scratch_folder(db) / f"{uuid.uuid4().hex}{file.suffix}"
    with file.open("rb") as content, copy.open("wb") as out:
        shutil.copyfileobj(content, out)
    return copy


def read_lines(db: Database, source: Source) -> list[str]:
    """Returns every line of a text file, without its line end."""
    with explain_read_errors(source):
        return read_column(db, lines_sql(source))


def json_records_sql(source: Source) -> str:
    """Returns the SQL for a table with the `json` of each record: in JSON Lines, in one list, or in an envelope."""
    is_list = "".join(source.head).lstrip().startswith("[")
    layout = "array" if is_list else "auto"
    records = f"read_json_objects({source.text_arguments}, format = '{layout}', maximum_object_size = 128000000)"
    if source.envelope:
        records = f"(SELECT unnest(json_extract(json, '{source.envelope}')) AS json FROM {records})"
    return without_hits_sql(records)


def without_hits_sql(records: str) -> str:
    """Returns the SQL for the same records, where each that is a search hit is replaced by its `_source`."""
    record = """CASE WHEN contains(json, '"_source"') THEN coalesce(json -> '_source', json) ELSE json END"""
    return f"(SELECT {record} AS json FROM {records})"


@contextlib.contextmanager
def explain_read_errors(source: Source) -> Iterator[None]:
    """Turns DuckDB's report on a malformed file into an `InvalidInput` of one sentence."""
    try:
        yield
    except (duckdb.Error, UnicodeError) as error:
        report = str(error).replace(str(source.readable.absolute()), str(source.path))
        if "utf-8" in report.lower():
            raise InvalidInput(
                f"{source.path} is not in UTF-8, as a file must be that is compressed or over "
                f"{charsets.MAX_BYTES // 10**6} MB. Save it as UTF-8."
            ) from error
        raise InvalidInput(f"{source.path} is malformed. {_cause(report)}. Mend that.") from error


def _must_be_streamed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSIONS or path.stat().st_size > charsets.MAX_BYTES


def _cause(report: str) -> str:
    # DuckDB's advice is about its own options, which the user can't set.
    without_advice = re.split(r"Possible (?:fixes|Solution)|\n\n| Try ", report)[0]
    _, _, cause = without_advice.partition("Error: ")
    one_line = " ".join(cause.split())
    return one_line[:400].rstrip(".")


def lines_sql(source: Source) -> str:
    """Returns the SQL that selects each `line` of a text file."""
    # With no quote, and a separator that text doesn't have, each line is one value.
    return (
        f"SELECT coalesce(line, '') AS line FROM read_csv({source.text_arguments}, columns = {{line: 'VARCHAR'}}, "
        "delim = chr(1), quote = '', escape = '', "
        "header = false, auto_detect = false, strict_mode = false, max_line_size = 16000000)"
    )
