"""The gateway's counts, for Prometheus."""

from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette import requests, responses

from dssm_reranker.backends.traffic import BUCKET_SECONDS
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.families import search_families

_COUNTERS = {
    "reranked": "Searches that were reranked.",
    "expanded": "Searches that were allowed to gain documents.",
    "neighbour_errors": "Searches that gained no neighbours, because the search for those failed.",
    "rescued": "Searches that found nothing, and then found something when they were widened.",
    "rescue_errors": "Rescues that failed, and left the search with no hits.",
}


class Metrics:
    """Reports a catalog's counts, and the gateway's latency, in the format that Prometheus reads."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        prometheus.ProcessCollector(registry=self._registry)
        self._seconds = prometheus.Histogram(
            "dssm_request_seconds",
            "From a request's arrival to the start of its response.",
            ("kind", "status"),
            registry=self._registry,
            buckets=BUCKET_SECONDS,
        )

    def observe(self, kind: str, status: int, seconds: float) -> None:
        """Records how long one request took."""
        self._seconds.labels(kind, status).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        """Yields the current counts. The registry calls this for each scrape."""
        counts = self._catalog.counts.snapshot()
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"dssm_{name}", meaning, counts[name])
        skipped = CounterMetricFamily("dssm_skipped", "Searches that kept BM25's order.", labels=["reason"])
        for name in sorted(name for name in counts if name.startswith("skipped.")):
            skipped.add_metric([name.removeprefix("skipped.")], counts[name])
        yield skipped
        yield from search_families(self._catalog.snapshot.scripted, self._catalog.counts.all_traffic())
        yield GaugeMetricFamily("dssm_models", "Models that are loaded.", len(self._catalog.snapshot.encoders))
        yield GaugeMetricFamily("dssm_problems", "As the health route lists them.", len(self._catalog.problems))

    async def respond(self, _: requests.Request) -> responses.Response:
        """Answers a scrape."""
        return responses.Response(prometheus.generate_latest(self._registry), media_type=prometheus.CONTENT_TYPE_LATEST)
