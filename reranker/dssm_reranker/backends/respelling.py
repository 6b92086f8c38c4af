"""Finds numbers that an index has spelt anew in `_source`.

An index that keeps user-defined vectors out of `_source` parses each document to take them out. So `1.10` is stored
as `1.1`, while a keyword field has the term `1.10`. Writing such a document back would change that term.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dssm_reranker.backends.preflight import EXCLUDES_VECTORS
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, read_settings
from dssm_reranker.cluster.mappings import nested_prefixes, read_mappings, walk_mapping
from dssm_reranker.cluster.pages import Page, pages, search_every_shard
from dssm_reranker.errors import WouldHarm

_KEEP_VECTORS_OUT = ("index.knn.derived_source.enabled", EXCLUDES_VECTORS)
_VECTOR_TYPES = ("knn_vector", "dense_vector", "sparse_vector", "rank_vectors")
_STRING_TYPES = ("keyword", "text", "wildcard", "match_only_text", "search_as_you_type")


def check_terms_survive(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `WouldHarm` if writing a document back would change one of its indexed terms.

    It reads every document of an index that keeps vectors out of `_source`, and none of any other.
    """
    settings = read_settings(cluster, indexes, _KEEP_VECTORS_OUT)
    mappings = read_mappings(cluster, indexes)
    for index in indexes:
        types = {path: field.get("type") for path, field in walk_mapping(mappings[index.name])}
        keeps_vectors_out = "true" in settings[index.name].values()
        has_vectors = any(type in _VECTOR_TYPES for type in types.values())
        if not (keeps_vectors_out and has_vectors):
            continue
        nested = nested_prefixes(mappings[index.name])
        string_fields = [path for path, type in types.items() if type in _STRING_TYPES and not path.startswith(nested)]
        counting.refresh(cluster, [index])
        if string_fields:
            for page in pages(cluster, index):
                _check_page(cluster, page, string_fields)


def _check_page(cluster: Cluster, page: Page, string_fields: Sequence[str]) -> None:
    name = page.index.name
    body = {"query": page.query, "size": page.documents, "_source": string_fields}
    answer = search_every_shard(cluster, name, body, preference=page.preference)
    ids_by_number: dict[tuple[str, float], list[str]] = defaultdict(list)
    for hit in answer["hits"]["hits"]:
        for field, number in _decimals(hit.get("_source", {})):
            ids_by_number[field, number].append(hit["_id"])
    for (field, number), ids in ids_by_number.items():
        indexed_otherwise: Json = {
            "filter": [page.query, {"ids": {"values": ids}}],
            "must_not": {"match": {field: repr(number)}},
        }
        if field in string_fields and counting.count(cluster, [page.index], {"bool": indexed_otherwise}):
            raise WouldHarm(
                f"{name!r} keeps its vectors out of _source, and so has spelt a number in {field!r} anew, as {number}. "
                "A rewrite would change its indexed term, unless your application sends it as a string"
            )


def _decimals(value: object, path: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _decimals(child, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from _decimals(item, path)
    elif isinstance(value, float):
        yield path, value
