"""What rewriting a document in place would do to it, besides adding a vector."""

from collections.abc import Sequence
from itertools import accumulate

from dssm_reranker.cluster import Cluster
from dssm_reranker.indexes import Index

UNSEEN_VERSIONS = (
    "A rewrite adds 1 to a document's _version. If your application sets its own (version_type=external), reindex "
    "instead: see docs/operations.md."
)
"""Versions that count a document's writes, 1, 2, 3, can't be told from the engine's own."""
_SAMPLE = 1000


def final_pipeline_effect(indexes: Sequence[Index]) -> str | None:
    for index in indexes:
        if index.own_final_pipeline:
            return (
                f"{index.name!r} has the final pipeline {index.own_final_pipeline!r}, which would run again on every "
                "document that is rewritten. If that does no harm, add --rerun-final-pipeline."
            )
    return None


def external_version_effect(cluster: Cluster, indexes: Sequence[Index]) -> str | None:
    for index in indexes:
        if any(_has_external_versions(cluster, index, shard) for shard in range(index.shards)):
            return (
                f"The application sets its own (external) versions in {index.name!r}. A rewrite adds 1 to a version, "
                "so the application's next write of that document could be rejected. If its versions leave gaps, as "
                "timestamps do, add --bump-external-versions."
            )
    return None


def _has_external_versions(cluster: Cluster, index: Index, shard: int) -> bool:
    """The engine doesn't record who chose a version, but its own can be bounded.

    Each write takes one sequence number and adds 1 to one version. So the versions of the documents last written at
    or before sequence number n add up to at most n + 1.
    """
    sample: dict[str, tuple[int, int]] = {}
    for order in ("asc", "desc"):
        body = {"size": _SAMPLE, "_source": False, "version": True, "sort": {"_seq_no": order}}
        answer = cluster.plain_search(index.name, body, preference=f"_shards:{shard}")
        sample |= {hit["_id"]: (hit["sort"][0], hit["_version"]) for hit in answer["hits"]["hits"]}
    writes = sorted(sample.values())
    sums = accumulate(version for _, version in writes)
    return any(versions > sequence + 1 for (sequence, _), versions in zip(writes, sums, strict=True))
