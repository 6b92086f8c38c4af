"""Runs the whole loop on an empty cluster: clicks, training, evaluation, an A/B test, and a product's launch."""

import contextlib
import csv
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.api.connection import Connection
from dssm_reranker.api.index import SearchIndex
from dssm_reranker.backends.plugin.nodes import require_plugin
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.demo.latency import Latency, compare_latency
from dssm_reranker.demo.launch import Launch, launch
from dssm_reranker.demo.msrd import download_msrd
from dssm_reranker.demo.shop import generate_shop
from dssm_reranker.demo.simulation import Users, by_bm25, live, with_frequencies
from dssm_reranker.deployment import registry
from dssm_reranker.errors import InvalidInput
from dssm_reranker.evaluation.comparison import Evaluation
from dssm_reranker.evaluation.metrics import PRIMARY, Scorer
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.operations.side_by_side import SideBySide
from dssm_reranker.training.config import require_torch
from dssm_reranker.training.on_index import Trained

INDEX = "demo"
_TIMED_SEARCHES = 300
_EXAMPLES = 2
_SEARCHES_PER_QUERY = 15
_LATER_SEARCHES = 500
_UNSEEN_SHARE = 0.2
_IN_EXPERIMENT = Users(clients=10_000, searches=2000, seed=1)
_PLANNED_CLIENTS = 1500


@dataclass(frozen=True)
class Demo:
    """What the demo did and measured."""

    documents: int
    clicks: Judged | None
    training: Trained
    test: Evaluation
    """On later searches or, after training on labels, on the test queries."""
    latency: Latency
    examples: list[SideBySide]
    """The test queries that gained most."""
    experiment: Report
    launch: Launch | None
    """None if the model doesn't rank by clicks."""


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
    """Creates the index `demo`, and takes it from BM25 to reranked, by `init` and `retrain`.

    Training sees only simulated clicks, unless it is told to use the `labels`. `progress` hears of each stage once.
    """
    cluster = connection.cluster
    require_plugin(cluster)
    shop = connection.index(INDEX)
    query = dataset.folder / "query.json"
    config, log = out / "dssm.toml", out / "clicks.csv"
    logged = with_frequencies(read_judgments(dataset.judgments("train")))
    test_queries = read_judgments(dataset.judgments("test"))
    launched_at = datetime.now(UTC).replace(hour=9, minute=0, second=0, microsecond=0) - timedelta(days=1)

    with _stage(progress, "Indexing the documents"):
        documents = dataset.load(cluster, INDEX)

    if labels:
        with _stage(progress, "Training"):
            clicks, trained = None, _train_on_labels(shop, dataset, out / "model")
        judgments = dataset.judgments("test")
    else:
        with _stage(progress, "Simulating four weeks of clicks"):
            users = Users(
                clients=len(logged) * _SEARCHES_PER_QUERY // 4 + 1, searches=len(logged) * _SEARCHES_PER_QUERY
            )
            users.write_log(log, logged, by_bm25(cluster, INDEX, dataset.template, logged), 28, launched_at)
        with _stage(progress, "Running init and retrain"):
            connection.init(config, index=INDEX, query=query, fields=dataset.fields, logs=log, force=True)
            clicks, trained = _retrain(connection, config, out / "model")
        judgments = _write_later_searches(out / "later.tsv", logged, test_queries)

    with _stage(progress, "Evaluating"):
        evaluation = shop.evaluate(query=query, judgments=judgments, html=out / "evaluation.html")

    with _stage(progress, "Running an A/B test, and timing searches"):
        report = _experiment(connection, dataset, read_judgments(judgments), trained.model, out)
        searches = _Searches(cluster, dataset)
        examples = [shop.search(text, query=query, size=3) for text in _most_helped(searches, test_queries)]
        latency = _latency(searches, test_queries)

    launched = None
    if clicks and trained.signals["clicks"]:
        with _stage(progress, "Launching a product"):
            launched = launch(connection, config, dataset, logged, users, launched_at)
    return Demo(documents, clicks, trained, evaluation, latency, examples, report, launched)


def _train_on_labels(shop: SearchIndex, dataset: Dataset, model: Path) -> Trained:
    train, dev = dataset.judgments("train"), dataset.judgments("dev")
    trained = shop.train(
        query=dataset.folder / "query.json", judgments=train, dev=dev, fields=dataset.fields, out=model
    )
    shop.deploy(trained)
    shop.enable()
    return trained


def _retrain(connection: Connection, config: Path, model: Path) -> tuple[Judged | None, Trained]:
    """Runs the first retraining, and keeps a copy of its `model`."""
    result = connection.retrain(config)
    if not (result.promoted and result.trained):
        raise InvalidInput(f"The demo has no model to show. {result.reason}")
    registry.download(connection.cluster, result.trained.model, model)
    return result.judged, replace(result.trained, path=str(model))


def _write_later_searches(path: Path, logged: Sequence[JudgedQuery], unseen: Sequence[JudgedQuery]) -> Path:
    """Draws the searches that follow the log, and writes their labels as judgments.

    Most repeat a query of the log, as in real traffic. On unseen ones alone, signals boosting would have no clicks.
    """
    rng = random.Random(0)
    count = round(_UNSEEN_SHARE * _LATER_SEARCHES)
    drawn = rng.choices(logged, [query.frequency for query in logged], k=_LATER_SEARCHES - count)
    drawn += rng.choices(unseen, k=count)
    searches = Counter(query.text for query in drawn)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t")
        writer.writerow(("query", "doc_id", "grade", "frequency"))
        for text, query in {query.text: query for query in drawn}.items():
            writer.writerows((text, id, grade, searches[text]) for id, grade in query.grades.items())
    return path


def _experiment(
    connection: Connection, dataset: Dataset, queries: Sequence[JudgedQuery], model: str, out: Path
) -> Report:
    shop = connection.index(INDEX)
    shop.start_experiment(["bm25", model], name="demo", clients=_PLANNED_CLIENTS)
    log = _IN_EXPERIMENT.write_log(out / "experiment.csv", queries, live(connection.cluster, INDEX, dataset.template))
    report = shop.report_experiment(log, html=out / "experiment.html")
    shop.stop_experiment()
    return report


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
    """The A/B test has warmed the JIT for both kinds of search."""
    texts = [queries[position % len(queries)].text for position in range(_TIMED_SEARCHES)]
    return compare_latency(searches.bm25, searches.reranked, texts)
