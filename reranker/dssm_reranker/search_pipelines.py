"""The processor that `deploy` adds to an index's default search pipeline: ours, or the team's own."""

from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.indexes import Index

_HOOK = {"dssm_rerank": {"tag": "dssm-rerank"}}
"""With no options, the processor looks up each searched index's deployment. The tag marks it as ours to remove."""
_PROCESSORS = "request_processors"


def is_hooked(cluster: Cluster, index: Index) -> bool:
    """Whether its searches pass through `dssm_rerank`. A team that rewrites its own pipeline drops that."""
    return index.search_pipeline is not None and _HOOK in _read(cluster, index.search_pipeline).get(_PROCESSORS, [])


def hook(cluster: Cluster, name: str) -> None:
    """It goes last, to see the request as the team's processors leave it."""
    pipeline = _read(cluster, name)
    if _HOOK not in (processors := pipeline.get(_PROCESSORS, [])):
        cluster.request("PUT", "_search", "pipeline", name, body=pipeline | {_PROCESSORS: [*processors, _HOOK]})


def unhook(cluster: Cluster, name: str) -> None:
    pipeline = _read(cluster, name)
    if _HOOK in (processors := pipeline.pop(_PROCESSORS, [])):
        rest = [processor for processor in processors if processor != _HOOK]
        cluster.request("PUT", "_search", "pipeline", name, body=pipeline | ({_PROCESSORS: rest} if rest else {}))


def _read(cluster: Cluster, name: str) -> Json:
    return dict(cluster.find("_search", "pipeline", name).get(name, {}))
