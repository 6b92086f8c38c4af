"""The fields of an index's mapping."""

from collections.abc import Iterator

from dssm_reranker.cluster.connection import Json


def walk_mapping(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yields the path and definition of each field and object, at any depth."""
    for name, field in mapping.get("properties", {}).items():
        yield prefix + name, field
        yield from walk_mapping(field, f"{prefix}{name}.")
