"""Tells whether a search could read any vector.

Where it can't, the script gives every hit the neutral cosine, and so BM25's order, with no error. That happens to a
user whose role lists the fields that it may see, and on an index that was never backfilled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dssm_reranker.cluster import Json
from dssm_reranker.embedding import VECTORS
from dssm_reranker.serving.search import Search, hits_of

_SHAPE_THE_SOURCE = ("_source", "_source_includes", "_source_excludes", "stored_fields", "script_fields")


@dataclass(frozen=True, slots=True)
class VectorCheck:
    can_tell: bool
    added_fields: Sequence[str]
    """What the search must fetch for it, where its hits don't have their whole source."""

    @classmethod
    def of(cls, search: Search, fields: Sequence[str]) -> Self:
        if search.trimmed or "_none_" in str(search.whole.get("stored_fields")):
            return cls(can_tell=False, added_fields=())
        whole_source = not any(key in search.body or key in search.params for key in _SHAPE_THE_SOURCE)
        if not whole_source and search.asks_for_vectors:
            return cls(can_tell=False, added_fields=())
        return cls(can_tell=True, added_fields=() if whole_source else fields)

    def added_to(self, body: Json) -> Json:
        if not self.added_fields:
            return body
        return body | {"docvalue_fields": [*body.get("docvalue_fields", ()), *self.added_fields]}

    def found_none(self, answer: Json) -> bool:
        """It also takes what was added out of the answer."""
        hits, found = hits_of(answer), False
        for hit in hits:
            found |= VECTORS in hit.get("_source", ())
            for field in self.added_fields:
                found |= bool(hit.get("fields", {}).pop(field, None))
            if hit.get("fields") == {}:
                del hit["fields"]
        return self.can_tell and bool(hits) and not found
