"""Sends the lookups that reranking asks for, in the same way as the caller's own search goes."""

from typing import Any, TypeVar

from dssm_reranker.backends.client.scoring import Caller
from dssm_reranker.backends.client.steps import Lookup, Steps
from dssm_reranker.cluster.connection import cause_of
from dssm_reranker.errors import Unavailable
from dssm_reranker.serving.search_request import Part, SearchRequest, failures, hits_of

_Result = TypeVar("_Result")


def looked_up(steps: Steps[_Result], search: SearchRequest, caller: Caller) -> Part[_Result]:
    """Runs steps to their end. Raises `Unavailable` if a lookup fails on any shard."""
    result: Any = None
    while True:
        try:
            step = steps.send(result)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if not isinstance(step, Lookup):
            result = yield step
            continue
        answer = yield search.for_lookup(step, caller)
        if failures(answer):
            raise Unavailable(cause_of(answer))
        result = hits_of(answer)
