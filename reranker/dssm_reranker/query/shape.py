"""Which requests can take reranking without failing, or changing in any other way. RequestShape.java is its twin."""

from collections.abc import Mapping
from typing import Any

from dssm_reranker.query.skip import listed, skip_if

_STORED_SCRIPT_PREFIX = "dssm-factor-"


def check_shape(body: Mapping[str, Any], *, every_match: bool) -> None:
    """Check that a search body can be reranked, in a window or on every match. Raises `Skip` with the first reason."""
    skip_if(_wants_no_hits(body), "size_zero")
    skip_if(_is_hybrid(body), "hybrid")
    skip_if(not body.get("query"), "no_words")
    skip_if(_is_reranked(body), "already_reranked")
    best_first = _best_first_by_key(body)
    skip_if(best_first and not any(best_first), "sort")
    # A request's own rescorers must run first, so it is reranked in a window after all.
    if not every_match or body.get("rescore"):
        skip_if(len(best_first) > 1 or body.get("search_after"), "sort")
        skip_if(body.get("collapse"), "collapse")
        skip_if(_has_top_hits(body), "top_hits")


def allows_widening(body: Mapping[str, Any]) -> bool:
    """Tell whether a search shows hits or facets to a person.

    A count or an export must find exactly what it says, and a `min_score` is a bar for BM25's own scores.
    """
    counts = _wants_no_hits(body) and not (body.get("aggs") or body.get("aggregations"))
    exports = any(field in ("_doc", "_shard_doc") for field, _ in _sort_keys(body)[:1])
    if counts or exports or body.get("min_score") is not None or not body.get("query"):
        return False
    return not _is_hybrid(body) and not _is_reranked(body)


def orders_by_score(body: Mapping[str, Any]) -> bool:
    """Tell whether the order of any hits that a search returns depends on their scores."""
    fields = [field for field, _ in _sort_keys(body)]
    by_score = not fields or "_score" in fields
    return (by_score and not _wants_no_hits(body)) or _has_top_hits(body)


def _wants_no_hits(body: Mapping[str, Any]) -> bool:
    return body.get("size") in (0, "0")


def _is_hybrid(body: Mapping[str, Any]) -> bool:
    return "knn" in body or "retriever" in body or "hybrid" in (body.get("query") or {})


def _sort_keys(body: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    """The field and the options of each key of the sort."""
    keys: list[tuple[Any, Any]] = []
    for sort in listed(body.get("sort")):
        keys += sort.items() if isinstance(sort, dict) else [(sort, {})]
    return keys


def _best_first_by_key(body: Mapping[str, Any]) -> list[bool]:
    """For each key of the sort, whether it is by score, best first."""
    best_first = []
    for field, options in _sort_keys(body):
        order = options.get("order", "desc") if isinstance(options, dict) else options
        best_first.append(field == "_score" and str(order).lower() == "desc")
    return best_first


def _has_top_hits(parent: Mapping[str, Any]) -> bool:
    """With a rescorer, a `top_hits` by score fetches a whole window of documents for every bucket."""
    aggregations = parent.get("aggs") or parent.get("aggregations") or {}
    for aggregation in aggregations.values():
        by_score = "top_hits" in aggregation and all(_best_first_by_key(aggregation["top_hits"]))
        if by_score or _has_top_hits(aggregation):
            return True
    return False


def _is_reranked(body: Mapping[str, Any]) -> bool:
    """A wrapped client may send its searches through the gateway."""
    rescorers: list[Any] = listed(body.get("rescore"))
    queries = [rescorer.get("query", {}).get("rescore_query", {}) for rescorer in rescorers]
    return any(_has_stored_script(query) for query in [*queries, body["query"]])


def _has_stored_script(query: Any) -> bool:
    if "bool" in query:
        return any(_has_stored_script(clause) for clause in listed(query["bool"].get("must")))
    function_score = query.get("function_score", {})
    # A single function may stand in the clause itself.
    for function in function_score.get("functions", [function_score]):
        script = function.get("script_score", {}).get("script")
        if isinstance(script, dict) and str(script.get("id")).startswith(_STORED_SCRIPT_PREFIX):
            return True
    return False
