"""The k-NN index in which a deployment keeps one tower's vectors, to propose the neighbours of a query.

Its name is outside `.dssm-*`, which every serving role may read, because a vector gives its text away.
"""

import re
from collections.abc import Sequence

import numpy as np

from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client.additions import MAX_NEIGHBOURS
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.cluster.indexes import Index, read_indexes
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.vector_mapping import key_of
from dssm_reranker.errors import NotPermitted

VECTOR = "vector"
TEXT_HASH = "text_hash"
_CANDIDATES = 200
_LEEWAY = 0.02
"""For rounding. The caller checks each cosine again."""
_SECONDS = 2
_DOCUMENTS_IN_A_SHARD = 5_000_000


def name_of(deployment: Deployment, vector_field: str) -> str:
    """Names the index of the tower that has this vector field."""
    return f"dssm-neighbours-{deployment.mark}-{key_of(vector_field)}"


def entry_of(index: Index, id: str) -> str:
    """Names a document's entry. Two of a deployment's indexes may have the same id, each with its own text."""
    return f"{index.uuid}/{id}"


def document_of(entry: str) -> str:
    """Gives the id of an entry's document."""
    return entry.partition("/")[2]


def existing(cluster: Cluster, deployment: Deployment) -> dict[str, Index]:
    """Finds a deployment's k-NN indexes, by name. A user who may not see them finds none."""
    prefix = name_of(deployment, "")
    try:
        indexes = read_indexes(cluster, f"{prefix}*", expand_wildcards="all")
    except NotPermitted:
        return {}
    return {index.name: index for index in indexes if re.fullmatch("[0-9a-f]{12}", index.name.removeprefix(prefix))}


def create(cluster: Cluster, deployment: Deployment, model: DeployedModel, documents: int) -> None:
    """Creates a model's index, unless it exists. It stores no source."""
    engine = cluster.engine
    fields = {VECTOR: engine.knn_mapping(model.dimensions), TEXT_HASH: {"type": "keyword", "index": False}}
    settings = {**engine.knn_settings, "number_of_shards": 1 + documents // _DOCUMENTS_IN_A_SHARD}
    mappings = {"_source": {"enabled": False}, "properties": fields}
    ensure_hidden_index(cluster, name_of(deployment, model.vector_field), settings, mappings)


def size_of(cluster: Cluster, neighbours: Index) -> int:
    """Counts an index's vectors, for a user who may not read them too."""
    stats = cluster.request("GET", neighbours.name, "_stats", "docs")
    return int(stats["_all"]["primaries"].get("docs", {}).get("count", 0))


def drop_unused(cluster: Cluster, deployment: Deployment) -> None:
    """Deletes the indexes of retired towers, and all of them once the plugin serves."""
    models = deployment.models if deployment.mode == "script" else ()
    used = {name_of(deployment, model.vector_field) for model in models}
    for name in existing(cluster, deployment).keys() - used:
        cluster.delete(name)


def nearest(cluster: Cluster, name: str, query: EncodedQuery) -> Sequence[str]:
    """Proposes the ids of a query's neighbours. Their vectors may be outdated."""
    values = np.rint(query.vector / np.abs(query.vector).max() * 127).astype(int).tolist()
    body = {"query": cluster.engine.knn_query(VECTOR, values, _CANDIDATES), "size": MAX_NEIGHBOURS, "_source": False}
    body["min_score"] = (1 + query.min_cosine - _LEEWAY) / 2  # That is how both engines score a cosine.
    answer = cluster.request("POST", name, "_search", body=body, seconds=_SECONDS)
    return list(dict.fromkeys(document_of(hit["_id"]) for hit in answer["hits"]["hits"]))
