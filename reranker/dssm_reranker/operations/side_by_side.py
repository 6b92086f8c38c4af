"""One search, with and without reranking."""

from dataclasses import dataclass

from dssm_reranker.backends.searcher import Searcher
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.deployment.record import Mode
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.rankers import ready_ranker
from dssm_reranker.query.template import QueryTemplate


@dataclass(frozen=True)
class Result:
    id: str
    score: float
    title: str
    """The text of the model's first field that has any."""


@dataclass(frozen=True)
class SideBySide:
    words: str
    model: str
    weight: float
    bm25: list[Result]
    reranked: list[Result]
    mode: Mode


def side_by_side(
    cluster: Cluster, index: str, template: QueryTemplate, words: str, *, model: str | None = None, size: int = 10
) -> SideBySide:
    """Uses the serving model, unless given another. It needn't be enabled."""
    target = locate(cluster, index)
    deployment = target.require_whole().deployment
    chosen = deployment.model(model) if model else deployment.serving or deployment.only(list(deployment.models))
    ranker = ready_ranker(cluster, target, template, chosen)
    searcher = Searcher(cluster, target, template)
    rankings = [searcher.rank([words], side, size)[0] for side in (None, ranker)]
    texts = read_texts(cluster, target, (hit.id for hits in rankings for hit in hits), chosen.fields)
    bm25, reranked = ([Result(*hit, title(texts.get(hit.id, []))) for hit in hits] for hits in rankings)
    return SideBySide(words, chosen.id, chosen.weight, bm25, reranked, deployment.mode)


def title(texts: list[str]) -> str:
    return next(filter(None, texts), "")[:200]
