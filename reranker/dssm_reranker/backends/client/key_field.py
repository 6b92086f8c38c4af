"""Finds a keyword field that tells an index's documents apart, and that a pre-query reads far faster than `_id`."""

from collections.abc import Sequence

from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.cluster.mappings import key_fields, read_mappings

_SAMPLE = 1000
_MOST_CANDIDATES = 50


def find_key_field(cluster: Cluster, indexes: Sequence[Index]) -> str | None:
    """Finds the shortest keyword of which each document in a sample has one value, that no other document has."""
    if all(index.shards == 1 for index in indexes):  # A sequence number is enough.
        return None
    in_each_index = [_keywords(mapping) for mapping in read_mappings(cluster, indexes).values()]
    candidates = sorted(set.intersection(*in_each_index))[:_MOST_CANDIDATES]
    body: Json = {
        "query": {"function_score": {"random_score": {}}},
        "stored_fields": "_none_",
        "docvalue_fields": candidates,
    }
    body |= {"size": min(_SAMPLE, *(index.max_hits for index in indexes)), "terminate_after": 100 * _SAMPLE}
    hits = cluster.plain_search(joined(indexes), body)["hits"]["hits"] if candidates else []
    values = {field: [hit.get("fields", {}).get(field, []) for hit in hits] for field in candidates}
    for field in sorted(candidates, key=lambda field: len(str(values[field]))):
        if hits and all(len(of_hit) == 1 for of_hit in values[field]):
            distinct = list({value for [value] in values[field]})
            if len(distinct) == len(hits) == counting.count(cluster, indexes, {"terms": {field: distinct}}):
                return field
    return None


def _keywords(mapping: Json) -> set[str]:
    fields = key_fields(mapping).items()
    return {name for name, field in fields if field["type"] == "keyword" and field.get("index") is not False}
