"""The towers, in PyTorch."""

import copy
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dssm_encoder.formats.manifest import MAX_WORD_LENGTH
from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.alphabet import Alphabet
from dssm_encoder.text.word_hashing import WordHashing
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.readers import Convolution, Lstm
from dssm_encoder.training.recipes import Recipe
from dssm_encoder.training.table import Table

_START = 0.02
"""The spread of a rare feature's first numbers."""


class Body(nn.Module):
    """All of a tower but its field weights: what the two sides can share."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        widths = recipe.widths
        self.table = Table(recipe.featuriser.rows, widths[0])
        self.reader: Convolution | Lstm | None = None
        if recipe.reads_words:
            self.reader = (Convolution if recipe.architecture == "cdssm" else Lstm)(*widths[:2])
        self.bias = nn.Parameter(torch.zeros(widths[0])) if recipe.architecture == "dssm" else None
        self.layers = nn.ModuleList(_rotation(*pair) for pair in pairwise(widths[recipe.reads_words :]))


class Tower(nn.Module):
    def __init__(self, body: Body, fields: int) -> None:
        super().__init__()
        self.body = body
        self.field_weights = nn.Parameter(torch.ones(fields))

    def forward(self, bags: Bags) -> Tensor:
        """Unit vectors, [texts, dimensions]; zeros for a text with no features."""
        body, fields = self.body, self.body.table(bags.counts)
        if body.reader:
            words = fields / (fields.norm(dim=1, keepdim=True) / MAX_WORD_LENGTH).clamp(min=1)
            fields = body.reader(words, torch.from_numpy(bags.lengths.ravel()).to(fields.device))
        # The papers feed in titles alone. Here each field is scaled first, so that a long one can't drown the rest.
        pooled = (normalize(fields.view(*bags.lengths.shape, -1), dim=2) * self.field_weights[:, None]).sum(dim=1)
        hidden = pooled if body.bias is None else torch.tanh(pooled + body.bias)
        for layer in body.layers:
            hidden = torch.tanh(layer(hidden))
        return normalize(hidden.float(), dim=1) * pooled.any(dim=1, keepdim=True)

    @torch.no_grad()
    def encode(self, bags: Bags) -> Floats:
        chunks = np.array_split(np.arange(len(bags)), len(bags) // 512 + 1)
        return np.concatenate([self(bags.take(chunk)).cpu().numpy() for chunk in chunks])


class TwoTowers(nn.Module):
    def __init__(self, recipe: Recipe, alphabet: Alphabet, fields: int) -> None:
        super().__init__()
        self.recipe, self.hashing = recipe, WordHashing(recipe.featuriser, alphabet)
        body = Body(recipe)
        self.query, self.document = Tower(body, 1), Tower(body, fields)
        self.query.field_weights.requires_grad_(False)  # Its one field has nothing to be weighed against.

    def query_bags(self, queries: Iterable[str]) -> Bags:
        return Bags.of(([query] for query in queries), 1, self.hashing, by_word=self.recipe.reads_words)

    def document_bags(self, documents: Iterable[Sequence[str]]) -> Bags:
        return Bags.of(documents, len(self.document.field_weights), self.hashing, by_word=self.recipe.reads_words)

    def start_as_tf_idf(self, documents: Bags) -> None:
        """Make the table a random projection of TF-IDF, so that training starts from a fuzzy text match."""
        idf = torch.from_numpy(np.log1p(1 / (1 / len(documents) + np.minimum(documents.frequencies(), 1))))
        table = self.document.body.table.weight
        table.copy_(torch.randn(table.shape) * (_START * idf / idf.max())[:, None])

    def untie(self) -> None:
        if self.query.body is self.document.body:
            self.query.body = copy.deepcopy(self.document.body)

    def freeze_documents(self) -> None:
        self.untie()
        self.document.requires_grad_(False)
        self.document.body.table.frozen = True

    def tables(self) -> list[Table]:
        """Those that learn."""
        return [module for module in self.modules() if isinstance(module, Table) and not module.frozen]

    def learnt(self) -> list[Tensor]:
        """Each tensor that training changes, once."""
        return [table.weight for table in self.tables()] + [p.data for p in self.parameters() if p.requires_grad]


def _rotation(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    weight = nn.init.orthogonal_(layer.weight).data
    weight -= weight.mean(dim=1, keepdim=True)  # A max-pool's outputs are all positive. That alone is no likeness.
    nn.init.zeros_(layer.bias)
    return layer
