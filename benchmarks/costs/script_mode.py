"""The library and the gateway, on a node with no plugin."""

from functools import partial

import numpy as np
from opensearchpy import OpenSearch

from costs.bench import Bench, heading, row
from costs.searching import ratios
from costs.timing import Prepare, Searches, interleaved, saturated
from dssm_plugin import LocalNode
from dssm_reranker import counts, wrap
from dssm_reranker.cluster.connection import PASS_THROUGH, Cluster
from dssm_reranker.operations.life_cycle import enable
from harness import gateway


def measure(bench: Bench) -> None:
    sizes, model = (0, bench.main_size), bench.model()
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
            heading("script mode", "documents", "against", "its median", "median", "p99")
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
    saturated(raw, warming[: len(timed) // 2] if size else warming * 2)
    before = counts(client)["reranked"]
    times = interleaved({"plain": by(plain, f"plain-{size}"), "library": by(client, f"bag-{size}")}, timed)
    if counts(client)["reranked"] - before < 0.99 * len(timed):
        raise SystemExit(f"Searches were not reranked: {counts(client)}")
    times |= interleaved({name: side.one_by_one() for name, side in raw.items()}, timed)
    for name, baseline, against in [
        ("library", "plain", "the same client, unwrapped"),
        ("gateway", "passed", "passing straight through it"),
        ("gateway", "direct", "no gateway"),
    ]:
        documents, median = f"{size or len(bench.originals):,}", f"{np.median(times[baseline]):.2f} ms"
        row(name, documents, against, median, *ratios(times[name], times[baseline]))
