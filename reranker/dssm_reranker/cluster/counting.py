"""Counts documents, past any search pipeline."""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.cluster.pages import search_every_shard

_SCAN_SECONDS = 6 * 3600
"""A count of outdated vectors can read every document's source."""

EVERYTHING: Json = {"match_all": {}}


def has(field: str) -> Json:
    """Builds the query for the documents that have a value in `field`."""
    return {"exists": {"field": field}}


def lacks(field: str) -> Json:
    """Builds the query for the documents that have no value in `field`."""
    return {"bool": {"must_not": has(field)}}


def refresh(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Makes every write so far visible to searches, and so to counts."""
    cluster.request("POST", joined(indexes), "_refresh")


def count(cluster: Cluster, indexes: Sequence[Index], query: Json, **params: object) -> int:
    """Counts the documents that match `query`. Raises `Unavailable` unless every shard answers."""
    # Not _count, which can't be kept from running a search pipeline that hides documents.
    body = {"query": query, "size": 0, "track_total_hits": True}
    answer = search_every_shard(cluster, joined(indexes), body, seconds=_SCAN_SECONDS, **params)
    return int(answer["hits"]["total"]["value"])
