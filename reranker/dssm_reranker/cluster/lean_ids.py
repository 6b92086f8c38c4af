"""Gets the `_id`s of many searches' hits, while the engine looks each document's up only once.

An `_id` is a stored field, and reading it takes the engine longer than finding the hit did. Within one shard, a
sequence number names one version of one document, and costs next to nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.cluster.multi_search import multi_search

_NUMBERED: Json = {"stored_fields": "_none_", "seq_no_primary_term": True}
_MOST_KEPT = 500_000

_Version = tuple[str, int, int]


@dataclass(frozen=True)
class LeanIds:
    """Sends searches that want no source, and remembers the ids that they have met."""

    cluster: Cluster
    target: Selection
    _ids: dict[_Version, str] = field(default_factory=dict)

    def search(self, bodies: Sequence[Json]) -> list[Json]:
        """Gives the answers that `multi_search` would, with an `_id` in each hit."""
        is_one_shard = sum(index.shards for index in self.target.indexes) == 1
        has_inner_hits = "inner_hits" in str(bodies[:1])  # The engine finds those by their parent's id.
        if is_one_shard and not has_inner_hits and len(self._ids) < _MOST_KEPT:
            lean = [{key: body[key] for key in body if key != "_source"} | _NUMBERED for body in bodies]
            answers = multi_search(self.cluster, self.target.name, lean)
            are_whole = all("error" not in answer and answer["_shards"]["total"] == 1 for answer in answers)
            if are_whole and self._name([hit for answer in answers for hit in answer["hits"]["hits"]]):
                return answers
        return multi_search(self.cluster, self.target.name, bodies)

    def _name(self, hits: Sequence[Json]) -> bool:
        """Returns whether each hit got its id. One whose document has just changed can't."""
        versions = list(map(_version, hits))
        unknown = sorted({version[1] for version in versions if version not in self._ids})
        if unknown and unknown[0] < 0:  # The index keeps no sequence numbers.
            return False
        for start in range(0, len(unknown), self.target.max_hits):
            numbers = unknown[start : start + self.target.max_hits]
            query = {"constant_score": {"filter": {"terms": {"_seq_no": numbers}}}}
            lookup = {"query": query, "size": len(numbers), "_source": False, "seq_no_primary_term": True}
            for hit in self.cluster.plain_search(self.target.name, lookup)["hits"]["hits"]:
                self._ids[_version(hit)] = hit["_id"]

        for hit, version in zip(hits, versions, strict=True):
            hit["_id"] = self._ids.get(version)
        return all(hit["_id"] is not None for hit in hits)


def _version(hit: Json) -> _Version:
    return hit["_index"], hit.get("_seq_no", -1), hit.get("_primary_term", 0)
