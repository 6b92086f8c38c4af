"""Reorders a real node's top 100 offline, by any model's scores, alone or mixed with BM25."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from cross_encoder import load_cross_encoder
from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.progress import SILENT
from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_encoder.training.teacher import Teacher
from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.backends.trial import Trial
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import Target
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.hold_out import HoldOut
from dssm_reranker.training.training_data import TrainingData, gather, read_labels
from harness import INDEX, TEACHER

Rows = NDArray[np.int64]
Score = Callable[[str, Rows], NDArray[Any]]
"""Scores a query against some documents, which are given by position."""

METRICS = ("nDCG@1", "nDCG@3", PRIMARY)
CROSS_ENCODER_QUERIES = (100, 300)
"""Of dev and of test. It is too slow for all."""
_WEIGHTS = (0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1, 1.5)
"""Of a model's scores, in their standard deviations, beside log BM25."""


class Split:
    """Some judged queries, with the hits of each."""

    def __init__(self, queries: Sequence[JudgedQuery], hits: Sequence[Sequence[Hit]], ids: Sequence[str]) -> None:
        self.queries = queries
        self.hits = hits
        self._ids = ids
        self._scored: dict[Score, list[NDArray[Any]]] = {}
        self._scorer = Scorer(queries, METRICS)
        positions = {id: position for position, id in enumerate(ids)}
        self.rows = [np.array([positions[hit.id] for hit in found], np.int64) for found in hits]

    def sample(self, size: int) -> "Split":
        chosen = random.Random(0).sample(range(len(self.queries)), min(size, len(self.queries)))
        return Split([self.queries[at] for at in chosen], [self.hits[at] for at in chosen], self._ids)

    def scores(self, score: Score) -> list[NDArray[Any]]:
        if score not in self._scored:
            with_rows = zip(self.queries, self.rows, strict=True)
            self._scored[score] = [score(query.text, rows) if len(rows) else rows for query, rows in with_rows]
        return self._scored[score]

    def bm25(self) -> dict[str, PerQuery]:
        return self.metrics([np.zeros(len(found)) for found in self.hits], 0)

    def metrics(self, scores: Sequence[NDArray[Any]], weight: float, *, alone: bool = False) -> dict[str, PerQuery]:
        rankings = []
        for found, values in zip(self.hits, scores, strict=True):
            mixed = values if alone else np.log([hit.score for hit in found]) + weight * values
            rankings.append([found[at].id for at in np.argsort(-mixed, kind="stable")[:10]])
        return self._scorer.per_query(rankings)


class Mix(NamedTuple):
    score: Score
    weight: float


def best_mix(variants: Sequence[Score], dev: Split) -> Mix:
    """Chooses one of a model's variants, and its weight beside BM25."""
    trials: dict[Mix, float] = {}
    for variant in variants:
        scores = dev.scores(variant)
        spread = float(np.mean([values.std() for values in scores if len(values)])) or 1.0
        for weight in _WEIGHTS:
            trials[Mix(variant, weight / spread)] = dev.metrics(scores, weight / spread)[PRIMARY].mean()
    return max(trials, key=trials.__getitem__)


def gain_cell(before: PerQuery, after: PerQuery) -> str:
    """The difference times 100, and its 95% interval."""
    gain = Difference.between(before, after)
    return f"{100 * gain.mean:+.1f} ±{100 * (gain.high - gain.mean):.1f}"


def by_cosine(encode: Callable[[str], NDArray[Any]], documents: NDArray[Any]) -> Score:
    unit = normalize(documents)
    return lambda query, rows: unit[rows] @ normalize(encode(query))[0]


@dataclass(frozen=True)
class Searched:
    """A dataset, with what a node found for its queries."""

    data: TrainingData
    dev: Split
    test: Split
    fields: Sequence[str]
    trial: Trial

    @classmethod
    def on(cls, cluster: Cluster, dataset: Dataset, split: str) -> "Searched":
        """Loads the dataset into `INDEX`, and leaves it there."""
        cluster.delete(INDEX)
        dataset.load(cluster, INDEX)
        target = Target.to_read(cluster, INDEX)
        runner = QueryRunner(cluster, target, dataset.template)
        labels = read_labels(cluster, target, dataset.judgments("train"), dataset.judgments("dev"), SILENT)
        data = gather(runner, dataset.fields, labels, TrainingConfig(), DEFAULT_WINDOW)
        test = read_judgments(dataset.judgments(split))
        hits = runner.rank([query.text for query in test], None, DEFAULT_WINDOW)
        missing = {hit.id for found in hits for hit in found} - data.documents.keys()
        documents = data.documents | read_texts(cluster, target, missing, dataset.fields)
        dev = Split(
            labels.dev,
            [[Hit(hit.id, hit.score) for hit in data.hits[query.text]] for query in labels.dev],
            list(documents),
        )
        held = HoldOut(data.train, [], [], [])
        trial = Trial(runner, Deployment(name=""), lambda _: documents)
        without_dev = replace(data, documents=documents, dev=[], held=held)
        return cls(without_dev, dev, Split(test, hits, list(documents)), dataset.fields, trial)

    @property
    def documents(self) -> list[list[str]]:
        return list(self.data.documents.values())

    @property
    def queries(self) -> list[str]:
        """Of dev and test."""
        return [query.text for query in (*self.dev.queries, *self.test.queries)]

    def from_vectors(self, of_queries: NDArray[Any], of_documents: NDArray[Any]) -> list[Score]:
        by_text = dict(zip(self.queries, of_queries, strict=True))
        return [by_cosine(lambda query: by_text[query][None], of_documents)]

    def minilm(self, checkpoint: Path | None) -> list[Score]:
        teacher = Teacher(TEACHER, checkpoint=Checkpoint(checkpoint))
        return self.from_vectors(teacher.encode_queries(self.queries, ""), teacher.encode_documents(self.documents, ""))

    def cross_encoder(self) -> list[Score]:
        score = load_cross_encoder()
        texts = [" ".join(document) for document in self.documents]
        return [lambda query, rows: score(query, [texts[at] for at in rows])]
