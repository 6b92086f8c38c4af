"""The concrete indexes behind a name, and the pipelines that they run."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, Json

FINAL_PIPELINE = "index.final_pipeline"
SEARCH_PIPELINE = "index.search.default_pipeline"
PREFIX = "dssm-"
SHARED_SEARCH_PIPELINE = "dssm"
"""One for all indexes, because a search over indexes whose default pipelines differ runs none of them."""


def pipeline_name(deployment: str, theirs: str | None = None) -> str:
    """The name of a deployment's pipelines. An ingest pipeline that first runs the team's own is named for both.

    Deployments.java reads these names.

    >>> pipeline_name("shop"), pipeline_name("shop", "audit")
    ('dssm-shop', 'dssm-shop+audit')
    """
    return f"{PREFIX}{deployment}+{theirs}" if theirs else f"{PREFIX}{deployment}"


def arm_pipeline_name(deployment: str, arm: str) -> str:
    return f"{pipeline_name(deployment)}@{arm}"


@dataclass(frozen=True)
class Index:
    name: str
    shards: int
    deployment: str | None
    own_final_pipeline: str | None
    """The team's, which ours calls once the index has a deployment."""
    search_pipeline: str | None

    @property
    def own_search_pipeline(self) -> str | None:
        return None if self.search_pipeline == SHARED_SEARCH_PIPELINE else self.search_pipeline


def resolve(cluster: Cluster, target: str) -> list[Index]:
    """The open indexes that a name, alias, pattern or comma-separated list stands for."""
    if indexes := target.strip() and _read(cluster, target, "open"):
        return indexes
    raise DssmError(f"{cluster.address} has no index or alias {target!r}. List them with GET _cat/indices.")


def every_index(cluster: Cluster) -> list[Index]:
    return _read(cluster, "_all", "all")


def joined(indexes: Sequence[Index]) -> str:
    return ",".join(index.name for index in indexes)


def _read(cluster: Cluster, target: str, wildcards: str) -> list[Index]:
    names = f"{FINAL_PIPELINE},{SEARCH_PIPELINE},index.number_of_shards"
    found = cluster.find(target, "_settings", names, flat_settings=True, expand_wildcards=wildcards)
    return [_index(name, found[name]["settings"]) for name in sorted(found)]


def _index(name: str, settings: Json) -> Index:
    final, search = (settings.get(key, "_none") for key in (FINAL_PIPELINE, SEARCH_PIPELINE))
    deployment = None
    if final.startswith(PREFIX):
        deployment, _, final = final.removeprefix(PREFIX).partition("+")
    return Index(
        name,
        int(settings["index.number_of_shards"]),
        deployment,
        None if final in ("", "_none") else final,
        None if search in ("", "_none") else search,
    )
