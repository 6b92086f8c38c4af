"""Makes the cluster's pipelines, mappings and settings agree with a deployment's record.

Every step can be repeated, and after each one every write and search still works.
"""

import contextlib
from collections.abc import Sequence

from dssm_reranker.cluster import Cluster, EngineError, Json
from dssm_reranker.deployment import Deployment
from dssm_reranker.indexes import (
    FINAL_PIPELINE,
    SEARCH_PIPELINE,
    SHARED_SEARCH_PIPELINE,
    Index,
    arm_pipeline_name,
    every_index,
    pipeline_name,
)
from dssm_reranker.indexing.preflight import VECTORS, mappings, vector_fields
from dssm_reranker.search_pipelines import copy_for_arm, hook, unhook


def members(cluster: Cluster, name: str) -> list[Index]:
    return [index for index in every_index(cluster) if index.deployment == name]


def put_ingest_pipelines(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> None:
    """Nodes load a model once a pipeline names it."""
    existing = _ingest_pipelines(cluster, deployment.name)
    theirs = {None, deployment.own_final_pipeline, *(index.own_final_pipeline for index in indexes)}
    for name in {*existing, *(pipeline_name(deployment.name, own) for own in theirs)}:
        own = name.partition("+")[2]
        first = [{"pipeline": {"name": own}}] if own else []
        body = {
            "description": "Written by dssm. Stores each document's vectors.",
            "processors": [*first, {"dssm_embed": {"models": deployment.ids}}],
        }
        if existing.get(name) != body:
            cluster.request("PUT", "_ingest", "pipeline", name, body=body)


def put_ranking(cluster: Cluster, deployment: Deployment) -> None:
    """The one write that switches every search of every index in the deployment."""
    options = deployment.ranking.model_dump(exclude_none=True)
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
    fields = {model.vector_field for model in deployment.models}
    for name, mapping in mappings(cluster, indexes).items() if indexes else ():
        if not fields <= vector_fields(mapping):
            cluster.request("PUT", name, "_mapping", body=_mapping(deployment))
    for pipeline in {index.search_pipeline or SHARED_SEARCH_PIPELINE for index in indexes}:
        hook(cluster, pipeline)
    for arm in deployment.experiment.arms if deployment.experiment else ():
        original = deployment.own_search_pipeline or SHARED_SEARCH_PIPELINE
        copy_for_arm(cluster, original, arm_pipeline_name(deployment.name, arm.name), arm.name)
    settings = {FINAL_PIPELINE: pipeline_name(deployment.name, deployment.own_final_pipeline)}
    settings[SEARCH_PIPELINE] = deployment.own_search_pipeline or SHARED_SEARCH_PIPELINE
    _put_template(cluster, deployment, {"settings": settings, "mappings": _mapping(deployment)})
    for index in indexes:
        if not index.deployment or not index.search_pipeline:
            final = pipeline_name(deployment.name, index.own_final_pipeline)
            _put_settings(cluster, index, final, index.search_pipeline or SHARED_SEARCH_PIPELINE)


def detach(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Give `indexes` their own pipelines back. Needs no plugin."""
    leaving = {index.name for index in indexes}
    staying = [index for index in every_index(cluster) if index.deployment and index.name not in leaving]
    for pipeline in {index.own_search_pipeline for index in indexes} - {index.search_pipeline for index in staying}:
        if pipeline:
            unhook(cluster, pipeline)
    for index in indexes:
        _put_settings(cluster, index, index.own_final_pipeline, index.own_search_pipeline)


def dismantle(cluster: Cluster, deployment: Deployment) -> None:
    """Undo all but the mapping, which no index can lose. Needs no plugin."""
    name = pipeline_name(deployment.name)
    cluster.delete("_search", "pipeline", name)
    # These stay, with nothing of ours, because a search that names a missing pipeline fails.
    for arm in cluster.find("_search", "pipeline", arm_pipeline_name(deployment.name, "*")):
        unhook(cluster, arm)
    if cluster.find("_component_template", name):
        theirs = {FINAL_PIPELINE: deployment.own_final_pipeline, SEARCH_PIPELINE: deployment.own_search_pipeline}
        _put_template(cluster, deployment, {"settings": {key: value for key, value in theirs.items() if value}})
        with contextlib.suppress(EngineError):  # It stays, with nothing of ours, while an index template names it.
            cluster.delete("_component_template", name)
    detach(cluster, members(cluster, deployment.name))
    # A write that is under way has chosen its pipeline, and would fail if that vanished.
    cluster.request("GET", "_tasks", actions="indices:data/write/bulk*", wait_for_completion=True, timeout="60s")
    for pipeline in _ingest_pipelines(cluster, deployment.name):
        cluster.delete("_ingest", "pipeline", pipeline)
    templates = cluster.find("_component_template", pipeline_name("*")).get("component_templates", [])
    promised = any("mappings" in template["component_template"]["template"] for template in templates)
    if not promised and all(index.search_pipeline != SHARED_SEARCH_PIPELINE for index in every_index(cluster)):
        cluster.delete("_search", "pipeline", SHARED_SEARCH_PIPELINE)


def _mapping(deployment: Deployment) -> Json:
    towers = {model.vector_field.removeprefix(f"{VECTORS}.") for model in deployment.models}
    properties = {tower: {"type": "binary", "doc_values": True} for tower in sorted(towers)}
    # Not dynamic: a vector that arrives before its mapping must neither fail the write nor be mapped as text.
    return {"properties": {VECTORS: {"type": "object", "dynamic": False, "properties": properties}}}


def _put_template(cluster: Cluster, deployment: Deployment, template: Json) -> None:
    cluster.request("PUT", "_component_template", pipeline_name(deployment.name), body={"template": template})


def _put_settings(cluster: Cluster, index: Index, final: str | None, search: str | None) -> None:
    cluster.request("PUT", index.name, "_settings", body={FINAL_PIPELINE: final, SEARCH_PIPELINE: search})


def _ingest_pipelines(cluster: Cluster, deployment: str) -> Json:
    return cluster.find("_ingest", "pipeline", f"{pipeline_name(deployment)},{pipeline_name(deployment, '*')}")
