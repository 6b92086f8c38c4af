"""Sends many searches in one request."""

from collections.abc import Sequence

import msgspec

from dssm_reranker.cluster.connection import BUSY, Cluster, Json, back_off, cause_of
from dssm_reranker.errors import Unavailable


def multi_search(cluster: Cluster, target: str, bodies: Sequence[Json]) -> list[Json]:
    """Gives each search's answer, which has `error` if the engine rejects it. Incomplete ones are tried again.

    Raises `Unavailable` if searches keep failing.
    """
    answers: list[Json] = [{} for _ in bodies]
    unanswered = list(range(len(bodies)))
    for _ in back_off():
        if unanswered:
            request = msgspec.json.Encoder().encode_lines(line for at in unanswered for line in ({}, bodies[at]))
            response = cluster.request("POST", target, "_msearch", body=request, max_concurrent_searches=1)
            for position, answer in zip(unanswered, response["responses"], strict=True):
                answers[position] = answer
            unanswered = [position for position in unanswered if _is_incomplete(answers[position])]
        if not unanswered:
            return answers
    cause = cause_of(answers[unanswered[0]])
    raise Unavailable(f"Searches of {target!r} keep failing: {cause}. Check GET _cluster/health.")


def _is_incomplete(answer: Json) -> bool:
    if "error" in answer:
        return answer["status"] in BUSY
    return bool(answer["timed_out"] or answer["_shards"]["successful"] < answer["_shards"]["total"])
