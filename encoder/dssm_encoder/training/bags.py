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

_BAGS_PER_PART = 10_000
"""Bags are moved into a matrix this often: as Python's own lists, they take several times the memory."""


@dataclass(frozen=True)
class Bags:
    """Holds many texts as the counts of their features, which is what a tower takes."""

    counts: Any
    """A CSR matrix, [bags, table rows]. A bag is a field or, for a tower that reads words, one word."""
    starts: Positions
    """[texts + 1]: each text's first bag."""
    lengths: Positions
    """[texts, fields]: how many bags each field has."""

    @classmethod
    def of(cls, items: Iterable[Sequence[str]], fields: int, hashing: WordHashing, *, by_word: bool = False) -> Self:
        """Hash and count the features of `items`, each of which has the text of that many `fields`."""
        table_rows = hashing.featuriser.rows
        parts = []
        lengths = []
        pending: list[Sequence[int]] = []
        for item in items:
            for text in item:
                field_bags = hashing.rows_by_word(text) if by_word else [hashing.rows(text)]
                pending += field_bags
                lengths.append(len(field_bags))
            if len(pending) > _BAGS_PER_PART:
                parts.append(_count_matrix(pending, table_rows))
                pending = []
        parts.append(_count_matrix(pending, table_rows))
        counts = sparse.vstack(parts, format="csr")
        lengths_by_field = np.array(lengths, np.int64).reshape(-1, fields)
        return cls(counts, _starts(lengths_by_field), lengths_by_field)

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, texts: Positions) -> "Bags":
        """Select the texts at these positions, in this order."""
        lengths = self.lengths[texts]
        starts = _starts(lengths)
        # A text's bags stay together, so they all move by the same distance.
        shift_of_text = self.starts[texts] - starts[:-1]
        shift_of_bag = np.repeat(shift_of_text, np.diff(starts))
        bags = np.arange(starts[-1]) + shift_of_bag
        return Bags(self.counts[bags], starts, lengths)

    def frequencies(self) -> NDArray[np.float32]:
        """Measure how common each feature is: the bags that have it, divided by the texts. Returns [table rows]."""
        bags_with_row = np.bincount(self.counts.indices, minlength=self.counts.shape[1])
        return np.asarray(bags_with_row / len(self), np.float32)


def _count_matrix(bags: Sequence[Sequence[int]], table_rows: int) -> Any:
    starts = np.cumsum([0, *map(len, bags)], dtype=np.int32)
    columns = np.fromiter(chain.from_iterable(bags), np.int32, starts[-1])
    ones = np.ones(len(columns), np.float32)
    counts = sparse.csr_array((ones, columns, starts), shape=(len(bags), table_rows))
    counts.sum_duplicates()
    return counts


def _starts(lengths: Positions) -> Positions:
    bags_per_text = lengths.sum(axis=1)
    return np.concatenate([[0], bags_per_text.cumsum()])
