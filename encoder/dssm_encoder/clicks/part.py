"""One file of a click table: its base, or a delta. ClickPart.java is its twin, and reference.md has the layout.

A *row* holds the clicks of one query, in one context or in all. Each count is kept at three *speeds* of fading: slow,
medium and fast. A part has hashes of queries and contexts, and nothing of who clicked.
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import Hashes
from dssm_encoder.clicks.similar import QueryIndex

SPEEDS = 3
HEADER = struct.Struct("<IIIII4x")
PAIR_BYTES = 8 + 4 + 2 * SPEEDS
POPULARITY_BYTES = 8 + 2 * SPEEDS
KEY_OFFSET_BYTES = 4


class Pairs(NamedTuple):
    """The clicks of some rows on some documents, as columns."""

    rows: Hashes
    documents: NDArray[np.uint32]
    """Positions in a list of keys."""
    counts: Floats
    """[pairs, SPEEDS]."""

    @property
    def totals(self) -> Floats:
        """What tells the more clicked of two pairs, at any speed."""
        return np.asarray(self.counts.sum(axis=1))

    def take(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """Selects some of the pairs."""
        return type(self)(self.rows[which], self.documents[which], self.counts[which])


class Popularity(NamedTuple):
    """The clicks of some documents for any query, as columns."""

    hashes: Hashes
    """Of a document in a context. The context's own hash stands for all of its documents together."""
    counts: Floats


class Part:
    """Reads a part in place. In a delta, a count of 0 takes a row or a popularity out of the table."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.pairs, popular, keys, queries, trigrams = HEADER.unpack_from(content)
        offset = HEADER.size

        def column(kind: type[np.integer[Any]], count: int) -> NDArray[Any]:
            nonlocal offset
            values = np.frombuffer(content, kind, count, offset)
            offset += values.nbytes
            return values

        self._rows = column(np.int64, self.pairs)
        self._popular = column(np.int64, popular)
        query_hashes = column(np.int64, queries)
        self._documents = column(np.uint32, self.pairs)
        self._key_starts = column(np.uint32, keys + 1)
        trigram_hashes = column(np.uint32, trigrams)
        self._counts = column(np.uint16, SPEEDS * self.pairs).reshape(-1, SPEEDS)
        self._popular_counts = column(np.uint16, SPEEDS * popular).reshape(-1, SPEEDS)
        self.queries = QueryIndex(query_hashes, trigram_hashes, column(np.uint16, trigrams), column(np.uint16, queries))
        self._keys = memoryview(content)[offset:]

    @classmethod
    def pack(cls, keys: Sequence[str], pairs: Pairs, popularity: Popularity, queries: QueryIndex) -> Self:
        """Writes a part, with only those of the `keys` that the pairs name."""
        pairs = pairs.take(np.lexsort((-pairs.totals, pairs.rows)))
        named, documents = np.unique(pairs.documents, return_inverse=True)
        encoded = [keys[number].encode(errors="replace") for number in named.tolist()]
        by_hash = np.argsort(popularity.hashes)
        columns = (
            pairs.rows.astype("<i8"),
            popularity.hashes[by_hash].astype("<i8"),
            queries.hashes.astype("<i8"),
            documents.astype("<u4"),
            np.cumsum([0, *map(len, encoded)]).astype("<u4"),
            queries.trigrams.astype("<u4"),
            _as_bfloat16(pairs.counts),
            _as_bfloat16(popularity.counts[by_hash]),
            queries.owners.astype("<u2"),
            queries.sizes.astype("<u2"),
        )
        header = HEADER.pack(len(documents), len(by_hash), len(encoded), len(queries.hashes), len(queries.trigrams))
        return cls(b"".join([header, *(column.tobytes() for column in columns), *encoded]))

    def __bool__(self) -> bool:
        return bool(self.pairs or len(self._popular))

    def most_clicked(self, count: int) -> list[str]:
        """Lists the keys that have the most clicks at the slow speed."""
        clicks = np.bincount(self._documents, _as_floats(self._counts[:, 0]))
        return list(map(self._key, np.argsort(-clicks)[:count].tolist()))

    def row(self, row: int) -> dict[str, list[float]] | None:
        """Gives a row's clicks by key, at each speed. Returns None if this part says nothing of it."""
        found = slice(self._rows.searchsorted(row), self._rows.searchsorted(row, "right"))
        if found.start == found.stop:
            return None
        pairs = zip(self._documents[found].tolist(), _as_floats(self._counts[found]).tolist(), strict=True)
        return {self._key(document): counts for document, counts in pairs}

    def popular_counts(self, hashes: Hashes) -> tuple[Floats, NDArray[np.bool_]]:
        """Gives the clicks at each speed under those of these hashes that it has, and a mask of which those are."""
        positions, is_there = find(self._popular, hashes)
        return _as_floats(self._popular_counts[positions]), is_there

    def _key(self, document: int) -> str:
        return str(self._keys[self._key_starts[document] : self._key_starts[document + 1]], "utf-8")


def find(sorted_hashes: Hashes, wanted: Hashes) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Gives the position of each of the wanted hashes that is there, and a mask of which are."""
    if not len(sorted_hashes):
        return np.zeros(0, np.intp), np.zeros(len(wanted), np.bool_)
    positions = sorted_hashes.searchsorted(wanted).clip(max=len(sorted_hashes) - 1)
    is_there = sorted_hashes[positions] == wanted
    return positions[is_there], is_there


def _as_bfloat16(counts: Floats) -> NDArray[np.uint16]:
    """Rounds to the upper half of a float32, which has its whole range."""
    return ((counts.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def _as_floats(halves: NDArray[np.uint16]) -> Floats:
    return (halves.astype(np.uint32) << 16).view(np.float32)
