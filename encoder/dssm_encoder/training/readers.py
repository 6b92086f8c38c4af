"""Pools a field's words in their order. Each takes words [words, width], field after field, and lengths [fields]."""

import torch
from torch import Tensor, nn


class Convolution(nn.Module):
    """Shen et al. (2014), with the matrix of each third of the window factored through the one table."""

    def __init__(self, width: int, filters: int) -> None:
        super().__init__()
        self.outputs = filters
        self.padding = nn.Parameter(torch.zeros(width))
        self.window = nn.Linear(3 * width, filters)
        # Untrained, a filter mostly sees the middle word, so that a word matches itself in any company.
        thirds = torch.tensor([0.2, 1, 0.2]).repeat_interleave(width)
        self.window.weight.data = torch.randn(filters, 3 * width) * thirds * width**-0.5
        nn.init.zeros_(self.window.bias)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        field = torch.repeat_interleave(lengths)
        edge = (torch.diff(field, prepend=field.new_tensor([-1]), append=field.new_tensor([-1])) != 0)[:, None]
        before = torch.where(edge[:-1], self.padding, words.roll(1, 0))
        after = torch.where(edge[1:], self.padding, words.roll(-1, 0))
        windows = self.window(torch.cat([before, words, after], dim=1))
        return torch.tanh(_largest(windows, field, len(lengths)))


class Lstm(nn.Module):
    """Palangi et al. (2016)."""

    def __init__(self, width: int, cells: int) -> None:
        super().__init__()
        self.outputs = cells
        self.lstm = nn.LSTM(width, cells, batch_first=True)
        # Untrained, it forgets little and adds up its words, so that it starts as a bag does.
        weight, recurrent, bias, second_bias = (parameter.data for parameter in self.lstm.parameters())
        weight[2 * cells : 3 * cells] = torch.eye(cells, width)
        recurrent *= 0.1
        bias.zero_()[cells : 2 * cells] = 4
        second_bias.zero_()

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        starts, last = lengths.cumsum(0) - lengths, words.new_zeros(len(lengths), self.outputs)
        # Fields of like length are padded together: on a CPU that is several times faster than a packed sequence.
        sizes = torch.log2(lengths.float()).ceil()
        for size in sorted(set(sizes[lengths > 0].tolist())):
            fields = (sizes == size).nonzero()[:, 0]
            steps = torch.arange(int(lengths[fields].max()), device=words.device)
            states = self.lstm(nn.functional.embedding((starts[fields, None] + steps) % len(words), words))[0]
            last = last.index_copy(0, fields, states[torch.arange(len(fields)), lengths[fields] - 1].to(last.dtype))
        return last


def _largest(values: Tensor, field: Tensor, fields: int) -> Tensor:
    """[fields, columns]: the max-pool of each field's rows, or 0 where it has none."""
    pooled = values.new_zeros(fields, values.shape[1])
    return pooled.scatter_reduce(0, field[:, None].expand_as(values), values, "amax", include_self=False)
