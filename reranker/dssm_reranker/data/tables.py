"""Reads the tables that people bring, through DuckDB: CSV, TSV, JSON Lines and Parquet, compressed or not.

Every value is read as text, so that ids such as `007`, `1e5` and `NA` survive.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from dssm_reranker.data.database import Database
from dssm_reranker.data.files import explain_read_errors, is_json, read_head
from dssm_reranker.data.headers import Roles, guess_headers, match_roles
from dssm_reranker.data.parsers import Parser, delimited_parsers, json_parser, parquet_parser
from dssm_reranker.errors import InvalidInput

_WHITE_SPACE = " \t\r\n\u00a0"

_Columns = Mapping[str, str | None]
"""For each column of the table in the database, its header in the file, or None if the file lacks it."""


class MissingColumn(InvalidInput):
    """A table has no column for a `role` that its reader requires."""

    def __init__(self, message: str, role: str) -> None:
        super().__init__(message)
        self.role = role


@dataclass(frozen=True)
class Table:
    """A table in the database with `row`, from 1, and a column for each role: trimmed text, or NULL for none."""

    name: str
    found: frozenset[str]
    """The roles that the file has."""
    others: Mapping[str, str]
    """Its other columns, if they were asked for: the header, and the name in the database."""


def read_table(
    db: Database, path: Path, roles: Roles, required: Sequence[str], *, others: bool = False, prose: bool = False
) -> Table:
    """Copies a file into a new table of the database, with a column for each of `roles`.

    The header is the first line that has the `required` roles. Empty rows are left out. With `others`, the columns
    that have no role are copied too. In `prose`, a well-quoted value with line breaks and commas is no sign of a stray
    quote.

    Raises `MissingColumn` if a required role has no column, and `InvalidInput` if the file is malformed.
    """
    head = read_head(db, path)
    with explain_read_errors(path):
        if not head:
            parsers = [parquet_parser(db, path)]
        elif is_json(head):
            parsers = [json_parser(db, path, head)]
        else:
            parsers = delimited_parsers(path, head, roles, required, prose=prose)

        headers = list(parsers[0].columns)
        matched = match_roles(headers, roles)
        lacking = [role for role in required if role not in matched]
        if lacking:
            raise MissingColumn(
                f"{path} has no column {' or '.join(lacking)}. It needs a header with {', '.join(required)}; "
                f"its first row has: {list_headers(headers)}.",
                lacking[0],
            )

        unmatched = [header for header in headers if header not in matched.values()] if others else []
        other_names = {header: f"other{number}" for number, header in enumerate(unmatched)}
        table = Table(f"t{uuid.uuid4().hex}", frozenset(matched), other_names)

        columns = {role: matched.get(role) for role in roles}
        columns |= {name: header for header, name in other_names.items()}
        _fill(db, table.name, columns, path, parsers)
    return table


def read_headers(db: Database, path: Path) -> list[str]:
    """Returns the names of a file's columns, for a reader that doesn't know what to look for."""
    head = read_head(db, path)
    if head and not is_json(head):
        return guess_headers(head)
    with explain_read_errors(path):
        parser = json_parser(db, path, head) if head else parquet_parser(db, path)
    return list(parser.columns)


def list_headers(headers: Sequence[str]) -> str:
    """Lists a table's first headers, briefly enough for a message."""
    return ", ".join(headers[:12])[:300]


def _fill(db: Database, table: str, columns: _Columns, path: Path, parsers: Iterable[Parser]) -> None:
    """Creates the table from the first parser that reads the whole file properly. If none does, the first says why."""
    failures: list[Exception] = []
    for parser in parsers:
        try:
            db.execute(f"CREATE OR REPLACE TABLE {table} AS {_select_rows(parser, parser.rows, columns)}")
            bad_row = _find_bad_row(db, table, parser, columns)
        except duckdb.InvalidInputException as error:
            failures.append(error)
            continue
        if bad_row is None:
            return
        failures.append(
            InvalidInput(
                f"Row {bad_row:,} of {path} has more values than the header, or a quote that isn't closed. "
                "Put quotes around a value that holds the separator."
            )
        )
    raise failures[0]


def _select_rows(parser: Parser, rows: str, columns: _Columns) -> str:
    """Returns the SQL that numbers and trims `rows`, and leaves out the empty ones."""
    values = []
    for name, header in columns.items():
        value = parser.columns[header] if header else "NULL::VARCHAR"
        values.append(f"nullif(trim({value}, '{_WHITE_SPACE}'), '') AS \"{name}\"")
    names = ", ".join(f'"{name}"' for name in columns)
    numbered = f"SELECT row_number() OVER () AS row, {', '.join(values)}, {parser.misread} AS misread FROM {rows}"
    return f"FROM ({numbered}) WHERE misread OR coalesce({names}) IS NOT NULL"


def _find_bad_row(db: Database, table: str, parser: Parser, columns: _Columns) -> int | None:
    """Returns the number of a row that the parser misread or never reached, if there is one."""
    bad_rows = f"SELECT row FROM {table} WHERE misread"
    if parser.cross_check:
        other_reading = _select_rows(parser, parser.cross_check, columns)
        last_row = f"SELECT coalesce(max(row), 0) FROM {table}"
        bad_rows += f" UNION ALL SELECT row FROM ({other_reading}) WHERE row > ({last_row})"
    found = db.execute(f"{bad_rows} LIMIT 1").fetchone()
    return found[0] if found else None
