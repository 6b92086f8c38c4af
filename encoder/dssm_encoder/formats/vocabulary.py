"""The words that a model has met, as a bundle's words.bin holds them. Vocabulary.java is its twin."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

MAX_WORDS = 250_000


@dataclass(frozen=True)
class Vocabulary:
    """Tells real queries from nonsense, by their words. It holds the sorted CRC32 of each, as a little-endian int32.

    >>> vocabulary = Vocabulary.of([["blue", "mug"]])
    >>> vocabulary.is_familiar(["mug", "xqzvk"]), vocabulary.is_familiar(["xqzvk"])
    (True, False)
    """

    content: bytes = b""

    @classmethod
    def of(cls, texts: Iterable[Sequence[str]]) -> Self:
        """Gather the words of some texts. Past the limit, the rarest are dropped."""
        counts: Counter[str] = Counter()
        for words in texts:
            counts.update(words)
        commonest = [word for word, _ in counts.most_common(MAX_WORDS)]
        return cls(np.unique(_hashes(commonest)).tobytes())

    def is_familiar(self, words: Sequence[str]) -> bool:
        """Tell whether at least half of a query's words are known."""
        known = np.frombuffer(self.content, "<i4")
        hashes = _hashes(words)
        found = np.count_nonzero(known.searchsorted(hashes, "right") > known.searchsorted(hashes))
        return bool(found and 2 * found >= len(words))


def _hashes(words: Sequence[str]) -> NDArray[np.int32]:
    return np.array([zlib.crc32(word.encode()) for word in words], "<u4").view("<i4")
