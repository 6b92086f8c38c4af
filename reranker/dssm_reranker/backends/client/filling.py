"""A backfill without the plugin: it reads the team's documents, and writes only a k-NN index of our own."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats import stored_vector
from dssm_reranker.backends.client.neighbour_index import TEXT_HASH, VECTOR, document_of, entry_of
from dssm_reranker.backends.rewriting import Outcome
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import SIZE, Page, pages, search_every_shard
from dssm_reranker.cluster.schema import Layout
from dssm_reranker.errors import EngineError


class Outdated(NamedTuple):
    """A document whose vector is not the one that its text calls for."""

    entry: str
    texts: list[str]
    is_missing: bool


@dataclass(frozen=True)
class Filler:
    """Implements `Rewriter` for one tower's k-NN index."""

    cluster: Cluster
    encoder: Encoder
    layout: Layout
    neighbours: Index | None
    """None if it has yet to be created. It can then only be counted."""
    max_passes: int = 1
    """A vector that is outdated meanwhile only proposes the wrong candidate."""

    def count(self, indexes: Sequence[Index]) -> int:
        """Reads every document, to count those that need writing."""
        return sum(1 for _ in self.outdated(indexes))

    def outdated(self, indexes: Sequence[Index]) -> Iterator[Outdated]:
        """Yields the documents that need writing."""
        if self.neighbours:
            counting.refresh(self.cluster, [self.neighbours])
        for index in indexes:
            for page in self.pages(index):
                yield from self._outdated_in(page)

    def pages(self, index: Index) -> Iterator[Page]:
        """Yields every page, since only reading a document can tell that its vector is stale."""
        return pages(self.cluster, index)

    def rewrite(self, page: Page, batch: int) -> Iterator[Outcome]:
        """Writes the vectors of the page's documents that need it, at most `batch` at a time."""
        outdated = self._outdated_in(page)
        for start in range(0, len(outdated), batch):
            documents = outdated[start : start + batch]
            packed = self.encoder.stored_vectors([document.texts for document in documents])
            lines: list[Json] = []
            for document, vector in zip(documents, packed, strict=True):
                values = stored_vector.values(vector, self.encoder.manifest.dimensions)
                entry = {TEXT_HASH: _hash(document.texts)} | ({VECTOR: values} if values else {})
                lines += [{"index": {"_id": document.entry}}, entry]
            yield self._bulk(lines)

    def sweep(self, indexes: Sequence[Index]) -> None:
        """Deletes the vectors of documents that none of the indexes has any more."""
        assert self.neighbours
        counting.refresh(self.cluster, [self.neighbours])
        for page in pages(self.cluster, self.neighbours):
            gone = {hit["_id"] for hit in self._hits(page, {"_source": False})}
            for index in indexes:
                while found := set(self._existing(index, gone)):
                    gone -= found
            if gone and (cause := self._bulk([{"delete": {"_id": id}} for id in gone]).transient_failure):
                raise EngineError(f"Deleted documents could not be swept up: {cause}. Run this again.", 503)
        counting.refresh(self.cluster, [self.neighbours])

    def _outdated_in(self, page: Page) -> list[Outdated]:
        fields = self.encoder.manifest.fields
        hits = self._hits(page, self.layout.showing(fields))
        texts = {entry_of(page.index, hit["_id"]): self.layout.texts_in(hit, fields) for hit in hits}
        stored = self._stored_hashes(list(texts))
        return [
            Outdated(entry, own, is_missing=entry not in stored)
            for entry, own in texts.items()
            if (any(own) or entry in stored) and stored.get(entry) != _hash(own)
        ]

    def _hits(self, page: Page, shown: Json) -> list[Json]:
        body = {"query": page.query, "size": min(SIZE, page.index.max_hits), **shown}
        return list(search_every_shard(self.cluster, page.index.name, body, preference=page.preference)["hits"]["hits"])

    def _stored_hashes(self, ids: Sequence[str]) -> dict[str, str]:
        if not self.neighbours:
            return {}
        body = {"query": {"ids": {"values": ids}}, "size": len(ids), "_source": False, "docvalue_fields": [TEXT_HASH]}
        hits = search_every_shard(self.cluster, self.neighbours.name, body)["hits"]["hits"]
        return {hit["_id"]: hit["fields"][TEXT_HASH][0] for hit in hits}

    def _existing(self, index: Index, entries: set[str]) -> Iterator[str]:
        """Yields some of the entries that have a document in this index, if any has. Two routings may share an id."""
        ids = sorted(document_of(entry) for entry in entries if entry == entry_of(index, document_of(entry)))
        size = min(SIZE, index.max_hits)
        for start in range(0, len(ids), size):
            body = {"query": {"ids": {"values": ids[start : start + size]}}, "size": size, "_source": False}
            for hit in search_every_shard(self.cluster, index.name, body)["hits"]["hits"]:
                yield entry_of(index, hit["_id"])

    def _bulk(self, lines: Sequence[Json]) -> Outcome:
        """Only the path names the index, since a managed domain may forbid that in the body."""
        assert self.neighbours
        body = "".join(json.dumps(line) + "\n" for line in lines)
        outcome = Outcome()
        for item in self.cluster.request("POST", self.neighbours.name, "_bulk", body=body)["items"]:
            [result] = item.values()
            outcome.add(result)
        return outcome


def _hash(texts: Sequence[str]) -> str:
    return stored_vector.text_hash(texts).hex()
