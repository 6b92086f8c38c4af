"""Reads a table with a row for each shown result, for each click, or for each event; or with counts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.events import action_counts_sql, note_other_actions
from dssm_reranker.clicks.logs.times import DateOrder, time_sql
from dssm_reranker.data.database import Database, count_rows, sql_string
from dssm_reranker.data.headers import Roles, header_key
from dssm_reranker.data.tables import MissingColumn, Table, read_table
from dssm_reranker.errors import InvalidInput

ROLES = {
    "query_id": ("query_id", "search_id", "request_id"),
    "client_id": ("client_id", "user_id", "visitor_id", "session_id"),
    "query": ("query", "user_query", "query_text", "search_term"),
    "doc_id": ("doc_id", "document_id", "object_id", "product_id", "event_attributes.object.object_id"),
    "position": ("position", "rank", "ordinal", "avg_position", "event_attributes.position.ordinal"),
    "clicked": ("clicked", "click", "is_click", "is_clicked", "was_clicked", "has_click"),
    "clicks": ("clicks", "click_count", "num_clicks", "total_clicks", "count"),
    "impressions": ("impressions", "impression_count", "views"),
    "carted": ("carted", "cart", "carts", "add_to_cart", "added_to_cart"),
    "purchased": ("purchased", "purchase", "purchases", "converted", "conversion", "conversions", "orders"),
    "action": ("action", "action_name"),
    "timestamp": ("timestamp", "time", "datetime", "date"),
    "user_agent": ("user_agent",),
    "experiment": ("experiment", "dssm_experiment"),
    "arm": ("arm", "dssm_arm", "variant"),
    "team": ("team", "dssm_team"),
}

RowKind = Literal["counts", "shown results", "events", "clicks"]
"""What the rows of a table are."""

_COUNT_ROLES = ("clicked", "clicks", "impressions", "carted", "purchased")
_TOO_MANY_CLICKS = 4
"""If half of the searches have this many results, they can't all be clicks."""


def read_plain(
    db: Database,
    path: Path,
    required: tuple[str, ...],
    headers: Mapping[str, str],
    dates: DateOrder | None,
    progress: Progress,
) -> tuple[int, RowKind]:
    """Adds a table's rows to `events`, and returns how many there are, and of what kind.

    `headers` gives the header of any role, in place of its usual ones. Raises `InvalidInput` if the table lacks one of
    those or of the `required` roles, or has a value that can't be read.
    """
    table = _read_table(db, path, required, headers)
    for role in table.found.intersection(_COUNT_ROLES):
        _check_values(db, table, path, role, f"as_count({role}) IS NULL", "true, false, or a count such as 1200")
    _check_values(db, table, path, "position", "coalesce(as_position(position), -1) < 0", "a rank, from 0 or from 1")
    time = time_sql(db, table.name, path, dates)
    _check_values(db, table, path, "timestamp", f"({time}) IS NULL", "a time such as 2026-05-31T14:30:00Z")

    kind = _row_kind(table.found)
    if kind == "events":
        note_other_actions(db, table.name, path, progress)

    origin = f"hash({sql_string(path)})"
    client = "NULL" if kind == "counts" else "as_client(client_id)"
    # An experiment's log need not name documents. Positions then tell a search's results apart.
    document = "doc_id" if "doc_id" in table.found else "coalesce(position, '')"
    db.execute(f"""
        INSERT INTO events BY NAME
        SELECT {_search_id_sql(kind, table.found, origin)} AS id, {origin} AS origin, query, time, {_counts_sql(kind)},
            {client} AS client, {document} AS doc, as_position(position) AS position,
            is_robot(user_agent) AS robot, experiment, arm, team
        FROM (SELECT *, {time} AS time FROM {table.name})
    """)
    if kind == "clicks" and "query_id" in table.found:
        _check_rows_are_clicks(db, path, origin)

    rows = count_rows(db, table.name)
    db.execute(f"DROP TABLE {table.name}")
    return rows, kind


def _read_table(db: Database, path: Path, required: tuple[str, ...], headers: Mapping[str, str]) -> Table:
    roles = _roles_with(headers)
    also_required = [role for role in headers if role not in required]
    try:
        return read_table(db, path, roles, [*required, *also_required])
    except MissingColumn as error:
        raise InvalidInput(f'{error} To use another header, add: `headers={{"{error.role}": "HEADER"}}`') from error


def _roles_with(headers: Mapping[str, str]) -> Roles:
    """Returns `ROLES`, where each of the user's headers stands for its own role and for no other."""
    unknown = headers.keys() - ROLES.keys()
    if unknown:
        raise InvalidInput(f"`headers` takes one of {', '.join(ROLES)}, not {min(unknown)}.")
    taken = {header_key(header) for header in headers.values()}
    roles = {}
    for role, usual_headers in ROLES.items():
        if role in headers:
            roles[role] = [headers[role]]
        else:
            roles[role] = [header for header in usual_headers if header_key(header) not in taken]
    return roles


def _check_values(db: Database, table: Table, path: Path, role: str, is_wrong: str, expected: str) -> None:
    """Raises for the first row that has a value for `role`, and for which the SQL condition `is_wrong` holds."""
    first_wrong = db.execute(
        f"SELECT row, {role} FROM {table.name} WHERE {role} IS NOT NULL AND ({is_wrong}) ORDER BY row LIMIT 1"
    ).fetchone()
    if first_wrong:
        row, value = first_wrong
        raise InvalidInput(f"Row {row:,} of {path} has {value[:80]!r} for {role}. Write {expected}.")


def _row_kind(found: frozenset[str]) -> RowKind:
    """Tells what a table's rows are from the roles that it has."""
    says_if_clicked = "clicked" in found or "clicks" in found
    tells_searches_apart = "query_id" in found or "client_id" in found
    if says_if_clicked and "impressions" in found:
        return "counts"
    if "clicks" in found and not tells_searches_apart:
        return "counts"
    if says_if_clicked:
        return "shown results"
    if "action" in found:
        return "events"
    return "clicks"


def _counts_sql(kind: RowKind) -> str:
    """Returns the SQL for a row's `shown`, `clicks`, `carts` and `purchases`."""
    clicks = "as_count(coalesce(clicked, clicks)) AS clicks"
    sales = "as_count(carted) AS carts, as_count(purchased) AS purchases"
    match kind:
        case "counts":
            return f"as_count(impressions) AS shown, {clicks}, {sales}, true AS counted"
        case "shown results":
            return f"1 AS shown, {clicks}, {sales}"
        case "events":
            return action_counts_sql("as_action(action)")
        case "clicks":
            # A row that names no result is a search with no click.
            return f"(coalesce(doc_id, position) IS NOT NULL)::INTEGER AS clicks, {sales}"


def _search_id_sql(kind: RowKind, found: frozenset[str], origin: str) -> str:
    """Returns the SQL for the id that ties the rows of one search together."""
    by_row = f"hash({origin}, row)"
    if kind == "counts":
        return by_row
    # Some teams' query_id stands for the query text, not for one search.
    by_query_id = "hash(query_id)" if "action" in found else "hash(query_id, client_id)"
    # A search's rows have one time, but its events don't.
    by_client = "hash(client_id, lower(query))" if kind == "events" else "hash(client_id, time)"
    return f"""CASE
        WHEN query_id IS NOT NULL THEN {by_query_id}
        WHEN client_id IS NOT NULL THEN {by_client}
        ELSE {by_row}
    END"""


def _check_rows_are_clicks(db: Database, path: Path, origin: str) -> None:
    sizes = f"SELECT count(DISTINCT doc) AS size FROM events WHERE origin = {origin} GROUP BY id, query, client"
    [(median_size,)] = db.execute(f"SELECT coalesce(median(size), 0) FROM ({sizes})").fetchall()
    if median_size >= _TOO_MANY_CLICKS:
        raise InvalidInput(
            f"{path} has no column clicked, yet its searches have too many rows for each to be a click. Add "
            '`headers={"clicked": "HEADER"}` or, if every row is a click, a column action that says click.'
        )
