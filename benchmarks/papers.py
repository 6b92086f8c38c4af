"""The DSSM papers' comparison: each model reorders a real node's top 100, alone and mixed with BM25.

python benchmarks/papers.py DATASET... [--only NAME...] [--split dev] [--checkpoint DIR]
"""

import argparse
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from baselines import Baselines, Score, by_cosine
from cross_encoder import load_cross_encoder
from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.progress import SILENT
from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_encoder.training.loop import Loop
from dssm_encoder.training.teacher import Teacher
from dssm_plugin import LocalNode
from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.fitting import fit
from dssm_reranker.training.training_data import TrainingData, check_index, gather, read_labels

INDEX = "benchmark"
METRICS = ("nDCG@1", "nDCG@3", PRIMARY)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOWERS = {
    "dssm, words": TrainingConfig("dssm", "words"),
    "dssm, random projections": TrainingConfig("dssm", "projection"),
    "dssm": TrainingConfig("dssm"),
    "cdssm": TrainingConfig("cdssm"),
    "lstm": TrainingConfig("lstm"),
    "bag": TrainingConfig("bag"),
    "bag, Bayes risk": TrainingConfig("bag", loss="bayes-risk"),
}
_WEIGHTS = (0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1, 1.5)
"""Of a model's scores, in their standard deviations, beside log BM25."""
_SAMPLED = {"cross-encoder": (100, 300)}
"""The dev and test queries of a model that is too slow for all."""


class Split:
    def __init__(self, queries: Sequence[JudgedQuery], hits: Sequence[Sequence[Hit]], ids: Sequence[str]) -> None:
        self.queries, self._hits, self._ids, self._scorer = queries, hits, ids, Scorer(queries, METRICS)
        positions = {id: position for position, id in enumerate(ids)}
        self._rows = [np.array([positions[hit.id] for hit in found], np.int64) for found in hits]

    def sample(self, size: int) -> "Split":
        chosen = random.Random(0).sample(range(len(self.queries)), min(size, len(self.queries)))
        return Split([self.queries[at] for at in chosen], [self._hits[at] for at in chosen], self._ids)

    def scores(self, score: Score) -> list[NDArray[Any]]:
        return [score(q.text, rows) if len(rows) else rows for q, rows in zip(self.queries, self._rows, strict=True)]

    def metrics(self, scores: Sequence[NDArray[Any]], weight: float, *, alone: bool = False) -> dict[str, PerQuery]:
        rankings = []
        for found, values in zip(self._hits, scores, strict=True):
            mixed = values if alone else np.log([hit.score for hit in found]) + weight * values
            rankings.append([found[at].id for at in np.argsort(-mixed, kind="stable")[:10]])
        return self._scorer.per_query(rankings)


def row(name: str, variants: Sequence[Score], dev: Split, test: Split) -> str:
    """Dev chooses the variant and its weight. A cell is the difference from BM25, and its 95% interval."""
    if name in _SAMPLED:
        dev, test = dev.sample(_SAMPLED[name][0]), test.sample(_SAMPLED[name][1])
    trials: dict[tuple[Score, float], float] = {}
    for variant in variants:
        scores = dev.scores(variant)
        spread = float(np.mean([values.std() for values in scores if len(values)])) or 1.0
        trials |= {(variant, w / spread): dev.metrics(scores, w / spread)[PRIMARY].mean() for w in _WEIGHTS}
    variant, weight = max(trials, key=trials.__getitem__)
    scores = test.scores(variant)
    bm25, cells = test.metrics(scores, 0), []
    for metrics in (test.metrics(scores, 0, alone=True), test.metrics(scores, weight)):
        for metric in METRICS:
            gain = Difference.between(bm25[metric] * (name != "BM25"), metrics[metric])
            cells.append(f"{100 * gain.mean:{'' if name == 'BM25' else '+'}.1f} ±{100 * (gain.high - gain.mean):.1f}")
    return f"| {name} | {' | '.join(cells)} |"


def search(cluster: Cluster, dataset: Dataset, split: str) -> tuple[TrainingData, Split, Split]:
    dataset.load(cluster, INDEX)
    target = check_index(cluster, INDEX, dataset.fields, ())
    runner = QueryRunner(cluster, target, dataset.template)
    labels = read_labels(cluster, target, dataset.judgments("train"), dataset.judgments("dev"), SILENT)
    data = gather(runner, dataset.fields, labels, TrainingConfig(), DEFAULT_WINDOW)
    test = read_judgments(dataset.judgments(split))
    hits = runner.rank([query.text for query in test], None, 100)
    missing = {hit.id for found in hits for hit in found} - data.documents.keys()
    documents = data.documents | read_texts(cluster, target, missing, dataset.fields)
    cluster.delete(INDEX)
    dev = Split(labels.dev, [data.hits[query.text] for query in labels.dev], list(documents))
    return replace(data, documents=documents, dev=[]), dev, Split(test, hits, list(documents))


def models(data: TrainingData, queries: Sequence[str], checkpoint: Path | None) -> dict[str, Callable[[], list[Score]]]:
    documents, positions = list(data.documents.values()), {id: at for at, id in enumerate(data.documents)}
    baselines = Baselines(documents, [query.text for query in data.train])
    pairs = [(example.query, row) for example in data.examples(data.train, positions) for row in example.grades]

    def from_vectors(of_queries: NDArray[Any], of_documents: NDArray[Any]) -> list[Score]:
        by_text = dict(zip(queries, of_queries, strict=True))
        return [by_cosine(lambda query: by_text[query][None], of_documents)]

    def tower(config: TrainingConfig) -> list[Score]:
        towers = fit(data, config, None, Loop()).towers
        bags = towers.query_bags(queries), towers.document_bags(documents)
        return from_vectors(towers.query.encode(bags[0]), towers.document.encode(bags[1]))

    def minilm() -> list[Score]:
        teacher = Teacher(MINILM, checkpoint=Checkpoint(checkpoint))
        return from_vectors(teacher.encode_queries(queries, ""), teacher.encode_documents(documents, ""))

    def cross_encoder() -> list[Score]:
        score = load_cross_encoder()
        return [lambda query, rows: score(query, [" ".join(documents[at]) for at in rows])]

    return {
        "BM25": lambda: [lambda query, rows: np.zeros(len(rows))],
        "unigram language model": baselines.unigram,
        "LSA": baselines.lsa,
        "PLSA": baselines.plsa,
        "auto-encoder": baselines.auto_encoder,
        "word translation model": partial(baselines.translation, pairs),
        **{name: partial(tower, config) for name, config in TOWERS.items()},
        "MiniLM": minilm,
        "cross-encoder": cross_encoder,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Dataset.open)
    parser.add_argument("--only", nargs="+", help="Names from the first column.")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--checkpoint", type=Path, help="Keeps MiniLM's vectors.")
    options = parser.parse_args()
    with LocalNode(plugin=False) as node:
        searched = [search(Cluster.connect(node.url), dataset, options.split) for dataset in options.datasets]
    for dataset, (data, dev, test) in zip(options.datasets, searched, strict=True):
        columns = [f"{how}, {metric}" for how, metric in itertools.product(("alone", "mixed"), METRICS)]
        print(f"\n| {dataset.folder.name} | {' | '.join(columns)} |\n{'| --- ' * 7}|")
        queries = [query.text for query in (*dev.queries, *test.queries)]
        for name, build in models(data, queries, options.checkpoint).items():
            if not options.only or name in options.only:
                print(row(name, build(), dev, test), flush=True)


if __name__ == "__main__":
    main()
