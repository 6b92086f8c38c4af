"""Switches which model serves, and how."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from dssm_encoder.errors import DssmError, first_problem
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.selection import backend_for, in_best_mode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import joined
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.record import DeployedModel, Deployment, Mode, Ranking
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target, members
from dssm_reranker.errors import EngineError
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.rollout import follow_models, roll_out
from dssm_reranker.query.template import QueryTemplate


@dataclass(frozen=True)
class Serving:
    """How searches are ranked now. With no model, by plain BM25."""

    indexes: tuple[str, ...]
    model: str | None
    weight: float | None
    ranking: Ranking
    stopped_experiment: str | None
    mode: Mode

    @classmethod
    def of(cls, deployment: Deployment, before: Deployment) -> Self:
        model, weight = (deployment.serving.id, deployment.serving.weight) if deployment.serving else (None, None)
        stopped = before.experiment.name if before.experiment and not deployment.experiment else None
        return cls(deployment.indexes, model, weight, deployment.ranking, stopped, deployment.mode)


def enable(
    cluster: Cluster,
    index: str,
    *,
    model: str | None = None,
    weight: float | None = None,
    window: int | None = None,
    every_match: bool | None = None,
    pin: Mapping[str, Any] | None = None,
    bury: Mapping[str, Any] | None = None,
    rescue: bool | None = None,
    force: bool = False,
    progress: Progress = SILENT,
) -> Serving:
    """Rerank the index's searches. A setting that is left out keeps its value; an empty filter clears one.

    Without `force`, it refuses a model that can't rank the index, or whose query.json would not be reranked. A
    deployment in script mode moves to the plugin, if every node now has that.
    """
    target = locate_to_change(cluster, index)
    saved = target.require_whole()
    deployment = saved.deployment
    given = {"window": window, "every_match": every_match, "pin": pin, "bury": bury, "rescue": rescue}
    settings = {name: None if value == {} else value for name, value in given.items() if value is not None}
    changes_settings = bool(settings) or weight is not None
    chosen = deployment.model(model) if model else deployment.next_to_enable(changes_settings=changes_settings)
    try:
        chosen = chosen if weight is None else chosen.but(weight=weight)
        deployment = deployment.enabling(chosen, deployment.ranking.but(**settings))
    except ValidationError as error:
        raise DssmError(f"A setting is out of range ({first_problem(error)}).") from error
    deployment = in_best_mode(cluster, deployment)
    for name, query in {"pin": pin, "bury": bury}.items():
        if query:
            _check_filter(cluster, target, name, query)
    if not force:
        check_ready(cluster, target, deployment, chosen)
    saved = published(cluster, saved)
    backend_for(cluster, deployment.mode).load(saved, chosen, progress)
    return switch(cluster, deployment, saved)


def disable(cluster: Cluster, index: str) -> Serving:
    """Back to BM25's own scores, for an experiment's clients too."""
    saved = locate_to_change(cluster, index).require()
    return switch(cluster, saved.deployment.disabling(), saved)


def rollback(cluster: Cluster, index: str) -> Serving:
    """Back to the model and settings before the last `enable`. Only `enable(model=...)` brings back a model."""
    saved = locate_to_change(cluster, index).require()
    return switch(cluster, saved.deployment.rolling_back(), saved)


def repair(cluster: Cluster, index: str) -> Serving:
    """Puts back whatever the cluster has lost of a deployment, or migrates it. No model or setting changes."""
    saved = locate_to_change(cluster, index, strict=True).require()
    deployment = saved.deployment
    backend_for(cluster, deployment.mode).install(deployment, members(cluster, deployment))
    repaired = follow_models(cluster, roll_out(cluster, deployment, saved))
    return Serving.of(repaired.deployment, deployment)


def switch(cluster: Cluster, deployment: Deployment, over: Saved) -> Serving:
    return Serving.of(roll_out(cluster, deployment, over).deployment, over.deployment)


def published(cluster: Cluster, saved: Saved) -> Saved:
    """Nodes load only the models of a published deployment."""
    return roll_out(cluster, saved.deployment, saved) if saved.unpublished else saved


def check_ready(cluster: Cluster, target: Target, deployment: Deployment, model: DeployedModel) -> None:
    """Raises if the model's own query.json would not be reranked, or the backend can't rank the index by it."""
    if query := registry.read_manifest(cluster, model.id).query:
        template = QueryTemplate(query, f"The query.json of model {model.id}")
        template.check_rerankable(model.fields, every_match=deployment.ranking.every_match)
    backend_for(cluster, deployment.mode).check_can_serve(target, deployment, model)


def _check_filter(cluster: Cluster, target: Target, name: str, query: Mapping[str, Any]) -> None:
    if _looks_up(query):
        raise DssmError(f"The {name} filter looks up another document, which a shard can't do. List the values in it.")
    try:
        cluster.plain_search(joined(target.indexes), {"query": query, "size": 0})
    except EngineError as error:
        raise DssmError(f'The {name} filter must be a query, such as {{"term": {{"sale": true}}}}. {error}') from error


def _looks_up(query: object) -> bool:
    if isinstance(query, Mapping):
        return {"index", "id"} <= query.keys() or any(map(_looks_up, query.values()))
    return isinstance(query, list) and any(map(_looks_up, query))
