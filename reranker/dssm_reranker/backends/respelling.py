"""Finds numbers that an index has spelt anew in `_source`.

An index that keeps the team's vectors out of `_source` parses each document to take them out. So `1.10` is stored as
`1.1`, while a keyword field has the term `1.10`. Writing such a document back would change that term.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dssm_reranker.backends.preflight import mapped, read_settings
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import Page, pages, whole
from dssm_reranker.deployment.vector_mapping import read_mappings
from dssm_reranker.errors import WouldHarm

_KEEP_VECTORS_OUT = ("index.knn.derived_source.enabled", "index.mapping.exclude_source_vectors")
_VECTOR_TYPES = ("knn_vector", "dense_vector", "sparse_vector", "rank_vectors")
_STRING_TYPES = ("keyword", "text", "wildcard", "match_only_text", "search_as_you_type")


def check_terms_survive(cluster: Cluster, indexes: Sequence[Index]) -> None:
    """Raises `WouldHarm`. It reads every document of an index that keeps vectors out, and none of any other."""
    settings, mappings = read_settings(cluster, indexes, _KEEP_VECTORS_OUT), read_mappings(cluster, indexes)
    for index in indexes:
        types = {path: field.get("type") for path, field in mapped(mappings[index.name])}
        if "true" not in settings[index.name].values() or set(types.values()).isdisjoint(_VECTOR_TYPES):
            continue
        nested = tuple(f"{path}." for path, type in types.items() if type == "nested")
        strings = [path for path, type in types.items() if type in _STRING_TYPES and not path.startswith(nested)]
        counting.refresh(cluster, [index])
        for page in pages(cluster, index) if strings else ():
            _check_page(cluster, page, strings)


def _check_page(cluster: Cluster, page: Page, strings: Sequence[str]) -> None:
    name = page.index.name
    body = {"query": page.query, "size": page.documents, "_source": strings}
    holders: dict[tuple[str, float], list[str]] = defaultdict(list)
    for hit in whole(cluster.plain_search(name, body, preference=page.preference), name)["hits"]["hits"]:
        for field, number in _decimals(hit.get("_source", {})):
            holders[field, number].append(hit["_id"])
    for (field, number), ids in holders.items():
        indexed_otherwise: Json = {
            "filter": [page.query, {"ids": {"values": ids}}],
            "must_not": {"match": {field: repr(number)}},
        }
        if field in strings and counting.count(cluster, [page.index], {"bool": indexed_otherwise}):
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
