"""Retires one model, or undoes a whole deployment."""

from dataclasses import dataclass

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, every_index
from dssm_reranker.deployment import format_1, store
from dssm_reranker.deployment.record import FORMAT
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target, members, name_for
from dssm_reranker.deployment.vector_mapping import mapped_fields
from dssm_reranker.errors import NoSuchIndex
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.migration import clean_up, migrate, restore_settings
from dssm_reranker.operations.rollout import follow_models, roll_out, stop_storing, tear_down


@dataclass(frozen=True)
class Removed:
    indexes: tuple[str, ...]
    models: tuple[str, ...]
    stored_vectors: bool
    """Whether the indexes were backfilled, so that they may still hold vectors."""


def remove(cluster: Cluster, index: str, *, model: str | None = None) -> Removed:
    """Retire a model that isn't serving. Its stored vectors go in the next backfill."""
    target = locate_to_change(cluster, index)
    saved = target.require()
    deployment = saved.deployment
    interrupted = deployment.retired and model in (None, *deployment.retired)
    if not interrupted:
        idle = [other for other in deployment.models if other != deployment.serving] or list(deployment.models)
        deployment = deployment.without((deployment.model(model) if model else deployment.only(idle)).id)
    indexes = follow_models(cluster, roll_out(cluster, deployment, saved)).deployment.indexes
    return Removed(indexes, deployment.retired, bool(mapped_fields(cluster, target.indexes)))


def remove_all(cluster: Cluster, index: str) -> Removed:
    """Retire every model. It needs no plugin, and works though the index has been deleted."""
    saved, indexes = _find(cluster, index)
    if saved and saved.deployment.format < FORMAT:
        migrate(cluster, saved, index)
        clean_up(cluster, store.read_all(cluster)[saved.deployment.name])
        saved, indexes = _find(cluster, index)
    deployment = tear_down(cluster, saved) if saved else None
    freed = [*restore_settings(cluster, indexes), *stop_storing(cluster, indexes)]
    names = [*(deployment.indexes or [index] if deployment else ()), *freed]
    models = deployment.ids if deployment else ()
    return Removed(tuple(dict.fromkeys(names)), tuple(models), bool(mapped_fields(cluster, indexes)))


def _find(cluster: Cluster, index: str) -> tuple[Saved | None, list[Index]]:
    try:
        target = Target.find(cluster, index)
    except NoSuchIndex:
        if abandoned := _abandoned(cluster, index):
            return abandoned, []
        raise
    return target.saved or _abandoned(cluster, index), target.indexes


def _abandoned(cluster: Cluster, index: str) -> Saved | None:
    """A deployment that once had this name or this index, and has no index left."""
    for name, saved in store.read_all(cluster).items():
        deployment = saved.deployment
        if name != name_for(index) and index not in deployment.indexes:
            continue
        marked = deployment.format < FORMAT and name in map(format_1.deployment_of, every_index(cluster))
        if not marked and not members(cluster, deployment):
            return saved
    return None
