"""One search, with and without reranking."""

from dataclasses import dataclass

from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.deployment.record import Mode
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.rankers import ready_ranker
from dssm_reranker.query.template import QueryTemplate


@dataclass(frozen=True)
class Result:
    """One hit, as it is shown to a person."""

    id: str
    score: float
    title: str
    """The text of the model's first field that has any."""


@dataclass(frozen=True)
class SideBySide:
    """The top hits for one query, by BM25 and by a model."""

    words: str
    """The query text."""
    model: str
    weight: float
    bm25: list[Result]
    reranked: list[Result]
    mode: Mode


def side_by_side(
    cluster: Cluster, index: str, template: QueryTemplate, words: str, *, model: str | None = None, size: int = 10
) -> SideBySide:
    """Searches for the query text `words` twice: by BM25, and reranked.

    It uses the serving model, unless it is given another, which needn't be enabled.
    """
    target = locate(cluster, index)
    deployment = target.require_whole().deployment
    chosen = deployment.named_or_serving(model)
    ranker = ready_ranker(cluster, target, template, chosen)
    runner = QueryRunner(cluster, target, template)
    [bm25] = runner.rank([words], None, size)
    [reranked] = runner.rank([words], ranker, size)
    ids = [hit.id for hit in bm25 + reranked]
    texts = read_texts(cluster, target, ids, chosen.fields)
    return SideBySide(words, chosen.id, chosen.weight, _titled(bm25, texts), _titled(reranked, texts), deployment.mode)


def title(texts: list[str]) -> str:
    """Picks what to show of a document: the start of the first of its fields that has any text."""
    first_text = next((text for text in texts if text), "")
    return first_text[:200]


def _titled(hits: list[Hit], texts: dict[str, list[str]]) -> list[Result]:
    return [Result(hit.id, hit.score, title(texts.get(hit.id, []))) for hit in hits]
