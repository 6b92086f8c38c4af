"""Moves a deployment of format 1 off its indexes' settings. Searches and writes work after every step.

Its pipelines stay, with no managed processor in them. A snapshot, a follower or a user-defined index template may still
name them, and the engine fails whatever names a missing pipeline.
"""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import FINAL_PIPELINE, SEARCH_PIPELINE, Index, every_index, joined, read_indexes
from dssm_reranker.deployment import format_1, membership
from dssm_reranker.deployment.format_1 import Marker
from dssm_reranker.deployment.parts import Members
from dssm_reranker.deployment.record import FORMAT
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import members, name_for
from dssm_reranker.deployment.vector_mapping import mark_vectors
from dssm_reranker.errors import EngineError
from dssm_reranker.operations.rollout import follow_models, publish, roll_out

_TAG = "dssm-rerank"
"""The tag of each processor that format 1 added to a search pipeline."""


def migrate(cluster: Cluster, saved: Saved, target: str) -> None:
    """Publishes a deployment in the current format. `target` is what the caller named, and may be its pattern."""
    deployment = saved.deployment
    marked = _marked(cluster, deployment.name)
    deployed_to = _deployed_to(cluster, deployment.name, target)
    kept = [index for index in marked if index.name == deployed_to or not _is_a_mere_copy(index, marked, deployed_to)]
    new_members = membership.extended(cluster, Members(), deployed_to or joined(kept), kept)
    migrated = deployment.but(format=FORMAT, members=new_members)
    mark_vectors(cluster, [*kept, *members(cluster, migrated)], deployment.mark)
    # Before the record, which by itself would say that the nodes know nothing of the deployment.
    publish(cluster, migrated)
    roll_out(cluster, migrated, saved)


def clean_up(cluster: Cluster, saved: Saved) -> None:
    """Removes what is left of format 1 after `migrate`."""
    name = saved.deployment.name
    follow_models(cluster, saved.deployment)
    _empty_pipelines(cluster, name)
    # The indexes' settings go last, since they show that something is left to do.
    restore_settings(cluster, _marked(cluster, name))


def restore_settings(cluster: Cluster, indexes: Sequence[Index]) -> list[str]:
    """Gives the indexes that have format 1's settings their user-defined pipelines back. Returns their names."""
    restored = []
    for index in indexes:
        marker = Marker.named(index.final_pipeline)
        if marker is None or index.is_frozen or not has_old_settings(cluster, index):
            continue
        settings = {FINAL_PIPELINE: marker.user_pipeline}
        if index.search_pipeline == format_1.SHARED_SEARCH_PIPELINE:
            settings[SEARCH_PIPELINE] = None
        elif index.search_pipeline:
            _remove_managed_processors(cluster, index.search_pipeline)
        cluster.request("PUT", index.name, "_settings", body=settings)
        restored.append(index.name)
    return restored


def has_old_settings(cluster: Cluster, index: Index) -> bool:
    """Tells whether the index's final pipeline is format 1's, and not a user-defined one with a similar name."""
    if not index.final_pipeline or Marker.named(index.final_pipeline) is None:
        return False
    try:
        pipeline = cluster.find("_ingest", "pipeline", index.final_pipeline).get(index.final_pipeline)
    except EngineError as error:
        if error.status != 403:
            raise
        return True
    return pipeline is None or pipeline.get("description", "").startswith(("Written by dssm", "Left by dssm"))


def _is_a_mere_copy(index: Index, marked: Sequence[Index], deployed_to: str | None) -> bool:
    """A copy that has taken its original's place is either behind the alias, or all that is left."""
    if index.copied_from is None:
        return False
    original_remains = any(other.name == index.copied_from for other in marked)
    return bool(deployed_to) or original_remains


def _marked(cluster: Cluster, name: str) -> list[Index]:
    return [index for index in every_index(cluster) if format_1.deployment_of(index) == name]


def _deployed_to(cluster: Cluster, name: str, target: str) -> str | None:
    """Finds the alias or pattern that gave the deployment its name. Format 1 kept only a hash of a pattern."""
    stem = name.rpartition("-")[0]
    patterns = [pattern for pattern in (target, f"{stem}*", f"{stem}-*") if name_for(pattern) == name]
    for expression in (*patterns, name):
        if read_indexes(cluster, expression):
            return expression
    return None


def _empty_pipelines(cluster: Cluster, name: str) -> None:
    for id in cluster.find("_ingest", "pipeline", "dssm*"):
        marker = Marker.named(id)
        if marker and marker.deployment == name:
            processors = [{"pipeline": {"name": marker.user_pipeline}}] if marker.user_pipeline else []
            body = {"description": "Left by dssm, for whatever still names it.", "processors": processors}
            cluster.request("PUT", "_ingest", "pipeline", id, body=body)
    if cluster.engine.has_search_pipelines:
        own_pipeline = format_1.PLUGIN_PREFIX + name
        cluster.delete("_search", "pipeline", own_pipeline)
        _remove_managed_processors(cluster, format_1.SHARED_SEARCH_PIPELINE)
        _remove_managed_processors(cluster, f"{own_pipeline}@*")


def _remove_managed_processors(cluster: Cluster, pattern: str) -> None:
    """Leaves only the user-defined processors in the search pipelines that match."""
    for id, pipeline in cluster.find("_search", "pipeline", pattern).items():
        cleaned = dict(pipeline)
        for stage in ("request_processors", "response_processors"):
            processors = pipeline.get(stage, ())
            if not any(map(_is_managed, processors)):
                continue
            del cleaned[stage]
            user_defined = [processor for processor in processors if not _is_managed(processor)]
            if user_defined:
                cleaned[stage] = user_defined
        if cleaned != pipeline:
            cluster.request("PUT", "_search", "pipeline", id, body=cleaned)


def _is_managed(processor: Json) -> bool:
    return any(options.get("tag") == _TAG for options in processor.values())
