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
from dssm_encoder.errors import DssmError

_Value = TypeVar("_Value")
_PATIENCE = timedelta(hours=6)
"""The others wait while the leader searches the index."""


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def mixed_precision(self) -> contextlib.AbstractContextManager[Any]:
        """On CUDA, bfloat16: it has float32's range, so the loss needs no scaling. Older GPUs keep float32."""
        enabled = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    def sum(self, tensor: Tensor) -> Tensor:
        """Over the processes, in place."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gather(self, value: _Value) -> list[_Value]:
        """Each process's value, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def once(self, work: Callable[[], _Value]) -> _Value:
        """The leader does the work, and all get its result or its error."""
        try:
            outcome: Any = work() if self.leads else None
        except DssmError as error:
            outcome = DssmError(str(error)) if self.size > 1 else error  # A subclass may not unpickle.
        if isinstance(outcome := self.gather(outcome)[0], DssmError):
            raise outcome
        result: _Value = outcome
        return result


SINGLE_PROCESS = DistributedContext(torch.device("cpu"))


@contextlib.contextmanager
def joined(device: Device | None) -> Iterator[DistributedContext]:
    """With no `device`, CUDA where there is one."""
    if device == "cuda" and not torch.cuda.is_available():
        raise DssmError("CUDA was asked for, but PyTorch finds no GPU. Check nvidia-smi, or give --device cpu.")
    chosen = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        if (number := int(os.environ.get("LOCAL_RANK", 0))) >= (gpus := torch.cuda.device_count()):
            raise DssmError(f"This machine has {gpus} GPUs. Give torchrun --nproc-per-node {gpus}.")
        torch.cuda.set_device(chosen := torch.device("cuda", number))
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(chosen)
        return
    distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield DistributedContext(chosen, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
