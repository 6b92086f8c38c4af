"""The whole loop, on an empty cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.plugin.backend import PluginRanker
from dssm_reranker.backends.plugin.nodes import require_plugin
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.judging import Judged, judge_clicks
from dssm_reranker.clicks.logs.reading import Logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.demo.latency import Latency, compare_latency
from dssm_reranker.demo.msrd import download_msrd
from dssm_reranker.demo.shop import generate_shop
from dssm_reranker.demo.simulation import PAGE, Users, live, replayed
from dssm_reranker.evaluation.comparison import Evaluation
from dssm_reranker.evaluation.metrics import PRIMARY, Scorer
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.evaluate import evaluate
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.side_by_side import SideBySide, side_by_side
from dssm_reranker.training.on_index import Trained, train

INDEX = "demo"
_TIMED_SEARCHES = 1000
_EXAMPLES = 3
_IN_EXPERIMENT = Users(clients=4000, searches=8000, seed=1)


@dataclass(frozen=True)
class Demo:
    documents: int
    clicks: Judged | None
    training: Trained
    test: Evaluation
    latency: Latency
    examples: list[SideBySide]
    """Test queries that gained most."""
    experiment: Report


def choose_dataset(name: str | None, out: Path) -> Dataset:
    """The generated shop, the folder `name`, or else a download of msrd. What is made goes under `out`."""
    if name is None:
        return generate_shop(out / "dataset")
    return download_msrd(out / "dataset") if name == "msrd" and not Path(name).is_dir() else Dataset.open(name)


def run_demo(
    cluster: Cluster, dataset: Dataset, out: Path, *, labels: bool = False, progress: Progress = SILENT
) -> Demo:
    """Training sees only simulated clicks, unless told to use the `labels`. Test queries judge the result."""
    require_plugin(cluster)
    template, test = dataset.template, read_judgments(dataset.judgments("test"))
    documents = dataset.load(cluster, INDEX, progress)
    judgments, dev, clicks = dataset.judgments("train"), dataset.judgments("dev") if labels else None, None
    if not labels:
        log = simulate_clicks(cluster, INDEX, dataset, out / "clicks.csv", progress=progress)
        clicks = judge_clicks(cluster, Logs([log]), judgments := out / "judgments.tsv", index=INDEX, progress=progress)
    trained = train(cluster, INDEX, template, judgments, dataset.fields, out / "model", dev=dev, progress=progress)
    deploy(cluster, trained.path, INDEX, progress=progress)
    backfill(cluster, INDEX, progress=progress)
    evaluation = evaluate(
        cluster, INDEX, template, dataset.judgments("test"), html=out / "evaluation.html", progress=progress
    )
    examples = [
        side_by_side(cluster, INDEX, template, q, size=3) for q in _most_helped(cluster, dataset, trained, test)
    ]
    experimenting.start(cluster, INDEX, name="demo", clients=_IN_EXPERIMENT.clients)
    log = _IN_EXPERIMENT.write_log(out / "experiment.csv", test, live(cluster, INDEX, template), progress=progress)
    report = experimenting.report(cluster, INDEX, Logs([log]), html=out / "experiment.html")
    experimenting.stop(cluster, INDEX)
    enable(cluster, INDEX)
    return Demo(documents, clicks, trained, evaluation, _latency(cluster, dataset, test, progress), examples, report)


def simulate_clicks(
    cluster: Cluster,
    index: str,
    dataset: Dataset,
    out: Path,
    *,
    per_query: int = 20,
    looks: Sequence[float] = Users.looks,
    jitter: float = 0.7,
    progress: Progress = SILENT,
) -> Path:
    """Four weeks of users who search BM25 for the training queries."""
    queries = read_judgments(dataset.judgments("train"))
    runner = QueryRunner(cluster, locate(cluster, index), dataset.template)
    hits = runner.rank([query.text for query in queries], None, len(looks) + PAGE)
    engine = replayed(queries, [[hit.id for hit in found] for found in hits], jitter)
    searches = per_query * len(queries)
    return Users(searches // 4 + 1, searches, looks).write_log(out, queries, engine, 28, progress)


def _most_helped(cluster: Cluster, dataset: Dataset, trained: Trained, queries: list[JudgedQuery]) -> list[str]:
    runner, scorer = QueryRunner(cluster, locate(cluster, INDEX), dataset.template), Scorer(queries, [PRIMARY])
    texts = [query.text for query in queries]
    before, after = (
        scorer.per_query([[hit.id for hit in hits] for hits in runner.rank(texts, ranker, 10)])[PRIMARY]
        for ranker in (None, PluginRanker(trained.model, trained.weight, every_match=False))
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
