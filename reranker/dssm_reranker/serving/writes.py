"""The exchanges for index, update and bulk requests. EmbedProcessor.java is their twin.

Only `dssm` changes: every other value of a document keeps its bytes. What can't be read goes on as it came.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from dssm_encoder.field_text import reaches
from dssm_reranker.cluster import Json
from dssm_reranker.deployment import Deployment
from dssm_reranker.embedding import VECTORS, embed, fields_of, key_of
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request, Response

_object = msgspec.json.Decoder(dict).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)


@dataclass
class _Write:
    action: str
    index: str
    id: str | None
    routing: str | None
    line: bytes
    """The document, or the body of an update."""
    deployment: Deployment | None = None
    content: Json | None = None
    """The line, parsed, if it needs vectors."""

    @property
    def address(self) -> tuple[str, str | None, str | None]:
        return self.index, self.id, self.routing

    @property
    def partial(self) -> Json | None:
        """An update's `doc`, if that can outdate a vector."""
        doc = self.content.get("doc") if self.content and self.action == "update" else None
        fields = (VECTORS, *_fields(self.deployment))
        return doc if isinstance(doc, dict) and any(reaches(doc, field) for field in fields) else None


def write(catalog: Catalog, request: Request, index: str, action: str, id: str | None) -> Exchange:
    one = _Write(action, index, id, request.params.get("routing"), request.body)
    yield from _add_vectors(catalog, [one])
    return (yield from _send(request, one.line))


def bulk(catalog: Catalog, request: Request, index: str) -> Exchange:
    lines = request.body.split(b"\n")
    writes = yield partial(_bulk_writes, lines, index, request.params.get("routing"))
    yield from _add_vectors(catalog, list(writes.values()))
    for at, one in writes.items():
        if one.action != "delete":
            lines[at + 1] = one.line
    return (yield from _send(request, b"\n".join(lines)))


def _send(request: Request, body: bytes) -> Exchange:
    request = replace(request, reads_answer=False)
    response: Response = yield replace(request, body=body)
    if response.status == 413 and body != request.body:  # The vectors took it past the engine's limit.
        response = yield request
    return response


def _bulk_writes(lines: Sequence[bytes], index: str, routing: str | None) -> dict[int, _Write]:
    """By the number of each one's action line."""
    writes, at = {}, 0
    try:
        while at < len(lines):
            if lines[at].strip():
                [(action, meta)] = _object(lines[at]).items()
                id, route = (None if v is None else str(v) for v in (meta.get("_id"), meta.get("routing", routing)))
                line = b"" if action == "delete" else lines[at + 1]
                writes[at] = _Write(action, str(meta.get("_index", index)), id, route, line)
                at += action != "delete"
            at += 1
    except (*_UNREADABLE, AttributeError, IndexError, ValueError):
        return {}
    return writes


def _add_vectors(catalog: Catalog, writes: Sequence[_Write]) -> Generator[Request | Callable[[], Any], Any, None]:
    updates = yield partial(_prepare, catalog, writes)
    stored: dict[object, Json | None] = {}
    if updates:
        # As the caller, who may not be allowed to read them.
        docs = [_reference(one) for one in updates]
        response = yield Request("POST", "/_mget", {}, msgspec.json.encode({"docs": docs}))
        for one, doc in zip(updates, (response.json or {}).get("docs", ()), strict=False):
            stored[one.address] = doc.get("_source", {}) if "found" in doc else None
    yield partial(_embed, catalog, writes, stored)


def _prepare(catalog: Catalog, writes: Sequence[_Write]) -> list[_Write]:
    """Returns the updates whose documents must be read, since a vector is of all the model's fields."""
    deployments = {index: catalog.deployment_written_by(index) for index in {one.index for one in writes} if index}
    for one in writes:
        if deployment := deployments.get(one.index):
            one.deployment = deployment
            try:
                one.content = None if one.action == "delete" else _object(one.line)
            except _UNREADABLE:
                catalog.counts.add("not_embedded")
    return list({one.address: one for one in writes if one.partial is not None and one.id}.values())


def _reference(one: _Write) -> Json:
    routing = {"routing": one.routing} if one.routing else {}
    return {"_index": one.index, "_id": one.id, "_source": _fields(one.deployment), **routing}


def _embed(catalog: Catalog, writes: Sequence[_Write], stored: dict[object, Json | None]) -> None:
    """`stored` has each updated document as it will be by then, or None if that isn't known."""
    jobs: dict[str, list[tuple[_Write, str | None, Json | None]]] = {}
    for one in writes:
        if one.deployment is None:
            continue
        job, content = jobs.setdefault(one.deployment.name, []), one.content or {}
        if one.action != "update":
            job += [(one, None, content)] if one.content is not None else []
            stored[one.address] = content
            continue
        if isinstance(upsert := content.get("upsert"), dict):
            job.append((one, "upsert", upsert))
        if (doc := one.partial) is not None:
            before = stored.get(one.address)
            stored[one.address] = None if before is None else _merged(before, doc)
            job.append((one, "doc", stored[one.address]))
    for job in filter(None, jobs.values()):
        try:
            _embed_job(catalog, job)
        except Exception as error:  # The write goes on without.
            catalog.counts.add("not_embedded", len(job))
            catalog.counts.warn("Documents could not be embedded, and were written without a vector", repr(error))


def _embed_job(catalog: Catalog, job: Sequence[tuple[_Write, str | None, Json | None]]) -> None:
    """Each of `job` is a write, the member of its line that takes the vectors, and the source to make them from."""
    deployment, loaded = job[0][0].deployment, catalog.snapshot.encoders
    assert deployment
    encoders = [loaded[id] for id in deployment.ids if id in loaded]
    made = embed([source or {} for _, _, source in job], encoders, knn=deployment.knn)
    catalog.counts.add("embedded", sum(map(bool, made)))
    catalog.counts.add("not_embedded", sum(source is None or len(encoders) < len(deployment.ids) for *_, source in job))
    # A partial document can't take a key away, and no vector is better than a stale one.
    cleared = dict.fromkeys(map(key_of, fields_of(deployment)))
    for (one, member, source), vectors in zip(job, made, strict=True):
        if member is None:
            if vectors or VECTORS in (source or {}):
                one.line = _with_vectors(one.line, vectors)
        else:
            body = _members(one.line)
            body[member] = msgspec.Raw(_with_vectors(body[member], cleared | vectors if member == "doc" else vectors))
            one.line = msgspec.json.encode(body)


def _with_vectors(document: bytes | msgspec.Raw, vectors: Json) -> bytes:
    members: Json = _members(document)
    members.pop(VECTORS, None)
    return msgspec.json.encode(members | {VECTORS: vectors} if vectors else members)


def _merged(document: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    """As the engine does it: objects merge, and anything else is replaced."""
    merged = dict(document)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged


def _fields(deployment: Deployment | None) -> list[str]:
    return sorted({field for model in deployment.models for field in model.fields}) if deployment else []
