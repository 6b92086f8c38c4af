"""The fields of an index's mapping."""

from collections.abc import Iterator

from dssm_reranker.cluster.connection import Json

_KEY_TYPES = ("keyword", "long", "integer", "short", "byte")


def key_fields(mapping: Json) -> dict[str, Json]:
    """Finds the fields that could hold a document's key: its own keywords and whole numbers, with doc values."""
    paths = dict(walk_mapping(mapping))
    nested = tuple(f"{path}." for path, field in paths.items() if field.get("type") == "nested")
    forms = {f"{path}.{name}": form for path, field in paths.items() for name, form in field.get("fields", {}).items()}
    return {
        name: field
        for name, field in (paths | forms).items()
        if field.get("type") in _KEY_TYPES and field.get("doc_values") is not False and not name.startswith(nested)
    }


def walk_mapping(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yields the path and definition of each field and object, at any depth."""
    for name, field in mapping.get("properties", {}).items():
        yield prefix + name, field
        yield from walk_mapping(field, f"{prefix}{name}.")
