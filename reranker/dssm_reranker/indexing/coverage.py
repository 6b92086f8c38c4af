"""Counts the documents that have a model's vector, and those that should have."""

from collections.abc import Sequence

from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.deployment import DeployedModel, Deployment
from dssm_reranker.indexes import Index, joined
from dssm_reranker.indexing import scan

_SCAN_SECONDS = 6 * 3600
"""A count that uses `outdated` reads every document's source."""

EVERYTHING: Json = {"match_all": {}}


def has(field: str) -> Json:
    return {"exists": {"field": field}}


def outdated(model: DeployedModel) -> Json:
    """The plugin's query for the documents whose vector is missing or stale."""
    tower = {"field": model.vector_field, "dimensions": model.dimensions, "source_fields": model.fields}
    return {"dssm_outdated": tower}


def missing(cluster: Cluster, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> int:
    """A document with no text needs no vector, and doesn't count."""
    return _outdated_among(cluster, indexes, deployment, model, {"bool": {"must_not": has(model.vector_field)}})


def stale(cluster: Cluster, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> int:
    """Vectors that are damaged, or were made from text that has changed since."""
    return _outdated_among(cluster, indexes, deployment, model, has(model.vector_field))


def refresh(cluster: Cluster, indexes: Sequence[Index]) -> None:
    cluster.request("POST", joined(indexes), "_refresh")


def count(cluster: Cluster, indexes: Sequence[Index], query: Json) -> int:
    # Not _count, which can't be kept from running a search pipeline that hides documents.
    body = {"query": query, "size": 0, "track_total_hits": True}
    answer = scan.whole(cluster.plain_search(joined(indexes), body, seconds=_SCAN_SECONDS), indexes)
    return int(answer["hits"]["total"]["value"])


def _outdated_among(
    cluster: Cluster, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, among: Json
) -> int:
    if not deployment.scripted:
        return count(cluster, indexes, {"bool": {"filter": [among, outdated(model)]}})
    pages = scan.pages(cluster, indexes, deployment, among)
    return sum(document.is_outdated(model, knn=deployment.knn) for page in pages for document in page)
