"""One version of a click table, and the signals that a search reads from it. ClickTable.java is its twin."""

import functools
import math
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import Hashes, context_hash
from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.similar import MOST_SIMILAR
from dssm_encoder.text.signature import PROBES, Probes

Scales = tuple[float, float, float]
"""For each speed, the share of a part's clicks that has not faded since it was written."""

UNFADED = (1.0, 1.0, 1.0)

_PRIOR_CLICKS = 4
"""Holds the signal down while a query has few clicks. Everyone's clicks count for as many in a context."""
_PRIOR_POPULAR_CLICKS = 300
"""The same for a store's popularity."""
_POPULARITY_WEIGHTS = (1, 2, 4)
_SIMILARITY_POWER = 6
_PRIOR_BORROWED = 0.5
_ROWS_KEPT = 5000


class Speeds(BaseModel):
    """Says how clicks fade. A faster speed overrules the slower ones once it has more clicks than its prior."""

    model_config = ConfigDict(frozen=True)

    half_life_days: tuple[float, float, float] = (14, 1.5, 0.2)
    priors: tuple[float, float] = (16, 8)
    """Of the medium speed, and of the fast one."""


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

    def borrowed(self, query: int, probes: Probes, context: str | None) -> Mapping[str, float]:
        """Does the same for the other logged queries that are most like it."""

    def popularity(self, documents: Hashes, context: str | None) -> Floats:
        """Places each document's clicks between 0 and 1, by their logarithm."""

    def popularity_span(self, context: str | None) -> float:
        """Gives what a popularity of 1 adds to log(1 + clicks)."""

    def most_clicked(self, count: int) -> list[str]:
        """Lists the keys of the most clicked documents."""


class ClickTable:
    """Implements `Clicks` over a base and its deltas. A later part's row takes the place of an earlier one's."""

    def __init__(
        self, parts: Sequence[tuple[Part, Scales]], keying: Keying = Keying(), id: str = "", speeds: Speeds = Speeds()
    ) -> None:
        self.id = id
        self.keying = keying
        self._parts = parts
        self._speeds = speeds
        # Through a weak reference, or the caches would keep a replaced table in memory.
        recent = functools.lru_cache(_ROWS_KEPT)
        self._recent_counts = recent(functools.partial(ClickTable._counts, weakref.proxy(self)))
        self._recent_borrowed = recent(functools.partial(ClickTable._borrowed, weakref.proxy(self)))

    def clicked(self, query: int, context: str | None) -> Mapping[str, float]:
        """Finds the keys that were chosen for a query, best first, each with its signal."""
        return _signals(self._recent_counts(query, self._hash_of(context)), _PRIOR_CLICKS)

    def borrowed(self, query: int, probes: Probes, context: str | None) -> Mapping[str, float]:
        """Adds up each document's share of the clicks of the most similar queries, by how similar those are."""
        return self._recent_borrowed(query, probes.tobytes(), self._hash_of(context))

    def popularity(self, documents: Hashes, context: str | None) -> Floats:
        """A store's is smoothed by everyone's, and each tenant has only its own."""
        counts = self._popular_counts(np.append(documents, 0), self._hash_of(context))
        logs = np.log1p(counts)
        return np.asarray(logs[:-1] / (logs[-1] or math.inf), np.float32).clip(max=1)

    def popularity_span(self, context: str | None) -> float:
        """Gives log(1 + clicks) of all documents together."""
        return math.log1p(self._popular_counts(np.zeros(1, np.int64), self._hash_of(context)).item())

    def most_clicked(self, count: int) -> list[str]:
        """Lists the keys of the base's most clicked documents."""
        return self._parts[0][0].most_clicked(count) if self._parts else []

    def _hash_of(self, context: str | None) -> int:
        return context_hash(context, is_shared=self.keying.is_shared)

    def _counts(self, query: int, context: int) -> dict[str, float]:
        counts = self._row(query ^ context)
        if context and self.keying.is_shared:
            return _smoothed(counts, self._row(query), _PRIOR_CLICKS)
        return counts

    def _row(self, row: int) -> dict[str, float]:
        for part, scales in reversed(self._parts):
            pairs = part.row(row)
            if pairs is not None:
                slow, medium, fast = (
                    {key: scale * counts[speed] for key, counts in pairs.items() if counts[0]}
                    for speed, scale in enumerate(scales)
                )
                medium_prior, fast_prior = self._speeds.priors
                return _smoothed(fast, _smoothed(medium, slow, medium_prior), fast_prior)
        return {}

    def _borrowed(self, query: int, probe_bytes: bytes, context: int) -> dict[str, float]:
        probes = np.frombuffer(probe_bytes, np.uint32).reshape(-1, PROBES)
        tenant = 0 if self.keying.is_shared else context
        similarities: dict[int, float] = {}
        for part, _ in self._parts:
            similarities |= part.queries.nearest(probes, tenant, but=query)
        rows = {other: self._recent_counts(other, context) for other in similarities}
        totals = {other: sum(counts.values()) for other, counts in rows.items()}

        borrowed: dict[str, float] = defaultdict(float)
        for other in sorted(rows, key=lambda other: (-similarities[other], -totals[other], other))[:MOST_SIMILAR]:
            for key, count in rows[other].items():
                borrowed[key] += similarities[other] ** _SIMILARITY_POWER * count / (totals[other] + 1)
        return _signals(borrowed, _PRIOR_BORROWED)

    def _popular_counts(self, documents: Hashes, context: int) -> NDArray[np.float64]:
        """The last of the `documents` stands for all."""
        own = self._stored_popularity(documents ^ context)
        if not context or not self.keying.is_shared:
            return own
        shared = self._stored_popularity(documents)
        return np.asarray((shared[-1] * own + _PRIOR_POPULAR_CLICKS * shared) / (own[-1] + _PRIOR_POPULAR_CLICKS))

    def _stored_popularity(self, hashes: Hashes) -> NDArray[np.float64]:
        counts = np.zeros(len(hashes))
        for part, scales in self._parts:
            found, is_there = part.popular_counts(hashes)
            counts[is_there] = found @ np.multiply(scales, _POPULARITY_WEIGHTS)
        return counts


def _smoothed(own: dict[str, float], wider: dict[str, float], prior: float) -> dict[str, float]:
    """Deals a wider set of clicks out again, by a narrower set's own and `prior` of the wider one's."""
    total = sum(wider.values())
    if not total:
        return own
    to_total = total / (sum(own.values()) + prior)
    return {key: to_total * (own.get(key, 0) + prior * wider.get(key, 0) / total) for key in wider | own}


def _signals(counts: Mapping[str, float], prior: float) -> dict[str, float]:
    most = max(counts.values(), default=0)
    best_first = sorted(counts, key=lambda key: -counts[key])
    return {key: math.sqrt(counts[key] / (most + prior)) for key in best_first}


NO_CLICKS = ClickTable([])
