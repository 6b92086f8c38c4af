"""Result lists, as a page shows them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shown:
    """A hit, as the page lists it."""

    id: str
    title: str
    grade: float | None = None
    """None if it is unjudged."""
    stands_out: bool = False


@dataclass(frozen=True)
class Example:
    """One query's top hits, as users get them under each ranking."""

    query_text: str
    searches: float
    lists: dict[str, list[Shown]]
    """By the heading of each."""
    context: str | None = None
