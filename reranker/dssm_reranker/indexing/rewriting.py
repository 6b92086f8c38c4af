"""What a backfill asks of whatever rewrites documents: the engine with the plugin, or Python without it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Json, reason


@dataclass(frozen=True)
class Pace:
    slices: int
    rate: float | None
    """Documents a second, over all slices."""

    @property
    def slice_rate(self) -> float | None:
        return self.rate and self.rate / self.slices

    def batch(self, most: int) -> int:
        """Pauses come between batches, so small ones keep a low rate even."""
        return min(most, max(1, int(self.slice_rate))) if self.slice_rate else most


@dataclass
class Outcome:
    matched: int = 0
    written: int = 0
    conflicts: int = 0
    """Documents that the application changed or deleted first. They were left as it made them."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why the engine refused each of these ids, as it would again."""
    setback: str | None = None
    """A reason for stopping early that may pass: a lost node, a full queue."""

    def add_failure(self, id: str | None, status: int | None, cause: Json) -> None:
        """Raises if no other write can succeed either."""
        if cause.get("type") == "cluster_block_exception":
            raise DssmError(f"The index takes no writes: {reason(cause)} Lift the block, and run this again.")
        if status == 403:
            raise DssmError(f"{reason(cause)}. docs/operations.md lists each command's privileges.")
        if id is not None and status == 400:
            self.refused[id] = reason(cause)
        else:
            self.setback = reason(cause)


class Rewriter(Protocol):
    """Each document is written back only if it hasn't changed since it was read, so no edit or delete is undone."""

    def count(self) -> int:
        """The documents that need writing."""

    def rewrite(self, pace: Pace, leaving: Collection[str], on_progress: Callable[[int, int], None]) -> Outcome:
        """One pass over the index, `leaving` some ids alone."""
