"""The library and the gateway, on a node with no plugin."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from opensearchpy import OpenSearch

from costs.bench import Bench, heading, row, spread
from costs.timing import Prepare, Searches, interleaved, saturated
from dssm_plugin import LocalNode
from dssm_reranker import counts, wrap
from dssm_reranker.cluster.connection import PASS_THROUGH, Cluster
from dssm_reranker.operations.life_cycle import enable
from harness import gateway


def measure(bench: Bench) -> None:
    sizes, model = sorted({0, bench.main_size}), bench.model()
    with LocalNode(plugin=False, heap="2g", data=bench.folder / "node-without-plugin") as node:
        cluster = Cluster.connect(node.url)
        for size in sizes:
            if not cluster.find("_alias", f"ready-{size}"):
                bench.create(f"plain-{size}", cluster=cluster)
                bench.create(f"bag-{size}", model, cluster)
                with wrap(OpenSearch(node.url)) as client:
                    bench.fill(f"plain-{size}", size, cluster)
                    bench.fill(f"bag-{size}", size, Cluster(client))
                enable(cluster, f"bag-{size}")
                cluster.request("PUT", f"bag-{size}", "_alias", f"ready-{size}")
        with gateway(node.url) as port, OpenSearch(node.url) as plain, wrap(plain) as client:
            heading("script mode", "documents", "against", "queries", "its median", "median", "p99")
            for size in sizes:
                _compare(bench, size, node.port, port, plain, client)


def _compare(bench: Bench, size: int, port: int, gateway_port: int, plain: OpenSearch, client: OpenSearch) -> None:
    template, (warming, timed) = bench.dataset.template, bench.queries

    def by(searcher: OpenSearch, index: str) -> Prepare:
        return lambda words: partial(searcher.search, index=index, body=template.fill(words))

    raw = {
        "direct": Searches(port, f"plain-{size}", template),
        "passed": Searches(gateway_port, f"plain-{size}", template, header=f"{PASS_THROUGH}: true\r\n"),
        "gateway": Searches(gateway_port, f"bag-{size}", template),
    }
    saturated(raw, warming[: len(timed) // 2] if size else warming)
    with_client = {"unwrapped": by(plain, f"plain-{size}"), "wrapped": by(client, f"bag-{size}")}
    with_gateway = {name: raw[name].one_by_one() for name in ("passed", "gateway")}
    without_gateway = {name: raw[name].one_by_one() for name in ("direct", "gateway")}
    before = counts(client)["reranked"]
    for name, against, queries, pair in [
        ("wrapped client", "the same client, unwrapped", "new", with_client),
        ("wrapped client", "the same client, unwrapped", "repeated", with_client),
        ("gateway", "passing straight through it", "new", with_gateway),
        ("gateway", "passing straight through it", "repeated", with_gateway),
        ("gateway", "no gateway", "repeated", without_gateway),
    ]:
        row(name, f"{size or len(bench.originals):,}", against, queries, *_cells(bench, pair))
    if counts(client)["reranked"] - before < 0.99 * len(timed):
        raise SystemExit(f"Searches were not reranked: {counts(client)}")


def _cells(bench: Bench, pair: Mapping[str, Prepare]) -> list[str]:
    """The first side's median. Then, as ratios, the second's median and 99th percentile."""
    runs = np.array([list(interleaved(pair, queries).values()) for queries in bench.queries_by_run])
    medians = np.median(runs, axis=2)
    baseline_p99, p99 = np.percentile(runs, 99, axis=(0, 2))
    return [f"{np.median(runs[:, 0]):.2f} ms", spread(medians[:, 1] / medians[:, 0]), f"{p99 / baseline_p99:.2f}"]
