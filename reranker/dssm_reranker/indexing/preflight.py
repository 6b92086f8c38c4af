"""Reasons to leave an index alone, found before anything is written."""

from collections.abc import Iterator, Sequence

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.indexes import Index, joined

VECTORS = "dssm"
"""The object, in mapping and source, that holds a field for each document tower."""


def mappings(cluster: Cluster, indexes: Sequence[Index]) -> dict[str, Json]:
    return {name: found["mappings"] for name, found in cluster.request("GET", joined(indexes), "_mapping").items()}


def vector_fields(mapping: Json) -> set[str]:
    ours = mapping.get("properties", {}).get(VECTORS, {}).get("properties", {})
    return {f"{VECTORS}.{tower}" for tower, field in ours.items() if field.get("type") == "binary"}


def check_rewritable(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Adding a vector rewrites a document from its `_source`, which must therefore hold all of it."""
    derived = cluster.request("GET", joined(indexes), "_settings", "index.derived_source.enabled", flat_settings=True)
    for name, mapping in mappings(cluster, indexes).items():
        source = mapping.get("_source", {})
        if source.get("enabled") is False:
            flaw = "has _source disabled"
        elif source.get("includes") or source.get("excludes"):
            kept = "keeps only" if source.get("includes") else "leaves out"
            flaw = f"has a _source that {kept} {', '.join(source.get('includes') or source['excludes'])}"
        elif "true" in derived.get(name, {}).get("settings", {}).values():
            flaw = "derives its _source"
        else:
            continue
        raise DssmError(
            f"{name!r} {flaw}, so a backfill would erase what is not stored there. Nothing was changed. "
            "Rebuild the index with a whole _source, and deploy to that."
        )


def check_fields(cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str]) -> None:
    """Each field must be in one of the indexes, and the name of ours must be free in all."""
    known: set[str] = set()
    open_ended = False
    for name, mapping in mappings(cluster, indexes).items():
        ours = mapping.get("properties", {}).get(VECTORS)
        if ours and not (vector_fields(mapping) and len(vector_fields(mapping)) == len(ours["properties"])):
            raise DssmError(f"{name!r} has a field {VECTORS!r} of its own, and vectors need that name. Rename it.")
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


def check_search_pipelines(indexes: Sequence[Index]) -> None:
    """Giving ours to one index would switch off the team's own for every search over both."""
    owners = [index for index in indexes if index.own_search_pipeline]
    if owners and (other := next((i for i in indexes if i.search_pipeline != owners[0].search_pipeline), None)):
        raise DssmError(
            f"{owners[0].name!r} has the default search pipeline {owners[0].search_pipeline!r}, and {other.name!r} "
            "does not. A search over indexes whose pipelines differ runs neither. Give them the same "
            "index.search.default_pipeline, and run this again."
        )


def _paths(mapping: Json, prefix: str = "") -> Iterator[str]:
    for name, field in mapping.get("properties", {}).items():
        if field.get("type") != "alias":
            yield prefix + name
        unindexed = field.get("enabled") is False or str(field.get("dynamic")).lower() == "false"
        if unindexed or field.get("type") == "flat_object":
            yield f"{prefix}{name}.*"
        yield from _paths(field, f"{prefix}{name}.")
