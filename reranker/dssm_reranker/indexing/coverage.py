"""Counts the documents that have a model's vector, and those that should have."""

from collections.abc import Sequence

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, Json, reason
from dssm_reranker.deployment import DeployedModel
from dssm_reranker.indexes import Index, joined

_SCAN_SECONDS = 6 * 3600
"""A count that uses `outdated` reads every document's source."""

EVERYTHING: Json = {"match_all": {}}


def has(field: str) -> Json:
    return {"exists": {"field": field}}


def outdated(model: DeployedModel) -> Json:
    """Matches the documents whose vector is missing or stale."""
    tower = {"field": model.vector_field, "dimensions": model.dimensions, "source_fields": model.fields}
    return {"dssm_outdated": tower}


def missing(model: DeployedModel) -> Json:
    """A document with no text needs no vector, and doesn't match."""
    return {"bool": {"must_not": has(model.vector_field), "filter": outdated(model)}}


def stale(model: DeployedModel) -> Json:
    """Matches vectors that are damaged, or were made from text that has changed since."""
    return {"bool": {"filter": [has(model.vector_field), outdated(model)]}}


def refresh(cluster: Cluster, indexes: Sequence[Index]) -> None:
    cluster.request("POST", joined(indexes), "_refresh")


def count(cluster: Cluster, indexes: Sequence[Index], query: Json) -> int:
    # Not _count, which can't be kept from running a search pipeline that hides documents.
    body = {"query": query, "size": 0, "track_total_hits": True}
    answer = cluster.request(
        "POST", joined(indexes), "_search", body=body, search_pipeline="_none", seconds=_SCAN_SECONDS
    )
    shards = answer["_shards"]
    if shards["successful"] < shards["total"] or answer["timed_out"]:
        cause = reason(shards["failures"][0]) if shards.get("failures") else "some shards did not answer"
        raise DssmError(f"Could not count the documents in {joined(indexes)}: {cause}. Check GET _cluster/health.")
    return int(answer["hits"]["total"]["value"])
