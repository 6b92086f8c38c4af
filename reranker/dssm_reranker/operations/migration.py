"""Moves a deployment of format 1 off its indexes' settings. Searches and writes work after every step.

Its pipelines stay, with nothing of ours in them. A snapshot, a follower or a team's index template may still name
them, and the engine fails whatever names a missing pipeline.
"""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import FINAL_PIPELINE, SEARCH_PIPELINE, Index, every_index, joined, read_indexes
from dssm_reranker.deployment import format_1, membership
from dssm_reranker.deployment.format_1 import Marker
from dssm_reranker.deployment.record import FORMAT, Members
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import members, name_for
from dssm_reranker.deployment.vector_mapping import mark_vectors
from dssm_reranker.errors import EngineError
from dssm_reranker.operations.rollout import follow_models, publish, roll_out

_TAG = "dssm-rerank"
"""Of each processor that format 1 added to a search pipeline."""


def migrate(cluster: Cluster, saved: Saved, target: str) -> None:
    """Publishes it in today's format. `target` is what the command was given, which may be its pattern."""
    deployment = saved.deployment
    marked = _marked(cluster, deployment.name)
    deployed_to = _deployed_to(cluster, deployment.name, target)
    kept = [index for index in marked if index.name == deployed_to or not _is_a_mere_copy(index, marked, deployed_to)]
    listed = membership.extended(cluster, Members(), deployed_to or joined(kept), kept)
    migrated = deployment.but(format=FORMAT, members=listed)
    mark_vectors(cluster, [*kept, *members(cluster, migrated)], deployment.mark)
    # Before the record, which by itself would say that the nodes know nothing of the deployment.
    publish(cluster, migrated)
    roll_out(cluster, migrated, saved)


def clean_up(cluster: Cluster, saved: Saved) -> None:
    """After `migrate`. The indexes' settings go last, since they show that something is left to do."""
    name = saved.deployment.name
    follow_models(cluster, saved)
    _empty_pipelines(cluster, name)
    restore_settings(cluster, _marked(cluster, name))


def restore_settings(cluster: Cluster, indexes: Sequence[Index]) -> list[str]:
    """Gives the indexes that have format 1's settings their own pipelines back. Returns their names."""
    restored = []
    for index in indexes:
        marker = Marker.named(index.final_pipeline)
        if marker is None or index.is_frozen or not has_old_settings(cluster, index):
            continue
        settings = {FINAL_PIPELINE: marker.user_pipeline}
        if index.search_pipeline == format_1.SHARED_SEARCH_PIPELINE:
            settings[SEARCH_PIPELINE] = None
        elif index.search_pipeline:
            _unhook(cluster, index.search_pipeline)
        cluster.request("PUT", index.name, "_settings", body=settings)
        restored.append(index.name)
    return restored


def has_old_settings(cluster: Cluster, index: Index) -> bool:
    """Whether its final pipeline is format 1's, and not one of the team's that has a name like ours."""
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
    """One that has taken its original's place is either behind the alias, or all that is left."""
    return index.copied_from is not None and (bool(deployed_to) or index.copied_from in {one.name for one in marked})


def _marked(cluster: Cluster, name: str) -> list[Index]:
    return [index for index in every_index(cluster) if format_1.deployment_of(index) == name]


def _deployed_to(cluster: Cluster, name: str, target: str) -> str | None:
    """The alias or pattern that gave the deployment its name. Format 1 kept only a hash of a pattern."""
    stem = name.rpartition("-")[0]
    patterns = [pattern for pattern in (target, f"{stem}*", f"{stem}-*") if name_for(pattern) == name]
    for expression in (*patterns, name):
        if read_indexes(cluster, expression):
            return expression
    return None


def _empty_pipelines(cluster: Cluster, name: str) -> None:
    for id in cluster.find("_ingest", "pipeline", "dssm*"):
        if (marker := Marker.named(id)) and marker.deployment == name:
            processors = [{"pipeline": {"name": marker.user_pipeline}}] if marker.user_pipeline else []
            body = {"description": "Left by dssm, for whatever still names it.", "processors": processors}
            cluster.request("PUT", "_ingest", "pipeline", id, body=body)
    if cluster.engine.has_search_pipelines:
        own = format_1.PLUGIN_PREFIX + name
        cluster.delete("_search", "pipeline", own)
        for id in (format_1.SHARED_SEARCH_PIPELINE, f"{own}@*"):
            _unhook(cluster, id)


def _unhook(cluster: Cluster, pattern: str) -> None:
    """Takes our processors out of the search pipelines that match."""
    for id, pipeline in cluster.find("_search", "pipeline", pattern).items():
        unhooked = dict(pipeline)
        for stage in ("request_processors", "response_processors"):
            if any(map(_is_ours, pipeline.get(stage, ()))):
                others = [processor for processor in unhooked.pop(stage) if not _is_ours(processor)]
                unhooked |= {stage: others} if others else {}
        if unhooked != pipeline:
            cluster.request("PUT", "_search", "pipeline", id, body=unhooked)


def _is_ours(processor: Json) -> bool:
    return any(options.get("tag") == _TAG for options in processor.values())
