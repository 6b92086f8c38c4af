"""Which documents a model has learnt from judgments. To that model, all others are new."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from dssm_encoder.text.query_key import query_key

_BYTES = 8


@dataclass(frozen=True)
class Known:
    """Remembers a model's training queries, and the documents that were relevant to them, as hashes.

    >>> known = Known.from_bytes(Known().plus(["a"]).to_bytes())
    >>> known.seeks_new({"a": 2, "b": 1}), known.seeks_new({"a": 1, "b": 1})
    (False, True)
    """

    hashes: frozenset[bytes] = frozenset()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read the content of a bundle's known.bin."""
        starts = range(0, len(content), _BYTES)
        return cls(frozenset(content[start : start + _BYTES] for start in starts))

    def to_bytes(self) -> bytes:
        """Make the content of a bundle's known.bin: the hashes, in sorted order."""
        return b"".join(sorted(self.hashes))

    def plus(self, ids: Iterable[str], queries: Iterable[str] = ()) -> Self:
        """Make a copy that also knows these documents and queries."""
        keys = map(query_key, queries)
        return type(self)(self.hashes.union(map(_hash, ids), map(_query_hash, keys)))

    def has_query(self, query: str) -> bool:
        """Tell whether the model was trained on this query. An older bundle knows each one only as it was spelt."""
        return _query_hash(query_key(query)) in self.hashes or _query_hash(query) in self.hashes

    def __contains__(self, id: str) -> bool:
        return _hash(id) in self.hashes

    def seeks_new(self, grades: Mapping[str, float]) -> bool:
        """Tell whether a query is a cold-start query: one that gives at least half of its grades to new documents."""
        half = sum(grades.values()) / 2
        for_new_documents = sum(grade for id, grade in grades.items() if id not in self)
        return half > 0 and for_new_documents >= half


def _query_hash(query: str) -> bytes:
    """The prefix keeps a query apart from a document whose id is the same text."""
    return _hash(f"\0{query}")


def _hash(id: str) -> bytes:
    return hashlib.sha256(id.encode(errors="surrogatepass")).digest()[:_BYTES]
