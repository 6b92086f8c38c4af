"""Fits a pair of towers: to a teacher first, then to judged queries or to pairs of texts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dssm_encoder.text.alphabet import current_alphabet
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.example import Example, Pair, Pairs
from dssm_encoder.training.loop import Loop, Stage
from dssm_encoder.training.loss import pair_loss
from dssm_encoder.training.recipes import Loss, Recipe
from dssm_encoder.training.sampler import Sampler
from dssm_encoder.training.towers import Tower, TwoTowers

BATCH = 64
PAIR_BATCH = 512
MIN_STEPS = 40
"""Fewer would learn nothing, so few queries are passed over more often."""
_ENOUGH_QUERIES = 13_000
"""A recipe's epochs suit about this many. Fewer need as many steps, and so more passes."""
_MOST_EXTRA_PASSES = 4
_TABLE_RATE = 0.014
_DENSE_RATE = 3e-4
_AVERAGED = 0.7
_FOLLOWED = 0.99
"""The share of a step's squared gradient that is passed on to the document tower."""


def untrained(recipe: Recipe, documents: Sequence[Sequence[str]], seed: int) -> TwoTowers:
    """Make new towers, which start as a fuzzy text match. `documents` holds the text of each field of each document."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        towers = TwoTowers(recipe, current_alphabet(), len(documents[0]))
        towers.start_as_tf_idf(towers.document_bags(documents))
    return towers


@dataclass(frozen=True)
class FineTuning:
    """Keeps the towers' weights from before the labels and from after, so that any share of the change can be kept.

    Between the two, a model knows less and presumes less.
    """

    towers: TwoTowers
    before: Sequence[Tensor]
    after: Sequence[Tensor]

    @classmethod
    def run(
        cls, towers: TwoTowers, documents: Bags, stage: Stage, loop: Loop, head_start: Sequence[Tensor] = ()
    ) -> Self:
        """Train the towers, in place, through a stage that learns from labels.

        `head_start` is what `undo` took from these towers. It is put back first, and counts as learnt from the labels.
        """
        if not towers.recipe.tied:
            towers.untie()
        before = [tensor.clone() for tensor in towers.learnt()]
        for tensor, change in zip(towers.learnt(), head_start, strict=False):
            tensor.add_(change)
        # A feature that many documents share starts as if it had learnt much already. So labels teach the rare ones,
        # and what holds for every document, new ones too, stays as it was.
        first_squares = torch.from_numpy(documents.frequencies() * min(len(documents), 10_000) / 10)
        with towers.learning_as_after(first_squares):
            loop.run(towers, stage)
        after = [tensor.clone() for tensor in towers.learnt()]
        return cls(towers, before, after)

    @classmethod
    def unchanged(cls, towers: TwoTowers) -> Self:
        """Describe towers that had no labels to learn from, so that every share leaves them the same."""
        return cls(towers, (), ())

    def keep(self, share: float) -> None:
        """Leave the towers with this share of what the labels taught."""
        for tensor, before, after in zip(self.towers.learnt(), self.before, self.after, strict=False):
            torch.lerp(before, after, share, out=tensor)

    def undo(self) -> list[Tensor]:
        """Leave the towers as they were before the labels. Returns how the labels had changed each tensor."""
        self.keep(0)
        return [after - before for before, after in zip(self.before, self.after, strict=True)]


def default_epochs(recipe: Recipe, queries: int) -> int:
    """Choose how many passes to make over this many judged queries."""
    shortfall = min(max(_ENOUGH_QUERIES / queries, 1), _MOST_EXTRA_PASSES)
    return round(recipe.epochs * shortfall)


def fit_examples(
    towers: TwoTowers,
    documents: Bags,
    examples: Sequence[Example],
    loop: Loop,
    *,
    epochs: int,
    loss: Loss = "softmax",
    name: str = "Training",
    head_start: Sequence[Tensor] = (),
) -> FineTuning:
    """Fine-tune the towers, in place, on judged queries. Progress calls the stage `name`.

    The examples name documents by their positions in `documents`. `FineTuning.run` explains `head_start`.
    """
    queries = towers.query_bags(example.query for example in examples)
    steps_per_epoch = math.ceil(len(examples) / (BATCH * loop.context.world_size))
    batches = loop.batches(len(examples), steps_per_epoch)
    sampler = Sampler(examples, len(documents))

    def batch_loss(step: int) -> Tensor:
        positions = batches(step)
        batch = sampler.draw(positions, towers.recipe.negatives, loop.random(step))
        query_vectors = towers.query(queries.take(positions))
        loss_of_cosines = batch.softmax_loss if loss == "softmax" else batch.bayes_risk
        return _focused(loss_of_cosines, query_vectors, towers.document, documents.take(batch.documents))

    stage = fine_tuning_stage(name, epochs * steps_per_epoch, batch_loss)
    return FineTuning.run(towers, documents, stage, loop, head_start)


def fit_pairs(towers: TwoTowers, sample: Bags, pairs: Pairs, loop: Loop, *, epochs: int) -> int:
    """Fine-tune the towers, in place, on pairs of texts. Returns how many pairs were read in all.

    It holds one batch of `pairs` at a time. `sample` is some of their documents.
    """
    context = loop.context
    empty_fields = [""] * (len(towers.document.field_weights) - 1)
    batch_size = min(len(pairs), PAIR_BATCH)
    steps_per_epoch = math.ceil(len(pairs) / (batch_size * context.world_size))

    def batch_loss(step: int) -> Tensor:
        epoch, step_in_epoch = divmod(step, steps_per_epoch)
        # Each epoch cuts the one order at other places.
        shift = int(np.random.default_rng([loop.seed, epoch]).integers(len(pairs)))
        batch_number = step_in_epoch * context.world_size + context.rank
        start = (shift + batch_number * batch_size) % len(pairs)
        batch = _read_wrapping(pairs, start, batch_size)
        query_vectors = towers.query(towers.query_bags(query for query, _ in batch))
        document_vectors = towers.document(towers.document_bags([text, *empty_fields] for _, text in batch))
        return pair_loss(query_vectors @ document_vectors.T, batch)

    stage = fine_tuning_stage("Training", epochs * steps_per_epoch, batch_loss)
    FineTuning.run(towers, sample, stage, loop)
    return stage.steps * batch_size * context.world_size


def _focused(loss: Callable[[Tensor], Tensor], query_vectors: Tensor, tower: Tower, documents: Bags) -> Tensor:
    """Something with the gradient of `loss`, but for the documents that it hardly pulls on.

    Those are most of a batch: negatives that are beaten already. They are encoded, and then cost nothing more.
    """
    with torch.no_grad():
        document_vectors: Tensor = tower(documents)
    cosines = (query_vectors.detach() @ document_vectors.T).float().requires_grad_()
    [slopes] = torch.autograd.grad(loss(cosines), cosines)
    query_gradients = slopes @ document_vectors
    document_gradients = slopes.T @ query_vectors.detach()

    squares, strongest_first = document_gradients.float().square().sum(dim=1).sort(descending=True, stable=True)
    enough = int(torch.searchsorted(squares.cumsum(dim=0), _FOLLOWED * squares.sum())) + 1
    pulled = strongest_first[:enough]
    pulled_vectors: Tensor = tower(documents.take(pulled.cpu().numpy()))
    return (query_vectors * query_gradients).sum() + (pulled_vectors * document_gradients[pulled]).sum()


def fine_tuning_stage(name: str, steps: int, loss: Callable[[int], Tensor]) -> Stage:
    """Make a stage with the learning rates that suit labels."""
    return Stage(name, max(steps, MIN_STEPS), loss, _TABLE_RATE, _DENSE_RATE, _AVERAGED)


def _read_wrapping(pairs: Pairs, start: int, size: int) -> list[Pair]:
    """`size` pairs from `start`. After the last pair comes the first."""
    batch = pairs.read(start, min(start + size, len(pairs)))
    if len(batch) < size:
        batch += pairs.read(0, size - len(batch))
    return batch
