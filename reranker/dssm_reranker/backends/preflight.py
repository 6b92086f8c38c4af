"""Reasons to leave an index alone, found before anything is written."""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.deployment.embedding import VECTORS
from dssm_reranker.deployment.vector_mapping import marks_in, read_mappings
from dssm_reranker.errors import DssmError, EngineError, WouldHarm

_INFERENCE_TYPES = ("semantic", "semantic_text")
_APPEND_ONLY = "index.append_only.enabled"


def check_fields(cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str]) -> None:
    """Each field must be in one of the indexes."""
    known: set[str] = set()
    open_ended = False
    for mapping in read_mappings(cluster, indexes).values():
        known.update(_paths(mapping))
        open_ended |= not mapping.get("properties") or str(mapping.get("dynamic")).lower() == "false"
    for field in fields:
        # A mapping says nothing of what lies inside an object that isn't indexed.
        inside = any(field.startswith(path.removesuffix("*")) for path in known if path.endswith(".*"))
        if field not in known and not inside and not open_ended:
            listed = sorted(path for path in known if "*" not in path and path.partition(".")[0] != VECTORS)
            raise DssmError(
                f"{joined(indexes)} has no field {field!r} in its documents. Train with --fields from these: "
                f"{', '.join(listed[:40])}."
            )


def check_text_is_stored(cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str]) -> None:
    """A shard encodes a hit from its `_source`, which must therefore hold each of `fields`."""
    derived = _with_derived_source(cluster, indexes)
    for name, mapping in read_mappings(cluster, indexes).items():
        source = mapping.get("_source", {})
        for field in fields:
            included = not source.get("includes") or _selects(source["includes"], field)
            excluded = source.get("enabled") is False or _selects(source.get("excludes", ()), field)
            if name in derived or excluded or not included:
                raise DssmError(
                    f"{name!r} does not store {field!r} in its _source, from which documents are encoded. "
                    "Rebuild the index with that field in a stored _source, or train with other --fields."
                )


def check_rewritable(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `WouldHarm` unless a document that is written back from its `_source` stays the same."""
    derived = _with_derived_source(cluster, indexes)
    settings = read_settings(cluster, indexes, [_APPEND_ONLY])
    for name, mapping in read_mappings(cluster, indexes).items():
        flaw = _source_flaw(mapping.get("_source", {}), name in derived)
        if flaw:
            raise WouldHarm(f"{name!r} {flaw}, so a rewrite would erase what is not stored there")
        for path, field in mapped(mapping):
            if field.get("type") in _INFERENCE_TYPES:
                raise WouldHarm(f"{name!r} has the {field['type']} field {path!r}, whose inference could run again")
        if settings[name].get(_APPEND_ONLY) == "true":
            raise WouldHarm(f"{name!r} is append-only, so no document can be written again")
        parent = mapping.get("properties", {}).get(VECTORS)
        if parent and not 0 < len(marks_in(mapping)) == len(parent.get("properties", ())):
            raise WouldHarm(
                f"{name!r} has a field {VECTORS!r} of its own, or vectors that were copied there before their mapping "
                "was, and stored vectors need that name"
            )


def check_whole_documents_are_seen(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `WouldHarm` if this user's role hides or masks anything.

    Both engines refuse such a user's updates outright, so an update of no document tells, and writes nothing.
    """
    absent = f"dssm-probe-{secrets.token_hex(16)}"
    for index in indexes:
        try:
            cluster.request("POST", index.name, "_update", absent, body={"doc": {}}, routing=absent)
        except EngineError as error:
            if "FLS or DLS" in str(error) or "document level security" in str(error):
                raise WouldHarm(
                    f"your role hides or masks part of {index.name!r}, which a rewrite would erase, so it needs a "
                    "user with no field-level or document-level security there"
                ) from error
            if error.status != 404 and not error.blocked:
                raise


def check_knn(cluster: Cluster, indexes: Sequence[Index]) -> None:
    if needed := cluster.engine.knn_settings:
        for name, settings in read_settings(cluster, indexes, needed).items():
            if dict.fromkeys(needed, "false") | settings != needed:
                raise DssmError(
                    f"--knn needs the k-NN plugin, and an index that was created with {json.dumps(needed)}; {name!r} "
                    "was not. Rebuild it so, or leave out --knn: a small index can be rescued without it."
                )


def read_settings(cluster: Cluster, indexes: Sequence[Index], names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each index, its own value of each of those settings, or else the engine's default."""
    path = (joined(indexes), "_settings", ",".join(names))
    found = cluster.request("GET", *path, flat_settings=True, include_defaults=True)
    settings = {}
    for index in indexes:
        listed = found.get(index.name, {})
        values = listed.get("defaults", {}) | listed.get("settings", {})
        settings[index.name] = {key: str(value).lower() for key, value in values.items()}
    return settings


def _with_derived_source(cluster: Cluster, indexes: Sequence[Index]) -> set[str]:
    partial = cluster.engine.partial_source
    settings = read_settings(cluster, indexes, partial)
    return {name for name, own in settings.items() if any(value in partial[key] for key, value in own.items())}


def _source_flaw(source: Json, derived: bool) -> str | None:
    if source.get("enabled") is False:
        return "has _source disabled"
    if source.get("includes"):
        return f"has a _source that keeps only {', '.join(source['includes'])}"
    if source.get("excludes"):
        return f"has a _source that leaves out {', '.join(source['excludes'])}"
    return "derives its _source from its columns" if derived or source.get("mode") == "synthetic" else None


def _selects(patterns: Iterable[str], field: str) -> bool:
    """Whether one of `_source`'s includes or excludes reaches the field, an object around it, or a part of it."""
    return any(
        fnmatchcase(field, pattern) or fnmatchcase(field, f"{pattern}.*") or pattern.startswith(f"{field}.")
        for pattern in patterns
    )


def mapped(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """The path and definition of each field and object."""
    for name, field in mapping.get("properties", {}).items():
        yield prefix + name, field
        yield from mapped(field, f"{prefix}{name}.")


def _paths(mapping: Json) -> Iterator[str]:
    for path, field in mapped(mapping):
        if field.get("type") != "alias":
            yield path
        unindexed = field.get("enabled") is False or str(field.get("dynamic")).lower() == "false"
        if unindexed or field.get("type") in ("flat_object", "flattened"):
            yield f"{path}.*"
