"""Reads a table with a row for each shown result, click, event or search; or with counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs import row_kinds, table_rows
from dssm_reranker.clicks.logs.actions import Actions, action_key_sql
from dssm_reranker.clicks.logs.missing_values import clear_missing_values
from dssm_reranker.clicks.logs.names import FALSE, MATOMO_VISITS, TRUE, Tool, find_tool, match_log_columns, roles_with
from dssm_reranker.clicks.logs.options import Logs, Read
from dssm_reranker.clicks.logs.revenue import revenue_sql
from dssm_reranker.clicks.logs.row_kinds import RowKind
from dssm_reranker.clicks.logs.times import time_sql
from dssm_reranker.clicks.logs.unused_columns import check_no_column_counts_events, check_no_column_tells_of_clicks
from dssm_reranker.clicks.logs.urls import UrlPattern
from dssm_reranker.data.database import Database, count_rows, delete_rows
from dssm_reranker.data.files import Source, explain_read_errors
from dssm_reranker.data.headers import header_key
from dssm_reranker.data.lists import join_words
from dssm_reranker.data.numbers import number_sql, thousands_separator
from dssm_reranker.data.parsers import with_json_cells
from dssm_reranker.data.tables import Layout, Table, check_values, copy_table, find_layout
from dssm_reranker.errors import InvalidInput

_COUNT_ROLES = ("clicked", "clicks", "impressions", "carted", "purchased", "count")
_SMALL_NUMBER_ROLES = ("position", "page_number", "page_size")
_MAX_COUNT = 1e12
_MAX_POSITION = 1e9

_IDLE_ROLES: dict[RowKind, tuple[str, ...]] = {
    "counts": ("revenue", "action", "count", "hits", "page"),
    "shown results": ("action", "count", "hits", "page"),
    "counted events": ("revenue", "impressions", "carted", "purchased", "hits", "page"),
    "events": ("impressions", "carted", "purchased"),
    "clicks": ("impressions", "count", "page"),
    "searches": ("impressions", "carted", "purchased", "count", "page", "position"),
}
"""The roles that mean nothing in each kind of table."""


@dataclass(frozen=True)
class LogTable:
    """A table whose columns have been given their roles."""

    layout: Layout
    tool: Tool
    columns: Mapping[str, list[str]]
    """Each role's headers, if any."""

    @property
    def roles(self) -> set[str]:
        return {role for role, headers in self.columns.items() if headers}


def open_log_table(db: Database, source: Source, own_headers: Mapping[str, str]) -> LogTable:
    """Finds a table's columns. `own_headers` gives the header of any role, ahead of its usual ones."""
    roles = roles_with(own_headers)
    layout = find_layout(db, source, roles)
    with explain_read_errors(source):
        layout = Layout(source, with_json_cells(db, layout.parsers, roles))
    tool = find_tool(layout.headers)
    return LogTable(layout, tool, match_log_columns(layout.headers, tool, own_headers))


def read_plain(db: Database, log: LogTable, kind: RowKind, logs: Logs, progress: Progress) -> Read:
    """Adds a table's rows to `events`.

    Raises `InvalidInput` if it has a value that can't be read, or leaves open what was clicked.
    """
    path = log.layout.source.path
    columns = {**log.columns, **{role: [] for role in _IDLE_ROLES[kind]}}
    tells_searches_apart = bool(columns["query_id"] or columns["client_id"])
    unused = [header for header in log.layout.headers if not any(header in used for used in columns.values())]
    assumes_clicks = kind == "clicks" and not logs.only_clicks
    assumes_count_of_clicks = list(map(header_key, columns["clicks"])) == ["count"] and "clicks" not in logs.columns
    if assumes_clicks or (assumes_count_of_clicks and not logs.only_clicks):
        check_no_column_tells_of_clicks(db, log.layout, columns, unused)
    if kind == "events" and not tells_searches_apart:
        check_no_column_counts_events(path, unused)

    has_targets = bool(columns["query"]) and columns["query"] == columns["doc_id"]
    if has_targets and not columns["action"]:
        raise InvalidInput(
            f"{path} has both queries and documents in {columns['query'][0]}. Name the column that tells a search "
            'from a click, as in `headers={"action": "HEADER"}`.'
        )

    actions = Actions({**log.tool.actions, **logs.actions})
    table = _copy_results(db, log.layout, columns, kind, assumes_clicks=assumes_clicks)
    if has_targets:
        table_rows.split_targets(db, table, actions)
    table_rows.restore_whole_ids(db, table)
    if logs.document_url:
        table_rows.take_ids_from_urls(db, table, UrlPattern.parse(logs.document_url, "id"))
    if kind in ("counts", "counted events") and "doc_id" in table.headers:
        table_rows.drop_totals(db, table)
    rows = count_rows(db, f"{table.name} WHERE place = 1")
    placeholders = table_rows.drop_placeholders(db, table, log.tool.placeholders, keep_rows=kind == "events")

    values = _checked_values(db, table, logs)
    if assumes_clicks and not tells_searches_apart:
        row_kinds.check_sales_are_not_totals(db, table, values)
    if kind in ("events", "counted events"):
        _prepare_events(db, table, log.tool, actions, progress)

    origin = logs.origin_sql(path)
    _add_to_events(db, table, kind, values, actions, origin)
    if assumes_clicks and ("query_id" in table.headers or {"client_id", "timestamp"} <= table.headers.keys()):
        row_kinds.check_searches_are_short(db, path, origin)
    db.execute(f"DROP TABLE {table.name}")
    taken = {role: " or ".join(headers) for role, headers in columns.items() if headers}
    return Read(str(path), {f"rows of {kind}": rows}, taken, unused, placeholders)


