"""Compares BM25 with deployed models on judged queries, by real searches."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment import Deployment
from dssm_reranker.deployment_store import locate
from dssm_reranker.relevance.difference import Difference
from dssm_reranker.relevance.judgments import judged_documents, read_judgments
from dssm_reranker.relevance.metrics import PRIMARY, Scorer, means
from dssm_reranker.search.documents import check_ids_match
from dssm_reranker.search.query_template import QueryTemplate
from dssm_reranker.search.searcher import Searcher, ready_ranker

DEPTH = 100


@dataclass(frozen=True)
class ModelResult:
    model: str
    weight: float
    metrics: dict[str, float]
    gain: Difference
    """In nDCG@10, over BM25."""


@dataclass(frozen=True)
class Evaluation:
    queries: int
    bm25: dict[str, float]
    models: list[ModelResult]


def evaluate(
    cluster: Cluster,
    index: str,
    template: QueryTemplate,
    judgments: str | Path,
    *,
    models: Sequence[str] = (),
    every_match: bool = False,
    progress: Progress = SILENT,
) -> Evaluation:
    """Scores `models`, or else every deployed one, enabled or not."""
    queries = read_judgments(judgments, progress)
    target = locate(cluster, index)
    deployment = target.require_whole().deployment if target.saved or models else Deployment(name="")
    chosen = [deployment.model(id) for id in dict.fromkeys(models)] or deployment.models
    rankers = [ready_ranker(cluster, target, template, model, every_match=every_match) for model in chosen]
    check_ids_match(cluster, target, judged_documents(queries), str(judgments), progress)
    searcher, scorer = Searcher(cluster, target, template, progress), Scorer(queries)
    texts = [query.text for query in queries]
    baseline, *scores = (
        scorer.per_query([[hit.id for hit in hits] for hits in searcher.rank(texts, ranker, DEPTH, step)])
        for ranker, step in [(None, "Searching with BM25"), *((r, f"Searching with {r.model}") for r in rankers)]
    )
    results = [
        ModelResult(ranker.model, ranker.weight, means(score), Difference.between(baseline[PRIMARY], score[PRIMARY]))
        for ranker, score in zip(rankers, scores, strict=True)
    ]
    return Evaluation(len(queries), means(baseline), results)
