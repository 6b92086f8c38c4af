"""Texts as sparse counts of features, and their product with a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from dssm_encoder.word_hashing import WordHashing


@dataclass(frozen=True)
class Bags:
    counts: Any
    """A CSR matrix, [texts * fields, table rows]."""
    fields: int

    @classmethod
    def of(cls, items: Iterable[Sequence[str]], fields: int, hashing: WordHashing) -> Self:
        rows = [np.array(hashing.rows(text), np.int32) for item in items for text in item]
        starts = np.cumsum([0, *map(len, rows)])
        counts = sparse.csr_array(
            (np.ones(starts[-1], np.float32), np.concatenate(rows), starts), shape=(len(rows), hashing.featuriser.rows)
        )
        counts.sum_duplicates()
        return cls(counts, fields)

    def __len__(self) -> int:
        return int(self.counts.shape[0]) // self.fields

    def take(self, texts: NDArray[np.int64]) -> "Bags":
        return Bags(self.counts[(texts[:, None] * self.fields + np.arange(self.fields)).ravel()], self.fields)

    def idf(self) -> NDArray[np.float32]:
        """[table rows]: how rare each row is among the texts."""
        frequency = np.minimum(np.bincount(self.counts.indices, minlength=self.counts.shape[1]), len(self))
        return np.asarray(np.log1p(len(self) / (1 + frequency)), np.float32)

    def pool(self, table: Tensor) -> Tensor:
        """[texts, fields, width]: the sum of each field's rows of `table`."""
        sums: Tensor = _SparseProduct.apply(table, self.counts)
        return sums.view(len(self), self.fields, -1)


class _SparseProduct(torch.autograd.Function):
    """counts @ table. The gradient is the transposed product, many times faster than EmbeddingBag's own."""

    @staticmethod
    def forward(context: Any, table: Tensor, counts: Any) -> Tensor:
        context.counts = counts
        return _product(counts, table.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _product(context.counts.T.tocsr(), gradient.contiguous()), None


def _product(counts: Any, dense: Tensor) -> Tensor:
    columns, starts, values = (
        torch.from_numpy(array).to(dense.device) for array in (counts.indices, counts.indptr, counts.data)
    )
    return torch.nn.functional.embedding_bag(
        columns, dense, starts.to(columns.dtype), mode="sum", per_sample_weights=values, include_last_offset=True
    )
