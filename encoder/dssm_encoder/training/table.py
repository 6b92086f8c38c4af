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
    """Holds a vector for each hashed feature, and trains those that a step has used.

    It learns by row-wise Adagrad, outside autograd: EmbeddingBag's own gradient has a row for each occurrence.
    """

    weight: Tensor
    squares: Tensor
    """[rows]: the sum of each one's squared gradients so far. A row with a large sum hardly moves."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        # NumPy asks the system for huge pages, in which rows that lie far apart are found faster.
        self.register_buffer("weight", torch.from_numpy(np.zeros((rows, width), np.float32)))
        self.register_buffer("squares", torch.zeros(rows))
        self.frozen = False
        self._used: list[tuple[Any, Tensor]] = []

    def forward(self, counts: Any) -> Tensor:
        """Sum the rows of each bag: counts @ weight, for a CSR matrix. Returns [bags, width]."""
        sums = _product(counts, self.weight)
        if torch.is_grad_enabled() and not self.frozen:
            sums.requires_grad_()
            sums.grad = torch.zeros_like(sums)  # An LSTM that gets no words gives no gradient.
            self._used.append((counts, sums))
        return sums

    def gradient(self) -> tuple[Tensor, Tensor]:
        """Collect the rows that were used since the last call, and the gradient of each. Call it after `backward`."""
        counts, sums = zip(*self._used, strict=True)
        self._used = []
        counts_by_row = sparse.vstack(counts, format="csr").T.tocsr()
        used_rows = np.flatnonzero(np.diff(counts_by_row.indptr))
        gradient_of_sums = torch.cat([part.grad for part in sums])
        gradient = _product(counts_by_row[used_rows], gradient_of_sums)
        return torch.from_numpy(used_rows).to(gradient.device), gradient

    @torch.no_grad()
    def step(self, rate: float, context: DistributedContext) -> None:
        """Take an Adagrad step on the rows that any process has used since the last one."""
        if not self._used:
            return
        rows, gradient = self.gradient()
        if context.world_size > 1:
            rows, gradient = self._sum_over_processes(rows, gradient, context)
        self.squares[rows] += torch.linalg.vector_norm(gradient, dim=1).square() / gradient.shape[1]
        step_sizes = -rate / (self.squares[rows].sqrt() + _EPSILON)
        self.weight.index_add_(0, rows, gradient.mul_(step_sizes[:, None]))

    def _sum_over_processes(self, rows: Tensor, gradient: Tensor, context: DistributedContext) -> tuple[Tensor, Tensor]:
        """The rows that any process used, and their summed gradients. The gradient of no other row is sent."""
        used_here = torch.zeros_like(self.squares).index_fill_(0, rows, 1)
        all_rows = context.sum(used_here).nonzero()[:, 0]
        widened = gradient.new_zeros(len(all_rows), gradient.shape[1])
        widened.index_copy_(0, torch.searchsorted(all_rows, rows), gradient)
        return all_rows, context.sum(widened)


def _product(counts: Any, dense: Tensor) -> Tensor:
    columns = torch.from_numpy(counts.indices).to(dense.device)
    starts = torch.from_numpy(counts.indptr).to(dense.device, columns.dtype)
    values = torch.from_numpy(counts.data).to(dense.device)
    return nn.functional.embedding_bag(
        columns, dense, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )
