"""Reads User Behavior Insights queries and events, from an export or from the cluster."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb
from opensearchpy import OpenSearchException
from opensearchpy.helpers import scan

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.events import KNOWN_ACTIONS, action_counts_sql, note_other_actions
from dssm_reranker.clicks.logs.plain import ROLES
from dssm_reranker.clicks.logs.times import DateOrder, time_sql
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import resolve
from dssm_reranker.data.database import Database, count_rows, sql_string
from dssm_reranker.data.files import explain_read_errors, is_json, json_records_sql, reader_arguments
from dssm_reranker.errors import InvalidInput, Unavailable

OBJECT_ID_ADVICE = (
    "For UBI, set ext.ubi.object_id_field to a top-level string in the _source that your searches return: "
    "a number there makes them fail."
)

_RECORD = {
    "query_id": "VARCHAR",
    "client_id": "VARCHAR",
    "user_query": "VARCHAR",
    "timestamp": "VARCHAR",
    "application": "VARCHAR",
    "action_name": "VARCHAR",
    "query": "VARCHAR",
    "query_response_hit_ids": ["VARCHAR"],
    "query_response_object_ids": ["VARCHAR"],  # As the plugin wrote it in 2.18.
    "query_attributes": {"dssm_experiment": "VARCHAR", "dssm_arm": "VARCHAR", "dssm_teams": "VARCHAR"},
    "event_attributes": {"object": {"object_id": "VARCHAR"}, "position": {"ordinal": "VARCHAR"}, "browser": "VARCHAR"},
}
"""The fields that are read of a query or an event, in the form that DuckDB's json_transform takes."""
_EVENT_ATTRIBUTES = ("object.object_id", "position.ordinal", "browser")

_UBI_KEYS = {"event_attributes", "query_attributes", "query_response_hit_ids", "query_response_object_ids", "_index"}
"""A plain table in JSON has none of these."""
_RESULT_KEYS = {*ROLES["doc_id"], *ROLES["clicked"]}
"""A UBI query has none of these."""

_IS_QUERY = "action IS NULL AND NOT broken"
_IS_EVENT = f"action IN {KNOWN_ACTIONS}"
_RECORD_KINDS = {
    "queries": _IS_QUERY,
    "events": _IS_EVENT,
    "other events": f"action NOT IN {KNOWN_ACTIONS}",
    "broken lines": "broken",
}

_PAGE_SIZE = 5000


def is_ubi(head: Sequence[str]) -> bool:
    """Tells from a file's first lines whether it holds UBI records, and not a plain table."""
    if not is_json(head):
        return False
    keys = set(re.findall(r'"(\w+)"\s*:', "".join(head)))
    if keys & _UBI_KEYS:
        return True
    return "user_query" in keys and keys.isdisjoint(_RESULT_KEYS)


def read_ubi(
    db: Database, path: Path, head: Sequence[str], dates: DateOrder | None, progress: Progress
) -> dict[str, int]:
    """Adds a file's UBI queries and events to `events`, and returns how many records of each kind there were."""
    with explain_read_errors(path):
        _create_ubi_table(db, _records_sql(db, path, head))
    time = time_sql(db, "ubi", path, dates)
    note_other_actions(db, "ubi", path, progress)
    _add_to_events(db, time)
    counts = {kind: count_rows(db, f"ubi WHERE {condition}") for kind, condition in _RECORD_KINDS.items()}
    db.execute("DROP TABLE ubi")
    return counts


def export_ubi(cluster: Cluster, indexes: str, out: Path, progress: Progress) -> None:
    """Copies what `read_ubi` needs of each record in the comma-separated `indexes` to a file of JSON Lines.

    Raises `InvalidInput` if they are missing or empty, and `Unavailable` if the reading breaks off.
    """
    for name in indexes.split(","):
        resolve(cluster, name)  # For its message about an index that doesn't exist.
    total = cluster.request("GET", indexes, "_count")["count"]
    if not total:
        raise InvalidInput(f"{indexes} hold no documents. Check that the application logs to UBI.")

    fields = [name for name in _RECORD if name != "event_attributes"]
    fields += [f"event_attributes.{name}" for name in _EVENT_ATTRIBUTES]
    try:
        with out.open("w") as file:
            hits = scan(cluster.client, {"_source": fields}, index=indexes, size=_PAGE_SIZE, request_timeout=120)
            for done, hit in enumerate(hits, 1):
                record = hit["_source"] | {"_index": hit["_index"]}
                print(json.dumps(record), file=file)
                if done % _PAGE_SIZE == 0:
                    progress.advance("Reading UBI", done, total)
    except OpenSearchException as error:
        raise Unavailable(f"Could not read {indexes} to the end: {error}. Run this again.") from error


