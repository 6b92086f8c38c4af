"""Which requests can take reranking without failing, or changing in any other way. RequestShape.java is its twin."""

from collections.abc import Mapping
from typing import Any

from dssm_reranker.query.skip import listed, skip_if


def check_shape(body: Mapping[str, Any], *, every_match: bool) -> None:
    """Raises `Skip`."""
    skip_if(body.get("size") in (0, "0"), "size_zero")
    skip_if("knn" in body or "retriever" in body or "hybrid" in (body.get("query") or ()), "hybrid")
    skip_if(not body.get("query"), "no_words")
    sorts = _sorts(body)
    skip_if(sorts and not any(sorts), "sort")
    if not every_match or body.get("rescore"):
        skip_if(len(sorts) > 1 or body.get("search_after"), "sort")
        skip_if(body.get("collapse"), "collapse")
        skip_if(_has_top_hits(body), "top_hits")


def _sorts(body: Mapping[str, Any]) -> list[bool]:
    """For each key of the sort, whether it is by score, best first."""
    sorts: list[Mapping[Any, Any]] = [s if isinstance(s, dict) else {s: {}} for s in listed(body.get("sort"))]
    keys = [key for sort in sorts for key in sort.items()]
    orders = [(field, order.get("order", "desc") if isinstance(order, dict) else order) for field, order in keys]
    return [field == "_score" and str(order).lower() == "desc" for field, order in orders]


def _has_top_hits(parent: Mapping[str, Any]) -> bool:
    aggregations = (parent.get("aggs") or parent.get("aggregations") or {}).values()
    return any(("top_hits" in one and all(_sorts(one["top_hits"]))) or _has_top_hits(one) for one in aggregations)
