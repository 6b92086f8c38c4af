"""The towers, in PyTorch."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dssm_encoder.arrays import Floats
from dssm_encoder.formats.manifest import MAX_WORD_LENGTH
from dssm_encoder.text.alphabet import Alphabet
from dssm_encoder.text.word_hashing import WordHashing
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.readers import Convolution, Lstm
from dssm_encoder.training.recipes import Recipe
from dssm_encoder.training.table import Table

_START = 0.02
"""The spread of a rare feature's first numbers."""
_SHORTEST = 1e-12
_LEAST_FIELD_WEIGHT = 0.01
_ENCODING_BATCH = 512


class Body(nn.Module):
    """Holds all of a tower but its field weights: what the two sides can share."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        widths = recipe.widths
        self.table = Table(recipe.featuriser.rows, widths[0])
        self.reader: Convolution | Lstm | None = None
        if recipe.architecture == "cdssm":
            self.reader = Convolution(widths[0], widths[1])
        elif recipe.architecture == "lstm":
            self.reader = Lstm(widths[0], widths[1])
        self.bias = nn.Parameter(torch.zeros(widths[0])) if recipe.architecture == "dssm" else None
        layer_widths = widths[1:] if recipe.reads_words else widths
        self.layers = nn.ModuleList(_rotation(inputs, outputs) for inputs, outputs in pairwise(layer_widths))


class Tower(nn.Module):
    """Turns the texts of one side, queries or documents, into vectors."""

    def __init__(self, body: Body, fields: int) -> None:
        super().__init__()
        self.body = body
        self.field_weights = nn.Parameter(torch.ones(fields))

    def forward(self, bags: Bags) -> Tensor:
        """Embed a batch. Returns unit vectors, [texts, dimensions], with zeros for a text that has no features."""
        fields = self._pool_fields(bags)
        # The papers feed in titles alone. Here each field is scaled first, so that a long one can't drown the rest.
        lengths = torch.linalg.vector_norm(fields, dim=2).clamp(min=_SHORTEST)
        pooled: Tensor = (fields * (self.field_weights / lengths)[:, :, None]).sum(dim=1)
        hidden = pooled if self.body.bias is None else torch.tanh(pooled + self.body.bias)
        for layer in self.body.layers:
            hidden = torch.tanh(layer(hidden))
        has_features = pooled.any(dim=1, keepdim=True)
        return normalize(hidden.float(), dim=1) * has_features

    @torch.no_grad()
    def encode(self, bags: Bags) -> Floats:
        """Embed any number of texts, with no gradients. Returns [texts, dimensions], as a NumPy array."""
        batches = np.array_split(np.arange(len(bags)), len(bags) // _ENCODING_BATCH + 1)
        return np.concatenate([self(bags.take(batch)).cpu().numpy() for batch in batches])

    def keep_fields_positive(self) -> None:
        """Stop a field's weight from crossing 0, which would turn its vectors round.

        A lone field's weight changes no unit vector, so its gradient is rounding error, and Adam follows even that.
        """
        if self.field_weights.requires_grad:
            self.field_weights.data.clamp_(min=_LEAST_FIELD_WEIGHT)

    def _pool_fields(self, bags: Bags) -> Tensor:
        """[texts, fields, width]."""
        pooled: Tensor = self.body.table(bags.counts)
        if self.body.reader:
            excess = (pooled.norm(dim=1, keepdim=True) / MAX_WORD_LENGTH).clamp(min=1)
            words = pooled / excess
            words_per_field = torch.from_numpy(bags.lengths.ravel()).to(words.device)
            pooled = self.body.reader(words, words_per_field)
        return pooled.view(*bags.lengths.shape, -1)


class TwoTowers(nn.Module):
    """Holds a model under training: a query tower and a document tower, which start out sharing one body."""

    def __init__(self, recipe: Recipe, alphabet: Alphabet, fields: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.hashing = WordHashing(recipe.featuriser, alphabet)
        body = Body(recipe)
        self.query = Tower(body, 1)
        self.document = Tower(body, fields)
        self.query.field_weights.requires_grad_(False)  # Its one field has nothing to be weighed against.

    def query_bags(self, queries: Iterable[str]) -> Bags:
        """Turn query texts into the query tower's input."""
        return Bags.of(([query] for query in queries), 1, self.hashing, by_word=self.recipe.reads_words)

    def document_bags(self, documents: Iterable[Sequence[str]]) -> Bags:
        """Turn the text of each field of each document into the document tower's input."""
        return Bags.of(documents, len(self.document.field_weights), self.hashing, by_word=self.recipe.reads_words)

    def start_as_tf_idf(self, documents: Bags) -> None:
        """Make the table a random projection of TF-IDF, so that training starts from a fuzzy text match."""
        smoothed_frequencies = 1 / len(documents) + np.minimum(documents.frequencies(), 1)
        idf = torch.from_numpy(np.log1p(1 / smoothed_frequencies))
        spreads = _START * idf / idf.max()
        table = self.document.body.table.weight
        table.copy_(torch.randn(table.shape) * spreads[:, None])

    def untie(self) -> None:
        """Give the query tower its own copy of the body, if the two still share one."""
        if self.query.body is self.document.body:
            self.query.body = copy.deepcopy(self.document.body)

    def freeze_documents(self) -> None:
        """Keep the document tower as it is, so that only the query tower learns."""
        self.untie()
        self.document.requires_grad_(False)
        self.document.body.table.frozen = True

    def tables(self) -> list[Table]:
        """List the tables that learn."""
        return [module for module in self.modules() if isinstance(module, Table) and not module.frozen]

    @contextlib.contextmanager
    def learning_as_after(self, squares: Tensor) -> Iterator[None]:
        """Run a block with the tables' rows learning as if these had been their squared gradients so far."""
        own_squares = [table.squares.clone() for table in self.tables()]
        for table in self.tables():
            table.squares.copy_(squares)
        yield
        for table, own in zip(self.tables(), own_squares, strict=True):
            table.squares.copy_(own)

    def learnt(self) -> list[Tensor]:
        """List each tensor that training changes, once."""
        tables = [table.weight for table in self.tables()]
        dense = [parameter.data for parameter in self.parameters() if parameter.requires_grad]
        return tables + dense


def _rotation(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    weight = nn.init.orthogonal_(layer.weight).data
    weight -= weight.mean(dim=1, keepdim=True)  # A max-pool's outputs are all positive. That alone is no likeness.
    nn.init.zeros_(layer.bias)
    return layer
