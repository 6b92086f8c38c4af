"""What the towers learn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

Pair = tuple[str, str]
"""A query's text, and the text of a document that suits it."""


class Pairs(Protocol):
    """Gives training its pairs a slice at a time, since there may be more than memory holds."""

    def __len__(self) -> int: ...

    def read(self, start: int, stop: int) -> list[Pair]:
        """Read a slice of the pairs. All slices come from one order, which is shuffled and never changes."""
        ...


@dataclass(frozen=True)
class Example:
    """Holds one judged query to train on. A document is named by its position among those given to the trainer."""

    query: str
    grades: Mapping[int, float]
    """The relevant documents, each with a grade above 0."""
    bm25: Mapping[int, float]
    """What the engine finds for the query, with its scores."""
    noisy: bool = False
    """The grades are rates of clicks: a low one may be a slip of the hand, and two near ones differ by chance."""
