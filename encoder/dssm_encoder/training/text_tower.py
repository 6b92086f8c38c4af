"""One tower for texts, to train on any loss."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from dssm_encoder.arrays import Floats
from dssm_encoder.errors import InvalidInput
from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.training.bags import Positions
from dssm_encoder.training.loop import Loop
from dssm_encoder.training.recipes import RECIPES
from dssm_encoder.training.trainer import BATCH, fine_tuning_stage, untrained


class TextTower:
    """Turns texts into unit vectors, and learns from a loss of your own. It lives in memory, and makes no bundle."""

    def __init__(self, texts: Iterable[str], architecture: Architecture = "bag", *, seed: int = 0) -> None:
        """Start as a fuzzy text match, in which the features that are rare in `texts` count most."""
        documents = [[text] for text in texts]
        if not documents:
            raise InvalidInput("A tower needs at least one text to start from.")
        if architecture not in RECIPES:
            raise InvalidInput(f"`architecture` can't be {architecture!r}. Give one of: {', '.join(RECIPES)}.")
        self._towers = untrained(RECIPES[architecture], documents, seed)
        self._loop = Loop(seed)
        self.dimensions = self._towers.recipe.widths[-1]

    def __call__(self, texts: Iterable[str]) -> Tensor:
        """Embed a batch, inside a loss. Returns [texts, dimensions]."""
        vectors: Tensor = self._towers.query(self._towers.query_bags(texts))
        return vectors

    def encode(self, texts: Iterable[str]) -> Floats:
        """Embed any number of texts, with no gradients. Returns [texts, dimensions], as a NumPy array."""
        return self._towers.query.encode(self._towers.query_bags(texts))

    def fit(
        self, loss: Callable[[Positions], Tensor], examples: int, *, epochs: int, beside: Sequence[nn.Module] = ()
    ) -> None:
        """Train on that many `examples`. `loss` takes the positions of a batch of them, and returns their summed loss.

        The modules `beside` the tower, such as a tower for images, are trained with it.
        """
        if examples < 1 or epochs < 1:
            raise InvalidInput("There must be at least 1 example, and at least 1 epoch.")
        steps_per_epoch = math.ceil(examples / BATCH)
        batches = self._loop.batches(examples, steps_per_epoch)
        stage = fine_tuning_stage("Training", epochs * steps_per_epoch, lambda step: loss(batches(step)))
        self._towers.add_module("beside", nn.ModuleList(beside))
        with self._towers.learning_as_after(torch.zeros(())):  # An earlier fit must not shrink this one's steps.
            self._loop.run(self._towers, stage)
