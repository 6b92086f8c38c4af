"""Reasons to leave an index alone, found before anything is written."""

import json
from collections.abc import Iterable, Iterator, Sequence

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.embedding import VECTORS, is_our_key
from dssm_reranker.indexes import Index, joined

_VECTOR_TYPES = ("binary", "knn_vector", "dense_vector")


def mappings(cluster: Cluster, indexes: Sequence[Index]) -> dict[str, Json]:
    return {name: found["mappings"] for name, found in cluster.request("GET", joined(indexes), "_mapping").items()}


def vector_fields(mapping: Json) -> set[str]:
    ours = mapping.get("properties", {}).get(VECTORS, {}).get("properties", {})
    return {
        f"{VECTORS}.{tower}"
        for tower, field in ours.items()
        if is_our_key(tower) and field.get("type") in _VECTOR_TYPES
    }


def mapped_vectors(cluster: Cluster, indexes: Sequence[Index]) -> set[str]:
    return set().union(*map(vector_fields, mappings(cluster, indexes).values()))


def check_rewritable(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Adding a vector rewrites a document from its `_source`, which must therefore hold all of it."""
    partial = cluster.engine.partial_source
    settings = _settings(cluster, indexes, partial)
    for name, mapping in mappings(cluster, indexes).items():
        source = mapping.get("_source", {})
        if source.get("enabled") is False:
            flaw = "has _source disabled"
        elif source.get("includes") or source.get("excludes"):
            kept = "keeps only" if source.get("includes") else "leaves out"
            flaw = f"has a _source that {kept} {', '.join(source.get('includes') or source['excludes'])}"
        elif source.get("mode") == "synthetic" or any(value in partial[key] for key, value in settings[name].items()):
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
            raise DssmError(
                f"{name!r} has a field {VECTORS!r} of its own, and vectors need that name. Rename it. If it holds "
                "vectors that were copied there before their mapping was, rebuild the index without them."
            )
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


def check_knn(cluster: Cluster, indexes: Sequence[Index]) -> None:
    if needed := cluster.engine.knn_settings:
        for name, settings in _settings(cluster, indexes, needed).items():
            if dict.fromkeys(needed, "false") | settings != needed:
                raise DssmError(
                    f"--knn needs the k-NN plugin, and an index that was created with {json.dumps(needed)}; {name!r} "
                    "was not. Rebuild it so, or leave out --knn: a small index can be rescued without it."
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


def _settings(cluster: Cluster, indexes: Sequence[Index], names: Iterable[str]) -> dict[str, dict[str, str]]:
    found = cluster.request("GET", joined(indexes), "_settings", ",".join(names), flat_settings=True)
    return {
        index.name: {key: value.lower() for key, value in found.get(index.name, {}).get("settings", {}).items()}
        for index in indexes
    }


def _paths(mapping: Json, prefix: str = "") -> Iterator[str]:
    for name, field in mapping.get("properties", {}).items():
        if field.get("type") != "alias":
            yield prefix + name
        unindexed = field.get("enabled") is False or str(field.get("dynamic")).lower() == "false"
        if unindexed or field.get("type") in ("flat_object", "flattened"):
            yield f"{prefix}{name}.*"
        yield from _paths(field, f"{prefix}{name}.")
