"""What the processors of a team's search pipeline read in a search."""

from collections.abc import Mapping
from typing import Any

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import MALFORMED
from dssm_reranker.query.hybrid import has_hybrid_query

FOR_A_MODEL = ("rerank", "generative_qa_parameters")
"""The parts of `ext` without which a processor fails, and with which it sends every hit to a model."""
WITH_A_TOTAL = {"track_total_hits": 1}
"""The `rerank` processor fails on an answer that has no total."""


def pipeline_suits_only(body: Mapping[str, Any]) -> bool:
    """Tells whether a search's pipeline is of use to that very search alone, so that a pre-query must pass it by."""
    ext = body.get("ext")
    return has_hybrid_query(body) or (isinstance(ext, dict) and any(part in ext for part in FOR_A_MODEL))


def with_rerank_text(body: Json) -> Json:
    """Gives a `rerank` processor the text that its path leads to, so that the query may change.

    >>> path = {"query_context": {"query_text_path": "query.match.title.query"}}
    >>> with_rerank_text({"query": {"match": {"title": "mug"}}, "ext": {"rerank": path}})["ext"]
    {'rerank': {'query_context': {'query_text': 'mug'}}}
    """
    if "ext" not in body:
        return body
    try:
        rerank = body["ext"]["rerank"]
        context = dict(rerank["query_context"])
        text = _at(context.pop("query_text_path"), body)
    except MALFORMED:  # It has no path, or the engine will say what is wrong with it.
        return body
    if not isinstance(text, str) or "query_text" in context:
        return body
    return body | {"ext": body["ext"] | {"rerank": rerank | {"query_context": context | {"query_text": text}}}}


def _at(path: str, value: Any) -> Any:
    """The engine follows a path in the search as it writes it: with every list a list, and no short forms."""
    for step in path.split("."):
        is_short_form = (isinstance(value, str) and step in ("query", "value")) or (
            isinstance(value, dict) and step == "0" and step not in value
        )
        if not is_short_form:
            value = value[int(step) if isinstance(value, list) else step]
    return value
