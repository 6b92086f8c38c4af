"""Runs a pre-query, and finds each hit's id and vector: in the cache, or else from the text that its user may see.

An engine takes three times as long to give a hit's `_id` as to give its `_seq_no` or a keyword. So a pre-query asks
for no more than tells the hits apart, and the cache has the ids and the numeric fields.
"""

import functools
import math
import time
from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.stored_vector import text_hash
from dssm_reranker.backends.client.caches import Document
from dssm_reranker.backends.client.scoring import Caller, Scoring
from dssm_reranker.backends.client.steps import Lookup, Steps
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.keys import key_of
from dssm_reranker.cluster.schema import Layout

_ID = "_id"
_SEQ_NO = "_seq_no"
_LEAN: Json = {"track_total_hits": False, "seq_no_primary_term": True}


class Read(NamedTuple):
    """A pre-query's hits, each with its document."""

    hits: list[Json]
    documents: list[Document]


class Reader:
    """Reads the documents of one search's indexes, as its caller."""

    def __init__(self, caller: Caller, scorings: Sequence[Scoring]) -> None:
        self._caller = caller
        self._caches = caller.caches
        self._view = caller.caches.view_of(caller.user)
        self._scorings = scorings
        self._by_index = {index.name: scoring for scoring in scorings for index in scoring.indexes}
        self._prefixes = {
            index.name: index.uuid + _what_is_read(scoring) for scoring in scorings for index in scoring.indexes
        }

    def scoring_of(self, index: str) -> Scoring:
        """If an alias has moved since the indexes were listed, the first one stands for the new index."""
        return self._by_index.get(index, self._scorings[0])

    def read(self, body: Json) -> Steps[Read]:
        """Runs a search, and gives those of its hits whose documents still exist."""
        key_field = self._quickest_key()
        read = yield from self._read_by(key_field, body)
        if read is None:
            read = yield from self._read_by(_ID, body)
        return read or Read([], [])

    def _quickest_key(self) -> str:
        """Within one shard, a sequence number names one version of one document."""
        if self._caller.has_pipeline:
            return _ID
        if all(index.shards == 1 for scoring in self._scorings for index in scoring.indexes):
            return _SEQ_NO
        key_fields = {scoring.key_field for scoring in self._scorings}
        return (key_fields.pop() if len(key_fields) == 1 else None) or _ID

    def _read_by(self, key_field: str, body: Json) -> Steps[Read | None]:
        """Gives None if a key other than `_id` has failed to tell the documents apart."""
        if key_field == _ID:
            shown: Json = {"_source": self._caller.has_pipeline}  # A response processor may fail without it.
        else:
            shown = {"stored_fields": "_none_"}
        hits = yield Lookup(body | _LEAN | shown | _doc_values(key_field, []))
        keys = self._keys(hits, key_field)
        if key_field != _ID and (None in keys or len(set(keys)) < len(keys)):
            return None
        cached = self._caches.documents.get_all(keys)
        is_trusted = self._view.is_trusted
        if is_trusted and all(cached):
            return Read(hits, cached)  # type: ignore[arg-type]
        unknown = [hit for hit, document in zip(hits, cached, strict=True) if not (document and is_trusted)]
        fetched = yield from self._fetch(unknown, key_field)
        read = Read([], [])
        for hit, document in zip(hits, cached, strict=True):
            found = document if document and is_trusted else fetched.get(_address(hit, key_field))
            if found:
                read.hits.append(hit)
                read.documents.append(found)
        return read if key_field == _ID or len(read.hits) == len(hits) else None

    def _fetch(self, hits: Sequence[Json], key_field: str) -> Steps[dict[Hashable, Document]]:
        """Reads and encodes the hits' documents, and caches them."""
        if not hits:
            return {}
        manifests = [scoring.encoder.manifest for scoring in self._scorings if scoring.encoder]
        fields = {field for manifest in manifests for field in manifest.fields}
        layout = Layout.of_all([scoring.place.layout for scoring in self._scorings])
        numeric_fields = {field.name for manifest in manifests for field in manifest.rule.numeric}
        id_fields = filter(None, (scoring.clicks.keying.id_field for scoring in self._scorings))
        indexes = [index for scoring in self._scorings for index in scoring.indexes]
        body = {
            "query": {"constant_score": {"filter": {"terms": {key_field: [_value(hit, key_field) for hit in hits]}}}},
            "size": min(len(hits) * len(indexes), *(index.max_hits for index in indexes)),
            **layout.showing(fields),
        }
        sources = yield Lookup(
            body | _LEAN | _doc_values(key_field, {*numeric_fields, *id_fields}), skips_pipeline=True
        )
        documents = yield functools.partial(self._encode, sources)
        self._view.check(self._caches.documents.get_all(self._keys(sources, key_field)), documents)
        # The check may have given the view a new number, and so the documents new keys.
        for key, document in zip(self._keys(sources, key_field), documents, strict=True):
            if key:
                self._caches.documents.put(key, document)
        return {_address(hit, key_field): document for hit, document in zip(sources, documents, strict=True)}

    def _encode(self, hits: Sequence[Json]) -> list[Document]:
        now = time.monotonic()
        documents = [Document(hit["_id"], "", b"", b"", now) for hit in hits]
        for scoring in self._scorings:
            positions = [at for at, hit in enumerate(hits) if self.scoring_of(hit["_index"]) is scoring]
            if scoring.encoder:
                vectors = self._vectors(scoring.encoder, scoring.place.layout, [hits[at] for at in positions])
                for at, vector in zip(positions, vectors, strict=True):
                    key = key_of(hits[at], scoring.clicks.keying.id_field)
                    documents[at] = Document(hits[at]["_id"], key, vector, _numbers(scoring.encoder, hits[at]), now)
        return documents

    def _vectors(self, encoder: Encoder, layout: Layout, hits: Sequence[Json]) -> list[bytes]:
        """A document whose text is the same as when anyone last read it is not encoded again."""
        texts = [layout.texts_in(hit, encoder.manifest.fields) for hit in hits]
        tower = encoder.manifest.vector_field
        keys = [(tower, text_hash(text)) for text in texts]
        vectors = self._caches.vectors.get_all(keys)
        new = [position for position, vector in enumerate(vectors) if vector is None]
        encoded = encoder.stored_vectors([texts[at] for at in new])
        for position, vector in zip(new, encoded, strict=True):
            vectors[position] = vector
            self._caches.vectors.put(keys[position], vector)
        return vectors  # type: ignore[return-value]

    def _keys(self, hits: Sequence[Json], key_field: str) -> list[Hashable]:
        """Gives each hit's key in the cache. It is None for a hit whose index or version isn't known."""
        view = self._view.number
        prefixes = self._prefixes
        keys: list[Hashable] = []
        for hit in hits:
            prefix = prefixes.get(hit["_index"])
            seq_no = hit.get(_SEQ_NO, -1)
            value = seq_no if key_field == _SEQ_NO else _value(hit, key_field)
            is_known = prefix and seq_no >= 0 and value is not None
            keys.append((view, prefix, value, seq_no, hit["_primary_term"]) if is_known else None)
        return keys


