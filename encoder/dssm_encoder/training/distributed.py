"""Where training runs: on which device and, under torchrun, as which of several processes."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from dssm_encoder.encoder import Device
from dssm_encoder.errors import DssmError, InvalidInput, Unsupported

_Value = TypeVar("_Value")
_TIMEOUT = timedelta(hours=6)
"""The others wait while the leader searches the index."""


@dataclass(frozen=True)
class _Failure:
    """An error on its way between processes. One whose constructor takes more than a message would not unpickle."""

    kind: type[DssmError]
    message: str
    attributes: dict[str, Any]

    def as_error(self) -> DssmError:
        error = self.kind.__new__(self.kind, self.message)
        vars(error).update(self.attributes)
        return error


@dataclass(frozen=True)
class DistributedContext:
    """Gives a process its device and its place among the processes that train together, and lets them share values."""

    device: torch.device
    rank: int = 0
    world_size: int = 1
    """How many processes there are."""

    @property
    def is_leader(self) -> bool:
        """Whether this is the first process, which does the work that must be done only once."""
        return self.rank == 0

    def mixed_precision(self) -> contextlib.AbstractContextManager[Any]:
        """Run a block in bfloat16, on CUDA. Older GPUs, and the CPU, keep float32.

        bfloat16 has float32's range, so the loss needs no scaling.
        """
        enabled = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    def sum(self, tensor: Tensor) -> Tensor:
        """Sum a tensor over the processes, in place, and return it."""
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gather(self, value: _Value) -> list[_Value]:
        """Collect each process's value, in order of rank."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def run_on_leader(self, work: Callable[[], _Value]) -> _Value:
        """Have the leader do the work, and give every process its result or its `DssmError`."""
        if self.world_size == 1:
            return work()
        outcome: Any = None
        if self.is_leader:
            try:
                outcome = work()
            except DssmError as error:
                outcome = _Failure(type(error), str(error), vars(error))
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, _Failure):
            raise outcome.as_error()
        result: _Value = outcome
        return result


SINGLE_PROCESS = DistributedContext(torch.device("cpu"))


@contextlib.contextmanager
def joined(device: Device | None) -> Iterator[DistributedContext]:
    """Take a device and, under torchrun, join the other processes, for the length of a block.

    With no `device`, it takes CUDA where there is one. Raises `Unsupported` if CUDA is asked for and there is no GPU,
    and `InvalidInput` if there are more processes than GPUs.
    """
    chosen = _take_device(device)
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(chosen)
        return
    backend = "nccl" if chosen.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_TIMEOUT)
    try:
        yield DistributedContext(chosen, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _take_device(device: Device | None) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise Unsupported('CUDA was asked for, but PyTorch finds no GPU. Check nvidia-smi, or give `device="cpu"`.')
    if device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    gpus = torch.cuda.device_count()
    if local_rank >= gpus:
        raise InvalidInput(f"This machine has {gpus} GPUs. Have torchrun start at most {gpus} processes on it.")
    gpu = torch.device("cuda", local_rank)
    torch.cuda.set_device(gpu)
    return gpu
