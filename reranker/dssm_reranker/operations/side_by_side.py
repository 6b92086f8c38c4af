"""One search, with and without reranking."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dssm_encoder.progress import Progress
from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Mode
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import DssmError, InvalidInput
from dssm_reranker.experiments.definition import Experiment
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.rankers import ready_ranker
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.reports.examples import Example, Shown

_SHOWN = 5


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
    name: str
    """The model's."""
    is_serving: bool = True
    """Whether users' searches get this model."""


def side_by_side(
    cluster: Cluster,
    index: str,
    template: QueryTemplate | None,
    words: str,
    *,
    model: str | None = None,
    size: int = 10,
    expand: bool | None = None,
    context: str | None = None,
) -> SideBySide:
    """Searches for the query text `words` twice: by BM25, and reranked.

    It uses the model that was enabled last, unless it is given another. Reranking needn't be on.
    """
    target = locate(cluster, index)
    deployment = target.require_whole().deployment
    chosen = deployment.named_or_serving(model)
    template = template or own_template(cluster, chosen.id)
    ranker = ready_ranker(cluster, target, template, chosen)
    if expand is not None:
        ranker = replace(ranker, expand=expand)
    runner = QueryRunner(cluster, target, template)
    body = runner.body(words, context)
    [bm25] = runner.search([body], None, size)
    [reranked] = runner.search([body], ranker, size)
    ids = [hit.id for hit in bm25 + reranked]
    texts = read_texts(cluster, target, ids, chosen.fields)
    return SideBySide(
        words,
        chosen.id,
        chosen.weight,
        _titled(bm25, texts),
        _titled(reranked, texts),
        deployment.mode,
        chosen.name,
        is_serving=chosen == deployment.serving,
    )


def arms_side_by_side(
    cluster: Cluster, target: Target, experiment: Experiment, queries: Mapping[str, int], progress: Progress
) -> list[Example]:
    """Searches for some queries as each arm ranks them now. It gives none if that can no longer be done."""
    deployment = target.require().deployment
    target = target.keyed_by(deployment.id_field)
    examples = [Example(text, searches, {}) for text, searches in queries.items()]
    try:
        models = {arm.name: deployment.model(arm.model) for arm in experiment.arms if arm.model}
        first = next(iter(models.values()), None) or deployment.named_or_serving(None)
        runner = QueryRunner(cluster, target, own_template(cluster, first.id))
        for arm in experiment.compared:
            ranker = None
            if arm.model:
                ranker = replace(
                    ready_ranker(cluster, target, runner.template, models[arm.name]), weight=arm.weight or 0
                )
            for example, hits in zip(examples, runner.rank(list(queries), ranker, _SHOWN), strict=True):
                texts = read_texts(cluster, target, [hit.id for hit in hits], first.fields)
                example.lists[arm.shown_as] = [Shown(hit.id, hit.title) for hit in _titled(hits, texts)]
    except DssmError as error:
        progress.note(f"The page has no result lists. {error}")
        return []
    return examples


def own_template(cluster: Cluster, model: str) -> QueryTemplate:
    """Reads the search that a model was trained with."""
    query = registry.read_manifest(cluster, model).query
    if not query:
        raise InvalidInput(f"Model {model} was trained without a search. Give `query` yours.")
    return QueryTemplate(query, f"The query.json of model {model}")


def title(texts: list[str]) -> str:
    """Picks what to show of a document: the start of the first of its fields that has any text."""
    first_text = next((text for text in texts if text), "")
    return first_text[:200]


def _titled(hits: list[Hit], texts: dict[str, list[str]]) -> list[Result]:
    return [Result(hit.id, hit.score, title(texts.get(hit.id, []))) for hit in hits]
