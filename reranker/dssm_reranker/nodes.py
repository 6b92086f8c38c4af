"""What the plugin on each node reports."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.deployment import Deployment

PLUGIN_FORMAT = "1"
"""DssmPlugin.FORMAT."""

_LOAD_SECONDS = 180
_LOAD_ATTEMPTS = 3


@dataclass(frozen=True)
class Activity:
    """Sums over the whole cluster, since each node started."""

    reranked: int
    skipped: dict[str, int]
    scored_hits: int
    missing_vectors: int
    shard_errors: int
    embedded: int
    not_embedded: int
    query_seconds: float
    rescore_seconds: float
    embed_seconds: float
    model_bytes: int
    """On the node that holds most."""


def in_best_mode(cluster: Cluster, deployment: Deployment) -> Deployment:
    """With the plugin once every node has it, and with the script while none has.

    A deployment that uses what only script mode has stays there.
    """
    nodes = _nodes(cluster)
    having = [_format(node) is not None for node in nodes]
    stays = deployment.scripted and (not all(having) or deployment.knn or deployment.ranking.rescue)
    if stays or not any(having):
        _require_ingest(nodes)
        return deployment.but(mode="script")
    require_plugin(cluster)
    if deployment.knn or deployment.ranking.rescue:
        raise DssmError("--knn and --rescue are for clusters without the plugin, and this one has it. Leave them out.")
    return deployment.but(mode="plugin")


def require_plugin(cluster: Cluster) -> None:
    """Every node must have the plugin, in the format that this release writes, and one must be able to ingest."""
    nodes = _nodes(cluster)
    formats = [(node["name"], _format(node)) for node in nodes]
    if lacking := sorted(name for name, format in formats if format is None):
        where = cluster.address if len(lacking) == len(formats) else f"these nodes: {', '.join(lacking)}"
        raise DssmError(
            f"The dssm-rerank plugin is not installed on {where}. Build it with dssm plugin build, and install it on "
            "every node, as docs/operations.md shows."
        )
    if other := sorted(f"{name} has format {format}" for name, format in formats if format != PLUGIN_FORMAT):
        raise DssmError(
            f"This release needs format {PLUGIN_FORMAT} of the plugin, but {', '.join(other)}. "
            "Install one release of dssm-rerank here and on every node."
        )
    _require_ingest(nodes)


def _nodes(cluster: Cluster) -> list[Json]:
    return list(cluster.request("GET", "_nodes", "_all", "plugins")["nodes"].values())


def _format(node: Json) -> object:
    return node.get("attributes", {}).get("dssm_format")


def _require_ingest(nodes: Sequence[Json]) -> None:
    if not any("ingest" in node["roles"] for node in nodes):
        raise DssmError("No node has the ingest role, so writes would fail. Add that role to one, and run this again.")


def node_stats(cluster: Cluster) -> list[Json]:
    return list(cluster.request("GET", "_plugins", "_dssm", "stats")["nodes"].values())


def activity(stats: Sequence[Json]) -> Activity:
    def total(counter: str) -> int:
        return sum(node[counter] for node in stats)

    counts = ("scored_hits", "missing_vectors", "shard_errors", "embedded", "not_embedded")
    return Activity(
        reranked=total("reranked"),
        skipped=dict(sum((Counter(node["skipped"]) for node in stats), Counter()).most_common()),
        **{counter: total(counter) for counter in counts},
        query_seconds=total("query_time_in_nanos") / 1e9,
        rescore_seconds=total("rescore_time_in_nanos") / 1e9,
        embed_seconds=total("embed_time_in_nanos") / 1e9,
        model_bytes=max((sum(m.get("size_in_bytes", 0) for m in n["models"].values()) for n in stats), default=0),
    )


def wait_until_loaded(cluster: Cluster, model: str) -> None:
    """Nodes retry for ever by themselves, so this gives up once it has watched one fail several times."""
    deadline = time.monotonic() + _LOAD_SECONDS
    failures_at_first: dict[str, int] = {}
    while True:
        states = [(node["name"], node["models"].get(model, {})) for node in node_stats(cluster)]
        if not (unloaded := [(name, state) for name, state in states if not state.get("loaded")]):
            return
        for name, state in unloaded:
            failures = state.get("failures", 0)
            if failures - failures_at_first.setdefault(name, failures) >= _LOAD_ATTEMPTS or time.monotonic() > deadline:
                raise DssmError(
                    f"Node {name} can't load model {model}: {state.get('error', 'no pipeline names it')}. "
                    "Mend that, and run dssm deploy for the model again."
                )
        time.sleep(0.1)
