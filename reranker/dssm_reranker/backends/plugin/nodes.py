"""What the plugin on each node reports."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from dssm_encoder.progress import Progress
from dssm_reranker.backends.activity import Activity, Cache
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.errors import DamagedModel, Unsupported

PLUGIN_FORMAT = "7"
"""The format of the plugin that this release works with. It must equal NodeServices.FORMAT."""

_LOAD_SECONDS = 180
_LOAD_ATTEMPTS = 3
_WARM_SECONDS = 30


def plugin_formats(cluster: Cluster) -> list[tuple[str, str | None]]:
    """Lists each node's name, and the format of its plugin, if it has one."""
    nodes = cluster.request("GET", "_nodes", "_all", "plugins")["nodes"].values()
    return [(node["name"], node.get("attributes", {}).get("dssm_format")) for node in nodes]


def require_plugin(cluster: Cluster) -> None:
    """Raises `Unsupported` unless every node has the plugin, in the format that this release writes."""
    formats = plugin_formats(cluster)
    lacking = sorted(name for name, format in formats if format is None)
    if lacking:
        where = cluster.address if len(lacking) == len(formats) else f"these nodes: {', '.join(lacking)}"
        raise Unsupported(
            f"The dssm-rerank plugin is not installed on {where}. Build it with `build_plugin()`, and install it on "
            "every node, as docs/operations.md shows."
        )
    mismatches = sorted(f"{name} has format {format}" for name, format in formats if format != PLUGIN_FORMAT)
    if mismatches:
        raise Unsupported(
            f"This release needs format {PLUGIN_FORMAT} of the plugin, but {', '.join(mismatches)}. "
            "Install one release of dssm-rerank here and on every node."
        )


def node_stats(cluster: Cluster) -> list[Json]:
    """Reads the plugin's counters, and the state of its models, from each node."""
    return list(cluster.request("GET", "_plugins", "_dssm", "stats")["nodes"].values())


def activity(stats: Sequence[Json]) -> Activity:
    """Adds up the nodes' counters."""

    def total(counter: str) -> int:
        return sum(node[counter] for node in stats)

    skipped: Counter[str] = Counter()
    for node in stats:
        skipped += Counter(node["skipped"])
    return Activity(
        reranked=total("reranked"),
        skipped=dict(skipped.most_common()),
        expanded=total("expanded"),
        rescued=total("rescued"),
        rescue_errors=total("rescue_errors"),
        scored_hits=total("scored_hits"),
        missing_vectors=total("missing_vectors"),
        over_budget=total("over_budget"),
        restricted_hits=total("restricted_hits"),
        shard_errors=total("shard_errors"),
        embedded=total("embedded"),
        not_embedded=total("not_embedded"),
        query_seconds=total("query_time_in_nanos") / 1e9,
        rescore_seconds=total("rescore_time_in_nanos") / 1e9,
        embed_seconds=total("embed_time_in_nanos") / 1e9,
        model_bytes=max(map(_model_bytes, stats), default=0),
        cache=_cache([node["cache"] for node in stats]),
    )


def _model_bytes(node: Json) -> int:
    return sum(model.get("size_in_bytes", 0) for model in node["models"].values()) + int(node["clicks_size_in_bytes"])


def _cache(caches: Sequence[Json]) -> Cache:
    def total(counter: str) -> int:
        return sum(cache[counter] for cache in caches)

    hits = total("hits")
    misses = total("misses")
    return Cache(
        bytes=total("size_in_bytes"),
        limit_bytes=total("limit_in_bytes"),
        vectors=total("vectors"),
        hits=hits,
        misses=misses,
        hit_rate=hits / (hits + misses) if hits + misses else None,
        evictions=total("evictions"),
        warming=any(cache["warming"] for cache in caches),
    )


def wait_until_loaded(cluster: Cluster, id: str, kind: Literal["models", "clicks"] = "models") -> None:
    """Waits until every node has loaded a model or a version of a click table, or raises `DamagedModel`.

    Nodes retry for ever by themselves, so this gives up once it has watched one fail several times.
    """
    deadline = time.monotonic() + _LOAD_SECONDS
    failures_at_first: dict[str, int] = {}
    while True:
        states = [(node["name"], node[kind].get(id, {})) for node in node_stats(cluster)]
        unloaded = [(name, state) for name, state in states if not state.get("loaded")]
        if not unloaded:
            return
        for name, state in unloaded:
            failures = state.get("failures", 0)
            failures_at_first.setdefault(name, failures)
            failures_watched = failures - failures_at_first[name]
            if failures_watched >= _LOAD_ATTEMPTS or time.monotonic() > deadline:
                what, step = (f"model {id}", "`deploy(model)`") if kind == "models" else ("the clicks", "`retrain()`")
                raise DamagedModel(
                    f"Node {name} can't load {what}: {why_not_loaded(state)}. Repair that, and run {step} again."
                )
        time.sleep(0.03)


def why_not_loaded(state: Json) -> str:
    """Explains why a node lacks a model, from what its stats say of that model."""
    return str(state.get("error", "no published deployment names it"))


def wait_until_warm(cluster: Cluster, progress: Progress) -> None:
    """Waits a while for the nodes to fill their caches, so that a small index is ranked exactly from its first search.

    A large one goes on warming, and needn't be ready.
    """
    deadline = time.monotonic() + _WARM_SECONDS
    while True:
        cache = activity(node_stats(cluster)).cache
        if not cache.warming:
            return
        if time.monotonic() > deadline:
            progress.note("The nodes are still encoding documents. Until they finish, searches encode their own hits.")
            return
        progress.advance("Warming the cache", cache.vectors, None)
        time.sleep(0.1)
