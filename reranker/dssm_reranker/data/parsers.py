"""The SQL that parses each format of table: Parquet, JSON, and delimited text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_reranker.data.database import Database, read_column, sql_string
from dssm_reranker.data.files import json_records_sql, path_sql, reader_arguments
from dssm_reranker.data.headers import HeaderLine, Roles, find_header_line, header_key, match_roles
from dssm_reranker.errors import InvalidInput


@dataclass(frozen=True)
class Parser:
    """One way to read a file as rows."""

    rows: str
    """The SQL to select from."""
    columns: Mapping[str, str]
    """For each header, the SQL for its value as text."""
    misread: str = "false"
    """An SQL condition that holds for a row which shows this way to be wrong."""
    cross_check: str | None = None
    """Another reading, which must find no more rows. The strict parser just stops at a quote that isn't closed."""


def parquet_parser(db: Database, path: Path) -> Parser:
    """Makes the parser of a Parquet file."""
    rows = f"read_parquet({path_sql(path)})"
    columns = {}
    for name, column_type, *_ in db.execute(f"DESCRIBE FROM {rows}").fetchall():
        identifier = '"' + name.replace('"', '""') + '"'
        value = f"{identifier}::VARCHAR"
        if column_type in ("DOUBLE", "FLOAT"):
            # pandas stores a column of whole numbers as floats once it has a gap.
            value = rf"regexp_replace({value}, '\.0$', '')"
        columns[name] = value
    return Parser(rows, columns)


def json_parser(db: Database, path: Path, head: Sequence[str]) -> Parser:
    """Makes the parser of JSON Lines, or of a JSON list. Its headers are the records' keys, in their usual order."""
    rows = json_records_sql(path, head)
    sample = f"SELECT json_keys(json) AS keys FROM {rows} LIMIT 100000"
    keys = f"SELECT unnest(keys) AS name, generate_subscripts(keys, 1) AS place FROM ({sample})"
    columns = {}
    for name in read_column(db, f"SELECT name FROM ({keys}) GROUP BY name ORDER BY avg(place), name"):
        json_pointer = "/" + name.replace("~", "~0").replace("/", "~1")
        columns[name] = f"json_extract_string(json, {sql_string(json_pointer)})"
    return Parser(rows, columns)


def delimited_parsers(
    path: Path, head: Sequence[str], roles: Roles, required: Sequence[str], *, prose: bool
) -> list[Parser]:
    """Makes the parsers of a CSV or TSV file, in the order in which to try them.

    In `prose`, a well-quoted value with line breaks and commas is no sign of a stray quote.
    Raises `InvalidInput` if two columns have the header of one role.
    """
    header_line = find_header_line(head, roles, required)
    _check_no_repeats(path, header_line.headers, roles)

    names = [f"c{position}" for position in range(len(header_line.headers))]
    columns = {header.strip(): name for header, name in zip(header_line.headers, names, strict=True) if header.strip()}

    # A stray separator pushes a value past the last column, so one more is read. A stray quote swallows later rows.
    spare = f"c{len(names)}"
    overflows = f"trim({spare}) <> ''"
    swallows = [_swallows_rows(name, header_line) for name in names]
    misread = " OR ".join([overflows, *swallows])

    all_names = [*names, spare]
    strict = _read_csv(path, header_line, all_names, quote='"', strict=True)
    # Mixed line ends need the lenient parser.
    lenient = _read_csv(path, header_line, all_names, quote='"', strict=False)
    if header_line.separator == "\t":
        # Spreadsheets quote a TSV's values; programs mostly don't.
        unquoted = _read_csv(path, header_line, all_names, quote="", strict=False)
        return [
            Parser(strict, columns, misread, cross_check=lenient),
            Parser(unquoted, columns, misread),
            Parser(lenient, columns, misread),
        ]
    return [
        Parser(strict, columns, overflows if prose else misread, cross_check=lenient),
        Parser(lenient, columns, misread),
    ]


def _check_no_repeats(path: Path, headers: Sequence[str], roles: Roles) -> None:
    keys = [header_key(header) for header in headers]
    for header in match_roles(headers, roles).values():
        if keys.count(header_key(header)) > 1:
            raise InvalidInput(f"{path} has two columns named {header.strip()}. Remove one.")


def _swallows_rows(column: str, header_line: HeaderLine) -> str:
    """Returns the SQL condition that a value holds a line break, and as many separators as a whole row."""
    cells = f"len(string_split({column}, {sql_string(header_line.separator)}))"
    return f"({cells} >= {len(header_line.headers)} AND contains({column}, chr(10)))"


def _read_csv(path: Path, header_line: HeaderLine, names: Sequence[str], *, quote: str, strict: bool) -> str:
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    return (
        f"read_csv({reader_arguments(path)}, columns = {{{types}}}, delim = {sql_string(header_line.separator)}, "
        f"quote = {sql_string(quote)}, escape = {sql_string(quote)}, strict_mode = {strict}, "
        f"skip = {header_line.number}, header = false, auto_detect = false, null_padding = true, parallel = false)"
    )