def _copy_results(
    db: Database, layout: Layout, columns: Mapping[str, list[str]], kind: RowKind, *, assumes_clicks: bool
) -> Table:
    """Copies a file into the database, with a row for each result that it names."""
    first_choices = {role: headers[0] if headers else None for role, headers in columns.items()}
    other_choices = {
        f"{role}_{number}": header for role, headers in columns.items() for number, header in enumerate(headers[1:])
    }
    table = copy_table(db, layout, first_choices | other_choices)

    # A list in a query's own field is of its words, and not of several searches.
    fields = layout.parsers[0].columns
    words = {name for name, header in table.headers.items() if header in columns["query"]}
    words = {name for name in words if not fields[table.headers[name]].is_of_objects}
    lists = table_rows.spread_results(db, replace(table, lists=table.lists - words))
    clear_missing_values(db, table)
    for column in other_choices:
        table_rows.fill_from(db, table, column.rpartition("_")[0], column)
    join_words(db, table, "query")

    has_one_answer_for_all = kind in ("counts", "shown results") and lists.isdisjoint(("clicked", "clicks"))
    if "doc_id" in lists and (assumes_clicks or has_one_answer_for_all):
        row_kinds.check_rows_name_one_result(db, table)
    if kind == "shown results":
        row_kinds.check_clicks_are_not_ids(db, table, "clicks" if "clicks" in lists else "clicked")
    return table


def _checked_values(db: Database, table: Table, logs: Logs) -> dict[str, str]:
    """Returns the SQL for `time`, and for each role that is a number. Raises `InvalidInput` if a value is not one."""
    values = {}
    for role in _COUNT_ROLES:
        values[role] = _count_sql(db, table, role) if role in table.headers else "0"
    for role in _SMALL_NUMBER_ROLES:
        number = number_sql(role)
        is_wrong = f"coalesce({number}, -1) NOT BETWEEN 0 AND {_MAX_POSITION}"
        check_values(db, table, role, is_wrong, "a number, from 0 or from 1")
        values[role] = f"({number})::INTEGER"
    values["revenue"] = revenue_sql(db, table) if logs.with_revenue and "revenue" in table.headers else "0"
    values["time"] = time_sql(db, table.name, table.path, logs.dates)
    check_values(db, table, "timestamp", f"({values['time']}) IS NULL", "a time such as 2026-05-31T14:30:00Z")
    return values


def _count_sql(db: Database, table: Table, role: str) -> str:
    count = f"""CASE
        WHEN {role} IS NULL OR {role} = '0' THEN 0
        WHEN {role} = '1' OR lower({role}) IN {TRUE} THEN 1
        WHEN lower({role}) IN {FALSE} THEN 0
        ELSE {number_sql(role, thousands_separator(db, table, role))}
    END"""
    is_wrong = f"coalesce({count}, -1) NOT BETWEEN 0 AND {_MAX_COUNT} OR ({count}) % 1 <> 0"
    check_values(db, table, role, is_wrong, "true, false, or a count such as 1200")
    return f"({count})::BIGINT"


def _prepare_events(db: Database, table: Table, tool: Tool, actions: Actions, progress: Progress) -> None:
    if tool is MATOMO_VISITS:
        table_rows.number_matomo_pages(db, table)

    may_be_clicks = f"{table.name} WHERE doc_id IS NOT NULL" if "doc_id" in table.headers else table.name
    actions.note_unknown(db, may_be_clicks, table.path, progress)
    # A site's other events, such as a scroll, would each seem to be a search with no text.
    key = action_key_sql("action")
    is_unrelated = f"query IS NULL AND NOT {actions.is_known_sql(key)}" if "query" in table.headers else "false"
    delete_rows(db, table.name, f"{actions.is_of_kind_sql(key, 'ignore')} OR ({is_unrelated})")


