"""Renews the vectors that a write has left stale, because its text could not be known beforehand.

The new vectors go in a bulk's partial update, which runs no pipeline. Like any update it spells the source anew and
raises the version, so it follows only a write that was itself an update.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from dssm_reranker.backends.script.stored_documents import Document
from dssm_reranker.cluster.connection import Json, reason
from dssm_reranker.deployment.embedding import VECTORS, embed
from dssm_reranker.errors import Unavailable
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Request, Response, Step
from dssm_reranker.serving.write_vectors import Write, null_vectors

_ATTEMPTS = 3
_CONFLICT = 409
_POSITION = ("_version", "_seq_no", "_primary_term")
_PASSED_ON = ("refresh", "timeout", "wait_for_active_shards")


class Written(NamedTuple):
    """A write, and the engine's answer to it. A `filter_path` may have left out any part of that."""

    write: Write
    result: Json


class _Renewal(NamedTuple):
    written: Written
    document: Json
    """The answer of `_mget`."""
    vectors: Json


def renew_stale_vectors(catalog: Catalog, request: Request, done: Sequence[Written]) -> Step[bool]:
    """Stores fresh vectors where these writes have left stale ones, as the caller. No failure reaches the caller.

    It moves each result on to the document's new version, and returns whether it wrote any document.
    """
    succeeded = [written for written in done if _changed_its_document(written.result)]
    addresses = {written.write.address for written in succeeded if _may_be_stale(written)}
    last_write_of = {written.write.address: written for written in succeeded}
    last_writes = [written for address, written in last_write_of.items() if address in addresses]
    pending = [written for written in last_writes if written.write.action == "update"]
    params = {name: value for name, value in request.params.items() if name in _PASSED_ON}
    wrote = False
    try:
        for _ in range(_ATTEMPTS):
            renewals = yield from _renewals(catalog, pending)
            if not renewals:
                return wrote
            response: Response = yield Request("POST", "/_bulk", params, _bulk(renewals))
            wrote = True
            pending = _note_results(catalog, renewals, _listed(response, "items"))
        if pending:
            _note_failure(catalog, len(pending), "other writes kept coming first")
    except Exception as error:  # The caller's own write has succeeded.
        _note_failure(catalog, len(pending), repr(error))
    return wrote


def _changed_its_document(result: Json) -> bool:
    return result.get("status", 200) < 300 and result.get("result") not in ("noop", "deleted")


def _may_be_stale(written: Written) -> bool:
    """That is so after a script, and if another write came between a partial update's read and its write."""
    write, result = written
    if write.is_scripted:
        return True
    if write.partial_document is None or write.version_read is None or "_version" not in result:
        return False
    return bool(result["_version"] != write.version_read + 1)


def _renewals(catalog: Catalog, pending: Sequence[Written]) -> Step[list[_Renewal]]:
    if not pending:
        return []
    references = [write.reference() | {"_source": [*write.fields, VECTORS]} for write, _ in pending]
    response: Response = yield Request("POST", "/_mget", {}, msgspec.json.encode({"docs": references}))
    renewals: list[_Renewal] = yield partial(_encode_stale, catalog, pending, _listed(response, "docs"))
    return renewals


def _encode_stale(catalog: Catalog, pending: Sequence[Written], documents: Sequence[Json]) -> list[_Renewal]:
    loaded = catalog.snapshot.encoders
    renewals = []
    for written, document in zip(pending, documents, strict=True):
        if "error" in document:
            _note_failure(catalog, 1, reason(document["error"]))
        destination = written.write.destination
        if not document.get("found") or destination is None:
            continue
        deployment = destination.deployment
        stored = _as_stored(document)
        models = [model for model in deployment.models if model.id in loaded]
        if any(stored.is_outdated(model, knn=False) for model in models):
            encoders = [loaded[model.id] for model in models]
            [vectors] = embed([document["_id"]], [stored.source], encoders, knn=deployment.knn)
            renewals.append(_Renewal(written, document, null_vectors(deployment) | vectors))
    return renewals


def _as_stored(document: Json) -> Document:
    source = document.get("_source", {})
    vectors = source.get(VECTORS)
    keys = [key for key, vector in vectors.items() if vector] if isinstance(vectors, Mapping) else []
    return Document({"_id": document["_id"]}, document["_seq_no"], source, [f"{VECTORS}.{key}" for key in keys])


def _bulk(renewals: Sequence[_Renewal]) -> bytes:
    lines: list[Json] = []
    for written, document, vectors in renewals:
        address = {key: value for key, value in written.write.reference().items() if key != "_source"}
        unchanged = {"if_seq_no": document["_seq_no"], "if_primary_term": document["_primary_term"]}
        lines += [{"update": address | unchanged}, {"doc": {VECTORS: vectors}}]
    return msgspec.json.Encoder().encode_lines(lines)


def _note_results(catalog: Catalog, renewals: Sequence[_Renewal], items: Sequence[Json]) -> list[Written]:
    """Returns the writes whose documents changed before they could be renewed."""
    overtaken = []
    for renewal, item in zip(renewals, items, strict=True):
        renewed = item["update"]
        if renewed["status"] == _CONFLICT:
            overtaken.append(renewal.written)
        elif "error" in renewed:
            _note_failure(catalog, 1, reason(renewed["error"]))
        else:
            catalog.counts.add("embedded", any(renewal.vectors.values()))
            _move_on(renewal.written.result, renewal.document, renewed)
    return overtaken


def _move_on(result: Json, read: Json, renewed: Json) -> None:
    """If another write came between, the result stays, so that the caller can't unknowingly write over that one."""
    if any(result[key] != read[key] for key in _POSITION if key in result):
        return
    for part in (result, result.get("get", {})):
        part.update({key: renewed[key] for key in _POSITION if key in part})


def _listed(response: Response, key: str) -> list[Json]:
    if response.status >= 400 or response.json is None:
        raise Unavailable(f"status {response.status}: {reason(response.json)}")
    return list(response.json[key])


def _note_failure(catalog: Catalog, documents: int, cause: str) -> None:
    catalog.counts.add("not_embedded", documents)
    catalog.counts.warn("Updated documents could not be given fresh vectors", cause)
