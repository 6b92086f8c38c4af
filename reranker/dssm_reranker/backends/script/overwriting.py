"""Writes a document at the version that it already has, and puts back any edit that this replaces.

No request can both keep a version and depend on `_seq_no`. So `external_gte` stops a write only if the version has
risen, and an application may edit without raising it. Each write therefore follows a witness: an update that changes
nothing, and answers with the document. A shard runs the items of a bulk in order, so that is what the write replaces.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from dssm_reranker.cluster.connection import Cluster, Json, back_off, reason
from dssm_reranker.errors import EngineError, Unavailable

_WAIT_FOR_A_SHARD = "10s"
"""Well within the time for which an index remembers a deletion."""
_CHANGE_NOTHING = b'{"doc":{},"_source":true}'
_CONFLICT = 409


@dataclass(frozen=True, slots=True)
class Overwrite:
    """One write that leaves a document's version as it is."""

    address: Json
    """Its index, id and routing, as `_bulk` takes them."""
    version: int
    source: bytes | None
    """None deletes the document."""
    replaces: int | None
    """The `_seq_no` that the document should have until then. None if there should be no document."""


class Result(NamedTuple):
    """What became of an `Overwrite`."""

    item: Json
    """The bulk's answer for it."""
    undo: Overwrite | None
    """If it replaced something other than it should, the write that puts that back."""


class _Seen(msgspec.Struct, rename={"seq_no": "_seq_no", "source": "_source"}):
    seq_no: int
    source: msgspec.Raw


class _Witness(msgspec.Struct):
    get: _Seen | None = None


class _Item(msgspec.Struct):
    update: _Witness | None = None
    index: Json | None = None
    delete: Json | None = None


class _Answer(msgspec.Struct):
    items: list[_Item]


def overwrite(cluster: Cluster, writes: Sequence[Overwrite]) -> list[Result]:
    """Sends the writes in one bulk, once only: after a wait, an index may have forgotten a deletion."""
    bulk = b"".join(line + b"\n" for write in writes for line in _bulk_lines(write))
    options: Json = {"pipeline": "_none", "timeout": _WAIT_FOR_A_SHARD, "retry": False, "raw": True}
    text = cluster.request("POST", "_bulk", body=bulk, **options)
    try:
        items = msgspec.json.decode(text, type=_Answer).items
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Unavailable(f"The answer to a bulk can't be read: {error}") from error
    results = []
    for write, witness, written in zip(writes, items[::2], items[1::2], strict=True):
        item = written.index or written.delete or {}
        seen = witness.update.get if witness.update else None
        results.append(Result(item, _undo(write, seen, item)))
    return results


def put_back(cluster: Cluster, undos: Sequence[Overwrite]) -> None:
    """Writes until each document is as the application last made it. Raises `EngineError` if the engine won't."""
    failed = undos
    cause = ""
    for _ in back_off():
        pending, failed = failed, []
        while pending:
            try:
                results = overwrite(cluster, pending)
            except (EngineError, Unavailable) as error:
                failed += pending
                cause = str(error).rstrip(".")
                break
            for write, (item, _) in zip(pending, results, strict=True):
                # A conflict means that the application has since written a higher version, which stands.
                if "error" in item and item["status"] != _CONFLICT:
                    failed.append(write)
                    cause = reason(item["error"])
            pending = [result.undo for result in results if result.undo]
        if not failed:
            return
    documents = ", ".join(f"{write.address['_index']}/{write.address['_id']}" for write in failed)
    raise EngineError(
        f"The backfill wrote over your application's last change to {documents}, and could not put it back: {cause}. "
        "Send those changes again.",
        _CONFLICT,
    )


def _bulk_lines(write: Overwrite) -> list[bytes]:
    witness = [json.dumps({"update": write.address}).encode(), _CHANGE_NOTHING]
    at_its_version = write.address | {"version": write.version, "version_type": "external_gte"}
    if write.source is None:
        return [*witness, json.dumps({"delete": at_its_version}).encode()]
    # In JSON a line break can stand only between tokens.
    on_one_line = write.source.replace(b"\n", b" ").replace(b"\r", b" ")
    return [*witness, json.dumps({"index": at_its_version}).encode(), on_one_line]


def _undo(write: Overwrite, seen: _Seen | None, item: Json) -> Overwrite | None:
    if "error" in item:
        return None
    now_there = None if write.source is None else item["_seq_no"]
    found_no_document = item["result"] in ("created", "not_found")
    if found_no_document:
        return None if write.replaces is None else replace(write, source=None, replaces=now_there)
    if seen is None or seen.seq_no == write.replaces:
        return None
    return replace(write, source=bytes(seen.source), replaces=now_there)
