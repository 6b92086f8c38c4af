"""Makes the cluster's pipelines, mappings and settings agree with a deployment's record.

Every step can be repeated, and after each one every write and search still works.
"""

import contextlib
from collections.abc import Sequence

from dssm_reranker import score_script
from dssm_reranker.cluster import Cluster, EngineError, Json
from dssm_reranker.deployment import Deployment
from dssm_reranker.embedding import KNN, VECTORS, key_of
from dssm_reranker.indexes import (
    FINAL_PIPELINE,
    SEARCH_PIPELINE,
    SHARED_SEARCH_PIPELINE,
    Index,
    arm_pipeline_name,
    every_index,
    pipeline_name,
)
from dssm_reranker.indexing.preflight import mappings, vector_fields
from dssm_reranker.search_pipelines import copy_for_arm, hook, unhook


def members(cluster: Cluster, name: str) -> list[Index]:
    return [index for index in every_index(cluster) if index.deployment == name]


def put_ingest_pipelines(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> None:
    """Nodes load a model once a pipeline names it."""
    existing = _ingest_pipelines(cluster, deployment.name, deployment.scripted)
    theirs = {None, deployment.own_final_pipeline, *(index.own_final_pipeline for index in indexes)}
    for name in {*existing, *(_final_pipeline(deployment, own) for own in theirs)}:
        own = name.partition("+")[2]
        first = [{"pipeline": {"name": own}}] if own else []
        if deployment.scripted:
            body = {"description": "Written by dssm. Marks the index as deployed.", "processors": first}
        else:
            body = {
                "description": "Written by dssm. Stores each document's vectors.",
                "processors": [*first, {"dssm_embed": {"models": deployment.ids}}],
            }
        if existing.get(name, {}).get("processors") != body["processors"]:
            cluster.request("PUT", "_ingest", "pipeline", name, body=body)


def put_ranking(cluster: Cluster, deployment: Deployment) -> None:
    """With the plugin, the one write that switches every search of the deployment. Without it, the record is that."""
    if deployment.scripted:
        score_script.store(cluster)
        return
    options = deployment.ranking.model_dump(exclude_none=True, exclude={"rescue"})
    if serving := deployment.serving:
        options |= {"model": serving.id, "weight": serving.weight}
    if deployment.experiment:
        options["experiment"] = deployment.experiment.for_plugin()
    body = {
        "description": "Written by dssm. Says how searches are reranked.",
        "request_processors": [{"dssm_rerank": options}],
    }
    cluster.request("PUT", "_search", "pipeline", pipeline_name(deployment.name), body=body)


def attach(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> None:
    """Map the vectors, and route the writes and searches of `indexes`, and of rebuilt ones, through our pipelines."""
    ours = _mapping(cluster, deployment)
    for name, mapping in mappings(cluster, indexes).items() if indexes else ():
        if not vector_fields(ours) <= vector_fields(mapping):
            cluster.request("PUT", name, "_mapping", body=ours)
    if deployment.scripted:
        shared = None
        _unhook(cluster, [index for index in indexes if index.deployment and not index.scripted])
    else:
        shared = SHARED_SEARCH_PIPELINE
        _hook(cluster, deployment, indexes)
    settings = {
        FINAL_PIPELINE: _final_pipeline(deployment, deployment.own_final_pipeline),
        SEARCH_PIPELINE: deployment.own_search_pipeline or shared,
        **(cluster.engine.knn_settings if deployment.knn else {}),
    }
    _put_template(cluster, deployment, settings, mappings=ours)
    for index in indexes:
        search = index.own_search_pipeline or shared
        if (index.deployment, index.scripted, index.search_pipeline) != (deployment.name, deployment.scripted, search):
            _put_settings(cluster, index, _final_pipeline(deployment, index.own_final_pipeline), search)


def detach(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Give `indexes` their own pipelines back. Needs no plugin."""
    _unhook(cluster, indexes)
    for index in indexes:
        _put_settings(cluster, index, index.own_final_pipeline, index.own_search_pipeline)


def dismantle(cluster: Cluster, deployment: Deployment) -> None:
    """Undo all but the mapping, which no index can lose. Needs no plugin."""
    name = pipeline_name(deployment.name)
    if cluster.engine.has_search_pipelines:
        cluster.delete("_search", "pipeline", name)
        # These stay, with nothing of ours, because a search that names a missing pipeline fails.
        for arm in cluster.find("_search", "pipeline", arm_pipeline_name(deployment.name, "*")):
            unhook(cluster, arm)
    if cluster.find("_component_template", name):
        theirs = {FINAL_PIPELINE: deployment.own_final_pipeline, SEARCH_PIPELINE: deployment.own_search_pipeline}
        _put_template(cluster, deployment, theirs)
        with contextlib.suppress(EngineError):  # It stays, with nothing of ours, while an index template names it.
            cluster.delete("_component_template", name)
    detach(cluster, members(cluster, deployment.name))
    # A write that is under way has chosen its pipeline, and would fail if that vanished.
    cluster.request("GET", "_tasks", actions="indices:data/write/bulk*", wait_for_completion=True, timeout="60s")
    marks = _ingest_pipelines(cluster, deployment.name, True)
    for pipeline in (*_ingest_pipelines(cluster, deployment.name, False), *marks):
        cluster.delete("_ingest", "pipeline", pipeline)
    if (marks or deployment.scripted) and not _ingest_pipelines(cluster, "*", True):
        score_script.delete(cluster)
    templates = cluster.find("_component_template", pipeline_name("*")).get("component_templates", [])
    promised = any("mappings" in template["component_template"]["template"] for template in templates)
    used = promised or any(index.search_pipeline == SHARED_SEARCH_PIPELINE for index in every_index(cluster))
    if cluster.engine.has_search_pipelines and not used:
        cluster.delete("_search", "pipeline", SHARED_SEARCH_PIPELINE)


def _hook(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> None:
    for pipeline in {index.search_pipeline or SHARED_SEARCH_PIPELINE for index in indexes}:
        hook(cluster, pipeline)
    for arm in deployment.experiment.arms if deployment.experiment else ():
        original = deployment.own_search_pipeline or SHARED_SEARCH_PIPELINE
        copy_for_arm(cluster, original, arm_pipeline_name(deployment.name, arm.name), arm.name)


def _unhook(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Take our processors out of the team's search pipelines, but for those that another deployed index runs."""
    if theirs := {index.own_search_pipeline for index in indexes if index.own_search_pipeline}:
        leaving = {index.name for index in indexes}
        staying = [i for i in every_index(cluster) if i.deployment and not i.scripted and i.name not in leaving]
        for pipeline in theirs - {index.search_pipeline for index in staying}:
            unhook(cluster, pipeline)


def _final_pipeline(deployment: Deployment, theirs: str | None) -> str:
    return pipeline_name(deployment.name, theirs, scripted=deployment.scripted)


def _mapping(cluster: Cluster, deployment: Deployment) -> Json:
    properties = {}
    for model in deployment.models:
        properties[key_of(model.vector_field)] = {"type": "binary", "doc_values": True}
        if deployment.knn:
            properties[key_of(model.vector_field) + KNN] = cluster.engine.knn_mapping(model.dimensions)
    # Not dynamic: a vector that arrives before its mapping must neither fail the write nor be mapped as text.
    return {"properties": {VECTORS: {"type": "object", "dynamic": False, "properties": properties}}}


def _put_template(cluster: Cluster, deployment: Deployment, settings: Json, **rest: Json) -> None:
    template = {"settings": {key: value for key, value in settings.items() if value}, **rest}
    cluster.request("PUT", "_component_template", pipeline_name(deployment.name), body={"template": template})


def _put_settings(cluster: Cluster, index: Index, final: str | None, search: str | None) -> None:
    changed = {SEARCH_PIPELINE: search} if search != index.search_pipeline else {}
    cluster.request("PUT", index.name, "_settings", body={FINAL_PIPELINE: final, **changed})


def _ingest_pipelines(cluster: Cluster, deployment: str, scripted: bool) -> Json:
    names = (pipeline_name(deployment, theirs, scripted=scripted) for theirs in (None, "*"))
    return cluster.find("_ingest", "pipeline", ",".join(names))
