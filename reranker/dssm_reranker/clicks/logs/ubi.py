"""Reads User Behavior Insights queries and events."""

import json
import re
from collections.abc import Mapping

import duckdb

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.actions import Actions, action_key_sql
from dssm_reranker.clicks.logs.names import ROLES
from dssm_reranker.clicks.logs.options import Logs, Read
from dssm_reranker.clicks.logs.revenue import revenue_sql
from dssm_reranker.clicks.logs.times import time_sql
from dssm_reranker.data.database import Database, count_rows, delete_rows, sql_string, trimmed_sql
from dssm_reranker.data.files import Source, explain_read_errors, json_records_sql, without_hits_sql
from dssm_reranker.data.headers import header_key
from dssm_reranker.data.nested import field_sql, json_columns
from dssm_reranker.data.numbers import number_sql
from dssm_reranker.data.tables import Table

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
    "event_attributes": {
        "object": {"object_id": "VARCHAR"},
        "position": {"ordinal": "VARCHAR"},
        "browser": "VARCHAR",
        "revenue": "VARCHAR",
    },
}
"""The fields that are read of a query or an event, in the form that DuckDB's json_transform takes."""

_FIELDS = {
    "query_id": "query_id",
    "client_id": "client_id",
    "query": "user_query",
    "doc_id": "event_attributes.object.object_id",
    "position": "event_attributes.position.ordinal",
    "action": "action_name",
    "timestamp": "timestamp",
    "user_agent": "event_attributes.browser",
    "revenue": "event_attributes.revenue",
    "experiment": "query_attributes.dssm_experiment",
    "arm": "query_attributes.dssm_arm",
    "team": "query_attributes.dssm_teams",
}
"""The field of each role, unless the user names another."""
_HIT_FIELDS = ("query_response_hit_ids", "query_response_object_ids")
_OTHER_FIELDS = ("application", "query")
UBI_FIELDS = (*_FIELDS.values(), *_HIT_FIELDS, *_OTHER_FIELDS)
"""All that is read of a record."""
_BULK_FIELDS = ("_index", "index._index", "index._id")

_UBI_KEYS = {"event_attributes", "query_attributes", *_HIT_FIELDS}
"""A plain table in JSON has none of these."""
_RESULT_KEYS = {header_key(header) for header in (*ROLES["doc_id"], *ROLES["clicked"])}
"""A UBI query has none of these."""

_IS_QUERY = "action IS NULL AND NOT broken"
_COUNTED_KINDS = ("impression", "click", "add_to_cart", "purchase")

_SAMPLE_SIZE = 10_000
"""The unused fields are listed from so many records."""


def is_ubi(source: Source, logs: Logs) -> bool:
    """Tells from a file's first lines whether it holds UBI records, and not a plain table."""
    if not source.is_json:
        return False
    keys = _keys_in_head(source)
    if keys & _UBI_KEYS or str(source.path) == logs.ubi_indexes:
        return True
    names_a_result = (
        not _RESULT_KEYS.isdisjoint(map(header_key, keys)) or logs.columns.get("doc_id", "").lower() in keys
    )
    return ("user_query" in keys or {"_index", "action_name"} <= keys) and not names_a_result


def read_ubi(db: Database, source: Source, logs: Logs, progress: Progress) -> Read:
    """Adds a file's UBI queries and events to `events`."""
    # A plain header that these records lack is meant for a table among the other logs.
    own_fields = {
        role: header
        for role, header in logs.columns.items()
        if role in (*_FIELDS, "context") and ("." in header or header.lower() in _keys_in_head(source))
    }
    with explain_read_errors(source):
        records = _records_sql(db, source)
        _create_ubi_table(db, records, own_fields)
        sampled_fields = list(json_columns(db, f"(FROM {records} LIMIT {_SAMPLE_SIZE})"))

    actions = Actions(logs.actions)
    actions.note_unknown(db, "ubi", source.path, progress)
    is_event = actions.is_of_kind_sql("action_key", *_COUNTED_KINDS)
    fields = _FIELDS | own_fields
    events = f"(SELECT rowid + 1 AS row, revenue FROM ubi WHERE {is_event})"
    amounts = Table(events, source.path, fields, lists=frozenset(), is_typed=True)
    revenue = revenue_sql(db, amounts) if logs.with_revenue else "0"
    _add_to_events(db, time_sql(db, "ubi", source.path, logs.dates), revenue, actions, is_event)

    kinds = {
        "queries": _IS_QUERY,
        "events": is_event,
        "other events": f"action IS NOT NULL AND NOT {is_event}",
        "broken lines": "broken",
    }
    counts = {kind: count_rows(db, f"ubi WHERE {condition}") for kind, condition in kinds.items()}
    fields["hits"] = max(_HIT_FIELDS, key=lambda name: name in sampled_fields)
    columns = {role: name for role, name in fields.items() if count_rows(db, f"ubi WHERE {role} IS NOT NULL")}
    unused = [name for name in sampled_fields if name not in (*fields.values(), *_OTHER_FIELDS, *_BULK_FIELDS)]
    db.execute("DROP TABLE ubi")
    return Read(str(source.path), counts, columns, unused)


def _keys_in_head(source: Source) -> set[str]:
    return set(re.findall(r'"(\w+)"\s*:', "".join(source.head).lower()))


def _records_sql(db: Database, source: Source) -> str:
    """Returns the SQL for a table with the `json` of each record, which is NULL for a broken line."""
    first_line = next(line.strip() for line in source.head if line.strip())
    if first_line.startswith("{") and first_line.endswith("}") and not source.envelope:
        # Read line by line, a record that was cut short is the only one lost.
        by_line = f"read_ndjson_objects({source.text_arguments}, ignore_errors = true)"
        if not _lines_run_together(db, by_line, first_line):
            return without_hits_sql(by_line)
    return json_records_sql(source)


def _lines_run_together(db: Database, by_line: str, first_line: str) -> bool:
    """Tells whether the reader `by_line` loses a first line that is sound, as it does if lines end in a bare CR."""
    try:
        [(lost,)] = db.execute(f"SELECT json IS NULL AND json_valid(?) FROM {by_line} LIMIT 1", [first_line]).fetchall()
    except duckdb.InvalidInputException:
        # To that reader, a large file of this kind is one line that is too long.
        return True
    return bool(lost)


def _create_ubi_table(db: Database, records: str, own_fields: Mapping[str, str]) -> None:
    """Creates the table `ubi`, with a flat row for each record, and a column for each role."""
    fields = {role: f"record.{name}" for role, name in _FIELDS.items()} | {"context": "NULL::VARCHAR"}
    fields |= {role: field_sql("json", tuple(name.split("."))) for role, name in own_fields.items()}
    roles = ", ".join(f"{field} AS {role}" for role, field in fields.items())
    trimmed = ", ".join(f"{trimmed_sql(role)} AS {role}" for role in fields)
    flat = rf"""
        SELECT json IS NULL AS broken, {roles},
            hash(record.application) AS origin,
            coalesce(record.query_response_hit_ids, record.query_response_object_ids) AS hits,
            -- The logged search body says how many hits came before this page.
            coalesce(try_cast(regexp_extract(record.query, '^\{{"from":(\d{{1,6}})', 1) AS INTEGER), 0) AS skipped
        FROM (SELECT json, json_transform(json, {sql_string(json.dumps(_RECORD))}) AS record FROM {records})
    """
    # DuckDB would parse each record again to test a WHERE here. So a bulk's action lines are deleted afterwards.
    db.execute(f"""
        CREATE OR REPLACE TABLE ubi AS
        SELECT * REPLACE (CASE WHEN query_id IS NOT NULL THEN hash(query_id) END AS query_id),
            {action_key_sql("action")} AS action_key
        FROM (SELECT * REPLACE ({trimmed}) FROM ({flat}))
    """)
    delete_rows(db, "ubi", "NOT broken AND query_id IS NULL AND query IS NULL AND action IS NULL")


def _add_to_events(db: Database, time: str, revenue: str, actions: Actions, is_event: str) -> None:
    """Adds a row to `events` for each event in `ubi`, for each query, and for each hit that a query lists."""
    # Without a query_id, a client's events for the same query text belong together.
    search = f"""
        coalesce(query_id, hash(as_client(client_id), as_query(query))) AS id,
        origin, query, as_client(client_id) AS client, {time} AS time, is_robot(user_agent) AS robot, context,
        query_id IS NULL AND query IS NULL AS unjoined
    """
    counts = ", ".join(f"{count} AS {name}" for name, count in actions.counts_sql("action_key").items())
    position = f"try_cast({number_sql('position')} AS INTEGER)"
    result = f"doc_id AS doc, {position} AS position, {revenue} AS revenue"
    events = f"SELECT {search}, {result}, {counts} FROM ubi WHERE {is_event}"
    queries = f"SELECT {search}, experiment, arm FROM ubi WHERE {_IS_QUERY}"
    listed_hits = f"""
        SELECT * EXCLUDE (team, rank, skipped), skipped + rank AS position, string_split(team, ',')[rank] AS team,
            1 AS shown, true AS listed
        FROM (SELECT {search}, team, skipped, unnest(hits) AS doc, generate_subscripts(hits, 1) AS rank FROM ubi)
    """
    for rows in (events, queries, listed_hits):
        db.execute(f"INSERT INTO events BY NAME {rows}")
