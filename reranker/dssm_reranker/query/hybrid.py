"""The lists of hits that a hybrid search combines, each with a query of its own."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import MALFORMED, Clause, listed
from dssm_reranker.query.rules import seeks_text
from dssm_reranker.query.text import QueryText

_OF_A_STANDARD_RETRIEVER = {"query", "search_after", "terminate_after", "sort", "min_score", "collapse"}


def is_hybrid(body: Mapping[str, Any]) -> bool:
    """Tells whether the engine combines several lists: those of a `hybrid` query, or a query's and a `knn`'s."""
    return bool(body.get("knn")) or has_hybrid_query(body)


def has_hybrid_query(body: Mapping[str, Any]) -> bool:
    """Tells whether its query is OpenSearch's `hybrid`, whose lists a search pipeline combines."""
    with contextlib.suppress(*MALFORMED):
        return Clause(body.get("query")).kind == "hybrid"
    return False


def text_lists(body: Json, query_text: QueryText) -> dict[int, Json]:
    """Gives each list that seeks the query text a search of its own, by its position. A plain search is one list."""
    query = Clause(body["query"])
    if query.kind != "hybrid":
        return {0: body}
    filters = [*listed(query.options.get("filter")), *listed(body.get("post_filter"))]
    scope = body | {"post_filter": {"bool": {"filter": filters}}} if filters else body
    lists = query.other_scoring
    return {
        position: scope | {"query": one.json}
        for position, one in enumerate(lists)
        if len(lists) == 1 or seeks_text(one, query_text)
    }


def with_lists(body: Json, searches: Mapping[int, Json]) -> Json:
    """Puts the changed searches of `text_lists` back into the search that they came from."""
    query = Clause(body["query"])
    if query.kind != "hybrid":
        return searches[0]
    lists = query.other_scoring
    for position, search in searches.items():
        lists[position] = Clause(search["query"])
    return body | {"query": query.with_scoring([], lists).json}


def has_fixed_vector(value: object) -> bool:
    """Tells whether any part of a search seeks the neighbours of a vector that is written out."""
    if isinstance(value, Mapping):
        has_own = any(isinstance(value.get(key), list) for key in ("vector", "query_vector"))
        return has_own or any(map(has_fixed_vector, value.values()))
    return isinstance(value, Sequence) and not isinstance(value, str) and any(map(has_fixed_vector, value))


def without_standard_retriever(body: Json) -> Json:
    """Writes a search whose retriever is Elasticsearch's `standard` as the plain one that it stands for.

    >>> without_standard_retriever({"retriever": {"standard": {"query": {"match_all": {}}, "sort": "sku"}}})
    {'query': {'match_all': {}}, 'sort': 'sku'}
    """
    retriever = body.get("retriever")
    standard = retriever.get("standard") if isinstance(retriever, dict) and len(retriever) == 1 else None
    if not isinstance(standard, dict) or "query" not in standard:
        return body
    parts = {key: value for key, value in standard.items() if key not in ("filter", "_name")}
    if parts.keys() - _OF_A_STANDARD_RETRIEVER or body.keys() & {*parts, "knn", "rescore", "sort", "search_after"}:
        return body  # The engine will say what is wrong with it.
    if standard.get("filter"):
        parts["query"] = {"bool": {"must": parts["query"], "filter": standard["filter"]}}
    return {key: value for key, value in body.items() if key != "retriever"} | parts
