"""Bulk indexing, a backfill, and the index's growth."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from costs.bench import Bench, heading, row
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.removal import remove_all
from harness import HOUR

_TURN = 10
_SEARCHES_A_SECOND = 10


def measure(bench: Bench) -> None:
    heading("writes", "ratio", "figures")
    _bulk(bench)
    _bulk_while_searched(bench)
    _backfill(bench)
    _growth(bench)


def _bulk(bench: Bench) -> None:
    """Each turn ends with a refresh, so that a side pays for its own segments. The first round warms up."""
    cluster, bulks = bench.cluster, list(bench.bulks(bench.main_size))
    for some in (bulks[: len(bulks) // 4], bulks):
        seconds = {"plain": 0.0, "stored": 0.0, "deployed": 0.0}
        for name in seconds:
            bench.create(name, bench.model() if name == "stored" else None)
            # Otherwise only an index that has just been searched, as by a backfill, would refresh every second.
            cluster.request("PUT", name, "_settings", body={"refresh_interval": -1})
        deploy(cluster, bench.model(), "deployed")
        enable(cluster, "deployed")
        before, order = nodes.activity(nodes.node_stats(cluster)), list(seconds)
        for start in range(0, len(some), _TURN):
            order.append(order.pop(0))
            for name in order:
                seconds[name] += _timed(partial(bench.write, name, some[start : start + _TURN]))
                seconds[name] += _timed(partial(cluster.request, "POST", name, "_refresh"))
        after = nodes.activity(nodes.node_stats(cluster))
        for name in seconds:
            remove_all(cluster, name)
        cluster.delete(",".join(seconds))
    each = 1e6 * (after.embed_seconds - before.embed_seconds) / (after.embedded - before.embedded)
    plain = f"plain: {bench.main_size / seconds['plain']:,.0f} documents a second"
    row("bulk indexing, with no stored vectors", f"{seconds['plain'] / seconds['deployed']:.2f}", plain)
    row("with stored vectors", f"{seconds['plain'] / seconds['stored']:.2f}", f"each takes {each:.0f} µs to make")


def _bulk_while_searched(bench: Bench) -> None:
    """Searches have new segments warmed in the background, so here a side runs whole, and alone."""
    cluster, bulks = bench.cluster, list(bench.bulks(bench.main_size // 2))
    seconds = {"plain": 0.0, "deployed": 0.0}

    def search(index: str, stop: threading.Event) -> None:
        queries = itertools.cycle(bench.queries[0])
        while not stop.wait(1 / _SEARCHES_A_SECOND):
            cluster.request("POST", index, "_search", body=bench.dataset.template.fill(next(queries)))

    for name in (*seconds, *reversed(seconds)):
        bench.create(name)
        if name == "deployed":
            deploy(cluster, bench.model(), name)
            enable(cluster, name)
        with ThreadPoolExecutor(1) as pool:
            searching = pool.submit(search, name, stop := threading.Event())
            seconds[name] += _timed(partial(bench.write, name, bulks))
            stop.set()
            searching.result()
        remove_all(cluster, name)
        cluster.delete(name)
    ratio = seconds["plain"] / seconds["deployed"]
    row(f"with no stored vectors, and {_SEARCHES_A_SECOND} searches a second on both sides", f"{ratio:.2f}", "")


def _backfill(bench: Bench) -> None:
    cluster, seconds = bench.cluster, {"plain": 0.0, "backfill": 0.0}
    for size, name in [(0, "plain"), (0, "backfill"), *((bench.main_size, n) for n in (*seconds, *reversed(seconds)))]:
        bench.clone(bench.index(size, None), "copy")
        if name == "backfill":
            deploy(cluster, bench.model(), "copy")
            taken = _timed(partial(backfill, cluster, "copy"))
        else:
            taken = _timed(partial(_rewrite, cluster, "copy"))
        seconds[name] += taken if size else 0
        remove_all(cluster, "copy")
    cluster.delete("copy")
    rate = f"plain: {2 * bench.main_size / seconds['plain']:,.0f} documents a second"
    row("backfill, against `_update_by_query`", f"{seconds['plain'] / seconds['backfill']:.2f}", rate)


def _rewrite(cluster: Cluster, index: str) -> None:
    """As a task, because a direct answer has a header for each batch, which is more than http.client reads."""
    task = cluster.request("POST", index, "_update_by_query", slices=2, refresh=True, wait_for_completion=False)["task"]
    done = cluster.request("GET", "_tasks", task, wait_for_completion=True, timeout=f"{HOUR}s", seconds=HOUR)
    if done["response"]["updated"] != cluster.request("GET", index, "_count")["count"]:
        raise SystemExit(f"Not every document was rewritten: {done}")


def _growth(bench: Bench) -> None:
    sizes = []
    for architecture in (None, "bag"):
        index = bench.index(bench.main_size, architecture)
        stats = bench.cluster.request("GET", index, "_stats", "segments", include_segment_file_sizes=True)
        files = stats["_all"]["primaries"]["segments"]["file_sizes"]
        sizes.append({kind: file["size_in_bytes"] / bench.main_size for kind, file in files.items()})
    before, after = (sum(size.values()) for size in sizes)
    row(
        "size on disk",
        f"{after / before:.2f}",
        f"{before:,.0f} bytes a document, and {after - before:.0f} more",
    )


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
