"""Reads logs into two tables, in which duplicate events count once.

`searches` has search, query, client, context, time, origin, counted, alone, robot, experiment and arm; and
loose_click, loose_cart, loose_purchase and loose_revenue, for events that name no result, such as a whole order.
`results` has search, doc, position (from 1), shown, clicks, carts, purchases, revenue, earned and team.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.access import drop_other_sites, read_access_logs
from dssm_reranker.clicks.logs.events import create_events
from dssm_reranker.clicks.logs.indexes import export_indexes
from dssm_reranker.clicks.logs.last_search import join_to_last_searches
from dssm_reranker.clicks.logs.names import match_request_columns, roles_with
from dssm_reranker.clicks.logs.options import Logs, Read
from dssm_reranker.clicks.logs.plain import LogTable, open_log_table, read_plain
from dssm_reranker.clicks.logs.requests import is_access_log
from dssm_reranker.clicks.logs.row_kinds import RowKind, row_kind
from dssm_reranker.clicks.logs.ubi import OBJECT_ID_ADVICE, is_ubi, read_ubi
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import Database, count_rows, delete_rows, scratch_folder
from dssm_reranker.data.files import local_copy, open_source
from dssm_reranker.data.headers import header_key
from dssm_reranker.data.tables import list_headers
from dssm_reranker.data.time_ranges import within_ranges_sql
from dssm_reranker.errors import InvalidInput

_MIN_CLICKS_TO_CHECK_LISTS = 10
_JOINS = ({"query_id"}, {"client_id", "timestamp"})

_JOIN_EVENTS = """
-- An event may leave out the query text, and an application may keep one query_id while the user types on.
CREATE TABLE latest AS
SELECT id, arg_max(query, coalesce(time, 'epoch')) AS query FROM events
WHERE id IN (SELECT id FROM events WHERE query IS NULL) GROUP BY id;

-- UBI leaves the first ordinal open. A stray 0 doesn't make it 0.
CREATE TABLE bases AS
SELECT origin, (10 * count(*) FILTER (position = 0) > count(*) FILTER (position = 1))::INTEGER AS shift
FROM events WHERE position < 2 AND NOT listed GROUP BY origin;

CREATE VIEW resolved AS
SELECT events.* EXCLUDE (query, position),
    coalesce(events.query, latest.query) AS query_text,
    hash(id, as_query(query_text)) AS search,
    CASE WHEN listed THEN position WHEN position >= 0 THEN greatest(position + coalesce(shift, 0), 1) END AS position
FROM events LEFT JOIN latest USING (id) LEFT JOIN bases USING (origin);

CREATE TABLE searches AS
SELECT search,
    as_query(min(query_text)) AS query,
    coalesce(min(client) FILTER (doc IS NULL), min(client)) AS client,
    min(context) AS context,
    min(time) AS time,
    min(origin) AS origin,
    bool_or(counted) AS counted,
    bool_or(alone) AS alone,
    bool_or(robot) AS robot,
    min(experiment) AS experiment,
    min(arm) AS arm,
    bool_or(doc IS NULL AND clicks > 0) AS loose_click,
    bool_or(doc IS NULL AND carts > 0) AS loose_cart,
    bool_or(doc IS NULL AND purchases > 0) AS loose_purchase,
    max(if(doc IS NULL, revenue, 0)) AS loose_revenue
FROM resolved GROUP BY search;

-- Whoever buys has clicked, and whoever clicks beside a shown result was shown that one too.
CREATE TABLE results AS
SELECT search, doc,
    coalesce(min(position) FILTER (listed), min(position)) AS position,
    max(shown) AS shown,
    max(if(counted, greatest(clicks, carts, purchases), least(clicks + carts + purchases, 1))) AS clicks,
    max(if(counted, carts, least(carts, 1))) AS carts,
    max(if(counted, purchases, least(purchases, 1))) AS purchases,
    CASE WHEN bool_or(counted) THEN max(earned) ELSE greatest(
        max(earned),
        -- A cart and a purchase add up, but for the one click that each includes.
        max(earned) FILTER (carts > purchases) + max(earned) FILTER (purchases > carts) - 1
    ) END AS earned,
    max(revenue) AS revenue,
    -- Variants may be listed under one key, each from another team. The first gets the credit.
    coalesce(min(team) FILTER (clicks > 0), arg_min(team, coalesce(position, 0))) AS team
FROM resolved WHERE doc IS NOT NULL GROUP BY search, doc;

