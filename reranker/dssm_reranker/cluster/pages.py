"""Divides indexes into pages by sequence number.

A page holds nothing open in the engine, as a scroll would. So it can be read at any time, in any order, and again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dssm_reranker.cluster.connection import Cluster, Json, cause_of
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.errors import Unavailable

SIZE = 500
_RECORDS_AT_ONCE = 5000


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
        """The query that matches its documents, in a search that has its `preference`."""
        return _written_between(self.after, self.through)


def pages(cluster: Cluster, index: Index, copy: str | None = None) -> Iterator[Page]:
    """Yields pages that cover the documents which each shard had when its turn came.

    `copy` is a search's `preference`, and says which copy of each shard is read.
    """
    size = min(SIZE, index.max_hits)
    for shard in range(index.shards):
        preference = f"_shards:{shard}|{copy}" if copy else f"_shards:{shard}"
        yield from _pages_of_shard(cluster, index, preference, size)


def written_after(
    cluster: Cluster, target: str, index: Index, shard: int, after: int, fields: Sequence[str]
) -> Iterator[list[Json]]:
    """Yields the hits that one shard of a `target` has had written since a sequence number, which is their `sort`."""
    size = min(_RECORDS_AT_ONCE, index.max_hits)
    while True:
        query = {"bool": {"filter": [{"term": {"_index": index.name}}, {"range": {"_seq_no": {"gt": after}}}]}}
        body = {"query": query, "size": size, "sort": "_seq_no", "_source": list(fields), "track_total_hits": False}
        hits = search_every_shard(cluster, target, body, preference=f"_shards:{shard}")["hits"]["hits"]
        if hits:
            yield hits
        if len(hits) < size:
            return
        after = hits[-1]["sort"][0]


def search_every_shard(cluster: Cluster, indexes: str, body: Json, **params: object) -> Json:
    """Searches past any search pipeline, and raises `Unavailable` unless every shard answered in time."""
    answer: Json = cluster.plain_search(indexes, body, **params)
    shards = answer["_shards"]
    if shards["successful"] < shards["total"] or answer["timed_out"]:
        cause = cause_of(answer)
        raise Unavailable(f"Could not read the documents in {indexes}: {cause}. Check GET _cluster/health.")
    return answer


def _pages_of_shard(cluster: Cluster, index: Index, preference: str, size: int) -> Iterator[Page]:
    newest = _sequence_numbers(cluster, index, preference, {"size": 1, "sort": {"_seq_no": "desc"}})
    if not newest:
        return
    last = newest[0]
    after = -1
    while after < last:
        body = {"query": _written_between(after, last), "size": size, "sort": "_seq_no"}
        numbers = _sequence_numbers(cluster, index, preference, body)
        if not numbers:
            return
        yield Page(index, preference, after, through=numbers[-1], documents=len(numbers))
        after = numbers[-1]


def _written_between(after: int, through: int) -> Json:
    return {"range": {"_seq_no": {"gt": after, "lte": through}}}


def _sequence_numbers(cluster: Cluster, index: Index, preference: str, body: Json) -> list[int]:
    lean_body = body | {"stored_fields": "_none_", "track_total_hits": False}
    answer = search_every_shard(
        cluster, index.name, lean_body, preference=preference, filter_path="timed_out,_shards,hits.hits.sort"
    )
    hits = answer.get("hits", {}).get("hits", ())
    return [hit["sort"][0] for hit in hits]
