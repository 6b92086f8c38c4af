"""Takes a stage's steps: in step with the other processes, and from where a checkpoint left off."""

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
from dssm_encoder.training.bags import Positions
from dssm_encoder.training.distributed import SINGLE_PROCESS, DistributedContext
from dssm_encoder.training.towers import TwoTowers

SAVE_SECONDS = 30.0
_FIELD_RATE = 1e-2
_SNAPSHOTS = 20


@dataclass(frozen=True)
class Stage:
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
    seed: int = 0
    context: DistributedContext = SINGLE_PROCESS
    checkpoint: Checkpoint = Checkpoint()
    progress: Progress = SILENT

    def random(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.context.rank, step])

    def batches(self, items: int, steps: int) -> Callable[[int], Positions]:
        """For each step, this process's items. Each epoch of `steps` passes over them all, in a new order."""
        orders: dict[int, Positions] = {}
        size = max(items, steps * self.context.size)

        def batch(step: int) -> Positions:
            epoch, part = divmod(step * self.context.size + self.context.rank, parts := steps * self.context.size)
            if epoch not in orders:
                orders.clear()
                orders[epoch] = np.resize(np.random.default_rng([self.seed, items, epoch]).permutation(items), size)
            return orders[epoch][part * size // parts : (part + 1) * size // parts]

        return batch

    def run(self, towers: TwoTowers, stage: Stage) -> None:
        state, file = _State(towers, stage), f"stage-{zlib.crc32(stage.name.encode()):08x}.pt"
        if saved := self.context.once(lambda: self.checkpoint.read(file)):
            state.load(saved)
            self.progress.note(f"{stage.name}: resumed at step {state.done:,} of {stage.steps:,}.")
        due = time.monotonic() + SAVE_SECONDS
        while state.done < stage.steps:
            state.step(self.context)
            if self.context.leads and (time.monotonic() >= due or state.done == stage.steps):
                self.checkpoint.write(file, state.dump)
                due = time.monotonic() + SAVE_SECONDS
            self.progress.advance(stage.name, state.done, stage.steps)
        for tensor, mean in zip(towers.learnt(), state.means, strict=False):
            tensor.copy_(mean)


class _State:
    def __init__(self, towers: TwoTowers, stage: Stage) -> None:
        self.towers, self.stage = towers, stage
        self.dense = [parameter for parameter in towers.parameters() if parameter.requires_grad]
        self.optimiser = torch.optim.Adam(
            {"params": [parameter], "lr": _FIELD_RATE if name.endswith("field_weights") else stage.dense_rate}
            for name, parameter in towers.named_parameters()
        )
        self.done = self.snapshots = 0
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
        self.optimiser.step()
        for table in self.towers.tables():
            table.step(self.stage.table_rate, context)
        self.done += 1
        left, span = self.stage.steps - self.done, self.stage.averaged * self.stage.steps
        if left < span and left % max(1, round(span / _SNAPSHOTS)) == 0:
            self.snapshots += 1
            self.means = self.means or [tensor.clone() for tensor in self.towers.learnt()]
            for mean, tensor in zip(self.means, self.towers.learnt(), strict=True):
                mean.lerp_(tensor, 1 / self.snapshots)

    def dump(self) -> bytes:
        parts = [self.towers.state_dict(), self.optimiser.state_dict(), self.done, self.snapshots, self.means]
        torch.save(parts, buffer := io.BytesIO())
        return buffer.getvalue()

    def load(self, content: bytes) -> None:
        parts: list[Any] = torch.load(io.BytesIO(content), self.towers.learnt()[0].device, weights_only=True)
        towers, optimiser, self.done, self.snapshots, self.means = parts
        self.towers.load_state_dict(towers)
        self.optimiser.load_state_dict(optimiser)
