"""Takes a stage's steps: in step with the other processes, and from where a checkpoint left off."""

import functools
import io
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.training.adam import Adam
from dssm_encoder.training.bags import Positions
from dssm_encoder.training.distributed import SINGLE_PROCESS, DistributedContext
from dssm_encoder.training.towers import TwoTowers

SAVE_SECONDS = 30.0
_FIELD_RATE = 1e-2
_SNAPSHOTS = 20


@dataclass(frozen=True)
class Stage:
    """Describes one stretch of training: its loss, its length and its learning rates."""

    name: str
    """What progress calls it. No two stages of a run have the same."""
    steps: int
    loss: Callable[[int], Tensor]
    """This process's summed loss at a step. It depends on nothing but the step and the towers."""
    table_rate: float
    dense_rate: float
    averaged: float = 0
    """The share of the steps, at the end, over which the weights are averaged."""


@dataclass(frozen=True)
class Loop:
    """Runs the stages of one training, with its seed, its processes and its checkpoint."""

    seed: int = 0
    context: DistributedContext = SINGLE_PROCESS
    checkpoint: Checkpoint = Checkpoint()
    progress: Progress = SILENT

    def random(self, step: int) -> np.random.Generator:
        """Make this process's random generator for a step. A resumed run gets the same one."""
        return np.random.default_rng([self.seed, self.context.rank, step])

    def batches(self, items: int, steps: int) -> Callable[[int], Positions]:
        """Make a function that gives this process's items for each step.

        Each epoch of `steps` passes over all the items, in a new order.
        """
        world_size = self.context.world_size
        batches_per_epoch = steps * world_size
        epoch_size = max(items, batches_per_epoch)  # Too few items are repeated, so that no batch is empty.

        @functools.lru_cache(maxsize=1)
        def order(epoch: int) -> Positions:
            shuffled = np.random.default_rng([self.seed, items, epoch]).permutation(items)
            return np.resize(shuffled, epoch_size)

        def batch(step: int) -> Positions:
            epoch, number = divmod(step * world_size + self.context.rank, batches_per_epoch)
            start = number * epoch_size // batches_per_epoch
            stop = (number + 1) * epoch_size // batches_per_epoch
            return order(epoch)[start:stop]

        return batch

    def run(self, towers: TwoTowers, stage: Stage) -> None:
        """Train the towers through a stage, in place. It resumes from the checkpoint, if that has the stage."""
        state = _State(towers, stage)
        file = f"stage-{zlib.crc32(stage.name.encode()):08x}.pt"
        saved = self.context.run_on_leader(lambda: self.checkpoint.read(file))
        if saved:
            state.load(saved)
            self.progress.note(f"{stage.name}: resumed at step {state.done:,} of {stage.steps:,}.")
        next_save = time.monotonic() + SAVE_SECONDS
        while state.done < stage.steps:
            state.step(self.context)
            save_is_due = time.monotonic() >= next_save or state.done == stage.steps
            if save_is_due and self.context.is_leader:
                self.checkpoint.write(file, state.dump)
                next_save = time.monotonic() + SAVE_SECONDS
            self.progress.advance(stage.name, state.done, stage.steps)
        state.adopt_means()


class _State:
    """All that a stage changes as it goes, and so all that its checkpoint holds."""

    def __init__(self, towers: TwoTowers, stage: Stage) -> None:
        self.towers = towers
        self.stage = stage
        learning = {name: parameter for name, parameter in towers.named_parameters() if parameter.requires_grad}
        self.dense = list(learning.values())
        rates = [_FIELD_RATE if name.endswith("field_weights") else stage.dense_rate for name in learning]
        self.optimiser = Adam(self.dense, rates)
        self.done = 0
        self.snapshots = 0
        self.means: list[Tensor] = []

    def step(self, context: DistributedContext) -> None:
        gradients = [torch.zeros_like(parameter) for parameter in self.dense]
        for parameter, gradient in zip(self.dense, gradients, strict=True):
            parameter.grad = gradient  # Every process must have every gradient to sum.
        with context.mixed_precision():
            loss = self.stage.loss(self.done)
        torch.autograd.backward(loss)
        for gradient in gradients:
            context.sum(gradient)
        self.optimiser.step(gradients)
        self.towers.document.keep_fields_positive()
        for table in self.towers.tables():
            table.step(self.stage.table_rate, context)
        self.done += 1
        if self._snapshot_is_due():
            self._add_snapshot_to_means()

    def adopt_means(self) -> None:
        """Replace the weights with their averages, if the stage took any."""
        for tensor, mean in zip(self.towers.learnt(), self.means, strict=False):
            tensor.copy_(mean)

    def dump(self) -> bytes:
        parts = [self.towers.state_dict(), self.optimiser.state, self.done, self.snapshots, self.means]
        buffer = io.BytesIO()
        torch.save(parts, buffer)
        return buffer.getvalue()

    def load(self, content: bytes) -> None:
        device = self.towers.learnt()[0].device
        parts: list[Any] = torch.load(io.BytesIO(content), device, weights_only=True)
        towers, self.optimiser.state, self.done, self.snapshots, self.means = parts
        self.towers.load_state_dict(towers)

    def _snapshot_is_due(self) -> bool:
        steps_left = self.stage.steps - self.done
        averaged_steps = self.stage.averaged * self.stage.steps
        interval = max(1, round(averaged_steps / _SNAPSHOTS))
        return steps_left < averaged_steps and steps_left % interval == 0

    def _add_snapshot_to_means(self) -> None:
        self.snapshots += 1
        if not self.means:
            self.means = [tensor.clone() for tensor in self.towers.learnt()]
        for mean, tensor in zip(self.means, self.towers.learnt(), strict=True):
            mean.lerp_(tensor, 1 / self.snapshots)
