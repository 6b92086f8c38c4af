"""Puts a model into the cluster, so that new writes get its vectors. Ranking doesn't change."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.bundle import Bundle
from dssm_encoder.errors import DssmError
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker import deployment_store, registry
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment import DeployedModel, Deployment, Mode
from dssm_reranker.deployment_store import Overtaken, Saved, Target
from dssm_reranker.indexes import every_index, pipeline_name
from dssm_reranker.indexing import preflight, wiring
from dssm_reranker.indexing.rollout import roll_out, tear_down
from dssm_reranker.nodes import in_best_mode


@dataclass(frozen=True)
class Deployed:
    model: str
    indexes: list[str]
    vector_field: str
    weight: float
    component_template: str
    """For the index template of an index that is rebuilt."""
    mode: Mode


def deploy(
    cluster: Cluster, model: str | Path, index: str, *, knn: bool | None = None, progress: Progress = SILENT
) -> Deployed:
    """With the plugin, it returns once every node has loaded the model. If it fails, the cluster is put back as it was.

    `knn` keeps its value if it is left out.
    """
    bundle = Bundle.open(model)
    target = deployment_store.locate(cluster, index)
    saved, before = _starting_point(cluster, target)
    after = in_best_mode(cluster, before if knn is None else before.but(knn=knn))
    preflight.check_rewritable(cluster, target.indexes)
    preflight.check_fields(cluster, target.indexes, bundle.manifest.fields)
    if after.knn:
        preflight.check_knn(cluster, target.indexes)
    if not after.scripted:
        preflight.check_search_pipelines(target.indexes)
        _warn_of_other_pipelines(cluster, target, progress)

    new = DeployedModel.of(bundle.manifest)
    first = target.indexes[0]
    after = after.with_model(new).but(
        own_final_pipeline=first.own_final_pipeline, own_search_pipeline=first.own_search_pipeline
    )
    registry.upload(cluster, bundle, progress)
    try:
        roll_out(cluster, "deploy", after, saved, joining=target.indexes, loading=new.id)
    except Overtaken:
        raise
    except DssmError:
        with contextlib.suppress(DssmError):  # The first failure is the one to report.
            _undo(cluster, target, before, new.id)
        raise
    names = [index.name for index in target.indexes]
    return Deployed(new.id, names, new.vector_field, after.model(new.id).weight, pipeline_name(after.name), after.mode)


def _starting_point(cluster: Cluster, target: Target) -> tuple[Saved | None, Deployment]:
    if target.saved:
        return target.saved, target.saved.deployment
    name = next((i.deployment for i in target.indexes if i.deployment), deployment_store.name_for(target.name))
    saved = deployment_store.read(cluster, name)
    if saved and wiring.members(cluster, name):
        return saved, saved.deployment
    # What was enabled on a deleted index must not switch on for a new one of the same name.
    return saved, Deployment(name=name, retired=tuple(saved.deployment.ids) if saved else ())


def _undo(cluster: Cluster, target: Target, before: Deployment, model: str) -> None:
    if (saved := deployment_store.read(cluster, before.name)) is None:
        return
    if not before.models:
        tear_down(cluster, saved)
        return
    joined = {index.name for index in target.indexes if not index.deployment}
    wiring.detach(cluster, [index for index in wiring.members(cluster, before.name) if index.name in joined])
    roll_out(cluster, "deploy", before if model in before.ids else before.without(model), saved)


def _warn_of_other_pipelines(cluster: Cluster, target: Target, progress: Progress) -> None:
    if any(index.search_pipeline is None for index in target.indexes) and (
        others := [index.name for index in every_index(cluster) if index.own_search_pipeline]
    ):
        progress.note(
            f"These indexes have a default search pipeline of their own: {', '.join(others[:5])}. A single search "
            f"over both them and {target.name!r} will run no default pipeline, so it must name the one it needs."
        )
