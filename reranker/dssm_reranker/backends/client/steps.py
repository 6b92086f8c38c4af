"""What reranking asks of whoever runs it, with no I/O of its own.

It is written as generators. They yield a `Lookup` and are given its hits, or yield a function that may block and are
given its result. If either fails, the error is raised where they yielded.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from dssm_reranker.cluster.connection import Json


class Lookup(NamedTuple):
    """A search of the same indexes as the team's own, by the same user."""

    body: Json
    skips_pipeline: bool = False
    """Whether it must pass the team's search pipeline by, which may change what a hit shows."""


_Result = TypeVar("_Result")
Steps = Generator[Lookup | Callable[[], Any], Any, _Result]
