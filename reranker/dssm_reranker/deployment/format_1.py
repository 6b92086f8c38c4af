"""How a deployment of format 1 showed on its indexes: it was named in their final pipeline."""

from dataclasses import dataclass
from typing import Self

from dssm_reranker.cluster.indexes import Index

PLUGIN_PREFIX, SCRIPT_PREFIX = "dssm-", "dssm_script-"
SHARED_SEARCH_PIPELINE = "dssm"


@dataclass(frozen=True)
class Marker:
    deployment: str
    user_pipeline: str | None
    """The team's own final pipeline, which ours called."""

    @classmethod
    def named(cls, pipeline: str | None) -> Self | None:
        """Reads the name of an ingest pipeline.

        >>> Marker.named("dssm-shop+audit"), Marker.named("audit")
        (Marker(deployment='shop', user_pipeline='audit'), None)
        """
        if not pipeline or not pipeline.startswith((PLUGIN_PREFIX, SCRIPT_PREFIX)):
            return None
        deployment, _, user_pipeline = pipeline.partition("-")[2].partition("+")
        return cls(deployment, user_pipeline or None)


def deployment_of(index: Index) -> str | None:
    marker = Marker.named(index.final_pipeline)
    return marker.deployment if marker else None
