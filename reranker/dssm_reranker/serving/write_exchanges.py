"""The exchanges for index, update and bulk requests. What can't be read goes on as it came."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from dssm_reranker.deployment.embedding import VECTORS
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request, Response
from dssm_reranker.serving.write_vectors import Write, add_vectors, prepare

_object = msgspec.json.Decoder(dict).decode


def write(catalog: Catalog, request: Request, index: str, action: str, id: str | None) -> Exchange:
    one = Write(action, index, id, request.params.get("routing"), request.body)
    yield from _embed(catalog, [one])
    response: Response = yield replace(request, body=one.line)
    if one.line != request.body and (response.status == 413 or _blames_vectors(response.json)):
        catalog.counts.add("not_embedded")
        response = yield request
    return response


def bulk(catalog: Catalog, request: Request, index: str) -> Exchange:
    original = request.body.split(b"\n")
    writes: dict[int, Write] = yield partial(_bulk_writes, original, index, request.params.get("routing"))
    yield from _embed(catalog, list(writes.values()))
    lines = original.copy()
    for at, one in writes.items():
        if one.action != "delete":
            lines[at + 1] = one.line
    response: Response = yield replace(request, body=b"\n".join(lines))
    if response.status == 413 and lines != original:  # The vectors took it past the engine's limit.
        catalog.counts.add("not_embedded", len(writes))
        response = yield request
    elif len(items := (response.json or {}).get("items", ())) == len(writes) and (response.json or {}).get("errors"):
        # Sent again, an item would undo a later write of its document.
        last = {one.address: at for at, one in writes.items()}
        refused = {
            number: at
            for number, (at, one) in enumerate(writes.items())
            if (one.id is None or last[one.address] == at) and any(map(_blames_vectors, items[number].values()))
        }
        if refused:
            catalog.counts.add("not_embedded", len(refused))
            again = yield replace(
                request, body=b"".join(b"%s\n%s\n" % (*original[at : at + 2],) for at in refused.values())
            )
            for number, item in zip(refused, (again.json or {}).get("items", ()), strict=False):
                items[number] = item
            response.json["errors"] = any("error" in result for item in items for result in item.values())
            response.edited = True
    return response


def _blames_vectors(result: Any) -> bool:
    """As when an ingest pipeline sends the document on to an index with a strict mapping."""
    return isinstance(result, dict) and result.get("status") == 400 and f"[{VECTORS}" in str(result.get("error"))


def _bulk_writes(lines: Sequence[bytes], index: str, routing: str | None) -> dict[int, Write]:
    """By the number of each one's action line."""
    writes, at = {}, 0
    try:
        while at < len(lines):
            if lines[at].strip():
                [(action, meta)] = _object(lines[at]).items()
                id, route = (None if v is None else str(v) for v in (meta.get("_id"), meta.get("routing", routing)))
                line = b"" if action == "delete" else lines[at + 1]
                writes[at] = Write(action, str(meta.get("_index", index)), id, route, line)
                at += action != "delete"
            at += 1
    except (msgspec.MsgspecError, AttributeError, IndexError, RecursionError, ValueError):
        return {}
    return writes


def _embed(catalog: Catalog, writes: Sequence[Write]) -> Generator[Request | Callable[[], Any], Any, None]:
    updates: list[Write] = yield partial(prepare, catalog, writes)
    found = []
    if updates:  # They are read as the caller, who may not be allowed to.
        response = yield Request("POST", "/_mget", {}, msgspec.json.encode({"docs": [u.reference() for u in updates]}))
        found = (response.json or {}).get("docs", ())
    yield partial(add_vectors, catalog, writes, {one.address: doc for one, doc in zip(updates, found, strict=False)})
