"""Puts vectors into the documents of a request. StoreVectors.java is its twin.

Only `dssm` changes: every other value of a document keeps its bytes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from dssm_encoder.text.field_text import reaches
from dssm_reranker.cluster.connection import Json
from dssm_reranker.deployment.embedding import VECTORS, embed, fields_of, key_of, raw_members, with_vectors
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.serving.catalog import Catalog, Destination

Address = tuple[str, str | None, str | None]

_object = msgspec.json.Decoder(dict).decode


@dataclass
class Write:
    action: str
    index: str
    id: str | None
    routing: str | None
    line: bytes
    """The document, or the body of an update."""
    destination: Destination | None = None
    content: Json | None = None
    """The line, parsed, if it may need vectors."""

    @property
    def address(self) -> Address:
        return self.index, self.id, self.routing

    @property
    def fields(self) -> list[str]:
        models = self.destination.deployment.models if self.destination else ()
        return sorted({field for model in models for field in model.fields})

    @property
    def partial(self) -> Json | None:
        """An update's `doc`, if that can outdate a vector."""
        doc = self.content.get("doc") if self.content and self.action == "update" else None
        return doc if isinstance(doc, dict) and any(reaches(doc, f) for f in (VECTORS, *self.fields)) else None

    def reference(self) -> Json:
        """For `_mget`."""
        assert self.destination
        routing = {"routing": routing} if (routing := self.routing or self.destination.routing) else {}
        return {"_index": self.destination.index, "_id": self.id, "_source": self.fields, **routing}


class _Job(NamedTuple):
    write: Write
    member: str | None
    """Of an update's body, the one that takes the vectors."""
    source: Json | None
    """None if it can't be known."""


def prepare(catalog: Catalog, writes: Sequence[Write]) -> list[Write]:
    """Returns the updates whose documents must be read, since a vector is of all the model's fields."""
    destinations = {index: catalog.destination(index) for index in {one.index for one in writes} if index}
    for one in writes:
        one.destination = destinations.get(one.index)
        if one.destination and one.action != "delete":
            try:
                one.content = _object(one.line)
            except (msgspec.MsgspecError, RecursionError, UnicodeError):
                catalog.counts.add("not_embedded")
    return list({one.address: one for one in writes if one.partial is not None and one.id}.values())


def add_vectors(catalog: Catalog, writes: Sequence[Write], read: Mapping[Address, Json]) -> None:
    """Changes each one's `line`. `read` has the answers of `_mget`."""
    by_index: dict[str, list[_Job]] = {}
    for job in _jobs(writes, read):
        by_index.setdefault(job.write.index, []).append(job)
    for jobs in by_index.values():
        try:
            assert jobs[0].write.destination
            _run(catalog, jobs[0].write.destination.deployment, jobs)
        except Exception as error:  # The writes go on without.
            catalog.counts.add("not_embedded", len(jobs))
            catalog.counts.warn("Documents could not be embedded, and were written without a vector", repr(error))


def _jobs(writes: Sequence[Write], read: Mapping[Address, Json]) -> Iterator[_Job]:
    """Follows each document through the request, as the engine will."""
    sources: dict[Address, Json | None] = {at: doc.get("_source", {}) for at, doc in read.items() if "found" in doc}
    absent = {at for at, doc in read.items() if doc.get("found") is False}
    for one in writes:
        at, content = one.address, one.content
        if one.action == "delete":
            sources[at] = {}
            absent.add(at)
        elif content is None:
            sources[at] = None
        elif one.action != "update":
            yield _Job(one, None, content)
            if one.action == "index" or at in absent:
                sources[at] = content
                absent.discard(at)
        else:
            after = None if "script" in content else sources.get(at)
            if (doc := one.partial) is not None:
                after = None if after is None else _merged(after, doc)
                yield _Job(one, "doc", after)
            if isinstance(upsert := content.get("upsert"), dict):
                yield _Job(one, "upsert", upsert)
            if at not in absent or content.get("doc_as_upsert"):
                sources[at] = after
                absent.discard(at)
            elif isinstance(upsert, dict):
                sources[at] = upsert
                absent.discard(at)


def _run(catalog: Catalog, deployment: Deployment, jobs: Sequence[_Job]) -> None:
    loaded = catalog.snapshot.encoders
    encoders = [loaded[id] for id in deployment.ids if id in loaded]
    # A partial document can't take a key away, and no vector is better than a stale one.
    cleared = dict.fromkeys(map(key_of, fields_of(deployment)))
    made = embed([job.source or {} for job in jobs], encoders, knn=deployment.knn)
    for (one, member, source), vectors in zip(jobs, made, strict=True):
        if member:
            body = raw_members(one.line)
            body[member] = msgspec.Raw(with_vectors(body[member], cleared | vectors if member == "doc" else vectors))
            one.line = msgspec.json.encode(body)
        elif vectors or VECTORS in (source or {}):
            one.line = with_vectors(one.line, vectors)
    catalog.counts.add("embedded", sum(map(bool, made)))
    catalog.counts.add("not_embedded", sum(job.source is None or len(encoders) < len(deployment.ids) for job in jobs))


def _merged(document: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    """As the engine does it: objects merge, and anything else is replaced."""
    merged = dict(document)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged
