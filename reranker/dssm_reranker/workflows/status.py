"""What is deployed to an index, whether it works, and what the plugin has been doing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker import nodes, registry, score_script
from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.deployment import DeployedModel, Deployment, Mode, Ranking
from dssm_reranker.deployment_store import Target, locate
from dssm_reranker.embedding import fields_of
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
    mode: Mode | None
    """None where some nodes have the plugin, and nothing is deployed."""


def status(cluster: Cluster, index: str, *, verify: bool = False) -> Status:
    """`verify` reads every document, to compare its vectors with its text."""
    target = locate(cluster, index)
    deployment = target.saved.deployment if target.saved else Deployment(name="")
    stats, problems, mode = [], [], deployment.mode if target.saved else None
    try:
        mode = mode or nodes.in_best_mode(cluster, deployment).mode
        if mode == "plugin":
            nodes.require_plugin(cluster)
            stats = nodes.node_stats(cluster)
    except DssmError as error:
        problems.append(str(error))
    if verify:
        coverage.refresh(cluster, target.indexes)
    verify &= deployment.scripted or bool(stats)
    models = [_model(cluster, target, deployment, model, stats, verify) for model in deployment.models]
    retired = [*map(coverage.has, preflight.mapped_vectors(cluster, target.indexes) - fields_of(deployment))]
    if target.saved:
        problems += _problems(cluster, target, deployment, stats)
    if deployment.scripted:
        problems += _script_problems(cluster, target, deployment, verify)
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
        mode=mode,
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
        missing=coverage.missing(cluster, target.indexes, deployment, model) if verify else None,
        stale=coverage.stale(cluster, target.indexes, deployment, model) if verify else None,
    )


def _problems(cluster: Cluster, target: Target, deployment: Deployment, stats: Sequence[Json]) -> Iterator[str]:
    if deployment.unfinished:
        yield f"dssm {deployment.unfinished} is running, or was interrupted. If so, run it again."
    for index in target.indexes:
        if not index.deployment:
            yield f"{index.name!r} has no model. Run: dssm deploy MODEL --index {target.name}"
        elif index.scripted != deployment.scripted:
            yield f"{index.name!r} is not yet in {deployment.mode} mode. Run: dssm enable --index {target.name}"
        elif not deployment.scripted and not is_hooked(cluster, index):
            yield (
                f"Searches of {index.name!r} are not reranked: its default search pipeline was replaced. "
                f"Run: dssm enable --index {target.name}"
            )
    for node in stats:
        for model in deployment.ids:
            if not (state := node["models"].get(model, {})).get("loaded"):
                yield f"Node {node['name']} has not loaded model {model}: {state.get('error', 'no pipeline names it')}."


def _script_problems(cluster: Cluster, target: Target, deployment: Deployment, verify: bool) -> Iterator[str]:
    if not score_script.is_stored(cluster):
        yield f"Searches are not reranked: the script {score_script.ID} is gone. Run: dssm enable --index {target.name}"
    for model in deployment.ids:
        try:
            (registry.load if verify else registry.read_manifest)(cluster, model)
        except DssmError as error:
            yield str(error)
