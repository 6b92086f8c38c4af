"""Which documents a model has learnt from judgments. To that model, all others are new."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

_BYTES = 8


@dataclass(frozen=True)
class Known:
    """The documents that were relevant to a training query, and those queries, as hashes.

    >>> known = Known.from_bytes(Known().plus(["a"]).to_bytes())
    >>> known.seeks_new({"a": 2, "b": 1}), known.seeks_new({"a": 1, "b": 1})
    (False, True)
    """

    hashes: frozenset[bytes] = frozenset()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(frozenset(content[start : start + _BYTES] for start in range(0, len(content), _BYTES)))

    def to_bytes(self) -> bytes:
        return b"".join(sorted(self.hashes))

    def plus(self, ids: Iterable[str], queries: Iterable[str] = ()) -> Self:
        return type(self)(self.hashes.union(map(_hash, ids), (_hash(f"\0{query}") for query in queries)))

    def has_query(self, query: str) -> bool:
        return _hash(f"\0{query}") in self.hashes

    def __contains__(self, id: str) -> bool:
        return _hash(id) in self.hashes

    def seeks_new(self, grades: Mapping[str, float]) -> bool:
        """Whether new documents have at least half of a query's grades."""
        return sum(grade for id, grade in grades.items() if id not in self) >= sum(grades.values()) / 2 > 0


def _hash(id: str) -> bytes:
    return hashlib.sha256(id.encode(errors="surrogatepass")).digest()[:_BYTES]
