"""Tells whether a search could read any vector.

Where it can't, the script gives every hit the neutral cosine, and so BM25's order, with no error. That happens to a
user whose role lists the fields that it may see, and on an index that was never backfilled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.serving.search_request import SearchRequest, hits_of


@dataclass(frozen=True, slots=True)
class VectorCheck:
    """Has a search fetch its hits' vectors too, to see whether there are any."""

    fields: Sequence[str]
    """The fields whose doc values the search also fetches. It is empty where the answer couldn't show them."""

    @classmethod
    def of(cls, search: SearchRequest, fields: Sequence[str]) -> Self:
        """Prepares the check of these vector fields for one search."""
        cannot_tell = search.trimmed or search.asks_for_vectors or search.fetches_nothing
        return cls(() if cannot_tell else fields)

    def added_to(self, body: Json) -> Json:
        """Returns the body of a search that also fetches the vectors."""
        if not self.fields:
            return body
        return body | {"docvalue_fields": [*body.get("docvalue_fields", ()), *self.fields]}

    def found_none(self, answer: Json) -> bool:
        """Tells whether the answer has hits, and none has a vector. It also takes what was added out of the answer."""
        hits = hits_of(answer)
        found = False
        for hit in hits:
            for field in self.fields:
                found |= any(hit.get("fields", {}).pop(field, ()))
            if hit.get("fields") == {}:
                del hit["fields"]
        return bool(self.fields and hits) and not found
