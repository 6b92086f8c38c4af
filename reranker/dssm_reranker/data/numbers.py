"""Reads a column of numbers, with a decimal point or a decimal comma, and with or without thousands separators."""

from dssm_reranker.data.database import Database, count_rows, sql_string
from dssm_reranker.data.tables import Table
from dssm_reranker.errors import InvalidInput

_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
"""1.250 is a little over one in London, and over a thousand in Berlin."""
_UNGROUPED = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
_GROUPED_WITH_POINT = r"[-+]?[1-9]\d{0,2}([,'’\pZ]\d{3})+([.]\d+)?"
_GROUPED_WITH_COMMA = r"[-+]?[1-9]\d{0,2}([.'’\pZ]\d{3})+(,\d+)?"


def number_sql(column: str, thousands: str = "") -> str:
    """Returns the SQL for the number in a column of text. It gives NULL for what is no number.

    A value such as 1.250 is a fraction, unless its mark is the one given for `thousands`.
    """
    return rf"""CASE
        WHEN try_cast({column} AS UINTEGER)::VARCHAR = {column} THEN {column}::DOUBLE
        WHEN {_matches(column, _EITHER_WAY)} THEN replace(replace({column}, '{thousands}', ''), ',', '.')::DOUBLE
        WHEN {_matches(column, _UNGROUPED)} THEN try_cast(replace({column}, ',', '.') AS DOUBLE)
        WHEN {_matches(column, _GROUPED_WITH_POINT)} THEN regexp_replace({column}, '[^-\d.]', '', 'g')::DOUBLE
        WHEN {_matches(column, _GROUPED_WITH_COMMA)}
            THEN replace(regexp_replace({column}, '[^-\d,]', '', 'g'), ',', '.')::DOUBLE
    END"""


def thousands_separator(db: Database, table: Table, column: str) -> str:
    """Tells which mark groups the digits in a column whose numbers may be large.

    The column's clear values decide, and failing those, 1,250 is whole. Raises `InvalidInput` for a 1.250 that they
    leave open, unless the file's format has numbers of its own.
    """
    marked = f"{table.name} WHERE (contains({column}, '.') OR contains({column}, ','))"
    is_unclear = _matches(column, _EITHER_WAY)
    unclear = db.execute(
        f"SELECT row, {column} FROM {marked} AND {is_unclear} ORDER BY contains({column}, '.') DESC, row LIMIT 1"
    ).fetchone()
    if unclear is None:
        return ","

    row, value = unclear
    shows_a_point = count_rows(db, f"{marked} AND NOT {is_unclear} AND {_shows(column, '.', _GROUPED_WITH_POINT)}")
    shows_a_comma = count_rows(db, f"{marked} AND NOT {is_unclear} AND {_shows(column, ',', _GROUPED_WITH_COMMA)}")
    if shows_a_comma and not shows_a_point:
        return "."
    if table.is_typed or (not shows_a_comma and (shows_a_point or "," in value)):
        return ","
    raise InvalidInput(
        f"Row {row:,} of {table.path} has {value!r} for {table.headers[column]}, which can be read two ways. "
        "Write a whole number with no separator, or a fraction with a fourth decimal."
    )


def _shows(column: str, mark: str, grouped: str) -> str:
    """Returns the SQL condition that a value shows `mark` to be the decimal mark."""
    is_fraction = f"{_matches(column, _UNGROUPED)} AND contains({column}, '{mark}')"
    return f"({is_fraction} OR {_matches(column, grouped)})"


def _matches(column: str, pattern: str) -> str:
    return f"regexp_full_match({column}, {sql_string(pattern)})"
