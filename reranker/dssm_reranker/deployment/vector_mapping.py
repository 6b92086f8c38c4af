"""The fields in which an index stores vectors. Each bears the mark of the deployment that fills it.

The mark says only that writes get vectors. It never makes an index a member, so a copy may inherit it.
"""

from collections.abc import Mapping, Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.deployment.embedding import KNN, VECTORS, is_our_key, key_of
from dssm_reranker.deployment.record import Deployment

REMOVED = "(removed)"
"""The mark that `remove --all` leaves, by which a backfill knows that it may drop the vectors."""

Marks = dict[str, str | None]
"""For each of an index's vector fields. A k-NN field has none, nor has one from a deployment of format 1."""

_VECTOR_TYPES = ("binary", "knn_vector", "dense_vector")


def read_mappings(cluster: Cluster, indexes: Sequence[Index]) -> dict[str, Json]:
    found = cluster.request("GET", joined(indexes), "_mapping") if indexes else {}
    return {name: index["mappings"] for name, index in found.items()}


def read_marks(cluster: Cluster, indexes: Sequence[Index]) -> dict[str, Marks]:
    return {name: marks_in(mapping) for name, mapping in read_mappings(cluster, indexes).items()}


def mapped_fields(cluster: Cluster, indexes: Sequence[Index]) -> set[str]:
    return {field for marks in read_marks(cluster, indexes).values() for field in marks}


def marks_in(mapping: Json) -> Marks:
    fields = mapping.get("properties", {}).get(VECTORS, {}).get("properties", {})
    return {
        f"{VECTORS}.{tower}": field.get("meta", {}).get("dssm")
        for tower, field in fields.items()
        if is_our_key(tower) and field.get("type") in _VECTOR_TYPES
    }


def mapping_for(cluster: Cluster, deployment: Deployment) -> Json:
    fields = {}
    for model in deployment.models:
        fields[model.vector_field] = _binary_field(deployment.mark)
        if deployment.knn:
            fields[model.vector_field + KNN] = cluster.engine.knn_mapping(model.dimensions)
    return _mapping(fields)


def map_vectors(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> None:
    """From here on, writes to `indexes` get the vectors of the deployment's models."""
    mapping = mapping_for(cluster, deployment)
    for name, marks in read_marks(cluster, indexes).items():
        if not marks_in(mapping).items() <= marks.items():
            cluster.request("PUT", name, "_mapping", body=mapping)
    if deployment.models:  # A copy has its original's fields, which must no longer be filled.
        mark_vectors(cluster, indexes, deployment.mark)


def mark_vectors(cluster: Cluster, indexes: Sequence[Index], mark: str) -> list[str]:
    """Gives the vector fields that they already have this mark. Returns the names of the indexes that changed."""
    changed = []
    for name, marks in read_marks(cluster, [index for index in indexes if not index.is_frozen]).items():
        fields = [field for field, old in marks.items() if old != mark and not field.endswith(KNN)]
        if fields:
            cluster.request("PUT", name, "_mapping", body=_mapping(dict.fromkeys(fields, _binary_field(mark))))
            changed.append(name)
    return changed


def _binary_field(mark: str) -> Json:
    return {"type": "binary", "doc_values": True, "meta": {"dssm": mark}}


def _mapping(fields: Mapping[str, Json]) -> Json:
    properties = {key_of(field): definition for field, definition in fields.items()}
    # Not dynamic: a vector that arrives before its mapping must neither fail the write nor be mapped as text.
    return {"properties": {VECTORS: {"type": "object", "dynamic": False, "properties": properties}}}
