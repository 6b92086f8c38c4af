"""Tells what the rows of a log's table are, and refuses to guess which of them were clicked."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.data.tables import Table, list_headers
from dssm_reranker.errors import InvalidInput

RowKind = Literal["counts", "counted events", "shown results", "events", "clicks", "searches"]

_DESCRIBES = re.compile(
    r"(.* )?(title|brand|category|price|currency|sku|url|path|referrer|ip|country|region|city|language|lang|locale|"
    r"device|browser|os|platform|site|store|index|page|note|notes|comment|timestamp|date|day|week|month|year)( name)?|"
    r"((row|event|session|user|visitor|client|request|search) )?id|(product|item|doc|document) name|unnamed \d+"
)
"""The headers of columns that describe a result or a user, and so can't say what the user did."""
_MAY_SAY_WHAT_WAS_DONE = re.compile(r"click|select|tap|open|chose|pick|view|visited|land|dest|target|next")
_TOO_MANY_CLICKS = 4
"""If half of the searches have this many results, they can't all be clicks."""

_ADVICE = (
    'Name the column that says what was clicked, as in `headers={"clicked": "HEADER"}`; or use the role clicks for a '
    "count, or action for an event's name. If every row is a click, add `only_clicks=True`."
)


def row_kind(roles: Collection[str]) -> RowKind:
    """Tells what a table's rows are from the roles that it has."""
    says_if_clicked = "clicked" in roles or "clicks" in roles
    tells_searches_apart = "query_id" in roles or "client_id" in roles
    if says_if_clicked and "impressions" in roles:
        return "counts"
    if "clicks" in roles and not tells_searches_apart:
        return "counts"
    if says_if_clicked:
        return "shown results"
    if "action" in roles:
        return "counted events" if "count" in roles and not tells_searches_apart else "events"
    return "clicks"


def check_no_column_tells_of_clicks(path: Path, unused: Sequence[str]) -> None:
    """Raises `InvalidInput` if rows are to be taken for clicks, though an `unused` column may say otherwise."""
    suspects = [header for header in unused if not _only_describes(header)]
    if suspects:
        raise InvalidInput(
            f"{path} has no column clicked, clicks or action, and these could say what was clicked: "
            f"{list_headers(suspects)}. {_ADVICE}"
        )


def check_searches_are_short(db: Database, path: Path, origin: str) -> None:
    """Raises `InvalidInput` if the `events` from `origin` list too many results of each search to be its clicks."""
    sizes = f"SELECT count(DISTINCT doc) AS size FROM events WHERE origin = {origin} GROUP BY id, query, client"
    [(median_size,)] = db.execute(f"SELECT coalesce(median(size), 0) FROM ({sizes})").fetchall()
    if median_size >= _TOO_MANY_CLICKS:
        raise InvalidInput(
            f"{path} has no column clicked, yet its searches have too many results for each to be a click. {_ADVICE}"
        )


def check_rows_name_one_result(db: Database, table: Table) -> None:
    """Raises `InvalidInput` if a row had a list of several results."""
    if count_rows(db, f"{table.name} WHERE place > 1 AND doc_id IS NOT NULL"):
        raise InvalidInput(
            f"{table.path} lists several results in {table.headers['doc_id']}, and doesn't say which were clicked. "
            f"{_ADVICE}"
        )


def check_clicks_are_not_ids(db: Database, table: Table, role: str) -> None:
    """Raises `InvalidInput` if `role` holds the ids of the clicked results, which would pass for counts."""
    above_one = f"{table.name} WHERE {role} NOT IN ('0', '1') AND try_cast({role} AS DOUBLE) > 1"
    numbers = count_rows(db, above_one)
    if numbers and numbers == count_rows(db, f"{above_one} AND {role} IN (SELECT doc_id FROM {table.name})"):
        raise InvalidInput(
            f"{table.path} seems to have documents' ids in {table.headers[role]}. Write true or false for each result."
        )


def _only_describes(header: str) -> bool:
    spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", header)
    words = spaced.lower().strip()
    return _DESCRIBES.fullmatch(words) is not None and not _MAY_SAY_WHAT_WAS_DONE.search(words)
