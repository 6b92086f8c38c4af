"""Copies the records of logs that are in the cluster to files of JSON Lines, which are then read as any other is."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.clicks.logs.ubi import UBI_FIELDS
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, resolve
from dssm_reranker.cluster.pages import search_every_shard, written_after
from dssm_reranker.data.places import INDEX_PREFIX, File, RemoteFile
from dssm_reranker.errors import InvalidInput

Marks = Mapping[str, int]
"""For each shard, the sequence number of the last record that was read."""

_SAMPLE_SIZE = 200
_LEAST_OF_EACH_INDEX = 20


@dataclass
class Exports:
    """Holds the copies of a cluster's logs, and how far they reach."""

    copies: dict[File, Path] = field(default_factory=dict)
    marks: dict[str, int] = field(default_factory=dict)
    records: int = 0
    """How many came after the marks that it started from."""


def export_indexes(cluster: Cluster, logs: Logs, scratch: Path, after: Marks, progress: Progress) -> Exports:
    """Copies the records that were written `after` some marks.

    Raises `InvalidInput` if the indexes are missing or empty, and `Unavailable` if the reading breaks off.
    """
    exports = Exports()
    for pattern in dict.fromkeys([*logs.indexes, *filter(None, [logs.ubi_indexes])]):
        is_ubi = pattern == logs.ubi_indexes
        name = RemoteFile(pattern if is_ubi else INDEX_PREFIX + pattern)
        fields = [*UBI_FIELDS, *logs.columns.values()] if is_ubi else ["*"]
        members = list({index.uuid: index for one in pattern.split(",") for index in resolve(cluster, one)}.values())

        copy = scratch / uuid.uuid4().hex
        with copy.open("w") as file:
            if after and not is_ubi:
                file.writelines(map(_as_line, _first_hits(cluster, pattern, members)))
            for shard, hits in _new_hits(cluster, pattern, members, fields, after):
                file.writelines(map(_as_line, hits))
                exports.marks[shard] = hits[-1]["sort"][0] if hits else after.get(shard, -1)
                exports.records += len(hits)
                progress.advance(f"Reading {name}", exports.records, None)
        progress.advance(f"Reading {name}", exports.records, exports.records)

        if copy.stat().st_size:
            exports.copies[name] = copy
        elif not after:
            raise InvalidInput(f"{pattern} hold no documents. Check that the application logs to them.")
    return exports


def _new_hits(
    cluster: Cluster, pattern: str, members: Sequence[Index], fields: Sequence[str], after: Marks
) -> Iterator[tuple[str, list[Json]]]:
    """Yields pages of hits with their shard's name. Each shard starts with an empty one."""
    for index in members:
        for shard in range(index.shards):
            name = f"{index.uuid}/{shard}"
            yield name, []
            for hits in written_after(cluster, pattern, index, shard, after.get(name, -1), fields):
                yield name, hits


def _first_hits(cluster: Cluster, pattern: str, members: Sequence[Index]) -> Iterator[Json]:
    """These stand for a table's header, since a few new records needn't have every field."""
    size = max(_SAMPLE_SIZE // len(members), _LEAST_OF_EACH_INDEX)
    for index in members:
        body = {"query": {"term": {"_index": index.name}}, "size": size, "sort": "_doc", "track_total_hits": False}
        yield from search_every_shard(cluster, pattern, body)["hits"]["hits"]


def _as_line(hit: Json) -> str:
    return json.dumps(hit.get("_source", {}) | {"_index": hit["_index"]}) + "\n"
