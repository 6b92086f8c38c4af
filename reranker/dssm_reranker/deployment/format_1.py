"""Reads what format 1 stored: a deployment's record, and its name in the final pipeline of each of its indexes."""

from dataclasses import dataclass
from typing import Self

from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import FINAL_PIPELINE, SEARCH_PIPELINE, Index

PLUGIN_PREFIX = "dssm-"
SCRIPT_PREFIX = "dssm_script-"
SHARED_SEARCH_PIPELINE = "dssm"


@dataclass(frozen=True)
class Marker:
    """What the name of a managed final pipeline says about the indexes that have it."""

    deployment: str
    user_pipeline: str | None
    """The user-defined final pipeline, which the managed one called."""

    @classmethod
    def named(cls, pipeline: str | None) -> Self | None:
        """Reads the name of an ingest pipeline. Returns None if format 1 gave no such name.

        >>> Marker.named("dssm-shop+audit"), Marker.named("audit")
        (Marker(deployment='shop', user_pipeline='audit'), None)
        """
        if not pipeline or not pipeline.startswith((PLUGIN_PREFIX, SCRIPT_PREFIX)):
            return None
        after_prefix = pipeline.partition("-")[2]
        deployment, _, user_pipeline = after_prefix.partition("+")
        return cls(deployment, user_pipeline or None)


def deployment_of(index: Index) -> str | None:
    """Gives the name of the deployment that the index's final pipeline marks, if it marks one."""
    marker = Marker.named(index.final_pipeline)
    return marker.deployment if marker else None


def with_current_keys(record: Json) -> Json:
    """Adds to a record of format 1 the keys that `Deployment` now has. Its `format` stays 1 until it is migrated."""
    models = [model | {"trained_weight": model["weight"]} for model in record["models"]]
    weights = {model["id"]: model["weight"] for model in models}
    ranking = record["ranking"]
    if ranking["window"] == DEFAULT_WINDOW:  # It was recorded even if nobody had chosen it.
        ranking = ranking | {"window": None}
    steps = [{"model": id, "weight": weights[id], "ranking": ranking} for id in record["history"]]
    pipelines = {FINAL_PIPELINE: record["own_final_pipeline"], SEARCH_PIPELINE: record["own_search_pipeline"]}
    user_settings = {setting: pipeline for setting, pipeline in pipelines.items() if pipeline}
    return record | {"models": models, "ranking": ranking, "steps": steps, "user_settings": user_settings}