def _what_is_read(scoring: Scoring) -> str:
    """Two models that have this in common can share their cached documents."""
    if scoring.encoder is None:
        return ""
    manifest = scoring.encoder.manifest
    numeric_fields = [field.name for field in manifest.rule.numeric]
    return str([manifest.vector_field, scoring.place.layout.stored, scoring.clicks.keying.id_field, numeric_fields])


def _numbers(encoder: Encoder, hit: Json) -> bytes:
    values = [hit.get("fields", {}).get(field.name) for field in encoder.manifest.rule.numeric]
    return array("f", [min(one) if one and not isinstance(one[0], str) else math.nan for one in values]).tobytes()


def _doc_values(key_field: str, other_fields: Iterable[str]) -> Json:
    fields = sorted({*other_fields, key_field} - {_ID, _SEQ_NO})
    return {"docvalue_fields": fields} if fields else {}


def _value(hit: Json, key_field: str) -> Hashable:
    if key_field in (_ID, _SEQ_NO):
        return hit.get(key_field)
    return hit.get("fields", {}).get(key_field, [None])[0]  # type: ignore[no-any-return]


def _address(hit: Json, key_field: str) -> Hashable:
    """Any version of the document with an `_id` will do. Another key may have passed to another document."""
    return hit["_index"], _value(hit, key_field), key_field == _ID or hit.get(_SEQ_NO)
