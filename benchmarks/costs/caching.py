"""Searches of an index with no stored vectors: warm, cold, and after a restart."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costs.bench import Bench, heading, row
from costs.searching import warm_up
from costs.timing import Searches, interleaved, saturated
from dssm_encoder import Bundle
from dssm_reranker.backends.activity import Activity
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.removal import remove_all

_LIMIT = "100mb"
"""What a heap of 1 GB gives by default. It holds about 570,000 vectors."""
_INDEX = "encoded"
_COLD_SEARCHES = 1000
_SEARCHES_AFTER_A_RESTART = 200


def measure(bench: Bench) -> None:
    for size in filter(None, bench.sizes):
        twin = bench.index(size, None)
        bench.clone(twin, _INDEX)
        _set_limit(bench, _LIMIT)
        deploy(bench.cluster, bench.model(), _INDEX)
        enable(bench.cluster, _INDEX)
        names = {"BM25": twin, "reranked": _INDEX}
        sides = {side: Searches(bench.node.port, index, bench.dataset.template) for side, index in names.items()}
        heading(f"{size:,} documents, no stored vectors", "figures")
        _after_a_restart(bench, sides)
        _warm(bench, sides)
        _cold(bench, sides)
        _set_limit(bench, None)
        remove_all(bench.cluster, _INDEX)
        bench.cluster.delete(_INDEX)


def _after_a_restart(bench: Bench, sides: Mapping[str, Searches]) -> None:
    """The JIT is cold too, and the first searches share the cores with the warming."""
    bench.node.stop()
    launched = time.monotonic()
    bench.node.start()
    bench.node.wait_until_ready()
    bench.cluster.request("GET", "_cluster", "health", _INDEX, wait_for_status="green")
    ready = time.monotonic()
    nodes.wait_until_loaded(bench.cluster, _model_id(bench))
    row("the first searches after a restart", _added(bench, sides, bench.queries[0][:_SEARCHES_AFTER_A_RESTART]))
    while (cache := _activity(bench).cache).warming:
        time.sleep(0.2)
    now = time.monotonic()
    row("warm", f"{now - ready:.0f} s after the index is ready, {now - launched:.0f} s after the process starts")
    row("cache", f"{cache.vectors:,} vectors, {cache.bytes / cache.vectors:.0f} bytes each")


def _warm(bench: Bench, sides: Mapping[str, Searches]) -> None:
    warm_up(bench)
    _prime(bench, sides)
    before = _activity(bench)
    plain, ours = _timed(bench, sides).values()
    median, p99 = _ratios(ours, plain)
    figures = f"median {median} and p99 {p99} times BM25's {np.median(plain):.2f} ms"
    row("warm searches", f"{figures}; {_shares(before, _activity(bench))}")


def _cold(bench: Bench, sides: Mapping[str, Searches]) -> None:
    _set_limit(bench, "0b")
    row("searches with no cache at all", _added(bench, sides, bench.queries[1][:_COLD_SEARCHES]))


def _added(bench: Bench, sides: Mapping[str, Searches], queries: Sequence[str]) -> str:
    """Each query goes to both sides, which take turns to be first."""
    before, prepared = _activity(bench), {name: side.one_by_one() for name, side in sides.items()}
    added = []
    for number, words in enumerate(queries):
        milliseconds = {}
        for name in sorted(prepared, reverse=bool(number % 2)):
            search = prepared[name](words)
            start = time.perf_counter()
            search()
            milliseconds[name] = 1000 * (time.perf_counter() - start)
        added.append(milliseconds["reranked"] - milliseconds["BM25"])
    median, p90, p99 = np.percentile(added, [50, 90, 99])
    figures = f"{median:.1f} ms added at the median, {p90:.1f} at p90, {p99:.1f} at p99"
    return f"{figures}; {_shares(before, _activity(bench))}"


def _shares(before: Activity, after: Activity) -> str:
    hits = after.scored_hits - before.scored_hits
    cached, late = after.cache.hits - before.cache.hits, after.over_budget - before.over_budget
    return f"{cached / hits:.1%} of hits cached, {late / hits:.1%} past the budget"


def _activity(bench: Bench) -> Activity:
    return nodes.activity(nodes.node_stats(bench.cluster))


def _model_id(bench: Bench) -> str:
    return Bundle.open(bench.model()).manifest.id


def _set_limit(bench: Bench, limit: str | None) -> None:
    bench.cluster.request("PUT", "_cluster", "settings", body={"persistent": {"dssm.cache.size": limit}})


def _ratios(times: NDArray[Any], baseline: NDArray[Any]) -> list[str]:
    """Of the medians, and of the 99th percentiles."""
    return [f"{np.percentile(times, q) / np.percentile(baseline, q):.2f}" for q in (50, 99)]


def _prime(bench: Bench, sides: Mapping[str, Searches]) -> None:
    warming, measured = bench.queries
    saturated(sides, warming[: len(measured) // 4])


def _timed(bench: Bench, sides: Mapping[str, Searches]) -> dict[str, NDArray[Any]]:
    return interleaved({name: side.one_by_one() for name, side in sides.items()}, bench.queries[1])
