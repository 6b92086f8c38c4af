"""What is deployed to an index, whether it works, and what the plugin has been doing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker import nodes
from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.deployment import DeployedModel, Deployment, Ranking
from dssm_reranker.deployment_store import Target, locate
from dssm_reranker.experiment import Experiment
from dssm_reranker.indexes import pipeline_name
from dssm_reranker.indexing import coverage, preflight
from dssm_reranker.nodes import Activity
from dssm_reranker.search_pipelines import is_hooked


@dataclass(frozen=True)
class ModelStatus:
    id: str
    state: str
    """new, serving, disabled, previous, or rolled back."""
    weight: float
    fields: tuple[str, ...]
    vector_field: str
    loaded_on_nodes: int
    vectors: int
    missing: int | None
    stale: int | None
    """These two are counted only when verifying."""


@dataclass(frozen=True)
class Status:
    indexes: list[str]
    documents: int
    serving: str | None
    ranking: Ranking | None
    experiment: Experiment | None
    models: list[ModelStatus]
    retired_vectors: int
    """Documents that still hold a vector of a removed model."""
    component_template: str | None
    nodes: int
    activity: Activity | None
    problems: list[str]


def status(cluster: Cluster, index: str, *, verify: bool = False) -> Status:
    """`verify` reads every document, to compare its vectors with its text."""
    target = locate(cluster, index)
    deployment = target.saved.deployment if target.saved else Deployment(name="")
    stats, problems = [], []
    try:
        nodes.require_plugin(cluster)
        stats = nodes.node_stats(cluster)
    except DssmError as error:
        problems.append(str(error))
    if verify:
        coverage.refresh(cluster, target.indexes)
    models = [_model(cluster, target, deployment, model, stats, verify and bool(stats)) for model in deployment.models]
    mapped = set().union(*map(preflight.vector_fields, preflight.mappings(cluster, target.indexes).values()))
    retired = [coverage.has(field) for field in mapped - {model.vector_field for model in models}]
    if target.saved:
        problems += _problems(cluster, target, deployment, stats)
    return Status(
        indexes=[index.name for index in target.indexes],
        documents=coverage.count(cluster, target.indexes, coverage.EVERYTHING),
        serving=deployment.serving.id if deployment.serving else None,
        ranking=deployment.ranking if target.saved else None,
        experiment=deployment.experiment,
        models=models,
        retired_vectors=coverage.count(cluster, target.indexes, {"bool": {"should": retired}}) if retired else 0,
        component_template=pipeline_name(deployment.name) if target.saved else None,
        nodes=len(stats),
        activity=nodes.activity(stats) if stats else None,
        problems=problems,
    )


def _model(
    cluster: Cluster, target: Target, deployment: Deployment, model: DeployedModel, stats: Sequence[Json], verify: bool
) -> ModelStatus:
    return ModelStatus(
        id=model.id,
        state=deployment.state_of(model),
        weight=model.weight,
        fields=model.fields,
        vector_field=model.vector_field,
        loaded_on_nodes=sum(node["models"].get(model.id, {}).get("loaded", False) for node in stats),
        vectors=coverage.count(cluster, target.indexes, coverage.has(model.vector_field)),
        missing=coverage.count(cluster, target.indexes, coverage.missing(model)) if verify else None,
        stale=coverage.count(cluster, target.indexes, coverage.stale(model)) if verify else None,
    )


def _problems(cluster: Cluster, target: Target, deployment: Deployment, stats: Sequence[Json]) -> Iterator[str]:
    if deployment.unfinished:
        yield f"dssm {deployment.unfinished} is running, or was interrupted. If so, run it again."
    for index in target.indexes:
        if not index.deployment:
            yield f"{index.name!r} has no model. Run: dssm deploy MODEL --index {target.name}"
        elif not is_hooked(cluster, index):
            yield (
                f"Searches of {index.name!r} are not reranked: its default search pipeline was replaced. "
                f"Run: dssm enable --index {target.name}"
            )
    for node in stats:
        for model in deployment.ids:
            if not (state := node["models"].get(model, {})).get("loaded"):
                yield f"Node {node['name']} has not loaded model {model}: {state.get('error', 'no pipeline names it')}."
