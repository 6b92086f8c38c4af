"""Retires one model, or undoes a whole deployment."""

from dataclasses import dataclass

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, every_index
from dssm_reranker.deployment import format_1, store
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target, members, name_for
from dssm_reranker.deployment.vector_mapping import mapped_fields
from dssm_reranker.errors import NoSuchIndex
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.migration import clean_up, migrate, restore_settings
from dssm_reranker.operations.rollout import follow_models, roll_out, stop_storing, tear_down


@dataclass(frozen=True)
class Removed:
    """Says which models were removed, and from which indexes."""

    indexes: tuple[str, ...]
    models: tuple[str, ...]
    stored_vectors: bool
    """Whether the indexes were backfilled, so that they may still hold vectors."""


def remove(cluster: Cluster, index: str, *, model: str | None = None) -> Removed:
    """Retires a model that isn't serving. Its stored vectors go in the next backfill."""
    target = locate_to_change(cluster, index)
    saved = target.require()
    deployment = saved.deployment
    follow_models(cluster, deployment)  # An earlier removal may have been interrupted, once its model had gone.
    chosen = deployment.model(model) if model else _only_idle_model(deployment)
    deployment = roll_out(cluster, deployment.without(chosen.id), saved).deployment
    follow_models(cluster, deployment)

    stored_vectors = bool(mapped_fields(cluster, target.indexes))
    return Removed(deployment.indexes, (chosen.id,), stored_vectors)


def remove_all(cluster: Cluster, index: str) -> Removed:
    """Undoes the whole deployment. It needs no plugin, and works though the index has been deleted."""
    saved, indexes = _find(cluster, index)
    if saved and saved.deployment.format == 1:
        migrate(cluster, saved, index)
        clean_up(cluster, store.read_all(cluster)[saved.deployment.name])
        saved, indexes = _find(cluster, index)
    changed_indexes: list[str] = []
    models: list[str] = []
    if saved:
        deployment = tear_down(cluster, saved)
        changed_indexes += deployment.indexes or [index]
        models = deployment.ids
    changed_indexes += restore_settings(cluster, indexes)
    changed_indexes += stop_storing(cluster, saved.deployment if saved else Deployment(name=""), indexes)
    stored_vectors = bool(mapped_fields(cluster, indexes))
    return Removed(tuple(dict.fromkeys(changed_indexes)), tuple(models), stored_vectors)


def _only_idle_model(deployment: Deployment) -> DeployedModel:
    """With none idle it picks the serving model, whose removal is then refused with the reason."""
    idle = [model for model in deployment.models if model != deployment.serving]
    return deployment.only(idle or list(deployment.models))


def _find(cluster: Cluster, index: str) -> tuple[Saved | None, list[Index]]:
    try:
        target = Target.find(cluster, index)
    except NoSuchIndex:
        abandoned = _abandoned(cluster, index)
        if abandoned:
            return abandoned, []
        raise
    return target.saved or _abandoned(cluster, index), target.indexes


def _abandoned(cluster: Cluster, index: str) -> Saved | None:
    """Finds a deployment that once had this name or this index, and has no index left."""
    for name, saved in store.read_all(cluster).items():
        deployment = saved.deployment
        if name != name_for(index) and index not in deployment.indexes:
            continue
        marked = deployment.format == 1 and name in map(format_1.deployment_of, every_index(cluster))
        if not marked and not members(cluster, deployment):
            return saved
    return None
