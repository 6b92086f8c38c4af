"""Finds what the user typed: the text of the full-text clauses that score. QueryWords.java is its twin."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from dssm_reranker.query.skip import listed, skip_if
from dssm_reranker.query.syntax import escaped, words_in

MAX_DEPTH = 20
_EVERY_FIELD = 1000
_INNER_QUERY = {"function_score": "query", "script_score": "query", "nested": "query", "boosting": "positive"}
_MATCHES = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")


@dataclass(frozen=True)
class _Clause:
    text: object
    fields: Sequence[str]
    required: bool


def find_words(query: Mapping[str, Any], model_fields: Sequence[str]) -> str:
    """Of several texts: the one sought in most fields, then in a field of the model, then in a required clause.

    Raises `Skip` if there is none, or no telling.

    >>> find_words({"bool": {"must": {"match": {"title": "mug"}}, "filter": {"match": {"shop": "uk"}}}}, ["title"])
    'mug'
    """
    by_text: dict[str, list[_Clause]] = {}
    for clause in _clauses(query, required=True, depth=1):
        exact_value = clause.fields and all(field.endswith(".keyword") for field in clause.fields)
        if isinstance(clause.text, str) and clause.text and not exact_value:
            by_text.setdefault(clause.text, []).append(clause)
    skip_if(not by_text, "no_words")
    if len(by_text) == 1:
        return next(iter(by_text))
    ranked = sorted(((_likelihood(clauses, model_fields), text) for text, clauses in by_text.items()), reverse=True)
    skip_if(ranked[0][0] == ranked[1][0], "ambiguous_words")
    return ranked[0][1]


def without_words(query: Any, words: str, title: str, fields: list[str]) -> Any:
    """A copy in which the clauses that seek `words` in `title` match everything. Their fields are added to `fields`.

    Any other clause may be a filter, and stays. So does one with the syntax to hold filters of its own.

    >>> without_words({"bool": {"must": [{"match": {"name": "uk"}}, {"match": {"shop": "uk"}}]}}, "uk", "name", [])
    {'bool': {'must': [{'match_all': {}}, {'match': {'shop': 'uk'}}]}}
    """
    if not isinstance(query, dict):
        return query and [without_words(clause, words, title, fields) for clause in query]
    [(kind, options)] = query.items()
    if kind == "wrapper":
        return without_words(_unwrapped(options), words, title, fields)
    if (clause := _text_clause(kind, options, True)) and clause.text == words:
        has_syntax = kind.endswith("query_string") and escaped(options["query"]) != options["query"]
        if not has_syntax and any(covers(field, title) for field in clause.fields or ["*"]):
            fields += clause.fields or ["*"]
            return {"match_all": {}}
    scoring = {"bool": ("must", "should"), "dis_max": ("queries",)}.get(kind, (_INNER_QUERY.get(kind),))
    inner = {key: without_words(options[key], words, title, fields) for key in scoring if key in options}
    return {kind: options | inner}


def covers(sought: str, field: str) -> bool:
    """Whether a clause's field, or pattern of fields, is `field` or one of its multi-fields."""
    return f"{sought}.".startswith(f"{field}.") or fnmatchcase(field, sought)


def _unwrapped(options: Any) -> object:
    return json.loads(base64.b64decode(options["query"]))


def _likelihood(clauses: Sequence[_Clause], model_fields: Sequence[str]) -> tuple[int, bool, bool]:
    fields = {field for clause in clauses for field in clause.fields or ["*"]}
    return (
        _EVERY_FIELD if any("*" in field for field in fields) else len(fields),
        any(f"{field}.".startswith(f"{ours}.") for field in fields for ours in model_fields),
        any(clause.required for clause in clauses),
    )


def _clauses(query: Any, required: bool, depth: int) -> Iterator[_Clause]:
    skip_if(depth > MAX_DEPTH, "too_deep")
    for kind, options in (query or {}).items():
        inner: list[tuple[object, bool]] = []
        if kind == "bool":
            must = listed(options.get("must"))
            inner = [(clause, required) for clause in must]
            inner += [(clause, required and not must) for clause in listed(options.get("should"))]
        elif kind == "dis_max":
            inner = [(clause, required) for clause in listed(options.get("queries"))]
        elif kind in _INNER_QUERY:
            inner = [(options.get(_INNER_QUERY[kind]), required)]
        elif kind == "wrapper":
            inner = [(_unwrapped(options), required)]
        elif clause := _text_clause(kind, options, required):
            yield clause
        for child, child_required in inner:
            yield from _clauses(child, child_required, depth + 1)


def _text_clause(kind: str, options: Any, required: bool) -> _Clause | None:
    if kind in _MATCHES:
        [(field, value)] = options.items()
        return _Clause(value.get("query") if isinstance(value, dict) else value, [field], required)
    if kind not in ("multi_match", "combined_fields", "query_string", "simple_query_string"):
        return None
    text = options.get("query")
    if kind.endswith("query_string"):
        text = words_in(str(text), fields=kind == "query_string")
    fields = listed(options.get("default_field") or options.get("fields"))
    return _Clause(text, [str(field).partition("^")[0] for field in fields], required)
