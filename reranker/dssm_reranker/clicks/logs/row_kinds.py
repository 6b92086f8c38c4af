"""Tells what the rows of a log's table are, and refuses to guess which of them were clicked."""

from collections.abc import Collection, Mapping
from typing import Literal

from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.data.places import File
from dssm_reranker.data.tables import Table
from dssm_reranker.errors import InvalidInput

RowKind = Literal["counts", "counted events", "shown results", "events", "clicks", "searches"]

_TOO_MANY_CLICKS = 4
"""If half of the searches have this many results, they can't all be clicks."""

ADVICE = (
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


def check_searches_are_short(db: Database, path: File, origin: str) -> None:
    """Raises `InvalidInput` if the `events` from `origin` list too many results of each search to be its clicks."""
    sizes = f"SELECT count(DISTINCT doc) AS size FROM events WHERE origin = {origin} GROUP BY id, query, client"
    [(median_size,)] = db.execute(f"SELECT coalesce(median(size), 0) FROM ({sizes})").fetchall()
    if median_size >= _TOO_MANY_CLICKS:
        raise InvalidInput(
            f"{path} has no column clicked, yet its searches have too many results for each to be a click. {ADVICE}"
        )


def check_sales_are_not_totals(db: Database, table: Table, values: Mapping[str, str]) -> None:
    """Raises `InvalidInput` if a row has more carts or purchases than one click leads to. `values` has their SQL."""
    for role in ("carted", "purchased"):
        if count_rows(db, f"{table.name} WHERE {values[role]} > 1"):
            raise InvalidInput(f"{table.path} has totals in {table.headers[role]}, and no column clicks. {ADVICE}")


def check_rows_name_one_result(db: Database, table: Table) -> None:
    """Raises `InvalidInput` if a row had a list of several results."""
    if count_rows(db, f"{table.name} WHERE place > 1 AND doc_id IS NOT NULL"):
        raise InvalidInput(
            f"{table.path} lists several results in {table.headers['doc_id']}, and doesn't say which were clicked. "
            f"{ADVICE}"
        )


def check_clicks_are_not_ids(db: Database, table: Table, role: str) -> None:
    """Raises `InvalidInput` if `role` holds the ids of the clicked results, which would pass for counts."""
    above_one = f"{table.name} WHERE {role} NOT IN ('0', '1') AND try_cast({role} AS DOUBLE) > 1"
    numbers = count_rows(db, above_one)
    if numbers and numbers == count_rows(db, f"{above_one} AND {role} IN (SELECT doc_id FROM {table.name})"):
        raise InvalidInput(
            f"{table.path} seems to have documents' ids in {table.headers[role]}. Write true or false for each result."
        )
