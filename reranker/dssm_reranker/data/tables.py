"""Reads the tables that people bring, through DuckDB: CSV, TSV, JSON Lines and Parquet, compressed or not.

Every value is read as text, so that ids such as `007`, `1e5` and `NA` survive.
"""

import contextlib
import csv
import glob
import re
import tempfile
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from dssm_reranker.errors import DssmError

Database = duckdb.DuckDBPyConnection
Roles = Mapping[str, Sequence[str]]
"""For each column that a reader knows, the other names that it goes by."""

_HEAD_LINES = 50
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_SEPARATORS = "\t,;|"


_FORMULA = r"'*(?:[=@]|[+-].*[^\w .-])"
"""The start of what a spreadsheet would run, or of that behind apostrophes."""


class MissingColumn(DssmError):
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


@contextlib.contextmanager
def database() -> Iterator[Database]:
    """What doesn't fit in a gigabyte goes to disk."""
    with tempfile.TemporaryDirectory(prefix="dssm-") as scratch:
        config = {"memory_limit": "1GB", "temp_directory": scratch, "autoinstall_known_extensions": "false"}
        with duckdb.connect(Path(scratch, "tables.duckdb"), config={**config}) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield db


def key(header: str) -> str:
    """Headers match in any letter case, and with any punctuation.

    >>> key(" Doc-ID ") == key("doc_id")
    True
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def text(value: object) -> str:
    """`value` as an SQL string."""
    return "'" + str(value).replace("'", "''") + "'"


def defuse(value: str) -> str:
    """Users' text for a file that a spreadsheet may open: an apostrophe keeps it from being run as a formula.

    >>> defuse("=cmd()"), defuse("-5")
    ("'=cmd()", '-5')
    """
    return "'" + value if re.match(_FORMULA, value, re.ASCII) else value


def defused(column: str) -> str:
    """`defuse`, in SQL."""
    return f"if(regexp_matches({column}, {text('^' + _FORMULA)}), chr(39) || {column}, {column})"


def restored(column: str) -> str:
    """SQL that undoes `defused`."""
    pattern = text("^'" + _FORMULA)
    return f"if(regexp_matches({column}, {pattern}), {column}[2:], {column})"


def file_arguments(path: Path) -> str:
    """The arguments that make one of DuckDB's text readers open exactly this file."""
    compression = _COMPRESSIONS.get(path.suffix.lower(), "uncompressed")
    return f"{text(glob.escape(str(path.absolute())))}, compression = '{compression}'"


