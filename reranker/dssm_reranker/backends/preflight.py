"""Reasons to leave an index alone, found before anything is written."""

import secrets
from collections.abc import Sequence
from difflib import get_close_matches

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined, read_settings
from dssm_reranker.cluster.mappings import key_fields, nested_prefixes, read_mappings, walk_mapping
from dssm_reranker.cluster.schema import Schema
from dssm_reranker.deployment.vector_mapping import VECTORS, marks_in
from dssm_reranker.errors import EngineError, InvalidInput, WouldHarm

EXCLUDES_VECTORS = "index.mapping.exclude_source_vectors"
"""The setting by which Elasticsearch keeps user-defined vectors out of `_source`."""
_INFERENCE_TYPES = ("semantic", "semantic_text")
_NUMERIC_TYPES = ("long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float", "unsigned_long")
_APPEND_ONLY = "index.append_only.enabled"


def check_fields(cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str]) -> None:
    """Raises `InvalidInput` unless each of `fields` can be in the documents of some index, and be read from there."""
    schema = Schema.read(cluster, indexes)
    for field in fields:
        if not schema.may_hold(field):
            choices = [path for path in schema.paths() if path.partition(".")[0] != VECTORS]
            raise InvalidInput(
                f"{joined(indexes)} has no field {field!r} in its documents. Train with `fields` from these: "
                f"{', '.join(choices[:40])}."
            )
        if not schema.can_read(field):
            raise InvalidInput(
                f"{joined(indexes)} has {field!r} neither in its _source nor as a stored field to encode it from. "
                "Rebuild the index with that field in one of those, or train with other `fields`."
            )


def check_context_field(cluster: Cluster, indexes: Sequence[Index], context_field: str) -> None:
    """Raises `InvalidInput` unless a search can filter on `context_field`, since only that gives it a context."""
    schema = Schema.read(cluster, indexes)
    if not schema.can_filter_on(context_field.removesuffix(".keyword")):
        usable = list(filter(schema.can_filter_on, schema.names()))
        choices = get_close_matches(context_field, usable) or usable[:40]
        raise InvalidInput(
            f"context_field is {context_field!r}, but {joined(indexes)} has no such field outside nested documents, so "
            f"no search would get a context. Set that key to the field that searches filter on: {', '.join(choices)}."
        )


def check_numeric_fields(cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str]) -> None:
    """Raises `InvalidInput` unless some index has each of `fields`, and none as anything but a number in doc values."""
    if not fields:
        return
    usable: set[str] = set()
    unusable: set[str] = set()
    for mapping in read_mappings(cluster, indexes).values():
        nested = nested_prefixes(mapping)
        for path, field in walk_mapping(mapping):
            is_number = field.get("type") in _NUMERIC_TYPES and field.get("doc_values") is not False
            (usable if is_number and not path.startswith(nested) else unusable).add(path)
    for name in fields:
        if name not in usable - unusable:
            choices = ", ".join(sorted(usable - unusable)[:40]) or "it has none"
            raise InvalidInput(
                f"{name!r} is not a numeric field with doc values in {joined(indexes)}. "
                f"Train with `numeric_fields` from these: {choices}."
            )


def check_id_field(cluster: Cluster, indexes: Sequence[Index], id_field: str | None) -> None:
    """Raises `InvalidInput` unless a search can read a document's key from `id_field`."""
    usable = usable_id_fields(cluster, indexes) if id_field else []
    if id_field and id_field not in usable:
        raise InvalidInput(
            f"{id_field!r} is not a keyword or a whole number with doc values in {joined(indexes)}. "
            f"Give `id_field` one of these: {', '.join(usable[:40]) or 'it has none'}."
        )


def usable_id_fields(cluster: Cluster, indexes: Sequence[Index]) -> list[str]:
    """Lists the fields from which a search can read a document's key."""
    return sorted({name for mapping in read_mappings(cluster, indexes).values() for name in key_fields(mapping)})


def check_source_is_stored(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `InvalidInput` if an index derives its `_source`. A search can read that, and a shard's reader can't."""
    if derived := _with_derived_source(cluster, indexes):
        raise InvalidInput(
            f"{min(derived)!r} does not store its _source, from which documents are encoded. "
            "Rebuild the index with a stored _source."
        )


def check_rewritable(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `WouldHarm` unless a document that is written back from its `_source` stays the same."""
    derived = _with_derived_source(cluster, indexes)
    settings = read_settings(cluster, indexes, [_APPEND_ONLY])
    for name, mapping in read_mappings(cluster, indexes).items():
        flaw = _source_flaw(mapping.get("_source", {}), name in derived)
        if flaw:
            raise WouldHarm(f"{name!r} {flaw}, so a rewrite would erase what is not stored there")
        for path, field in walk_mapping(mapping):
            if field.get("type") in _INFERENCE_TYPES:
                raise WouldHarm(f"{name!r} has the {field['type']} field {path!r}, whose inference could run again")
        if settings[name].get(_APPEND_ONLY) == "true":
            raise WouldHarm(f"{name!r} is append-only, so no document can be written again")
        if _vectors_name_is_taken(mapping):
            raise WouldHarm(
                f"{name!r} has a field {VECTORS!r} of its own, or vectors that were copied there before their mapping "
                "was, and stored vectors need that name"
            )


def check_whole_documents_are_seen(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `WouldHarm` if this user's role hides or masks anything.

    Both engines refuse such a user's updates outright, so an update of no document tells, and writes nothing.
    """
    absent_id = f"dssm-probe-{secrets.token_hex(16)}"
    for index in indexes:
        try:
            cluster.request("POST", index.name, "_update", absent_id, body={"doc": {}}, routing=absent_id)
        except EngineError as error:
            if "FLS or DLS" in str(error) or "document level security" in str(error):
                raise WouldHarm(
                    f"your role hides or masks part of {index.name!r}, which a rewrite would erase, so it needs a "
                    "user with no field-level or document-level security there"
                ) from error
            if error.status != 404 and not error.blocked:
                raise


def _with_derived_source(cluster: Cluster, indexes: Sequence[Index]) -> set[str]:
    partial_values = cluster.engine.partial_source
    names = set()
    for name, settings in read_settings(cluster, indexes, partial_values).items():
        if any(value in partial_values[setting] for setting, value in settings.items()):
            names.add(name)
    return names


def _source_flaw(source: Json, derived: bool) -> str | None:
    if source.get("enabled") is False:
        return "has _source disabled"
    if source.get("includes"):
        return f"has a _source that keeps only {', '.join(source['includes'])}"
    if source.get("excludes"):
        return f"has a _source that leaves out {', '.join(source['excludes'])}"
    if derived or source.get("mode") == "synthetic":
        return "derives its _source from its columns"
    return None


def _vectors_name_is_taken(mapping: Json) -> bool:
    """Tells whether `dssm` is mapped as anything but an object of managed vector fields."""
    vectors_object = mapping.get("properties", {}).get(VECTORS)
    if not vectors_object:
        return False
    managed_fields = marks_in(mapping)
    return not managed_fields or len(managed_fields) != len(vectors_object.get("properties", ()))
