"""The concrete indexes behind a name, and the pipelines that they run."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, Json

FINAL_PIPELINE = "index.final_pipeline"
SEARCH_PIPELINE = "index.search.default_pipeline"
PREFIX = "dssm-"
SCRIPT_PREFIX = "dssm_script-"
"""Of a final pipeline that does nothing but mark its index as part of a deployment that runs without the plugin."""
SHARED_SEARCH_PIPELINE = "dssm"
"""One for all indexes, because a search over indexes whose default pipelines differ runs none of them."""


def pipeline_name(deployment: str, theirs: str | None = None, *, scripted: bool = False) -> str:
    """The name of a deployment's pipelines. An ingest pipeline that first runs the team's own is named for both.

    Deployments.java reads these names.

    >>> pipeline_name("shop"), pipeline_name("shop", "audit")
    ('dssm-shop', 'dssm-shop+audit')
    """
    return (SCRIPT_PREFIX if scripted else PREFIX) + deployment + (f"+{theirs}" if theirs else "")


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
    scripted: bool
    """Whether its deployment runs without the plugin."""
    max_window: int

    @property
    def own_search_pipeline(self) -> str | None:
        return None if self.search_pipeline == SHARED_SEARCH_PIPELINE else self.search_pipeline


def resolve(cluster: Cluster, target: str) -> list[Index]:
    """The open indexes that a name, alias, pattern or comma-separated list stands for."""
    if indexes := target.strip() and read_indexes(cluster, target):
        return indexes
    raise DssmError(f"{cluster.address} has no index or alias {target!r}. List them with GET _cat/indices.")


def every_index(cluster: Cluster) -> list[Index]:
    return read_indexes(cluster, "_all", "all")


def joined(indexes: Sequence[Index]) -> str:
    return ",".join(index.name for index in indexes)


def read_indexes(cluster: Cluster, target: str, wildcards: str = "open") -> list[Index]:
    names = f"{FINAL_PIPELINE},{SEARCH_PIPELINE},index.number_of_shards,index.max_res*_window"
    found = cluster.find(target, "_settings", names, flat_settings=True, expand_wildcards=wildcards)
    return [_index(name, found[name]["settings"]) for name in sorted(found)]


def _index(name: str, settings: Json) -> Index:
    final, search = (settings.get(key, "_none") for key in (FINAL_PIPELINE, SEARCH_PIPELINE))
    deployment, scripted = None, final.startswith(SCRIPT_PREFIX)
    if final.startswith((PREFIX, SCRIPT_PREFIX)):
        deployment, _, final = final.partition("-")[2].partition("+")
    return Index(
        name,
        int(settings["index.number_of_shards"]),
        deployment,
        None if final in ("", "_none") else final,
        None if search in ("", "_none") else search,
        scripted,
        int(settings.get("index.max_rescore_window") or settings.get("index.max_result_window", 10_000)),
    )
