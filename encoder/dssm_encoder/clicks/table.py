"""One version of a click table, and the signals that a search reads from it. ClickTable.java is its twin."""

import functools
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import Hashes, context_hash
from dssm_encoder.clicks.part import Part, find

_PRIOR_CLICKS = 4
"""Holds the signal down while a query has few clicks. Everyone's clicks count for as many in a context."""
_ROWS_KEPT = 5000


class Keying(BaseModel):
    """Says what a table's documents and contexts are known by."""

    model_config = ConfigDict(frozen=True)

    id_field: str | None = None
    """The field that holds a document's key. With none, or no value in it, the key is the `_id`."""
    context_field: str | None = None
    """The field on which a search's filter gives its context."""
    is_shared: bool = True
    """False for tenants, each of which has only its own clicks."""


class Clicks(Protocol):
    """The clicks that a model ranks by."""

    @property
    def id(self) -> str:
        """Tells it from other clicks that the same model may read."""

    @property
    def keying(self) -> Keying:
        """What its documents and contexts are known by."""

    def clicked(self, query: int, context: str | None) -> Mapping[str, float]:
        """Finds the keys that were chosen for the query with this hash, best first, each with a signal up to 1."""

    def popularity(self, documents: Hashes, context: str | None) -> Floats:
        """Places each document's clicks between 0 and 1, by their logarithm."""

    def popularity_span(self, context: str | None) -> float:
        """Gives what a popularity of 1 adds to log(1 + clicks)."""

    def most_clicked(self, count: int) -> list[str]:
        """Lists the keys of the most clicked documents."""


class ClickTable:
    """Implements `Clicks` over a base and its deltas. A later part's row takes the place of an earlier one's.

    Each part comes with the share of its clicks that has not faded since it was written.
    """

    def __init__(self, parts: Sequence[tuple[Part, float]], keying: Keying = Keying(), id: str = "") -> None:
        self.id = id
        self.parts = parts
        self.keying = keying
        # Through a weak reference, or the cache would keep a replaced table in memory.
        self._recent = functools.lru_cache(_ROWS_KEPT)(functools.partial(ClickTable._clicked, weakref.proxy(self)))

    def clicked(self, query: int, context: str | None) -> Mapping[str, float]:
        """Finds the keys that were chosen for a query, best first, each with its signal."""
        return self._recent(query, self._hash_of(context))

    def popularity(self, documents: Hashes, context: str | None) -> Floats:
        """Stores share their popularity, and each tenant has its own."""
        logs = np.log1p(self.popular_counts(np.append(documents, 0) ^ self._tenant(context)))
        return np.asarray(logs[:-1] / (logs[-1] or 1)).clip(max=1)

    def popularity_span(self, context: str | None) -> float:
        """Gives log(1 + clicks) of the most clicked document."""
        return math.log1p(self.popular_counts(np.array([self._tenant(context)])).item())

    def most_clicked(self, count: int) -> list[str]:
        """Lists the keys of the base's most clicked documents."""
        if not self.parts:
            return []
        base, _ = self.parts[0]
        clicks = np.bincount(base.pairs.documents, base.pairs.counts)
        return [base.key(document) for document in np.argsort(-clicks)[:count].tolist()]

    def popular_counts(self, hashes: Hashes) -> Floats:
        """Gives the clicks that are kept under each of these hashes of a document in a context."""
        counts = np.zeros(len(hashes), np.float32)
        for part, scale in self.parts:
            positions, is_there = find(part.popularity.hashes, hashes)
            counts[is_there] = scale * part.popularity.counts[positions]
        return counts

    def _hash_of(self, context: str | None) -> int:
        return context_hash(context, is_shared=self.keying.is_shared)

    def _tenant(self, context: str | None) -> int:
        return 0 if self.keying.is_shared else self._hash_of(context)

    def _clicked(self, query: int, context: int) -> dict[str, float]:
        counts = self._row(query ^ context)
        if context and self.keying.is_shared:
            counts = _smoothed(counts, self._row(query))
        most = max(counts.values(), default=0)
        best_first = sorted(counts, key=lambda key: -counts[key])
        return {key: math.sqrt(counts[key] / (most + _PRIOR_CLICKS)) for key in best_first}

    def _row(self, row: int) -> dict[str, float]:
        for part, scale in reversed(self.parts):
            counts = part.row(row)
            if counts is not None:
                return {key: scale * count for key, count in counts.items()}
        return {}


def _smoothed(own: dict[str, float], shared: dict[str, float]) -> dict[str, float]:
    """Deals everyone's clicks out again, by the context's own and a few of everyone's."""
    if not own or not shared:
        return own or shared
    total = sum(shared.values())
    to_total = total / (sum(own.values()) + _PRIOR_CLICKS)
    return {key: to_total * (own.get(key, 0) + _PRIOR_CLICKS * shared.get(key, 0) / total) for key in shared | own}


NO_CLICKS = ClickTable([])
