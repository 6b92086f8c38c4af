"""Texts as sparse counts of features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dssm_encoder.text.word_hashing import WordHashing

Positions = NDArray[np.int64]


@dataclass(frozen=True)
class Bags:
    counts: Any
    """A CSR matrix, [bags, table rows]. A bag is a field or, for a tower that reads words, one word."""
    starts: Positions
    """[texts + 1]: each text's first bag."""
    lengths: Positions
    """[texts, fields]: how many bags each field has."""

    @classmethod
    def of(cls, items: Iterable[Sequence[str]], fields: int, hashing: WordHashing, *, by_word: bool = False) -> Self:
        parts, lengths = [], []
        bags: list[Sequence[int]] = []
        for item in items:
            for text in item:
                found = hashing.rows_by_word(text) if by_word else [hashing.rows(text)]
                bags += found
                lengths.append(len(found))
            if len(bags) > 10_000:  # As Python's own lists, they take several times the memory.
                parts.append(_counted(bags, hashing.featuriser.rows))
                bags = []
        counts = sparse.vstack([*parts, _counted(bags, hashing.featuriser.rows)], format="csr")
        by_field = np.array(lengths, np.int64).reshape(-1, fields)
        return cls(counts, _starts(by_field), by_field)

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, texts: Positions) -> "Bags":
        starts = _starts(lengths := self.lengths[texts])
        bags = np.repeat(self.starts[texts] - starts[:-1], np.diff(starts)) + np.arange(starts[-1])
        return Bags(self.counts[bags], starts, lengths)

    def frequencies(self) -> NDArray[np.float32]:
        """[table rows]: how many bags have each row, for each text."""
        return np.asarray(np.bincount(self.counts.indices, minlength=self.counts.shape[1]) / len(self), np.float32)


def _counted(bags: Sequence[Sequence[int]], rows: int) -> Any:
    starts = np.cumsum([0, *map(len, bags)], dtype=np.int32)
    columns = np.fromiter(chain.from_iterable(bags), np.int32, starts[-1])
    counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=(len(bags), rows))
    counts.sum_duplicates()
    return counts


def _starts(lengths: Positions) -> Positions:
    return np.concatenate([[0], lengths.sum(axis=1).cumsum()])
