"""Finds what an operation's `index` names, and first migrates a deployment that an earlier release made."""

import contextlib
from dataclasses import replace

from dssm_reranker.backends.selection import backend_for
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import format_1, store
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import DssmError, EngineError, NotReady
from dssm_reranker.operations import migration


def locate_to_change(cluster: Cluster, index: str, *, strict: bool = False) -> Target:
    """Finds the indexes and their deployment for an operation that writes, and so needs the current format.

    Unless it is `strict`, it goes on though something of format 1 stays behind, which `status` then reports.
    """
    target = _as_served(cluster, index)
    if target.saved is None:
        return target
    name = target.saved.deployment.name
    if target.saved.deployment.format == 1:
        _migrate(cluster, target.saved, index)
    elif all(format_1.deployment_of(member) != name for member in target.indexes):
        return target
    try:
        migration.clean_up(cluster, store.read_all(cluster)[name])
    except EngineError:
        if strict:
            raise
    return _as_served(cluster, index)


def locate(cluster: Cluster, index: str) -> Target:
    """Finds the indexes and their deployment for an operation that only reads, and so goes on if it can't migrate."""
    target = _as_served(cluster, index)
    if target.saved and target.saved.deployment.format == 1:
        with contextlib.suppress(DssmError):
            return locate_to_change(cluster, index)
    return target


def _migrate(cluster: Cluster, saved: Saved, index: str) -> None:
    backend_for(cluster, saved.deployment.mode).check_cluster()
    try:
        migration.migrate(cluster, saved, index)
    except EngineError as error:
        raise NotReady(
            f"An earlier release deployed to {index!r}, and that could not be migrated. {error} "
            "As a user who may deploy, run: `repair()`"
        ) from error


def _as_served(cluster: Cluster, index: str) -> Target:
    """Nodes know only what is published. So whatever else the record says, their searches get BM25."""
    target = Target.find(cluster, index)
    saved = target.saved
    if saved and saved.unpublished and saved.deployment.mode == "plugin":
        disabled = replace(saved, deployment=saved.deployment.disabling())
        return replace(target, saved=disabled)
    return target
