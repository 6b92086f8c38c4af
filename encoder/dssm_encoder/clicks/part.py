"""One file of a click table: its base, or a delta. ClickPart.java is its twin, and reference.md has the layout.

A *row* holds the clicks of one query, in one context or in all. A part has hashes of queries and contexts, and nothing
of who clicked.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import Hashes

HEADER = struct.Struct("<III4x")
PAIR_BYTES = 8 + 4 + 4
POPULARITY_BYTES = 8 + 4
KEY_OFFSET_BYTES = 4


class Pairs(NamedTuple):
    """The clicks of some rows on some documents, as columns."""

    rows: Hashes
    documents: NDArray[np.uint32]
    """Positions in a list of keys."""
    counts: Floats

    def take(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """Selects some of the pairs."""
        return type(self)(self.rows[which], self.documents[which], self.counts[which])

    def joined(self, other: "Pairs") -> Self:
        """Puts more pairs after these."""
        rows, documents = np.append(self.rows, other.rows), np.append(self.documents, other.documents)
        return type(self)(rows, documents, np.append(self.counts, other.counts))


class Popularity(NamedTuple):
    """The clicks of some documents for any query, as columns."""

    hashes: Hashes
    """Of a document in a context. The context's own hash stands for its most clicked document."""
    counts: Floats


class Part:
    """Reads a part in place. In a delta, a count of 0 takes a row or a popularity out of the table."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        pairs, popular, keys = HEADER.unpack_from(content)
        layout = [("<i8", pairs), ("<i8", popular), ("<u4", pairs), ("<f4", pairs), ("<f4", popular), ("<u4", keys + 1)]
        columns = []
        offset = HEADER.size
        for dtype, count in layout:
            columns.append(np.frombuffer(content, dtype, count, offset))
            offset += columns[-1].nbytes

        rows, hashes, documents, counts, popular_counts, self._key_starts = columns
        self.pairs = Pairs(rows, documents, counts)
        self.popularity = Popularity(hashes, popular_counts)
        self._keys = memoryview(content)[offset:]

    @classmethod
    def pack(cls, keys: Sequence[str], pairs: Pairs, popularity: Popularity) -> Self:
        """Writes a part, with only those of the `keys` that the pairs name."""
        pairs = pairs.take(np.lexsort((-pairs.counts, pairs.rows)))
        named, documents = np.unique(pairs.documents, return_inverse=True)
        encoded = [keys[number].encode(errors="replace") for number in named.tolist()]
        by_hash = np.argsort(popularity.hashes)
        columns = (
            pairs.rows.astype("<i8"),
            popularity.hashes[by_hash].astype("<i8"),
            documents.astype("<u4"),
            pairs.counts.astype("<f4"),
            popularity.counts[by_hash].astype("<f4"),
            np.cumsum([0, *map(len, encoded)]).astype("<u4"),
        )
        header = HEADER.pack(len(documents), len(by_hash), len(encoded))
        return cls(b"".join([header, *(column.tobytes() for column in columns), *encoded]))

    def __bool__(self) -> bool:
        return bool(len(self.pairs.rows) or len(self.popularity.hashes))

    @property
    def keys(self) -> list[str]:
        """The key of each document that its pairs name."""
        return list(map(self.key, range(len(self._key_starts) - 1)))

    def key(self, document: int) -> str:
        """Gives the key of the document with this number."""
        return str(self._keys[self._key_starts[document] : self._key_starts[document + 1]], "utf-8")

    def row(self, row: int) -> dict[str, float] | None:
        """Gives a row's clicks by key. Returns None if this part says nothing of it."""
        rows, documents, counts = self.pairs
        found = slice(rows.searchsorted(row), rows.searchsorted(row, "right"))
        if found.start == found.stop:
            return None
        pairs = zip(documents[found].tolist(), counts[found].tolist(), strict=True)
        return {self.key(document): count for document, count in pairs if count}


def find(sorted_hashes: Hashes, wanted: Hashes) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Gives the position of each of the wanted hashes that is there, and a mask of which are."""
    if not len(sorted_hashes):
        return np.zeros(0, np.intp), np.zeros(len(wanted), np.bool_)
    positions = sorted_hashes.searchsorted(wanted).clip(max=len(sorted_hashes) - 1)
    is_there = sorted_hashes[positions] == wanted
    return positions[is_there], is_there
