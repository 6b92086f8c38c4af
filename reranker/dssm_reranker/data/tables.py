"""Reads the tables that people bring, through DuckDB: CSV, TSV, workbooks, JSON and Parquet.

Every value is read as text, so that ids such as `007`, `1e5` and `NA` survive.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import duckdb

from dssm_reranker.data.database import Database, trimmed_sql
from dssm_reranker.data.files import Source, explain_read_errors
from dssm_reranker.data.headers import Roles, guess_headers, match_roles
from dssm_reranker.data.parsers import Parser, delimited_parsers, json_parser, parquet_parser
from dssm_reranker.data.places import File
from dssm_reranker.data.workbooks import ERRORS
from dssm_reranker.errors import InvalidInput

Columns = Mapping[str, str | None]
"""For each column of a table in the database, its header in the file, or None if the file lacks it."""


class MissingColumn(InvalidInput):
    """A table has no column for a `role` that its reader requires."""

    def __init__(self, message: str, role: str) -> None:
        super().__init__(message)
        self.role = role


@dataclass(frozen=True)
class Layout:
    """A file whose headers have been found, and whose rows are still to be read."""

    source: Source
    parsers: Sequence[Parser]

    @property
    def headers(self) -> list[str]:
        return list(self.parsers[0].columns)

    def missing(self, role: str, required: Sequence[str]) -> MissingColumn:
        """Makes the error for a `role` that the file lacks."""
        return MissingColumn(
            f"{self.source.path} has no column {role}. It needs a header with {', '.join(required)}; "
            f"its first row has: {list_headers(self.headers)}.",
            role,
        )


@dataclass(frozen=True)
class Table:
    """A file's copy in the database, whose values are trimmed text, or NULL for none.

    It also has `row`, from 1, and `place`, which is 1 until its lists are spread.
    """

    name: str
    path: File
    headers: Mapping[str, str]
    """For each column that the file has, its name there."""
    lists: frozenset[str]
    """The columns that may hold JSON lists."""
    is_typed: bool
    """Whether the file's format has numbers of its own, which no locale has changed."""


def find_layout(db: Database, source: Source, roles: Roles, *, prose: bool = False) -> Layout:
    """Finds a file's headers. In a delimited file, they are the first line that has the most `roles`.

    In `prose`, a well-quoted value with line breaks and commas is no sign of a stray quote.
    """
    with explain_read_errors(source):
        if source.is_parquet:
            return Layout(source, [parquet_parser(db, source)])
        if source.is_json:
            return Layout(source, [json_parser(db, source)])
        return Layout(source, delimited_parsers(source, roles, prose=prose))


def copy_table(db: Database, layout: Layout, columns: Columns) -> Table:
    """Copies a file into a new table of the database, without its empty rows. Raises `InvalidInput` if it can't."""
    source = layout.source
    name = f"t{uuid.uuid4().hex}"
    with explain_read_errors(source):
        _fill(db, name, columns, source.path, layout.parsers)

    headers = {column: header for column, header in columns.items() if header}
    lists = frozenset(column for column, header in headers.items() if layout.parsers[0].columns[header].is_list)
    table = Table(name, source.path, headers, lists, is_typed=source.is_parquet or source.is_json)
    if source.is_workbook:
        for column in headers:
            check_values(db, table, column, f"{column} IN {ERRORS}", "a value in place of that failed formula")
    return table


def match_columns(layout: Layout, roles: Roles) -> dict[str, str | None]:
    """Returns the `Columns` that give each of `roles` its header."""
    matched = match_roles(layout.headers, roles)
    return {role: matched.get(role) for role in roles}


def read_table(db: Database, source: Source, roles: Roles, required: Sequence[str], *, prose: bool = False) -> Table:
    """Copies a file into a new table of the database, with a column for each of `roles`.

    Raises `MissingColumn` if a required role has no column, and `InvalidInput` if the file is malformed.
    """
    layout = find_layout(db, source, roles, prose=prose)
    columns = match_columns(layout, roles)
    for role in required:
        if not columns[role]:
            raise layout.missing(role, required)
    return copy_table(db, layout, columns)


def read_headers(db: Database, source: Source) -> list[str]:
    """Returns the names of a file's columns, for a reader that doesn't know what to look for."""
    if source.is_parquet or source.is_json:
        return find_layout(db, source, {}).headers
    return guess_headers(source.head)


def check_values(db: Database, table: Table, column: str, is_wrong: str, expected: str) -> None:
    """Raises for the first row that has a value in `column`, and for which the SQL condition `is_wrong` holds."""
    first_wrong = db.execute(
        f"SELECT row, {column} FROM {table.name} WHERE {column} IS NOT NULL AND ({is_wrong}) ORDER BY row LIMIT 1"
    ).fetchone()
    if first_wrong:
        row, value = first_wrong
        header = table.headers[column]
        raise InvalidInput(f"Row {row:,} of {table.path} has {value[:80]!r} for {header}. Write {expected}.")


def list_headers(headers: Sequence[str]) -> str:
    """Lists a table's first headers, briefly enough for a message."""
    return ", ".join(headers[:12])[:300]


def _fill(db: Database, table: str, columns: Columns, path: File, parsers: Iterable[Parser]) -> None:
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


def _select_rows(parser: Parser, rows: str, columns: Columns) -> str:
    """Returns the SQL that numbers and trims `rows`, and leaves out the empty ones."""
    untrimmed = []
    values = []
    for name, header in columns.items():
        if header:
            untrimmed.append(f"{parser.columns[header].sql} AS raw_{name}")
        value = trimmed_sql(f"raw_{name}") if header else "NULL::VARCHAR"
        values.append(f'{value} AS "{name}"')
    names = ", ".join(f'"{name}"' for name in columns)
    parsed = f"SELECT {parser.misread} AS misread, {', '.join(untrimmed)} FROM {rows}"
    numbered = f"SELECT row_number() OVER () AS row, 1 AS place, {', '.join(values)}, misread FROM ({parsed})"
    return f"FROM ({numbered}) WHERE misread OR coalesce({names}) IS NOT NULL"


def _find_bad_row(db: Database, table: str, parser: Parser, columns: Columns) -> int | None:
    """Returns the number of a row that the parser misread or never reached, if there is one."""
    bad_rows = f"SELECT row FROM {table} WHERE misread"
    if parser.cross_check:
        other_reading = _select_rows(parser, parser.cross_check, columns)
        last_row = f"SELECT coalesce(max(row), 0) FROM {table}"
        bad_rows += f" UNION ALL SELECT row FROM ({other_reading}) WHERE row > ({last_row})"
    found = db.execute(f"{bad_rows} LIMIT 1").fetchone()
    return found[0] if found else None
