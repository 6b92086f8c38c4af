"""A tower's first layer: a vector for each hashed feature. A step costs only as much as the rows that it touches."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from dssm_encoder.training.distributed import DistributedContext

_EPSILON = 0.3
"""So large that a row's first steps follow the size of its gradient, as in plain SGD."""


class Table(nn.Module):
    """It learns by row-wise Adagrad, outside autograd: EmbeddingBag's own gradient has a row for each occurrence."""

    weight: Tensor
    squares: Tensor
    """[rows]: the sum of each one's squared gradients so far. A row with a large sum hardly moves."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(rows, width))
        self.register_buffer("squares", torch.zeros(rows))
        self.frozen = False
        self._used: list[tuple[Any, Tensor]] = []

    def forward(self, counts: Any) -> Tensor:
        """counts @ weight, for a CSR matrix."""
        sums = _product(counts, self.weight)
        if torch.is_grad_enabled() and not self.frozen:
            sums.requires_grad_().grad = torch.zeros_like(sums)  # An LSTM that gets no words gives no gradient.
            self._used.append((counts, sums))
        return sums

    def gradient(self) -> tuple[Tensor, Tensor]:
        """After `backward`: the rows that were used since the last call, and the gradient of each."""
        counts, sums = zip(*self._used, strict=True)
        self._used = []
        transposed = sparse.vstack(counts, format="csr").T.tocsr()
        rows = np.flatnonzero(np.diff(transposed.indptr))
        gradient = _product(transposed[rows], torch.cat([part.grad for part in sums]))
        return torch.from_numpy(rows).to(gradient.device), gradient

    @torch.no_grad()
    def step(self, rate: float, context: DistributedContext) -> None:
        if not self._used:
            return
        rows, gradient = self.gradient()
        if context.size > 1:
            anywhere = context.sum(torch.zeros_like(self.squares).index_fill_(0, rows, 1)).nonzero()[:, 0]
            widened = gradient.new_zeros(len(anywhere), gradient.shape[1])
            rows, gradient = anywhere, context.sum(widened.index_copy_(0, torch.searchsorted(anywhere, rows), gradient))
        self.squares[rows] += torch.linalg.vector_norm(gradient, dim=1).square() / gradient.shape[1]
        self.weight.index_add_(0, rows, gradient.mul_((-rate / (self.squares[rows].sqrt() + _EPSILON))[:, None]))


def _product(counts: Any, dense: Tensor) -> Tensor:
    columns, starts, values = (
        torch.from_numpy(array).to(dense.device) for array in (counts.indices, counts.indptr, counts.data)
    )
    return nn.functional.embedding_bag(
        columns, dense, starts.to(columns.dtype), mode="sum", per_sample_weights=values, include_last_offset=True
    )
