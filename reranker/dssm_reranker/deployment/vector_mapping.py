"""The fields in which an index stores vectors. Each bears the mark of the deployment that fills it.

The mark says only that writes get vectors. It never makes an index a member, so a copy may inherit it.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.mappings import read_mappings
from dssm_reranker.deployment.record import Deployment

VECTORS = "dssm"
"""The object, in mapping and source, that holds a field for each document tower."""
KNN = "_knn"
"""Ends the name of a tower's second field, which a deployment of the stored script could have."""
is_managed_key = re.compile(f"[0-9a-f]{{12}}({KNN})?").fullmatch
"""Tells whether a key under `dssm` names a tower's vector, and so is not user-defined."""
REMOVED = "(removed)"
"""The mark that `remove_all()` leaves, by which a backfill knows that it may drop the vectors."""

Marks = dict[str, str | None]
"""The mark of each of an index's vector fields. A k-NN field has none, nor has one from a deployment of format 1."""

_VECTOR_TYPES = ("binary", "knn_vector", "dense_vector")


def key_of(field: str) -> str:
    """Gives a vector field's key within the `dssm` object."""
    return field.removeprefix(f"{VECTORS}.")


def fields_of(deployment: Deployment) -> set[str]:
    """Lists the vector fields of a deployment's models."""
    return {model.vector_field for model in deployment.models}


def read_marks(cluster: Cluster, indexes: Sequence[Index]) -> dict[str, Marks]:
    """Reads the vector fields of each index, and their marks, by its name."""
    return {name: marks_in(mapping) for name, mapping in read_mappings(cluster, indexes).items()}


def mapped_fields(cluster: Cluster, indexes: Sequence[Index]) -> set[str]:
    """Lists the vector fields that any of the indexes has, including those of models that were removed."""
    fields: set[str] = set()
    for marks in read_marks(cluster, indexes).values():
        fields.update(marks)
    return fields


def marks_in(mapping: Json) -> Marks:
    """Finds the managed vector fields in one index's mapping, and their marks."""
    fields = mapping.get("properties", {}).get(VECTORS, {}).get("properties", {})
    marks = {}
    for key, field in fields.items():
        if is_managed_key(key) and field.get("type") in _VECTOR_TYPES:
            marks[f"{VECTORS}.{key}"] = field.get("meta", {}).get("dssm")
    return marks


def mapping_for(deployment: Deployment) -> Json:
    """Builds the mapping in which an index can store the vectors of all the deployment's models."""
    return _mapping({model.vector_field: _binary_field(deployment.mark) for model in deployment.models})


def map_vectors(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index], shared: Collection[str]) -> None:
    """Adds the deployment's vector fields to `indexes`. From here on, writes to them get its models' vectors.

    The `shared` fields, which other deployments use, keep their marks, by which those know a rebuilt index.
    """
    for name, marks in read_marks(cluster, indexes).items():
        if fields_of(deployment) - marks.keys():
            added = {field: _binary_field(deployment.mark) for field in fields_of(deployment) - marks.keys()}
            cluster.request("PUT", name, "_mapping", body=_mapping(added))
    if deployment.models:  # A copy has its original's fields, which must no longer be filled.
        mark_vectors(cluster, indexes, deployment.mark, but=shared)


def mark_vectors(cluster: Cluster, indexes: Sequence[Index], mark: str, *, but: Collection[str] = ()) -> list[str]:
    """Gives this mark to the vector fields that the indexes already have. Returns the names of those that changed."""
    changeable = [index for index in indexes if not index.is_frozen]
    changed = []
    for name, marks in read_marks(cluster, changeable).items():
        fields = [field for field, old in marks.items() if old != mark and field not in but and not field.endswith(KNN)]
        if fields:
            mapping = _mapping({field: _binary_field(mark) for field in fields})
            cluster.request("PUT", name, "_mapping", body=mapping)
            changed.append(name)
    return changed


def _binary_field(mark: str) -> Json:
    return {"type": "binary", "doc_values": True, "meta": {"dssm": mark}}


def _mapping(fields: Mapping[str, Json]) -> Json:
    properties = {key_of(field): definition for field, definition in fields.items()}
    # Not dynamic: a vector that arrives before its mapping must neither fail the write nor be mapped as text.
    return {"properties": {VECTORS: {"type": "object", "dynamic": False, "properties": properties}}}
