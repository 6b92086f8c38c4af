"""Empties the cells in which an export has written a mark for a missing value, as R writes `NA`."""

from collections.abc import Sequence

from dssm_reranker.data.database import Database, sql_string
from dssm_reranker.data.tables import Table

_MARKS = ("NA", "NULL", r"\N", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NaT", "None", "nan", "null", "undefined", "-")
_HARDLY_TYPED = ("NA", "NULL")
_FREE_TEXT = ("query", "doc_id", "hits", "context", "experiment", "arm", "team")
"""Here a mark may be meant: someone can search for null, and NA can be a region."""


def clear_missing_values(db: Database, table: Table) -> None:
    """Empties each cell that holds a mark. In free text, the rest of the file must show that it is one."""
    found = _marks_by_column(db, table)
    for column, marks in found.items():
        missing = [mark for mark in marks if _is_missing(mark, column, found, table)]
        if missing:
            db.execute(f"UPDATE {table.name} SET {column} = NULL WHERE {column} IN {_list_sql(missing)}")


def _marks_by_column(db: Database, table: Table) -> dict[str, list[str]]:
    lists = [f"list(DISTINCT {column}) FILTER ({column} IN {_list_sql(_MARKS)})" for column in table.headers]
    [row] = db.execute(f"SELECT {', '.join(lists)} FROM {table.name}").fetchall()
    return {column: marks for column, marks in zip(table.headers, row, strict=True) if marks}


def _is_missing(mark: str, column: str, found: dict[str, list[str]], table: Table) -> bool:
    if column not in _FREE_TEXT:
        return True
    if table.is_typed:  # Its format has a null of its own.
        return False
    headers_with_it = {table.headers[other] for other, marks in found.items() if mark in marks}
    return len(headers_with_it) > 1 or mark == r"\N" or (column == "query" and mark in _HARDLY_TYPED)


def _list_sql(marks: Sequence[str]) -> str:
    return f"({', '.join(map(sql_string, marks))})"
