"""The towers, in PyTorch."""

import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dssm_encoder.alphabet import Alphabet
from dssm_encoder.manifest import Architecture
from dssm_encoder.scoring import Floats
from dssm_encoder.training.bags import Bags
from dssm_encoder.word_hashing import Featuriser


@dataclass(frozen=True)
class Recipe:
    featuriser: Featuriser
    widths: tuple[int, ...]
    """Of the table, then of each further layer. A tower of one width is linear, and its two sides share the table."""
    table_rate: float
    dense_rate: float = 3e-4
    field_rate: float = 1e-2


RECIPES: dict[Architecture, Recipe] = {
    "bag": Recipe(Featuriser(rows=65_536, words=True), (128,), table_rate=3e-3),
    "dssm": Recipe(Featuriser(rows=32_768, words=False), (300, 300, 128), table_rate=3e-3),
}


class Tower(nn.Module):
    def __init__(self, table: nn.Parameter, fields: int, layers: nn.ModuleList) -> None:
        super().__init__()
        self.table, self.layers = table, layers
        self.field_weights = nn.Parameter(torch.ones(fields))
        self.bias = nn.Parameter(torch.zeros(table.shape[1])) if layers else None

    def forward(self, bags: Bags) -> Tensor:
        """Unit vectors, [texts, dimensions]; zeros for a text with no features."""
        # The paper feeds in raw counts of titles. Here each field is scaled first, so a long one can't drown the rest.
        pooled = (normalize(bags.pool(self.table), dim=2) * self.field_weights[:, None]).sum(dim=1)
        hidden = pooled if self.bias is None else torch.tanh(pooled + self.bias)
        for layer in self.layers:
            hidden = torch.tanh(layer(hidden))
        return normalize(hidden, dim=1) * pooled.any(dim=1, keepdim=True)

    @torch.no_grad()
    def encode(self, bags: Bags) -> Floats:
        chunks = np.array_split(np.arange(len(bags)), len(bags) // 4096 + 1)
        return np.concatenate([self(bags.take(chunk)).cpu().numpy() for chunk in chunks])


class TwoTowers(nn.Module):
    """Untrained, both towers are one random projection of TF-IDF, so training starts from a fuzzy text match."""

    def __init__(self, architecture: Architecture, alphabet: Alphabet, documents: Bags) -> None:
        super().__init__()
        self.architecture, self.recipe, self.alphabet = architecture, RECIPES[architecture], alphabet
        idf = torch.from_numpy(documents.idf())
        table = nn.Parameter(torch.randn(len(idf), self.recipe.widths[0]) * (0.1 * idf / idf.max())[:, None])
        layers = nn.ModuleList(_rotation(*widths) for widths in pairwise(self.recipe.widths))
        self.query = Tower(table, 1, layers)
        self.document = Tower(copy.deepcopy(table) if layers else table, documents.fields, copy.deepcopy(layers))

    def optimiser(self) -> torch.optim.Optimizer:
        rates = {"table": self.recipe.table_rate, "field_weights": self.recipe.field_rate}
        groups = [
            {"params": [parameter], "lr": rates.get(name.rpartition(".")[2], self.recipe.dense_rate)}
            for name, parameter in self.named_parameters()
        ]
        return torch.optim.Adam(groups, fused=True)


def _rotation(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
