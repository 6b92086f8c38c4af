"""Reads User Behavior Insights queries and events, from an export or from the cluster."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from opensearchpy import OpenSearchException
from opensearchpy.helpers import scan

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.events import KNOWN_ACTIONS, count, counts_of, note_other_actions
from dssm_reranker.clicks.logs.plain import ROLES
from dssm_reranker.clicks.logs.times import DateOrder, time_of
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import resolve
from dssm_reranker.data import tables
from dssm_reranker.errors import DssmError

OBJECT_ID_ADVICE = (
    "For UBI, set ext.ubi.object_id_field to a top-level string in the _source that your searches return: "
    "a number there makes them fail."
)
_ARM = {f"dssm_{name}": "VARCHAR" for name in ("experiment", "arm", "teams")}
_RECORD = {
    **dict.fromkeys(("query_id", "client_id", "user_query", "timestamp", "application", "action_name"), "VARCHAR"),
    "query": "VARCHAR",
    "query_response_hit_ids": ["VARCHAR"],
    "query_response_object_ids": ["VARCHAR"],  # As the plugin wrote it in 2.18.
    "query_attributes": _ARM,
    "event_attributes": {"object": {"object_id": "VARCHAR"}, "position": {"ordinal": "VARCHAR"}, "browser": "VARCHAR"},
}


def is_ubi(lines: Sequence[str]) -> bool:
    keys = set(re.findall(r'"(\w+)"\s*:', "".join(lines))) if tables.is_json(lines) else set()
    nested = {"event_attributes", "query_attributes", "query_response_hit_ids", "query_response_object_ids", "_index"}
    return bool(keys & nested) or ("user_query" in keys and not keys & {*ROLES["doc_id"], *ROLES["clicked"]})


def read_ubi(
    db: tables.Database, path: Path, lines: Sequence[str], dates: DateOrder | None, progress: Progress
) -> dict[str, int]:
    """Adds to `events`. Returns how many records of each kind there were."""
    first = next(line.strip() for line in lines if line.strip())
    records = tables.json_records(path, lines)
    if re.match(r'\{\s*"took"', "".join(lines).lstrip()):
        records = f"(SELECT unnest(json_extract(json, '$.hits.hits[*]')) AS json FROM {records})"
    elif first.startswith("{") and first.endswith("}"):  # A line that was cut short is then the only one lost.
        records = f"read_ndjson_objects({tables.file_arguments(path)}, ignore_errors = true)"
    fields = tables.text(json.dumps(_RECORD))
    with tables.reading(path):
        db.execute(rf"""
            CREATE TABLE ubi AS
            SELECT broken, hash(query_id) AS id, coalesce(query_id, '') = '' AS loose, hash(application) AS origin,
                as_client(client_id) AS client, nullif(trim(user_query), '') AS query, timestamp,
                as_action(action_name) AS action, nullif(event_attributes.object.object_id, '') AS doc,
                as_position(event_attributes.position.ordinal) AS position,
                is_robot(event_attributes.browser) AS robot,
                coalesce(query_response_hit_ids, query_response_object_ids) AS hits,
                coalesce(try_cast(regexp_extract(ubi.query, '^\{{"from":(\d{{1,6}})', 1) AS INTEGER), 0) AS skipped,
                query_attributes.dssm_experiment AS experiment, query_attributes.dssm_arm AS arm,
                string_split(query_attributes.dssm_teams, ',') AS teams
            FROM (
                SELECT json IS NULL AS broken, unnest(json_transform(
                    CASE WHEN contains(json, '"_source"') THEN coalesce(json -> '_source', json) ELSE json END, {fields}
                )) FROM {records}
            ) AS ubi
            WHERE broken OR coalesce(query_id, user_query, action_name) IS NOT NULL  -- Not a bulk's action line.
        """)
    time = time_of(db, "ubi", path, dates)
    note_other_actions(db, "ubi", path.name, progress)
    # Without a query_id, a client's events for the same words belong together.
    search = f"if(loose, hash(client, query), id) AS id, origin, query, client, {time} AS time, robot"
    db.execute(f"""
        INSERT INTO events BY NAME SELECT {search}, doc, position, {counts_of("action")}
        FROM ubi WHERE action IN {KNOWN_ACTIONS};
        INSERT INTO events BY NAME SELECT {search}, experiment, arm FROM ubi WHERE action IS NULL AND NOT broken;
        INSERT INTO events BY NAME
        SELECT * EXCLUDE (teams, rank, skipped), skipped + rank AS position, teams[rank] AS team,
            1 AS shown, true AS listed
        FROM (SELECT {search}, teams, skipped, unnest(hits) AS doc, generate_subscripts(hits, 1) AS rank FROM ubi)
    """)
    kinds = {
        "queries": "action IS NULL AND NOT broken",
        "events": f"action IN {KNOWN_ACTIONS}",
        "other events": f"action NOT IN {KNOWN_ACTIONS}",
        "broken lines": "broken",
    }
    counts = {kind: count(db, f"ubi WHERE {condition}") for kind, condition in kinds.items()}
    db.execute("DROP TABLE ubi")
    return counts


def export_ubi(cluster: Cluster, indexes: str, out: Path, progress: Progress) -> None:
    """Writes what `read_ubi` needs of each record as JSON Lines."""
    nested = ("object.object_id", "position.ordinal", "browser")
    fields = [*(_RECORD.keys() - {"event_attributes"}), *(f"event_attributes.{name}" for name in nested)]
    for name in indexes.split(","):
        resolve(cluster, name)
    total = cluster.request("GET", indexes, "_count")["count"]
    if not total:
        raise DssmError(f"{indexes} hold no documents. Check that the application logs to UBI.")
    try:
        with out.open("w") as file:
            hits = scan(cluster.client, {"_source": fields}, index=indexes, size=5000, request_timeout=120)
            for done, hit in enumerate(hits, 1):
                print(json.dumps(hit["_source"] | {"_index": hit["_index"]}), file=file)
                if done % 5000 == 0:
                    progress.advance("Reading UBI", done, total)
    except OpenSearchException as error:
        raise DssmError(f"Could not read {indexes} to the end: {error}. Run this again.") from error