def _add_to_events(
    db: Database, table: Table, kind: RowKind, values: Mapping[str, str], actions: Actions, origin: str
) -> None:
    """Adds a row to `events` for each row of the table, and one more for each hit that it lists."""
    parsed = ", ".join(f"{value} AS parsed_{role}" for role, value in values.items())
    rows = f"(SELECT *, {action_key_sql('action')} AS action_key, {parsed} FROM {table.name})"
    is_counted = kind in ("counts", "counted events")
    search = f"""
        {_search_id_sql(kind, table, origin)} AS id, {origin} AS origin, query, parsed_time AS time,
        {"NULL" if is_counted else "as_client(client_id)"} AS client, {is_counted} AS counted,
        {is_counted} OR (query_id IS NULL AND client_id IS NULL) AS alone,
        query_id IS NULL AND query IS NULL AS unjoined, if(page IS NULL, NULL, hash(page)) AS page,
        is_robot(user_agent) AS robot, experiment, arm, team, context
    """
    # An experiment's log need not name documents. Positions then tell a search's results apart.
    document = "doc_id" if "doc_id" in table.headers or kind == "searches" else "coalesce(position, '')"
    result = f"{document} AS doc, parsed_position AS position"

    counts = _counts_sql(kind, actions)
    if kind == "counted events":
        # A result's impressions and its clicks are on different rows.
        sums = ", ".join(f"sum({count}) AS {name}" for name, count in counts.items())
        db.execute(f"INSERT INTO events BY NAME SELECT {search}, {result}, {sums} FROM {rows} GROUP BY ALL")
    else:
        counts["revenue"] = "parsed_revenue"
        amounts = ", ".join(f"{count} AS {name}" for name, count in counts.items())
        db.execute(f"INSERT INTO events BY NAME SELECT {search}, {result}, {amounts} FROM {rows}")

    if "hits" in table.headers:
        earlier_hits = "coalesce(greatest(parsed_page_number - 1, 0)::BIGINT * parsed_page_size, 0)"
        db.execute(f"""
            INSERT INTO events BY NAME
            SELECT {search}, hits AS doc, least({earlier_hits} + place, {_MAX_POSITION}) AS position,
                1 AS shown, true AS listed
            FROM {rows} WHERE hits IS NOT NULL
        """)


def _counts_sql(kind: RowKind, actions: Actions) -> dict[str, str]:
    """Returns the SQL for a row's `shown`, `clicks`, `carts`, `purchases` and `earned`."""
    clicks = "if(clicked IS NULL, parsed_clicks, parsed_clicked)"
    match kind:
        case "events":
            return actions.counts_sql("action_key", times="if(count IS NULL, 1, least(parsed_count, 1))")
        case "counted events":
            return actions.counts_sql("action_key", times="parsed_count")
        case "searches":
            return {"shown": "0"}
        case "counts":
            counts = {"clicks": clicks, "carts": "parsed_carted", "purchases": "parsed_purchased"}
            return {**counts, "shown": "parsed_impressions", "earned": actions.earned_sql(**counts)}
        case "shown results":
            shown = "1"
        case "clicks":
            shown = "0"
            # A row that names no result is a search with no click.
            clicks = "(coalesce(doc_id, position) IS NOT NULL)::INTEGER"
    counts = {
        "clicks": f"least({clicks}, 1)",
        "carts": "least(parsed_carted, 1)",
        "purchases": "least(parsed_purchased, 1)",
    }
    return {**counts, "shown": shown, "earned": actions.earned_sql(**counts)}


def _search_id_sql(kind: RowKind, table: Table, origin: str) -> str:
    """Returns the SQL for the id that ties the rows of one search together."""
    by_row = f"hash({origin}, row)"
    if kind == "counts":
        return f"hash({origin}, row, place)"
    if kind == "counted events":
        return f"hash({origin}, query, doc_id, parsed_position, parsed_time, context)"
    # Some teams' query_id stands for the query text, not for one search. One that joins two files must stand alone.
    joins_files = kind == "searches" or "query" not in table.headers
    by_query_id = "hash(query_id)" if "action" in table.headers or joins_files else "hash(query_id, client_id)"
    # A search's rows have one time, but its events don't.
    by_client = "hash(client_id, as_query(query))" if kind == "events" else "hash(client_id, parsed_time)"
    return f"""CASE
        WHEN query_id IS NOT NULL THEN {by_query_id}
        WHEN client_id IS NOT NULL THEN {by_client}
        ELSE {by_row}
    END"""