def _records_sql(db: Database, path: Path, head: Sequence[str]) -> str:
    """Returns the SQL for a table with the `json` of each record, which is NULL for a broken line."""
    is_search_response = re.match(r'\{\s*"took"', "".join(head).lstrip())
    if is_search_response:
        return f"(SELECT unnest(json_extract(json, '$.hits.hits[*]')) AS json FROM {json_records_sql(path, head)})"
    first_line = next(line.strip() for line in head if line.strip())
    if first_line.startswith("{") and first_line.endswith("}"):
        # Read line by line, a record that was cut short is the only one lost.
        by_line = f"read_ndjson_objects({reader_arguments(path)}, ignore_errors = true)"
        if not _lines_run_together(db, by_line, first_line):
            return by_line
    return json_records_sql(path, head)


def _lines_run_together(db: Database, by_line: str, first_line: str) -> bool:
    """Tells whether the reader `by_line` loses a first line that is sound, as it does if lines end in a bare CR."""
    try:
        [(lost,)] = db.execute(f"SELECT json IS NULL AND json_valid(?) FROM {by_line} LIMIT 1", [first_line]).fetchall()
    except duckdb.InvalidInputException:
        # To that reader, a large file of this kind is one line that is too long.
        return True
    return bool(lost)


def _create_ubi_table(db: Database, records: str) -> None:
    """Creates the table `ubi`, with a flat row for each record."""
    # An export may hold whole hits, with the record in their _source.
    record = """CASE WHEN contains(json, '"_source"') THEN coalesce(json -> '_source', json) ELSE json END"""
    fields = f"json_transform({record}, {sql_string(json.dumps(_RECORD))})"
    db.execute(rf"""
        CREATE TABLE ubi AS
        SELECT broken, timestamp,
            hash(query_id) AS id,
            coalesce(query_id, '') = '' AS lacks_id,
            hash(application) AS origin,
            as_client(client_id) AS client,
            nullif(trim(user_query), '') AS query,
            as_action(action_name) AS action,
            nullif(event_attributes.object.object_id, '') AS doc,
            as_position(event_attributes.position.ordinal) AS position,
            is_robot(event_attributes.browser) AS robot,
            coalesce(query_response_hit_ids, query_response_object_ids) AS hits,
            -- The logged search body says how many hits came before this page.
            coalesce(try_cast(regexp_extract(ubi.query, '^\{{"from":(\d{{1,6}})', 1) AS INTEGER), 0) AS skipped,
            query_attributes.dssm_experiment AS experiment,
            query_attributes.dssm_arm AS arm,
            string_split(query_attributes.dssm_teams, ',') AS teams
        FROM (SELECT json IS NULL AS broken, unnest({fields}) FROM {records}) AS ubi
        WHERE broken OR coalesce(query_id, user_query, action_name) IS NOT NULL  -- Not a bulk's action line.
    """)


def _add_to_events(db: Database, time: str) -> None:
    """Adds a row to `events` for each event in `ubi`, for each query, and for each hit that a query lists."""
    # Without a query_id, a client's events for the same query text belong together.
    search = f"if(lacks_id, hash(client, query), id) AS id, origin, query, client, {time} AS time, robot"
    events = f"SELECT {search}, doc, position, {action_counts_sql('action')} FROM ubi WHERE {_IS_EVENT}"
    queries = f"SELECT {search}, experiment, arm FROM ubi WHERE {_IS_QUERY}"
    listed_hits = f"""
        SELECT * EXCLUDE (teams, rank, skipped), skipped + rank AS position, teams[rank] AS team,
            1 AS shown, true AS listed
        FROM (SELECT {search}, teams, skipped, unnest(hits) AS doc, generate_subscripts(hits, 1) AS rank FROM ubi)
    """
    for rows in (events, queries, listed_hits):
        db.execute(f"INSERT INTO events BY NAME {rows}")
