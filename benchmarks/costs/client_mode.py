"""The library and the gateway, on a node with no plugin."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from opensearchpy import OpenSearch

from costs.bench import Bench, heading, row, spread
from costs.timing import Prepare, Searches, interleaved
from dssm_plugin import LocalNode
from dssm_reranker import counts, wrap
from dssm_reranker.cluster.connection import PASS_THROUGH, Cluster
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from harness import gateway

_LAYOUTS = {
    "one shard": (1, True),
    "two shards, with a unique keyword": (2, True),
    "two shards, with _id alone": (2, False),
}
_COLD_SEARCHES = 20


def measure(bench: Bench) -> None:
    with LocalNode(plugin=False, heap="2g", data=bench.folder / "node-without-plugin") as node:
        cluster = Cluster.connect(node.url)
        cluster.request("GET", "_cluster", "health", wait_for_status="yellow")
        sizes = sorted({0, bench.main_size})
        indexes = {(size, name): _index(bench, cluster, size, *_LAYOUTS[name]) for size in sizes for name in _LAYOUTS}
        heading("documents", "index", "through", "queries", "unranked median", "median", "p99")
        with OpenSearch(node.url) as plain, wrap(plain) as client:
            for (size, layout), index in indexes.items():
                report = partial(row, f"{size or len(bench.originals):,}", layout)
                _compare(bench, _by(bench, plain, index), _by(bench, client, index), partial(report, "wrap"))
            if counts(client)["reranked"] < 3 * len(indexes) * len(bench.queries[1]):
                raise SystemExit(f"Searches were not reranked: {counts(client)}")
        for size in sizes:
            index = indexes[size, "one shard"]
            report = partial(row, f"{size or len(bench.originals):,}", "one shard")
            report("wrap", "new, with a cold cache", *_cold(bench, node.url, index))
            with gateway(node.url) as port:
                searches = partial(Searches, port, index, bench.dataset.template)
                passed = searches(header=f"{PASS_THROUGH}: true\r\n").one_by_one()
                _compare(bench, passed, searches().one_by_one(), partial(report, "the gateway"))


def _index(bench: Bench, cluster: Cluster, size: int, shards: int, has_key: bool) -> str:
    name = f"client-{size}-{shards}-{'key' if has_key else 'id'}"
    if not cluster.find("_alias", f"ready-{name}"):
        body = bench.dataset.index_body
        cluster.delete(name)
        cluster.request("PUT", name, body=body | {"settings": body.get("settings", {}) | {"number_of_shards": shards}})
        cluster.request("PUT", name, "_mapping", body={"properties": {"sku": {"type": "keyword"}}})
        bench.fill(name, size, cluster, with_skus=has_key)
        deploy(cluster, bench.model(), name)
        enable(cluster, name)
        cluster.request("PUT", name, "_alias", f"ready-{name}")
    return name


def _by(bench: Bench, client: OpenSearch, index: str) -> Prepare:
    return lambda words: partial(client.search, index=index, body=bench.dataset.template.fill(words))


def _compare(bench: Bench, unranked: Prepare, ranked: Prepare, report: Callable[..., None]) -> None:
    """A repeated query was sent a moment before, on both sides."""
    for words in bench.queries[0][: 2 * bench.searches]:
        ranked(words)()
    sides = {"unranked": unranked, "ranked": ranked}
    report("new", *_cells([interleaved(sides, queries) for queries in bench.queries_by_run]))
    report("repeated", *_cells([interleaved(sides, queries, repeats=True) for queries in bench.queries_by_run]))


def _cold(bench: Bench, url: str, index: str) -> list[str]:
    """The first searches of a new client, once it has its model."""
    runs = []
    for queries in bench.queries_by_run:
        with OpenSearch(url) as plain, wrap(plain) as client:
            while not counts(client).get("reranked"):
                _by(bench, client, index)(queries[-1])()
            sides = {"unranked": _by(bench, plain, index), "ranked": _by(bench, client, index)}
            runs.append(interleaved(sides, queries[:_COLD_SEARCHES]))
    return _cells(runs)


def _cells(runs: Sequence[Mapping[str, ArrayLike]]) -> list[str]:
    """The first side's median. Then, as ratios, the second's median and 99th percentile."""
    times = np.array([list(run.values()) for run in runs])
    medians = np.median(times, axis=2)
    baseline_p99, p99 = np.percentile(times, 99, axis=(0, 2))
    return [f"{np.median(times[:, 0]):.2f} ms", spread(medians[:, 1] / medians[:, 0]), f"{p99 / baseline_p99:.2f}"]
