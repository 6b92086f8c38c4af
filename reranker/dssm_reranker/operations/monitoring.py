"""Gives Prometheus what the plugin's nodes have counted, and the age of each serving model."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dssm_reranker.backends.plugin import nodes
from dssm_reranker.backends.traffic import traffic_of_nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import store
from dssm_reranker.errors import DssmError
from dssm_reranker.serving.families import search_families


def cluster_families(cluster: Cluster) -> list[Metric]:
    """Reads the metrics of every deployment that the plugin serves. A gateway or a wrapped client has the others'."""
    deployments = {name: saved.deployment for name, saved in store.read_all(cluster).items()}
    by_plugin = {name: deployment for name, deployment in deployments.items() if deployment.mode == "plugin"}
    stats = nodes.node_stats(cluster) if by_plugin else []
    return search_families(by_plugin, traffic_of_nodes(stats))


def serve_metrics(cluster: Cluster, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Answers scrapes until it is interrupted. `on_ready` is told the URL."""
    registry = CollectorRegistry()
    registry.register(_Exporter(cluster))
    with exporting(registry, host, port) as url:
        on_ready(url)
        threading.Event().wait()


@contextlib.contextmanager
def exporting(registry: CollectorRegistry, host: str, port: int) -> Iterator[str]:
    """Answers scrapes in the background, until the block ends. It gives the URL."""
    server, _ = start_http_server(port, host, registry)
    try:
        yield f"http://{host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()


@dataclass(eq=False)
class _Exporter(Collector):
    cluster: Cluster

    def collect(self) -> Iterable[Metric]:
        try:
            families = cluster_families(self.cluster)
        except DssmError:
            families = []
        return [GaugeMetricFamily("dssm_cluster_up", "1 if the cluster could be read.", int(bool(families))), *families]
