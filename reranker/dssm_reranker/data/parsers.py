"""The SQL that parses each format of table: Parquet, JSON, and delimited text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dssm_reranker.data.database import Database, read_column, sql_string
from dssm_reranker.data.files import Source, json_records_sql
from dssm_reranker.data.headers import HeaderLine, Roles, find_header_line, header_key, match_roles
from dssm_reranker.data.nested import Column, json_columns
from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput

TOTAL_LABELS = ("total", "totals", "grand total")
"""What a report calls the row that sums the others."""

_ROWS_TO_FIND_JSON = 1000
_MOST_COLUMNS_CHECKED = 1000
"""Each takes time and memory."""


@dataclass(frozen=True)
class Parser:
    """One way to read a file as rows."""

    rows: str
    """The SQL to select from."""
    columns: Mapping[str, Column]
    """By header."""
    misread: str = "false"
    """An SQL condition that holds for a row which shows this way to be wrong."""
    cross_check: str | None = None
    """Another reading, which must find no more rows. The strict parser just stops at a quote that isn't closed."""


def parquet_parser(db: Database, source: Source) -> Parser:
    """Makes the parser of a Parquet file. Its nested columns are read as JSON."""
    rows = f"read_parquet({source.arguments})"
    columns = {}
    nested = []
    for name, column_type, *_ in db.execute(f"DESCRIBE FROM {rows}").fetchall():
        identifier = '"' + name.replace('"', '""') + '"'
        if column_type.startswith(("STRUCT", "MAP")) or column_type.endswith("]"):
            nested.append(f"{identifier}: {identifier}")
        elif column_type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
            # pandas stores whole numbers as floats once a column has a gap, and warehouses store them as decimals.
            columns[name] = Column(rf"regexp_replace(file.{identifier}::VARCHAR, '\.0+$', '')")
        else:
            columns[name] = Column(f"file.{identifier}::VARCHAR")
    if not nested:
        return Parser(f"{rows} AS file", columns)
    rows = f"(SELECT file, to_json({{{', '.join(nested)}}}) AS json FROM {rows} AS file)"
    return Parser(rows, columns | json_columns(db, rows))


def json_parser(db: Database, source: Source) -> Parser:
    """Makes the parser of JSON Lines, or of a JSON list. Its headers are the paths of the records' fields."""
    rows = json_records_sql(source)
    return Parser(rows, json_columns(db, rows))


def delimited_parsers(source: Source, roles: Roles, *, prose: bool) -> list[Parser]:
    """Makes the parsers of a CSV or TSV file, in the order in which to try them.

    In `prose`, a well-quoted value with line breaks and commas is no sign of a stray quote.
    Raises `InvalidInput` if two columns have the header of one role.
    """
    header_line = find_header_line(source.head, roles)
    _check_no_repeats(source.path, header_line.headers, roles)

    names = [f"c{position}" for position in range(len(header_line.headers))]
    headers = [header.strip() for header in header_line.headers]
    columns = {header: Column(name) for header, name in zip(headers, names, strict=True) if header}

    # A stray separator pushes a value past the last column, so one more is read. A stray quote swallows later rows.
    spare = f"c{len(names)}"
    # GA4 labels its row of totals there, in the user's language, and leaves that row's first cells empty.
    overflows = f"(lower(trim({spare})) NOT IN {('', *TOTAL_LABELS)} AND coalesce(c0, c1) IS NOT NULL)"
    # A spreadsheet may save thousands of empty columns after the last that has a header.
    named = max((place for place, header in enumerate(headers, 1) if header), default=0)
    swallows = [_swallows_rows(name, header_line) for name in names[: min(named + 1, _MOST_COLUMNS_CHECKED)]]
    # DuckDB takes quadratic time to plan a chain of ORs, and heeds no signal meanwhile.
    misread = f"greatest({', '.join([overflows, *swallows])})"

    all_names = [*names, spare]
    strict = _read_csv(source, header_line, all_names, quote='"', strict=True)
    # Mixed line ends need the lenient parser.
    lenient = _read_csv(source, header_line, all_names, quote='"', strict=False)
    if header_line.separator == "\t":
        # Spreadsheets quote a TSV's values; programs mostly don't.
        unquoted = _read_csv(source, header_line, all_names, quote="", strict=False)
        return [
            Parser(strict, columns, misread, cross_check=lenient),
            Parser(unquoted, columns, misread),
            Parser(lenient, columns, misread),
        ]
    return [
        Parser(strict, columns, overflows if prose else misread, cross_check=lenient),
        Parser(lenient, columns, misread),
    ]


def with_json_cells(db: Database, parsers: Sequence[Parser], roles: Roles) -> list[Parser]:
    """Replaces each column that has no role, and whose cells hold JSON objects, by those objects' fields."""
    # The last parser is the one that stops at the least.
    rows, columns = parsers[-1].rows, dict(parsers[-1].columns)
    with_a_role = match_roles(columns, roles).values()
    others = [header for header, column in columns.items() if header not in with_a_role and not column.is_list]
    cells = ", ".join(columns[header].sql for header in others)
    holding_json = f"""
        SELECT DISTINCT place FROM (
            SELECT unnest(cells) AS cell, generate_subscripts(cells, 1) AS place
            FROM (SELECT [{cells}]::VARCHAR[] AS cells FROM {rows} LIMIT {_ROWS_TO_FIND_JSON})
        )
        WHERE starts_with(ltrim(cell), '{{') AND json_valid(cell) ORDER BY place
    """
    for place in read_column(db, holding_json):
        header = others[int(place) - 1]
        cell = columns.pop(header).sql
        fields = json_columns(db, rows, f"if(starts_with(ltrim({cell}), '{{'), {cell}, NULL)")
        columns |= {f"{header}.{path}": column for path, column in fields.items()}
    return [replace(parser, columns=columns) for parser in parsers]


def _check_no_repeats(path: File, headers: Sequence[str], roles: Roles) -> None:
    keys = [header_key(header) for header in headers]
    for header in match_roles(headers, roles).values():
        if keys.count(header_key(header)) > 1:
            raise InvalidInput(f"{path} has two columns named {header.strip()}. Remove one.")


def _swallows_rows(column: str, header_line: HeaderLine) -> str:
    """Returns the SQL condition that a value holds a line break, and as many separators as a whole row."""
    cells = f"len(string_split({column}, {sql_string(header_line.separator)}))"
    return f"({cells} >= {len(header_line.headers)} AND contains({column}, chr(10)))"


def _read_csv(source: Source, header_line: HeaderLine, names: Sequence[str], *, quote: str, strict: bool) -> str:
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    return (
        f"read_csv({source.text_arguments}, columns = {{{types}}}, delim = {sql_string(header_line.separator)}, "
        f"quote = {sql_string(quote)}, escape = {sql_string(quote)}, strict_mode = {strict}, "
        f"skip = {header_line.number}, header = false, auto_detect = false, null_padding = true, parallel = false)"
    )
