"""Which requests can take reranking without failing, or changing in any other way. RequestShape.java is its twin."""

from collections.abc import Mapping
from typing import Any

from dssm_reranker.query.clause import Clause, listed
from dssm_reranker.query.hybrid import is_hybrid
from dssm_reranker.query.skip import skip_if


def check_shape(body: Mapping[str, Any]) -> None:
    """Check that a search body can be reranked. Raises `Skip` with the first reason why not."""
    has_top_hits = _has_top_hits(body)
    skip_if(_wants_no_hits(body) and not has_top_hits, "size_zero")
    skip_if(_has_lists_out_of_reach(body), "hybrid")
    skip_if(not body.get("query"), "no_words")
    # It tests the combined score, so new text scores would change which documents are found.
    skip_if(body.get("min_score") is not None and is_hybrid(body), "hybrid")
    best_first = _best_first_by_key(body)
    skip_if(best_first and not any(best_first) and not has_top_hits, "sort")


def takes_rescorer(body: Mapping[str, Any]) -> bool:
    """Tell whether a search's hits are simply the best by score, so that a rescorer can put them in any order.

    With a rescorer, a `top_hits` by score would fetch a whole window of documents for every bucket.
    """
    is_sorted = _best_first_by_key(body) not in ([], [True])
    return not (is_sorted or body.get("search_after") or body.get("collapse") or _has_top_hits(body) or is_hybrid(body))


def page_end(body: Mapping[str, Any]) -> int | None:
    """Count the best hits whose scores decide a search's answer. Returns None if any hit's score may matter."""
    aggregations = body.get("aggs") or body.get("aggregations")
    if not takes_rescorer(body) or body.get("rescore") or (aggregations and "sampler" in str(aggregations)):
        return None
    return max(int(body.get("from", 0)), 0) + int(body.get("size", 10))


def allows_widening(body: Mapping[str, Any]) -> bool:
    """Tell whether a search shows hits or facets to a person.

    A count or an export must find exactly what it says, and a `min_score` is a bar for BM25's own scores.
    """
    counts = _wants_no_hits(body) and not (body.get("aggs") or body.get("aggregations"))
    exports = any(field in ("_doc", "_shard_doc") for field, _ in _sort_keys(body)[:1])
    has_threshold = body.get("min_score") is not None
    return bool(body.get("query")) and not (counts or exports or has_threshold or _has_lists_out_of_reach(body))


def orders_by_score(body: Mapping[str, Any]) -> bool:
    """Tell whether the order of any hits that a search returns depends on their scores."""
    fields = [field for field, _ in _sort_keys(body)]
    by_score = not fields or "_score" in fields
    return (by_score and not _wants_no_hits(body)) or _has_top_hits(body)


def _has_lists_out_of_reach(body: Mapping[str, Any]) -> bool:
    """They are in searches of the engine's own, or in a `hybrid` query that is not the whole query."""
    query = Clause(body.get("query"))
    wraps_hybrid = any(inner.kind == "hybrid" for inner in query.must + query.other_scoring)
    return wraps_hybrid or "retriever" in body or "rank" in body or "sub_searches" in body


def _wants_no_hits(body: Mapping[str, Any]) -> bool:
    return body.get("size") in (0, "0")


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
    aggregations = parent.get("aggs") or parent.get("aggregations") or {}
    for aggregation in aggregations.values():
        by_score = "top_hits" in aggregation and all(_best_first_by_key(aggregation["top_hits"]))
        if by_score or _has_top_hits(aggregation):
            return True
    return False
