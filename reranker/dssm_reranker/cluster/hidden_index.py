"""The indexes in which the project keeps its own records."""

from collections.abc import Mapping

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.errors import EngineError


def ensure_hidden_index(
    cluster: Cluster, name: str, own_settings: Mapping[str, object] = {}, mappings: Mapping[str, object] = {}
) -> None:
    """Creates a hidden index, unless it exists. It indexes only the fields in `mappings`. Wildcards don't match it."""
    if cluster.find(name, "_settings", "index.hidden"):
        return
    settings = {"hidden": True, "number_of_shards": 1, "auto_expand_replicas": "0-2"}
    # A user-defined template that matches every index must not run its pipelines on these records.
    settings |= {"default_pipeline": "_none", "final_pipeline": "_none"}
    if cluster.engine.has_search_pipelines:
        settings["search.default_pipeline"] = "_none"
    try:
        cluster.request(
            "PUT", name, body={"settings": {**settings, **own_settings}, "mappings": {"dynamic": False, **mappings}}
        )
    except EngineError as error:
        if "already exists" not in str(error):
            raise
