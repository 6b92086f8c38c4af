"""The Prometheus metrics that both modes have, by index and model. docs/monitoring.md lists them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry
from prometheus_client.utils import floatToGoString

from dssm_reranker.backends.traffic import BUCKET_SECONDS, Traffic
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.experiments.definition import BM25

_LABELS = ("index", "model")


def search_families(deployments: Mapping[str, Deployment], traffic: Mapping[tuple[str, str], Traffic]) -> list[Metric]:
    """Describes the searches of each deployment. Those of a model that has been retired are left out."""
    searches = CounterMetricFamily("dssm_searches", "Searches, reranked or skipped.", labels=(*_LABELS, "outcome"))
    unseen = CounterMetricFamily("dssm_unseen_searches", "Reranked with no remembered click.", labels=_LABELS)
    empty = CounterMetricFamily("dssm_empty_searches", "Searches that found nothing.", labels=_LABELS)
    seconds = HistogramMetricFamily("dssm_search_seconds", "How long whole searches took.", labels=_LABELS)
    bounds = [*map(floatToGoString, BUCKET_SECONDS), "+Inf"]
    for labels, counted in _labelled(deployments, traffic):
        for outcome, count in ({"reranked": 0} | counted.outcomes).items():
            searches.add_metric((*labels, outcome), count)
        unseen.add_metric(labels, counted.unseen)
        empty.add_metric(labels, counted.empty)
        at_most = accumulate(counted.buckets[position] for position in range(len(bounds)))
        seconds.add_metric(labels, list(zip(bounds, at_most, strict=True)), counted.seconds)
    return [searches, unseen, empty, seconds, *_model_families(deployments.values())]


def as_text(families: Iterable[Metric]) -> str:
    """Writes metrics as Prometheus reads them."""
    registry = CollectorRegistry()
    registry.register(_Collected(list(families)))
    return generate_latest(registry).decode()


@dataclass(eq=False)
class _Collected(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def _labelled(
    deployments: Mapping[str, Deployment], traffic: Mapping[tuple[str, str], Traffic]
) -> Iterator[tuple[tuple[str, str], Traffic]]:
    """A series is there from the start, or Prometheus would miss its first rise."""
    for index, deployment in deployments.items():
        names = {BM25: BM25} | {model.id: model.name for model in deployment.models}
        for id, name in names.items():
            yield (index, name), traffic.get((index, id), Traffic())


def _model_families(deployments: Iterable[Deployment]) -> list[Metric]:
    age = GaugeMetricFamily("dssm_model_age_seconds", "Since the serving model's latest click.", labels=_LABELS)
    refused = GaugeMetricFamily("dssm_retraining_refused", "1 if the last retraining was refused.", labels=["index"])
    for deployment in deployments:
        serving = deployment.serving and deployment.as_refreshed(deployment.serving)
        if serving and serving.fresh_as_of:
            age.add_metric((deployment.name, serving.name), (datetime.now(UTC) - serving.fresh_as_of).total_seconds())
        refused.add_metric([deployment.name], int(deployment.is_refused))
    return [age, refused]
