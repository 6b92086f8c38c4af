"""Counts documents, past any search pipeline."""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.cluster.pages import whole

_SCAN_SECONDS = 6 * 3600
"""A count of outdated vectors can read every document's source."""

EVERYTHING: Json = {"match_all": {}}


def has(field: str) -> Json:
    return {"exists": {"field": field}}


def lacks(field: str) -> Json:
    return {"bool": {"must_not": has(field)}}


def refresh(cluster: Cluster, indexes: Sequence[Index]) -> None:
    cluster.request("POST", joined(indexes), "_refresh")


def count(cluster: Cluster, indexes: Sequence[Index], query: Json, **params: object) -> int:
    # Not _count, which can't be kept from running a search pipeline that hides documents.
    body = {"query": query, "size": 0, "track_total_hits": True}
    answer = cluster.plain_search(joined(indexes), body, seconds=_SCAN_SECONDS, **params)
    return int(whole(answer, joined(indexes))["hits"]["total"]["value"])
