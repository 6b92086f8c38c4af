"""The whole loop, on an empty cluster."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment_store import locate
from dssm_reranker.indexing.backfill import backfill
from dssm_reranker.indexing.deploy import deploy
from dssm_reranker.relevance.evaluation import Evaluation, evaluate
from dssm_reranker.relevance.judgments import JudgedQuery, read_judgments
from dssm_reranker.relevance.metrics import PRIMARY, Scorer
from dssm_reranker.search.latency import Latency, compare_latency
from dssm_reranker.search.searcher import Ranker, Searcher
from dssm_reranker.search.side_by_side import SideBySide, side_by_side
from dssm_reranker.workflows.dataset import Dataset
from dssm_reranker.workflows.life_cycle import enable
from dssm_reranker.workflows.msrd import download_msrd
from dssm_reranker.workflows.shop import generate_shop
from dssm_reranker.workflows.train import Trained, train

INDEX = "demo"
_TIMED_SEARCHES = 1000
_EXAMPLES = 3


@dataclass(frozen=True)
class Demo:
    documents: int
    training: Trained
    test: Evaluation
    latency: Latency
    examples: list[SideBySide]
    """Test queries that gained most."""


def choose_dataset(name: str | None, out: Path) -> Dataset:
    """The generated shop, the folder `name`, or else a download of msrd. What is made goes under `out`."""
    if name is None:
        return generate_shop(out / "dataset")
    return download_msrd(out / "dataset") if name == "msrd" and not Path(name).is_dir() else Dataset.open(name)


def run_demo(cluster: Cluster, dataset: Dataset, out: Path, progress: Progress = SILENT) -> Demo:
    template, test = dataset.template, read_judgments(dataset.judgments("test"))
    documents = dataset.load(cluster, INDEX, progress)
    judgments, dev = dataset.judgments("train"), dataset.judgments("dev")
    trained = train(cluster, INDEX, template, judgments, dataset.fields, out / "model", dev=dev, progress=progress)
    deploy(cluster, trained.path, INDEX, progress=progress)
    backfill(cluster, INDEX, progress=progress)
    evaluation = evaluate(cluster, INDEX, template, dataset.judgments("test"), progress=progress)
    enable(cluster, INDEX)
    examples = [
        side_by_side(cluster, INDEX, template, q, size=3) for q in _most_helped(cluster, dataset, trained, test)
    ]
    return Demo(documents, trained, evaluation, _latency(cluster, dataset, test, progress), examples)


def _most_helped(cluster: Cluster, dataset: Dataset, trained: Trained, queries: list[JudgedQuery]) -> list[str]:
    searcher, scorer = Searcher(cluster, locate(cluster, INDEX), dataset.template), Scorer(queries, [PRIMARY])
    texts = [query.text for query in queries]
    before, after = (
        scorer.per_query([[hit.id for hit in hits] for hits in searcher.rank(texts, ranker, 10)])[PRIMARY]
        for ranker in (None, Ranker(trained.model, trained.weight))
    )
    return [texts[query] for query in np.argsort(before - after)[:_EXAMPLES] if after[query] > before[query]]


def _latency(cluster: Cluster, dataset: Dataset, queries: list[JudgedQuery], progress: Progress) -> Latency:
    def search(words: str, **params: Any) -> None:
        cluster.request("POST", INDEX, "_search", body=dataset.template.fill(words), **params)

    texts = [queries[position % len(queries)].text for position in range(_TIMED_SEARCHES)]
    for done in range(2):  # The first round warms the JIT.
        progress.advance("Timing searches", done, 2)
        latency = compare_latency(lambda words: search(words, search_pipeline="_none"), search, texts)
    progress.advance("Timing searches", 2, 2)
    return latency
