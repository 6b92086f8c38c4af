"""The exchanges for index, update and bulk requests. What can't be read goes on as it came."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from dssm_reranker.cluster.connection import Json
from dssm_reranker.deployment.embedding import VECTORS
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request, Response
from dssm_reranker.serving.write_vectors import Write, add_vectors, prepare

_decode_object = msgspec.json.Decoder(dict).decode


def single_write(catalog: Catalog, request: Request, index: str, action: str, id: str | None) -> Exchange:
    """Sends one write with its vectors. If the engine refuses it because of them, it is sent again without."""
    write = Write(action, index, id, request.params.get("routing"), request.body)
    yield from _embed(catalog, [write])
    response: Response = yield replace(request, body=write.line)
    was_changed = write.line != request.body
    if was_changed and (response.status == 413 or _blames_vectors(response.json)):
        catalog.counts.add("not_embedded")
        response = yield request
    return response


def bulk(catalog: Catalog, request: Request, index: str) -> Exchange:
    """Sends a bulk with its vectors. What the engine refuses because of them is sent again without."""
    original_lines = request.body.split(b"\n")
    writes: dict[int, Write] = yield partial(_bulk_writes, original_lines, index, request.params.get("routing"))
    yield from _embed(catalog, list(writes.values()))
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
            [(action, meta)] = _decode_object(lines[number]).items()
            has_document = action != "delete"
            writes[number] = Write(
                action=action,
                index=str(meta.get("_index", index)),
                id=_text_or_none(meta.get("_id")),
                routing=_text_or_none(meta.get("routing", routing)),
                line=lines[number + 1] if has_document else b"",
            )
            number += 2 if has_document else 1
    except (msgspec.MsgspecError, AttributeError, IndexError, RecursionError, ValueError):
        return {}
    return writes


def _text_or_none(value: object) -> str | None:
    return None if value is None else str(value)


def _embed(catalog: Catalog, writes: Sequence[Write]) -> Generator[Request | Callable[[], Any], Any, None]:
    updates: list[Write] = yield partial(prepare, catalog, writes)
    documents = []
    if updates:  # They are read as the caller, who may not be allowed to.
        body = msgspec.json.encode({"docs": [update.reference() for update in updates]})
        response = yield Request("POST", "/_mget", {}, body)
        documents = (response.json or {}).get("docs", ())
    stored = {update.address: document for update, document in zip(updates, documents, strict=False)}
    yield partial(add_vectors, catalog, writes, stored)
