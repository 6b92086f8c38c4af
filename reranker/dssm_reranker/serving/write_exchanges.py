"""The exchanges for index, update and bulk requests. What can't be read goes on as it came."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from dssm_reranker.cluster.connection import Json
from dssm_reranker.deployment.embedding import VECTORS
from dssm_reranker.serving.after_writes import Written, renew_stale_vectors
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import UNREADABLE, Exchange, Request, Response, Step, decode_object
from dssm_reranker.serving.filter_path import filtered, unfiltered
from dssm_reranker.serving.hiding import hide_vectors, is_asked_for
from dssm_reranker.serving.write_vectors import Write, add_vectors, prepare

_STATUS_PATHS = tuple(f"items.{action}.status" for action in ("index", "create", "update", "delete"))
"""With these, a bulk's answer has an item for each write."""


def single_write(catalog: Catalog, request: Request, index: str, action: str, id: str | None) -> Exchange:
    """Sends one write with its vectors. If the engine refuses it because of them, it is sent again without."""
    write = Write(action, index, id, request.params.get("routing"), request.body)
    yield from _embed(catalog, [write])
    response: Response = yield replace(request, body=write.line)
    was_changed = write.line != request.body
    if was_changed and (response.status == 413 or _blames_vectors(response.json)):
        catalog.counts.add("not_embedded")
        response = yield request
    if response.status < 300 and response.json is not None:
        response.edited = yield from _finish(catalog, request, [Written(write, response.json)])
    return response


def bulk(catalog: Catalog, request: Request, index: str) -> Exchange:
    """Sends a bulk with its vectors. What the engine refuses because of them is sent again without."""
    original_lines = request.body.split(b"\n")
    writes: dict[int, Write] = yield partial(_bulk_writes, original_lines, index, request.params.get("routing"))
    yield from _embed(catalog, list(writes.values()))
    has_scripts = any(write.is_scripted for write in writes.values())
    request, added = unfiltered(request, _STATUS_PATHS if has_scripts else ())
    return (yield from filtered(_send_and_finish(catalog, request, original_lines, writes), added))


def _send_and_finish(
    catalog: Catalog, request: Request, original_lines: list[bytes], writes: Mapping[int, Write]
) -> Exchange:
    response = yield from _send_bulk(catalog, request, original_lines, writes)
    items = (response.json or {}).get("items", ())
    if len(items) == len(writes):
        results = [result for item in items for result in item.values()]
        done = list(map(Written, writes.values(), results))
        response.edited |= yield from _finish(catalog, request, done)
    return response


def _finish(catalog: Catalog, request: Request, done: Sequence[Written]) -> Step[bool]:
    """Renews stale vectors, and hides those in any source that an update returns. Tells whether a result changed."""
    edited = yield from renew_stale_vectors(catalog, request, done)
    in_url = (request.params.get("_source"), request.params.get("_source_includes"))
    for write, result in done:
        if "get" in result and not is_asked_for(*in_url, (write.content or {}).get("_source")):
            edited |= hide_vectors(result["get"])
    return edited


def _send_bulk(
    catalog: Catalog, request: Request, original_lines: list[bytes], writes: Mapping[int, Write]
) -> Exchange:
    lines = original_lines.copy()
    for action_line, write in writes.items():
        if write.action != "delete":
            lines[action_line + 1] = write.line

    response: Response = yield replace(request, body=b"\n".join(lines))
    if response.status == 413 and lines != original_lines:  # The vectors took it past the engine's limit.
        catalog.counts.add("not_embedded", len(writes))
        without_vectors: Response = yield request
        return without_vectors
    answer = response.json or {}
    items = answer.get("items", ())
    if len(items) != len(writes) or not answer.get("errors"):
        return response
    refused = _refused_for_vectors(writes, items)
    if not refused:
        return response

    catalog.counts.add("not_embedded", len(refused))
    lines_again = []
    for action_line in refused.values():
        lines_again += original_lines[action_line : action_line + 2]
    second_response = yield replace(request, body=b"\n".join(lines_again) + b"\n")
    second_items = (second_response.json or {}).get("items", ())
    for item_number, item in zip(refused, second_items, strict=False):
        items[item_number] = item
    answer["errors"] = any(map(_has_error, items))
    response.edited = True
    return response


def _refused_for_vectors(writes: Mapping[int, Write], items: Sequence[Json]) -> dict[int, int]:
    """Finds the writes to send again. It maps the number of each one's item to that of its action line."""
    last_line_of = {write.address: action_line for action_line, write in writes.items()}
    refused = {}
    for item_number, (action_line, write) in enumerate(writes.items()):
        # Sent again, an item would undo a later write of its document.
        is_last_write = write.id is None or last_line_of[write.address] == action_line
        if is_last_write and any(map(_blames_vectors, items[item_number].values())):
            refused[item_number] = action_line
    return refused


def _has_error(item: Json) -> bool:
    return any("error" in result for result in item.values())


def _blames_vectors(result: Any) -> bool:
    """That happens when an ingest pipeline sends the document on to an index with a strict mapping."""
    return isinstance(result, dict) and result.get("status") == 400 and f"[{VECTORS}" in str(result.get("error"))


def _bulk_writes(lines: Sequence[bytes], index: str, routing: str | None) -> dict[int, Write]:
    """Reads a bulk's writes, by the number of each one's action line. A bulk that can't be read has none."""
    writes = {}
    number = 0
    try:
        while number < len(lines):
            if not lines[number].strip():
                number += 1
                continue
            [(action, meta)] = decode_object(lines[number]).items()
            has_document = action != "delete"
            writes[number] = Write(
                action=action,
                index=str(meta.get("_index", index)),
                id=_text_or_none(meta.get("_id")),
                routing=_text_or_none(meta.get("routing", routing)),
                line=lines[number + 1] if has_document else b"",
            )
            number += 2 if has_document else 1
    except (*UNREADABLE, AttributeError, IndexError, ValueError):
        return {}
    return writes


def _text_or_none(value: object) -> str | None:
    return None if value is None else str(value)


def _embed(catalog: Catalog, writes: Sequence[Write]) -> Step[None]:
    updates: list[Write] = yield partial(prepare, catalog, writes)
    documents = []
    if updates:  # They are read as the caller, who may not be allowed to.
        body = msgspec.json.encode({"docs": [update.reference() for update in updates]})
        response = yield Request("POST", "/_mget", {}, body)
        documents = (response.json or {}).get("docs", ())
    stored = {update.address: document for update, document in zip(updates, documents, strict=False)}
    for write in writes:
        if "found" in stored.get(write.address, ()):
            write.version_read = stored[write.address].get("_version", 0)
    yield partial(add_vectors, catalog, writes, stored)
