"""Fits a pair of towers: to a teacher first, then to judged queries or to pairs of texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dssm_encoder.text.alphabet import current_alphabet
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.example import Example, Pairs
from dssm_encoder.training.loop import Loop, Stage
from dssm_encoder.training.loss import TrainingBatch, pair_loss
from dssm_encoder.training.recipes import Loss, Recipe
from dssm_encoder.training.towers import TwoTowers

BATCH = 64
PAIR_BATCH = 512
MIN_STEPS = 40
"""Fewer would learn nothing, so few queries are passed over more often."""
_TABLE_RATE, _DENSE_RATE = 0.014, 3e-4
_AVERAGED = 0.7


def untrained(recipe: Recipe, documents: Sequence[Sequence[str]], seed: int) -> TwoTowers:
    """`documents` holds the text of each field of each document."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        towers = TwoTowers(recipe, current_alphabet(), len(documents[0]))
        towers.start_as_tf_idf(towers.document_bags(documents))
    return towers


@dataclass(frozen=True)
class FineTuning:
    """The weights from before the labels and from after. Between the two, a model knows less and presumes less."""

    towers: TwoTowers
    before: Sequence[Tensor]
    after: Sequence[Tensor]

    @classmethod
    def run(cls, towers: TwoTowers, documents: Bags, stage: Stage, loop: Loop) -> Self:
        if not towers.recipe.tied:
            towers.untie()
        # A feature that many documents share starts as if it had learnt much already. So labels teach the rare ones,
        # and what holds for every document, new ones too, stays as it was.
        for table in towers.tables():
            table.squares.copy_(torch.from_numpy(documents.frequencies() * min(len(documents), 10_000) / 10))
        before = [tensor.clone() for tensor in towers.learnt()]
        loop.run(towers, stage)
        return cls(towers, before, [tensor.clone() for tensor in towers.learnt()])

    @classmethod
    def unchanged(cls, towers: TwoTowers) -> Self:
        return cls(towers, towers.learnt(), towers.learnt())

    def keep(self, share: float) -> None:
        """Leave the towers with this share of what the labels taught."""
        for tensor, before, after in zip(self.towers.learnt(), self.before, self.after, strict=True):
            torch.lerp(before, after, share, out=tensor)


def fit_examples(
    towers: TwoTowers,
    documents: Bags,
    examples: Sequence[Example],
    loop: Loop,
    *,
    epochs: int,
    loss: Loss = "softmax",
    name: str = "Training",
) -> FineTuning:
    queries = towers.query_bags(example.query for example in examples)
    steps = math.ceil(len(examples) / (BATCH * loop.context.size))
    batches = loop.batches(len(examples), steps)

    def batch_loss(step: int) -> Tensor:
        batch = batches(step)
        contest = TrainingBatch.draw([examples[at] for at in batch], towers.recipe.negatives, loop.random(step))
        cosines = towers.query(queries.take(batch)) @ towers.document(documents.take(contest.documents)).T
        return contest.softmax_loss(cosines) if loss == "softmax" else contest.bayes_risk(cosines)

    stage = Stage(name, max(epochs * steps, MIN_STEPS), batch_loss, _TABLE_RATE, _DENSE_RATE, _AVERAGED)
    return FineTuning.run(towers, documents, stage, loop)


def fit_pairs(towers: TwoTowers, sample: Bags, pairs: Pairs, loop: Loop, *, epochs: int) -> int:
    """Holds one batch of `pairs` at a time. `sample` is some of their documents. Returns how many were read in all."""
    others = [""] * (len(towers.document.field_weights) - 1)
    size = min(len(pairs), PAIR_BATCH)
    steps = math.ceil(len(pairs) / (size * loop.context.size))

    def batch_loss(step: int) -> Tensor:
        # Each epoch cuts the one order at other places.
        shift = np.random.default_rng([loop.seed, step // steps]).integers(len(pairs))
        start = int(shift + (step % steps * loop.context.size + loop.context.rank) * size) % len(pairs)
        batch = pairs.read(start, min(start + size, len(pairs)))
        batch += pairs.read(0, size - len(batch)) if len(batch) < size else []
        queries = towers.query(towers.query_bags(query for query, _ in batch))
        return pair_loss(queries @ towers.document(towers.document_bags([text, *others] for _, text in batch)).T, batch)

    stage = Stage("Training", max(epochs * steps, MIN_STEPS), batch_loss, _TABLE_RATE, _DENSE_RATE, _AVERAGED)
    FineTuning.run(towers, sample, stage, loop)
    return stage.steps * size * loop.context.size
