"""Carries out a change to a deployment.

Searches switch at one write, which publishes it. An operation that is stopped before that has changed nothing for
them, and what comes after it can be repeated.
"""

import contextlib
from collections.abc import Sequence

from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.selection import backend_for
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment import registry, store
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import fields_of_others, members
from dssm_reranker.deployment.vector_mapping import REMOVED, mapping_for, mark_vectors
from dssm_reranker.errors import EngineError, Overtaken

_TRIES = 5


def roll_out(cluster: Cluster, deployment: Deployment, over: Saved | None, *, sets_clicks: bool = False) -> Saved:
    """Makes `deployment` the one that serves. Raises `Overtaken` if another command has changed it since `over`.

    A watcher refreshes the clicks all the time. So unless it `sets_clicks`, it takes the latest, and is not overtaken.
    """
    if sets_clicks or over is None:
        return _write(cluster, deployment, over)
    for _ in range(_TRIES):
        try:
            return _write(cluster, deployment.with_clicks_of(over.deployment), over)
        except Overtaken:
            latest = store.read_all(cluster).get(deployment.name)
            # A refresh that has read it just after it was published has kept this very change.
            if not latest or not any(_differ_in_clicks_only(one, latest) for one in (over.deployment, deployment)):
                raise
            over = latest
    raise store.overtaken(deployment.name)


def _differ_in_clicks_only(deployment: Deployment, latest: Saved) -> bool:
    return deployment.with_clicks_of(latest.deployment).but(indexes=latest.deployment.indexes) == latest.deployment


def _write(cluster: Cluster, deployment: Deployment, over: Saved | None) -> Saved:
    deployment = deployment.but(indexes=[index.name for index in members(cluster, deployment)])
    saved = store.write_record(cluster, deployment, over)
    publish(cluster, deployment)
    try:
        # A command that has read between those two writes holds the old deployment, with the new record's version.
        # Only one of its write and this one can succeed.
        return store.write_record(cluster, deployment, saved)
    except Overtaken:
        _publish_latest(cluster, saved)
        raise


def _publish_latest(cluster: Cluster, lost: Saved) -> None:
    """The loser's copy may have landed on top of the winner's. So may this one, if the winner has written again."""
    latest = store.later_record(cluster, lost)
    while latest:
        publish(cluster, latest.deployment)
        latest = store.later_record(cluster, latest)


def follow_models(cluster: Cluster, deployment: Deployment) -> None:
    """Updates the component template after the list of models has changed, and deletes what nothing uses any more."""
    _put_template(cluster, deployment, {"settings": deployment.user_settings, "mappings": mapping_for(deployment)})
    neighbour_index.drop_unused(cluster, deployment)
    registry.sweep(cluster)


def tear_down(cluster: Cluster, saved: Saved) -> Deployment:
    """Undoes the whole deployment, and needs no plugin. Returns it as it last was."""
    saved = roll_out(cluster, saved.deployment.disabling(), saved)
    deployment = saved.deployment
    if cluster.find("_component_template", deployment.component_template):
        _put_template(cluster, deployment, {"settings": deployment.user_settings})
        # It stays, with only user-defined settings, while an index template names it.
        with contextlib.suppress(EngineError):
            cluster.delete("_component_template", deployment.component_template)
    neighbour_index.drop_unused(cluster, deployment.but(models=()))
    stop_storing(cluster, deployment, members(cluster, deployment))
    # Its models go while it is still there, so that running this again finishes the work.
    emptied = deployment.with_clicks_of(Deployment(name="")).but(models=(), steps=(), uploading=(), release=None)
    roll_out(cluster, emptied, saved, sets_clicks=True)
    registry.sweep(cluster)
    store.delete(cluster, deployment.name)
    return deployment


def stop_storing(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> list[str]:
    """Marks the indexes so that writes get no more of a deployment's vectors, and a backfill drops the rest.

    Returns the names of those whose mark it changed.
    """
    return mark_vectors(cluster, indexes, REMOVED, but=fields_of_others(cluster, deployment, indexes))


def publish(cluster: Cluster, deployment: Deployment) -> None:
    """Publishes the deployment with its backend's instructions, which switches every search to it."""
    instructions = backend_for(cluster, deployment.mode).instructions(deployment)
    store.publish(cluster, deployment, instructions)


def _put_template(cluster: Cluster, deployment: Deployment, template: Json) -> None:
    cluster.request("PUT", "_component_template", deployment.component_template, body={"template": template})
