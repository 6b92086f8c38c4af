"""Reads the clicks.bin of a bundle of format 3, which holds signals by `_id`. Format3Clicks.java is its twin."""

import struct

import numpy as np

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import Hashes
from dssm_encoder.clicks.part import find
from dssm_encoder.clicks.table import Keying
from dssm_encoder.text.signature import Probes

_HEADER = struct.Struct("<IIIf")
_CLICK_LEVELS = 2**15 - 1
_POPULARITY_LEVELS = 56
_KEY_BITS = 30


class Format3Clicks:
    """Implements `Clicks`, the same for every context."""

    id = ""
    keying = Keying()

    def __init__(self, content: bytes) -> None:
        pairs, ids, popular, self._span = _HEADER.unpack_from(content)
        layout = [("<i8", pairs), ("<u4", pairs), ("<u2", pairs), ("<u4", ids + 1), ("<i4", popular), ("u1", popular)]
        columns = []
        offset = _HEADER.size
        for dtype, count in layout:
            columns.append(np.frombuffer(content, dtype, count, offset).copy())  # The file doesn't align them.
            offset += columns[-1].nbytes
        self._queries, self._documents, self._levels, self._id_starts, popular_keys, self._popular_levels = columns
        self._popular_keys = popular_keys.astype(np.int64)
        self._ids = content[offset:]

    def clicked(self, query: int, context: str | None) -> dict[str, float]:
        """Finds the ids that were chosen for a query, best first, each with its signal."""
        found = slice(self._queries.searchsorted(query), self._queries.searchsorted(query, "right"))
        pairs = zip(self._documents[found].tolist(), self._levels[found].tolist(), strict=True)
        return {self._id(document): level / _CLICK_LEVELS for document, level in pairs}

    def borrowed(self, query: int, probes: Probes, context: str | None) -> dict[str, float]:
        """Finds nothing, since it has no trigrams of its queries."""
        return {}

    def popularity(self, documents: Hashes, context: str | None) -> Floats:
        """Knows a document by the first bits of its hash."""
        positions, is_there = find(self._popular_keys, documents >> (64 - _KEY_BITS) & (2**_KEY_BITS - 1))
        popularity = np.zeros(len(documents), np.float32)
        popularity[is_there] = self._popular_levels[positions] / _POPULARITY_LEVELS
        return popularity

    def popularity_span(self, context: str | None) -> float:
        """Gives what a popularity of 1 adds to log(1 + clicks)."""
        return float(self._span)

    def most_clicked(self, count: int) -> list[str]:
        """Lists the ids with the strongest signals."""
        signals = np.bincount(self._documents, self._levels)
        return [self._id(document) for document in np.argsort(-signals)[:count].tolist()]

    def _id(self, document: int) -> str:
        return self._ids[self._id_starts[document] : self._id_starts[document + 1]].decode()
