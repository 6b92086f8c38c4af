"""Divides indexes into pages by sequence number.

A page holds nothing open in the engine, as a scroll would. So it can be read at any time, in any order, and again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dssm_reranker.cluster.connection import Cluster, Json, reason
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.errors import Unavailable

SIZE = 500


@dataclass(frozen=True)
class Page:
    """The documents of one shard whose last write is within a range. A document that is written again leaves it."""

    index: Index
    preference: str
    """Names the shard, and perhaps which of its copies."""
    after: int
    through: int
    documents: int

    @property
    def query(self) -> Json:
        return _written_between(self.after, self.through)


def pages(cluster: Cluster, index: Index, copy: str | None = None) -> Iterator[Page]:
    """Those that cover the documents which each shard had when its turn came. `copy` is a search's `preference`."""
    size = min(SIZE, index.max_hits)
    for shard in range(index.shards):
        preference = f"_shards:{shard}|{copy}" if copy else f"_shards:{shard}"
        latest = _sequence_numbers(cluster, index, preference, {"size": 1, "sort": {"_seq_no": "desc"}})
        after = -1
        while latest and after < latest[0]:
            body = {"query": _written_between(after, latest[0]), "size": size, "sort": "_seq_no"}
            numbers = _sequence_numbers(cluster, index, preference, body)
            if not numbers:
                break
            yield Page(index, preference, after, numbers[-1], len(numbers))
            after = numbers[-1]


def whole(answer: Json, indexes: str) -> Json:
    """Raises unless every shard answered."""
    shards = answer["_shards"]
    if shards["successful"] < shards["total"] or answer["timed_out"]:
        cause = reason(shards["failures"][0]) if shards.get("failures") else "some shards did not answer"
        raise Unavailable(f"Could not read the documents in {indexes}: {cause}. Check GET _cluster/health.")
    return answer


def _written_between(after: int, through: int) -> Json:
    return {"range": {"_seq_no": {"gt": after, "lte": through}}}


def _sequence_numbers(cluster: Cluster, index: Index, preference: str, body: Json) -> list[int]:
    lean = body | {"stored_fields": "_none_", "track_total_hits": False}
    params: dict[str, Any] = {"preference": preference, "filter_path": "timed_out,_shards,hits.hits.sort"}
    answer = whole(cluster.plain_search(index.name, lean, **params), index.name)
    return [hit["sort"][0] for hit in answer.get("hits", {}).get("hits", ())]
