"""The fields of an index's mapping."""

from collections.abc import Iterator, Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined

_KEY_TYPES = ("keyword", "long", "integer", "short", "byte")


def read_mappings(cluster: Cluster, indexes: Sequence[Index]) -> dict[str, Json]:
    """Reads the whole mapping of each index, by its name."""
    found = cluster.request("GET", joined(indexes), "_mapping") if indexes else {}
    return {name: index["mappings"] for name, index in found.items()}


def key_fields(mapping: Json) -> dict[str, Json]:
    """Finds the fields that could hold a document's key: its own keywords and whole numbers, with doc values."""
    paths = dict(walk_mapping(mapping))
    nested = nested_prefixes(mapping)
    forms = {f"{path}.{name}": form for path, field in paths.items() for name, form in field.get("fields", {}).items()}
    return {
        name: field
        for name, field in (paths | forms).items()
        if field.get("type") in _KEY_TYPES and field.get("doc_values") is not False and not name.startswith(nested)
    }


def nested_prefixes(mapping: Json) -> tuple[str, ...]:
    """Lists how the path of a field starts, if it is in a nested document."""
    return tuple(f"{path}." for path, field in walk_mapping(mapping) if field.get("type") == "nested")


def walk_mapping(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yields the path and definition of each field and object, at any depth."""
    for name, field in mapping.get("properties", {}).items():
        yield prefix + name, field
        yield from walk_mapping(field, f"{prefix}{name}.")
