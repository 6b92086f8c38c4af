"""Finds the logged queries that are spelt most like a text, or that complete it. QueryIndex.java is its twin."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.clicks.hashes import Hashes
from dssm_encoder.text.signature import PROBE_BITS, Probes, query_probes

MAX_QUERIES = 50_000
MOST_SIMILAR = 5

_LEAST_SIMILARITY = 0.5
_OF_A_COMPLETION = 0.8
"""The least similarity of a query that has every trigram of the text, apart from the one that ends it."""
_TRIGRAM_MASK = (1 << 2 * PROBE_BITS) - 1


class LoggedQuery(NamedTuple):
    """A query that several clients have clicked for, so that others may borrow from it."""

    hash: int
    words: Sequence[str]
    tenant: int = 0


class QueryIndex(NamedTuple):
    """Lists some queries by their letter trigrams."""

    hashes: Hashes
    """The most clicked first."""
    trigrams: NDArray[np.uint32]
    """In order, once for each query that has it."""
    owners: NDArray[np.uint16]
    """The position of that query."""
    sizes: NDArray[np.uint16]
    """How many different trigrams each query has."""

    @classmethod
    def of(cls, most_clicked_first: Sequence[LoggedQuery]) -> Self:
        """Indexes the first `MAX_QUERIES`."""
        queries = most_clicked_first[:MAX_QUERIES]
        by_query = [np.unique(_trigrams(query_probes(query.words), query.tenant)) for query in queries]
        sizes = np.array(list(map(len, by_query)), np.uint16)
        trigrams = np.concatenate([np.zeros(0, np.uint32), *by_query])
        owners = np.repeat(np.arange(len(queries), dtype=np.uint16), sizes)
        order = np.argsort(trigrams, kind="stable")
        return cls(np.array([query.hash for query in queries], np.int64), trigrams[order], owners[order], sizes)

    def nearest(self, probes: Probes, tenant: int, but: int) -> dict[int, float]:
        """Gives the cosine of the trigrams of the most similar queries, by hash. Of equals, the most clicked win."""
        if not len(probes) or not len(self.hashes):
            return {}
        trigrams = _trigrams(probes, tenant)
        opening, every = np.unique(trigrams[:-1]), np.unique(trigrams)

        shared_opening = self._shared(opening)
        shared = shared_opening + self._shared(np.setdiff1d(every, opening, assume_unique=True))
        found = np.flatnonzero(shared)
        found = found[self.hashes[found] != but]
        cosines = shared[found] / np.sqrt(len(every) * self.sizes[found].astype(np.float64))
        completes = shared_opening[found] == max(len(opening), 1)
        cosines = np.maximum(cosines, _OF_A_COMPLETION * completes)

        best = np.argsort(-cosines, kind="stable")[:MOST_SIMILAR]
        best = best[cosines[best] >= _LEAST_SIMILARITY]
        return dict(zip(self.hashes[found[best]].tolist(), cosines[best].tolist(), strict=True))

    def _shared(self, trigrams: NDArray[np.uint32]) -> NDArray[np.intp]:
        starts, ends = self.trigrams.searchsorted(trigrams), self.trigrams.searchsorted(trigrams, "right")
        owners = [self.owners[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        return np.bincount(np.concatenate([self.owners[:0], *owners]), minlength=len(self.hashes))


def _trigrams(probes: Probes, tenant: int) -> NDArray[np.uint32]:
    """Each tenant's are its own, so that no other's queries crowd them out."""
    return np.asarray((probes[:, 0] << PROBE_BITS | probes[:, 1]) ^ np.uint32(tenant & _TRIGRAM_MASK))