def head(db: Database, path: Path) -> list[str]:
    """The first lines, or none for Parquet."""
    if not path.is_file():
        raise DssmError(f"There is no file {path}.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return []
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise DssmError(f"{path} is a workbook or an archive. Save the table as CSV UTF-8.")
    if magic[:2] in (b"\xff\xfe", b"\xfe\xff"):
        raise DssmError(f"{path} is in UTF-16. Save it as UTF-8.")
    with reading(path):
        lines = db.execute(f"SELECT line FROM {lines_of(path)} LIMIT {_HEAD_LINES}").fetchall()
    if not any(line and line.strip() for (line,) in lines):
        raise DssmError(f"{path} is empty.")
    return [line or "" for (line,) in lines]


def lines_of(path: Path) -> str:
    """SQL for a table with each `line` of a text file."""
    return (
        f"read_csv({file_arguments(path)}, columns = {{line: 'VARCHAR'}}, delim = chr(1), quote = '', escape = '', "
        "header = false, auto_detect = false, strict_mode = false, max_line_size = 16000000)"
    )


def is_json(lines: Sequence[str]) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*"', "".join(lines)) is not None


def json_records(path: Path, lines: Sequence[str]) -> str:
    """SQL for a table with the `json` of each record in JSON Lines, or in one list."""
    format = "array" if "".join(lines).lstrip().startswith("[") else "auto"
    return f"read_json_objects({file_arguments(path)}, format = '{format}', maximum_object_size = 128000000)"


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns DuckDB's report on a malformed file into one sentence."""
    try:
        yield
    except (duckdb.Error, UnicodeError) as error:
        report = re.split(r"Possible (?:fixes|Solution)|\n\n| Try ", str(error))[0].partition("Error: ")[2]
        if "utf-8" in str(error).lower():
            raise DssmError(f"{path} is not in UTF-8. Save it as UTF-8.") from error
        raise DssmError(f"{path} is malformed. {' '.join(report.split())[:400].rstrip('.')}. Mend that.") from error


def headers(db: Database, path: Path) -> list[str]:
    """For a reader that knows no names: the names in the first row that has as many columns as most rows do."""
    lines = head(db, path)
    if not lines or is_json(lines):
        with reading(path):
            return list((_json(db, path, lines) if lines else _parquet(db, path)).columns)
    best: tuple[float, list[str]] = 0, [next(line for line in lines if line.strip())]
    sample = [f"{line}\n" for line in "\n".join(lines)[:100_000].split("\n")]
    for separator in _SEPARATORS:
        records = [row for row in csv.reader(sample, delimiter=separator) if "".join(row).strip()]
        rows = [row for row in records if sum(bool(cell.strip()) for cell in row) > 1]
        for width, count in Counter(map(len, rows)).most_common(1):
            if count / len(records) > best[0]:
                header = next(row for row in rows if len(row) == width)
                best = count / len(records), [cell.strip() for cell in header if cell.strip()]
    return best[1]


def read_table(
    db: Database, path: Path, roles: Roles, required: Sequence[str], *, others: bool = False, prose: bool = False
) -> Table:
    """The header is the first line that has the `required` roles. Empty rows are left out.

    In `prose`, a well-quoted value with line breaks and commas is no sign of a stray quote.
    """
    lines = head(db, path)
    with reading(path):
        if not lines:
            sources = [_parquet(db, path)]
        elif is_json(lines):
            sources = [_json(db, path, lines)]
        else:
            sources = _delimited(path, lines, roles, required, prose)
        columns = _match(list(sources[0].columns), roles)
        if lacking := [role for role in required if role not in columns]:
            raise MissingColumn(
                f"{path} has no column {' or '.join(lacking)}. It needs a header with {', '.join(required)}; "
                f"its first row has: {', '.join(list(sources[0].columns)[:12])[:300]}.",
                lacking[0],
            )
        rest = [header for header in sources[0].columns if others and header not in columns.values()]
        table = Table(f"t{uuid.uuid4().hex}", frozenset(columns), {h: f"other{n}" for n, h in enumerate(rest)})
        wanted = {role: columns.get(role) for role in roles} | {name: h for h, name in table.others.items()}
        _copy(db, path, sources, wanted, table.name)
    return table


@dataclass(frozen=True)
class _Source:
    """One way to read a file."""

    sql: str
    columns: Mapping[str, str]
    """Each header's SQL expression."""
    misread: str = "false"
    """True of a row that shows this way to be wrong."""
    control: str | None = None
    """Another reading, which must find no more rows. The strict parser just stops at a quote that isn't closed."""


def _match(headers: Sequence[str], roles: Roles) -> dict[str, str]:
    by_key = {key(header): header for header in reversed(headers)}
    matches = {role: [by_key[k] for k in map(key, names) if k in by_key] for role, names in roles.items()}
    return {role: found[0] for role, found in matches.items() if found}


def _parquet(db: Database, path: Path) -> _Source:
    sql = f"read_parquet({text(glob.escape(str(path.absolute())))})"
    columns = {}
    for name, type, *_ in db.execute(f"DESCRIBE FROM {sql}").fetchall():
        value = '"' + name.replace('"', '""') + '"::VARCHAR'
        # pandas stores a column of whole numbers as floats once it has a gap.
        columns[name] = rf"regexp_replace({value}, '\.0$', '')" if type in ("DOUBLE", "FLOAT") else value
    return _Source(sql, columns)


def _json(db: Database, path: Path, lines: Sequence[str]) -> _Source:
    sql = json_records(path, lines)
    records = f"SELECT json_keys(json) AS keys FROM {sql} LIMIT 100000"
    keys = f"SELECT unnest(keys) AS name, generate_subscripts(keys, 1) AS place FROM ({records})"
    names = db.execute(f"SELECT name FROM ({keys}) GROUP BY name ORDER BY avg(place), name").fetchall()
    pointers = {name: "/" + name.replace("~", "~0").replace("/", "~1") for (name,) in names}
    return _Source(sql, {name: f"json_extract_string(json, {text(pointer)})" for name, pointer in pointers.items()})


def _delimited(path: Path, lines: Sequence[str], roles: Roles, required: Sequence[str], prose: bool) -> list[_Source]:
    splits = [
        (number, separator, next(csv.reader([line[:100_000]], delimiter=separator)))
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if line.strip()
    ]
    number, separator, headers = max(
        splits, key=lambda split: (len(_match(split[2], roles).keys() & {*required}), -split[0], len(split[2]))
    )
    if repeated := [h for h in _match(headers, roles).values() if list(map(key, headers)).count(key(h)) > 1]:
        raise DssmError(f"{path} has two columns named {repeated[0].strip()}. Remove one.")
    names = [f"c{position}" for position in range(len(headers) + 1)]
    columns = {header.strip(): name for header, name in zip(headers, names, strict=False) if header.strip()}
    # A stray quote swallows the rows after it, and a stray separator pushes a value past the last column.
    swallowed = f"len(string_split(value, {text(separator)})) > {len(headers) - 1} AND contains(value, chr(10))"
    overflows = f"trim({names[-1]}) <> ''"
    misread = " OR ".join([overflows, *(f"({swallowed.replace('value', name)})" for name in names[:-1])])
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    # Spreadsheets quote a TSV's values; programs mostly don't. Mixed line ends need the lenient parser.
    strict, unquoted, lenient = (
        f"read_csv({file_arguments(path)}, columns = {{{types}}}, delim = {text(separator)}, "
        f"quote = {text(quote)}, escape = {text(quote)}, strict_mode = {mode}, skip = {number}, "
        "header = false, auto_detect = false, null_padding = true, parallel = false)"
        for quote, mode in (('"', "true"), ("", "false"), ('"', "false"))
    )
    return [
        _Source(strict, columns, overflows if prose and separator != "\t" else misread, control=lenient),
        *([_Source(unquoted, columns, misread)] if separator == "\t" else []),
        _Source(lenient, columns, misread),
    ]


def _copy(db: Database, path: Path, sources: Sequence[_Source], headers: Mapping[str, str | None], name: str) -> None:
    """Fill the table `name` from the first of `sources` that reads the whole file properly."""
    failures: list[Exception] = []
    for source in sources:
        values = ", ".join(
            f"nullif(trim({source.columns[header] if header else 'NULL::VARCHAR'}, ' \t\r\n\u00a0'), '') AS \"{role}\""
            for role, header in headers.items()
        )
        quoted = ", ".join(f'"{role}"' for role in headers)
        rows = [
            f"FROM (SELECT row_number() OVER () AS row, {values}, {source.misread} AS misread FROM {sql}) "
            f"WHERE misread OR coalesce({quoted}) IS NOT NULL"
            for sql in (source.sql, source.control)
        ]
        try:
            db.execute(f"CREATE OR REPLACE TABLE {name} AS {rows[0]}")
            lost = f" UNION ALL SELECT row FROM ({rows[1]}) WHERE row > (SELECT coalesce(max(row), 0) FROM {name})"
            bad = db.execute(f"SELECT row FROM {name} WHERE misread{lost if source.control else ''} LIMIT 1").fetchone()
        except duckdb.InvalidInputException as error:
            failures.append(error)
            continue
        if not bad:
            return
        failures.append(
            DssmError(
                f"Row {bad[0]:,} of {path} has more values than the header, or a quote that isn't closed. "
                "Put quotes around a value that holds the separator."
            )
        )
    raise failures[0]
