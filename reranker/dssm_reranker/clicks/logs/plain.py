"""Reads a table with a row for each shown result, for each click, or for each event; or with counts."""

from collections.abc import Mapping
from pathlib import Path

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.events import count, counts_of, note_other_actions, refuse
from dssm_reranker.clicks.logs.times import DateOrder, time_of
from dssm_reranker.data import tables
from dssm_reranker.errors import DssmError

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
_TOO_MANY_CLICKS = 4
"""If half of the searches have this many results, they can't all be clicks."""
_COUNTS = ("clicked", "clicks", "impressions", "carted", "purchased")


def read_plain(
    db: tables.Database,
    path: Path,
    required: tuple[str, ...],
    columns: Mapping[str, str],
    dates: DateOrder | None,
    progress: Progress,
) -> tuple[int, str]:
    """Adds to `events`. `columns` gives the header of any role. Returns the number of rows, and what a row is."""
    if unknown := columns.keys() - ROLES.keys():
        raise DssmError(f"--column takes one of {', '.join(ROLES)}, not {min(unknown)}.")
    taken = {tables.key(header) for header in columns.values()}
    roles = {role: [name for name in names if tables.key(name) not in taken] for role, names in ROLES.items()}
    roles |= {role: [header] for role, header in columns.items()}
    try:
        table = tables.read_table(db, path, roles, tuple(dict.fromkeys((*required, *columns))))
    except tables.MissingColumn as error:
        raise DssmError(f"{error} To use another header, add: --column {error.role}=HEADER") from error
    for role in table.found.intersection(_COUNTS):
        refuse(db, table.name, role, f"as_count({role}) IS NULL", path, "true, false, or a count such as 1200")
    refuse(db, table.name, "position", "coalesce(as_position(position), -1) < 0", path, "a rank, from 0 or from 1")
    time = time_of(db, table.name, path, dates)
    refuse(db, table.name, "timestamp", f"({time}) IS NULL", path, "a time such as 2026-05-31T14:30:00Z")
    shape, counts = _shape(table.found)
    if shape == "events":
        note_other_actions(db, table.name, path.name, progress)
    origin = f"hash({tables.text(path)})"
    # Some teams' query_id stands for the words, not for one search.
    search = "hash(query_id)" if "action" in table.found else "hash(query_id, client_id)"
    own = f"hash({origin}, row)"
    # A search's rows have one time, but its events don't.
    loose = "hash(client_id, lower(query))" if shape == "events" else "hash(client_id, time)"
    id = f"CASE WHEN query_id IS NOT NULL THEN {search} WHEN client_id IS NULL THEN {own} ELSE {loose} END"
    db.execute(f"""
        INSERT INTO events BY NAME
        SELECT {own if shape == "counts" else id} AS id, {origin} AS origin, query, time, {counts},
            {"NULL" if shape == "counts" else "as_client(client_id)"} AS client,
            {"doc_id" if "doc_id" in table.found else "coalesce(position, '')"} AS doc,
            as_position(position) AS position, is_robot(user_agent) AS robot, experiment, arm, team
        FROM (SELECT *, {time} AS time FROM {table.name})
    """)
    if shape == "clicks" and "query_id" in table.found:
        _check_rows_are_clicks(db, path, origin)
    rows = count(db, table.name)
    db.execute(f"DROP TABLE {table.name}")
    return rows, shape


def _check_rows_are_clicks(db: tables.Database, path: Path, origin: str) -> None:
    sizes = f"SELECT count(DISTINCT doc) AS size FROM events WHERE origin = {origin} GROUP BY id, query, client"
    if count(db, f"(SELECT median(size) AS usual FROM ({sizes})) WHERE usual >= {_TOO_MANY_CLICKS}"):
        raise DssmError(
            f"{path} has no column clicked, yet its searches have too many rows for each to be a click. Add "
            "--column clicked=HEADER or, if every row is a click, a column action that says click."
        )


def _shape(found: frozenset[str]) -> tuple[str, str]:
    """What a row is, and the SQL for its counts."""
    sales = "as_count(carted) AS carts, as_count(purchased) AS purchases"
    clicks = "as_count(coalesce(clicked, clicks)) AS clicks"
    if (found & {"clicked", "clicks"} and "impressions" in found) or (
        "clicks" in found and not found & {"query_id", "client_id"}
    ):
        return "counts", f"as_count(impressions) AS shown, {clicks}, {sales}, true AS counted"
    if found & {"clicked", "clicks"}:
        return "shown results", f"1 AS shown, {clicks}, {sales}"
    if "action" in found:
        return "events", counts_of("as_action(action)")
    # A row that names no result is a search with no click.
    return "clicks", f"(coalesce(doc_id, position) IS NOT NULL)::INTEGER AS clicks, {sales}"