DROP VIEW resolved;
DROP TABLE events;
"""


def read_logs(db: Database, logs: Logs, cluster: Cluster, required: tuple[str, ...], progress: Progress) -> list[Read]:
    """Reads all the logs into the tables `searches` and `results`, and returns what each of them held.

    A table must have the `required` columns. `cluster` is used only for logs that are in it.
    Raises `InvalidInput` if a log is malformed.
    """
    exported = export_indexes(cluster, logs, scratch_folder(db), {}, progress).copies
    reads = read_events(db, replace(logs, files=[*logs.files, *exported], copies=exported), required, progress)
    join_events(db, progress)
    return reads


def read_events(db: Database, logs: Logs, required: tuple[str, ...], progress: Progress) -> list[Read]:
    """Reads the files of some logs into the table `events`."""
    create_events(db)

    # An object in a bucket is fetched once.
    contents = {file: logs.copies.get(file) or local_copy(db, file) for file in logs.files}
    access_logs = {file: content for file, content in contents.items() if is_access_log(content)}
    roles = roles_with(logs.columns)
    sources = [open_source(db, file, roles, content) for file, content in contents.items() if file not in access_logs]
    tables = {source: open_log_table(db, source, logs.columns) for source in sources if not is_ubi(source, logs)}
    of_requests = {source: table.layout for source, table in tables.items() if _lists_requests(table, logs)}
    sources = [source for source in sources if source not in of_requests]
    tables = {source: table for source, table in tables.items() if source not in of_requests}

    if len(tables) == len(contents) and not logs.is_partial:
        _check_own_headers_exist(list(tables.values()), logs.columns)
    if logs.search_url and "query" in required:
        _check_are_of_events(list(tables.values()))
    role_sets = {frozenset(table.roles) for table in tables.values()}
    kinds = {source: _row_kind(table, role_sets, required) for source, table in tables.items()}

    reads = []
    for source in sources:
        progress.advance(f"Reading {source.path}", 0, None)
        if source in tables:
            reads.append(read_plain(db, tables[source], kinds[source], logs, progress))
        else:
            reads.append(read_ubi(db, source, logs, progress))
        progress.advance(f"Reading {source.path}", 1, 1)
    if access_logs or of_requests:
        progress.advance("Reading requests", 0, None)
        reads += read_access_logs(db, access_logs, list(of_requests.values()), logs, progress)
        progress.advance("Reading requests", 1, 1)
    if not logs.is_partial:
        _check_own_headers_were_read(reads, logs.columns)
    if logs.exclude:
        _drop_excluded(db, logs)
    return reads


def join_events(db: Database, progress: Progress) -> None:
    """Turns the table `events` into `searches` and `results`."""
    drop_other_sites(db, progress)
    join_to_last_searches(db)
    _drop_foreign_hit_lists(db, progress)
    progress.advance("Joining events", 0, None)
    db.execute(_JOIN_EVENTS)
    progress.advance("Joining events", 1, 1)


def _lists_requests(table: LogTable, logs: Logs) -> bool:
    """Tells whether a table is a web server's log. A tracker's events have URLs too, but name their documents."""
    columns = match_request_columns(table.layout.headers, logs.columns)
    names_results = not table.roles.isdisjoint(("doc_id", "position", "clicked", "clicks", "arm"))
    return {"url", "referrer"} <= columns.keys() and not names_results and bool(logs.search_url or "status" in columns)


def _row_kind(table: LogTable, role_sets: Collection[frozenset[str]], required: Sequence[str]) -> RowKind:
    """Tells what a table's rows are. Raises `InvalidInput` if it lacks a `required` role.

    Searches and their events may be in separate files, which `query_id` joins, or else the client and the time.
    """
    joined = [roles for roles in role_sets if any(join <= roles & table.roles for join in _JOINS)]
    lists_searches = any("query" not in roles for roles in joined) and table.roles.isdisjoint(("doc_id", "position"))
    elsewhere = {"query"} if any("query" in roles for roles in joined) else set()
    if lists_searches and "query" in table.roles:
        elsewhere.add("doc_id")

    for role in required:
        if role not in table.roles | elsewhere:
            advice = f'To use another header, add: `headers={{"{role}": "HEADER"}}`'
            if role == "query" and "query_id" in table.roles:
                advice = f"Give a table of each query_id and its query as a second log. {advice}"
            raise InvalidInput(f"{table.layout.missing(role, required)} {advice}")

    kind = row_kind(table.roles)
    return "searches" if kind == "clicks" and "doc_id" in elsewhere else kind


def _check_are_of_events(tables: Sequence[LogTable]) -> None:
    """Where URLs are described, a file that names no query and no document was meant as a web server's log."""
    for table in tables:
        if table.roles.isdisjoint(("query", "query_id", "doc_id")):
            raise InvalidInput(
                f"{table.layout.source.path} is not a web server's log in the combined format, in the W3C's, or in a "
                "table with a URL and a referrer. If each line is wrapped, as in Docker's files, give the bare lines."
            )


def _check_own_headers_exist(tables: Sequence[LogTable], own_headers: Mapping[str, str]) -> None:
    keys = {header_key(header) for table in tables for header in table.layout.headers}
    for header in own_headers.values():
        if header_key(header) not in keys:
            layout = tables[0].layout
            raise InvalidInput(f"{layout.source.path} has no column {header}. It has: {list_headers(layout.headers)}.")


def _check_own_headers_were_read(reads: Sequence[Read], own_headers: Mapping[str, str]) -> None:
    for role, header in own_headers.items():
        if not any(header_key(read.columns.get(role, "")) == header_key(header) for read in reads):
            raise InvalidInput(f"No log has a column {header} that can serve as {role}. Correct that in `headers`.")


def _drop_excluded(db: Database, logs: Logs) -> None:
    if not logs.is_partial and count_rows(db, "events") and not count_rows(db, "events WHERE time IS NOT NULL"):
        raise InvalidInput("The log has no timestamp, so no time can be cut out of it. Leave out `exclude`.")
    delete_rows(db, "events", within_ranges_sql(logs.exclude))


def _drop_foreign_hit_lists(db: Database, progress: Progress) -> None:
    """Deletes the searches' lists of hits if hardly any click is on them, since they then hold other ids."""
    listed_hits = "SELECT id, doc FROM events WHERE listed"
    clicks_with_a_list = f"events WHERE clicks > 0 AND id IN (SELECT id FROM ({listed_hits}))"
    clicks = count_rows(db, clicks_with_a_list)
    if clicks < _MIN_CLICKS_TO_CHECK_LISTS:
        return
    on_a_listed_hit = count_rows(db, f"{clicks_with_a_list} AND (id, doc) IN ({listed_hits})")
    if on_a_listed_hit < clicks / 10:
        progress.note(
            f"Only {on_a_listed_hit:,} of {clicks:,} clicks are on a hit that their query lists, so those lists are "
            f"left out. By itself, the UBI plugin logs Lucene's internal numbers. {OBJECT_ID_ADVICE}"
        )
        db.execute("DELETE FROM events WHERE listed")
