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
from dssm_reranker.serving.exchange import UNREADABLE, decode_object

Address = tuple[str, str | None, str | None]
"""The index, id and routing of a document."""


@dataclass
class Write:
    """One index, create, update or delete, whether it came alone or in a bulk."""

    action: str
    index: str
    id: str | None
    routing: str | None
    line: bytes
    """The document, or the body of an update."""
    destination: Destination | None = None
    content: Json | None = None
    """The line, parsed, if it may need vectors."""
    version_read: int | None = None
    """The version of the document from which a partial update's vectors were made. It is 0 if there was none."""

    @property
    def address(self) -> Address:
        """Which document it writes."""
        return self.index, self.id, self.routing

    @property
    def fields(self) -> list[str]:
        """The fields from which the destination's models make their vectors."""
        models = self.destination.deployment.models if self.destination else ()
        fields: set[str] = set()
        for model in models:
            fields.update(model.fields)
        return sorted(fields)

    @property
    def partial_document(self) -> Json | None:
        """An update's `doc`, if that can outdate a vector."""
        if self.action != "update" or not self.content:
            return None
        doc = self.content.get("doc")
        if isinstance(doc, dict) and any(reaches(doc, field) for field in (VECTORS, *self.fields)):
            return doc
        return None

    @property
    def is_scripted(self) -> bool:
        """Whether it is an update whose text only the engine can work out."""
        return self.action == "update" and "script" in (self.content or ())

    def reference(self) -> Json:
        """Says how `_mget` can read the text of the stored document."""
        assert self.destination
        reference = {"_index": self.destination.index, "_id": self.id, "_source": self.fields}
        routing = self.routing or self.destination.routing
        if routing:
            reference["routing"] = routing
        return reference


class _Job(NamedTuple):
    """One place in a write that takes vectors."""

    write: Write
    member: str | None
    """The member of an update's body that takes the vectors. None for a whole document."""
    source: Json | None
    """The document as it will be stored, or None if that can't be known."""


def prepare(catalog: Catalog, writes: Sequence[Write]) -> list[Write]:
    """Fills in each write's destination and content.

    Returns the updates whose documents must be read, since a vector is made from all of the model's fields.
    """
    names = {write.index for write in writes if write.index}
    destinations = {name: catalog.destination(name) for name in names}
    for write in writes:
        write.destination = destinations.get(write.index)
        if write.destination and write.action != "delete":
            try:
                write.content = decode_object(write.line)
            except UNREADABLE:
                catalog.counts.add("not_embedded")
    one_per_document = {write.address: write for write in writes if write.partial_document is not None and write.id}
    return list(one_per_document.values())


def add_vectors(catalog: Catalog, writes: Sequence[Write], stored: Mapping[Address, Json]) -> None:
    """Puts the vectors into each write's `line`. `stored` has the answers of `_mget`."""
    by_index: dict[str, list[_Job]] = {}
    for job in _jobs(writes, stored):
        by_index.setdefault(job.write.index, []).append(job)
    for jobs in by_index.values():
        try:
            destination = jobs[0].write.destination
            assert destination
            _run(catalog, destination.deployment, jobs)
        except Exception as error:  # The writes go on without.
            catalog.counts.add("not_embedded", len(jobs))
            catalog.counts.warn("Documents could not be embedded, and were written without a vector", repr(error))


def null_vectors(deployment: Deployment) -> Json:
    """Gives a null for each vector. A partial document can't take a key away, and none is better than a stale one."""
    return {key_of(field): None for field in fields_of(deployment)}


def _jobs(writes: Sequence[Write], stored: Mapping[Address, Json]) -> Iterator[_Job]:
    """Follows each document through the request, as the engine will."""
    sources: dict[Address, Json | None] = {
        address: document.get("_source", {}) for address, document in stored.items() if "found" in document
    }
    absent = {address for address, document in stored.items() if document.get("found") is False}
    for write in writes:
        address = write.address
        content = write.content
        if write.action == "delete":
            sources[address] = {}
            absent.add(address)
        elif content is None:
            sources[address] = None
        elif write.action != "update":
            yield _Job(write, None, content)
            if write.action == "index" or address in absent:  # A create fails if the document exists.
                sources[address] = content
                absent.discard(address)
        else:
            updated = None if write.is_scripted else sources.get(address)
            changes = write.partial_document
            if changes is not None:
                if updated is not None:
                    updated = _merged(updated, changes)
                yield _Job(write, "doc", updated)
            upsert = content.get("upsert")
            if isinstance(upsert, dict):
                yield _Job(write, "upsert", upsert)
            if address not in absent or content.get("doc_as_upsert"):
                sources[address] = updated
                absent.discard(address)
            elif isinstance(upsert, dict):
                sources[address] = upsert
                absent.discard(address)


def _run(catalog: Catalog, deployment: Deployment, jobs: Sequence[_Job]) -> None:
    loaded = catalog.snapshot.encoders
    encoders = [loaded[id] for id in deployment.ids if id in loaded]
    nulls = null_vectors(deployment)
    ids = [job.write.id for job in jobs]
    embedded = embed(ids, [job.source or {} for job in jobs], encoders, knn=deployment.knn)
    for (write, member, source), vectors in zip(jobs, embedded, strict=True):
        if member:
            values = nulls | vectors if member == "doc" else vectors
            body = raw_members(write.line)
            body[member] = msgspec.Raw(with_vectors(body[member], values))
            write.line = msgspec.json.encode(body)
        elif vectors or VECTORS in (source or {}):
            write.line = with_vectors(write.line, vectors)
    lacks_a_model = len(encoders) < len(deployment.ids)
    catalog.counts.add("embedded", sum(map(bool, embedded)))
    catalog.counts.add("not_embedded", sum(job.source is None or lacks_a_model for job in jobs))


def _merged(document: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    """Applies a partial update as the engine does: objects merge, and anything else is replaced."""
    merged = dict(document)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged
