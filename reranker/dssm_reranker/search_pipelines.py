"""The processors that `deploy` adds to an index's default search pipeline: ours, or the team's own."""

from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.indexes import Index

_TAG = {"tag": "dssm-rerank"}
"""Marks a processor as ours to remove."""
_REQUEST, _RESPONSE = "request_processors", "response_processors"


def is_hooked(cluster: Cluster, index: Index) -> bool:
    """Whether its searches pass through `dssm_rerank`. A team that rewrites its own pipeline drops that."""
    pipeline = _read(cluster, index.search_pipeline) if index.search_pipeline else {}
    return any(map(_is_ours, pipeline.get(_REQUEST, [])))


def hook(cluster: Cluster, name: str) -> None:
    if (hooked := _hooked(pipeline := _read(cluster, name), {})) != pipeline:
        cluster.request("PUT", "_search", "pipeline", name, body=hooked)


def copy_for_arm(cluster: Cluster, original: str, name: str, arm: str) -> None:
    """The copy runs the team's processors, and serves one arm to every client."""
    cluster.request("PUT", "_search", "pipeline", name, body=_hooked(_read(cluster, original), {"arm": arm}))


def unhook(cluster: Cluster, name: str) -> None:
    if (theirs := _unhooked(pipeline := _read(cluster, name))) != pipeline:
        cluster.request("PUT", "_search", "pipeline", name, body=theirs)


def _hooked(pipeline: Json, options: Json) -> Json:
    """Ours are nearest the shards: they see the request as the team's leave it, and the response before those do."""
    theirs = _unhooked(pipeline)
    return theirs | {
        _REQUEST: [*theirs.get(_REQUEST, []), {"dssm_rerank": _TAG | options}],
        _RESPONSE: [{"dssm_arm": _TAG}, *theirs.get(_RESPONSE, [])],
    }


def _unhooked(pipeline: Json) -> Json:
    theirs = dict(pipeline)
    for stage in (_REQUEST, _RESPONSE):
        if any(map(_is_ours, pipeline.get(stage, []))) and (rest := [p for p in theirs.pop(stage) if not _is_ours(p)]):
            theirs[stage] = rest
    return theirs


def _is_ours(processor: Json) -> bool:
    return any(options.get("tag") == _TAG["tag"] for options in processor.values())


def _read(cluster: Cluster, name: str) -> Json:
    return dict(cluster.find("_search", "pipeline", name).get(name, {}))
