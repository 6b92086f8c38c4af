"""Runs the whole loop on an empty cluster: clicks, training, evaluation, an A/B test, and switching on."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.api.connection import Connection
from dssm_reranker.backends.plugin.nodes import require_plugin
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.demo.latency import Latency, compare_latency
from dssm_reranker.demo.msrd import download_msrd
from dssm_reranker.demo.shop import generate_shop
from dssm_reranker.demo.simulation import Users, live, simulate_clicks
from dssm_reranker.evaluation.comparison import Evaluation
from dssm_reranker.evaluation.metrics import PRIMARY, Scorer
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.operations.side_by_side import SideBySide
from dssm_reranker.training.config import require_torch
from dssm_reranker.training.on_index import Trained

INDEX = "demo"
_TIMED_SEARCHES = 1000
_EXAMPLES = 3
_IN_EXPERIMENT = Users(clients=4000, searches=8000, seed=1)


@dataclass(frozen=True)
class Demo:
    """What the demo did and measured."""

    documents: int
    clicks: Judged | None
    training: Trained
    test: Evaluation
    latency: Latency
    examples: list[SideBySide]
    """The test queries that gained most."""
    experiment: Report


def prepare_demo(dataset: str | None, out: Path) -> Dataset:
    """Checks that the demo can run, and gives its data: a generated shop, a folder, or a download of `msrd`.

    What is generated or downloaded goes under `out`.
    """
    require_torch()
    if dataset is None:
        return generate_shop(out / "dataset")
    if dataset == "msrd" and not Path(dataset).is_dir():
        return download_msrd(out / "dataset")
    return Dataset.open(dataset)


def run_demo(
    connection: Connection, dataset: Dataset, out: Path, *, labels: bool = False, progress: Progress = SILENT
) -> Demo:
    """Creates the index `demo`, and takes it from BM25 to reranked. Test queries judge the result.

    Training sees only simulated clicks, unless it is told to use the `labels`. `progress` hears of each stage once.
    """
    cluster = connection.cluster
    require_plugin(cluster)
    shop = connection.index(INDEX)
    query = dataset.folder / "query.json"
    test_queries = read_judgments(dataset.judgments("test"))

    with _stage(progress, "Indexing the documents"):
        documents = dataset.load(cluster, INDEX)

    clicks = None
    if labels:
        judgments = dataset.judgments("train")
    else:
        judgments = out / "judgments.tsv"
        with _stage(progress, "Simulating four weeks of clicks"):
            log = simulate_clicks(cluster, INDEX, dataset, out / "clicks.csv")
            clicks = connection.judge_clicks(log, out=judgments, index=INDEX)

    with _stage(progress, "Training"):
        dev = dataset.judgments("dev") if labels else None
        trained = shop.train(query=query, judgments=judgments, dev=dev, fields=dataset.fields, out=out / "model")

    with _stage(progress, "Deploying and evaluating"):
        shop.deploy(trained)
        shop.backfill()
        evaluation = shop.evaluate(query=query, judgments=dataset.judgments("test"), html=out / "evaluation.html")

    with _stage(progress, "Running an A/B test"):
        shop.start_experiment(name="demo", clients=_IN_EXPERIMENT.clients)
        log = _IN_EXPERIMENT.write_log(out / "experiment.csv", test_queries, live(cluster, INDEX, dataset.template))
        report = shop.report_experiment(log, html=out / "experiment.html")
        shop.stop_experiment()

    with _stage(progress, "Switching on, and timing searches"):
        shop.enable()
        searches = _Searches(cluster, dataset)
        examples = [shop.search(text, query=query, size=3) for text in _most_helped(searches, test_queries)]
        latency = _latency(searches, test_queries)
    return Demo(documents, clicks, trained, evaluation, latency, examples, report)


@dataclass(frozen=True)
class _Searches:
    """Sends the dataset's unchanged query, as an application would. Each gives the ids of its hits."""

    cluster: Cluster
    dataset: Dataset

    def bm25(self, text: str) -> list[str]:
        return self._send(text, **self.cluster.engine.plain_search)

    def reranked(self, text: str) -> list[str]:
        return self._send(text)

    def _send(self, text: str, **params: Any) -> list[str]:
        body = self.dataset.template.fill(text)
        answer = self.cluster.request("POST", INDEX, "_search", body=body, **params)
        return [hit["_id"] for hit in answer["hits"]["hits"]]


@contextlib.contextmanager
def _stage(progress: Progress, name: str) -> Iterator[None]:
    progress.advance(name, 0, None)
    yield
    progress.advance(name, 1, 1)


def _most_helped(searches: _Searches, queries: Sequence[JudgedQuery]) -> list[str]:
    scorer = Scorer(queries, [PRIMARY])
    before = scorer.per_query([searches.bm25(query.text) for query in queries])[PRIMARY]
    after = scorer.per_query([searches.reranked(query.text) for query in queries])[PRIMARY]
    largest_gains = np.argsort(before - after)[:_EXAMPLES]
    return [queries[at].text for at in largest_gains if after[at] > before[at]]


def _latency(searches: _Searches, queries: Sequence[JudgedQuery]) -> Latency:
    texts = [queries[position % len(queries)].text for position in range(_TIMED_SEARCHES)]
    compare_latency(searches.bm25, searches.reranked, texts)  # This round only warms the JIT.
    return compare_latency(searches.bm25, searches.reranked, texts)
