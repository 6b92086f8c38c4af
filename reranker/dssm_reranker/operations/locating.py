"""Finds what a command's `--index` names, and first migrates a deployment that an earlier release made."""

import contextlib
from dataclasses import replace

from dssm_encoder.errors import DssmError
from dssm_reranker.backends import backend_for
from dssm_reranker.cluster import Cluster, EngineError
from dssm_reranker.deployment import FORMAT
from dssm_reranker.operations.migration import migrate, restore_settings
from dssm_reranker.target import Target


def locate_to_change(cluster: Cluster, index: str) -> Target:
    """For a command that writes. It also frees an index that was restored with format 1's settings."""
    target = _migrated(cluster, _as_served(cluster, index))
    return _as_served(cluster, index) if restore_settings(cluster, target.indexes) else target


def locate(cluster: Cluster, index: str) -> Target:
    """For a command that only reads, and so goes on if it can't migrate."""
    target = _as_served(cluster, index)
    with contextlib.suppress(DssmError):
        return _migrated(cluster, target)
    return target


def _migrated(cluster: Cluster, target: Target) -> Target:
    if target.saved is None or target.saved.deployment.format == FORMAT:
        return target
    backend_for(cluster, target.saved.deployment.mode).check_cluster()
    try:
        migrate(cluster, target.saved, target.name)
    except EngineError as error:
        raise DssmError(
            f"An earlier release deployed to {target.name!r}, and that could not be migrated. {error} "
            f"As a user who may deploy, run: dssm repair --index {target.name}"
        ) from error
    return _as_served(cluster, target.name)


def _as_served(cluster: Cluster, index: str) -> Target:
    """Nodes know only what is published. So whatever else the record says, their searches get BM25."""
    target = Target.find(cluster, index)
    saved = target.saved
    if saved and saved.unpublished and saved.deployment.mode == "plugin":
        return replace(target, saved=replace(saved, deployment=saved.deployment.disabling()))
    return target
