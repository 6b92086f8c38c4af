"""Finds the query text, which is what the user typed, in the full-text clauses that score.

QueryText.java is the twin of `find_query_text`.
"""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from dssm_reranker.query.skip import listed, skip_if
from dssm_reranker.query.syntax import escaped, without_syntax

MAX_DEPTH = 20
_EVERY_FIELD = 1000
_SCORING_KEYS = {
    "bool": ("must", "should"),
    "dis_max": ("queries",),
    "function_score": ("query",),
    "script_score": ("query",),
    "nested": ("query",),
    "boosting": ("positive",),
}
"""For each kind of compound clause, the keys that hold the clauses which score."""
_ON_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
_WITH_SYNTAX = ("query_string", "simple_query_string")
_ON_SEVERAL_FIELDS = ("multi_match", "combined_fields", *_WITH_SYNTAX)


@dataclass(frozen=True)
class _TextClause:
    text: object
    fields: Sequence[str]
    """`*` if it names none."""
    required: bool


class _Likelihood(NamedTuple):
    """How likely a text is to be the user's. An earlier member outweighs all later ones."""

    fields: int
    in_a_model_field: bool
    required: bool


def find_query_text(query: Mapping[str, Any], model_fields: Sequence[str]) -> str:
    """Find the query text in a query. Raises `Skip` if there is none, or no telling which it is.

    Of several texts, it is the one sought in most fields, then in a field of the model, then in a required clause.

    >>> query = {"bool": {"must": {"match": {"title": "mug"}}, "filter": {"match": {"shop": "uk"}}}}
    >>> find_query_text(query, ["title"])
    'mug'
    """
    clauses_by_text: dict[str, list[_TextClause]] = {}
    for clause in _text_clauses(query, required=True, depth=1):
        is_exact_value = all(field.endswith(".keyword") for field in clause.fields)
        if isinstance(clause.text, str) and clause.text and not is_exact_value:
            clauses_by_text.setdefault(clause.text, []).append(clause)
    skip_if(not clauses_by_text, "no_words")
    if len(clauses_by_text) == 1:
        return next(iter(clauses_by_text))
    likelihoods = {text: _likelihood(clauses, model_fields) for text, clauses in clauses_by_text.items()}
    best, runner_up, *_ = sorted(likelihoods, key=lambda text: likelihoods[text], reverse=True)
    skip_if(likelihoods[best] == likelihoods[runner_up], "ambiguous_words")
    return best


def without_query_text(query: Any, text: str, title: str, fields: list[str]) -> Any:
    """Copy a query, making the clauses that seek `text` in the field `title` match everything.

    Their fields are added to `fields`. Any other clause may be a filter, and stays. So does one with the syntax to
    hold filters of its own.

    >>> query = {"bool": {"must": [{"match": {"name": "uk"}}, {"match": {"shop": "uk"}}]}}
    >>> without_query_text(query, "uk", "name", [])
    {'bool': {'must': [{'match_all': {}}, {'match': {'shop': 'uk'}}]}}
    """
    if not isinstance(query, dict):
        return [without_query_text(clause, text, title, fields) for clause in query] if query else query
    [(kind, options)] = query.items()
    if kind == "wrapper":
        return without_query_text(_unwrapped(options), text, title, fields)
    clause = _text_clause(kind, options, required=True)
    if clause and clause.text == text:
        has_syntax = kind in _WITH_SYNTAX and escaped(options["query"]) != options["query"]
        if not has_syntax and any(covers(field, title) for field in clause.fields):
            fields.extend(clause.fields)
            return {"match_all": {}}
    changed = {}
    for key in _SCORING_KEYS.get(kind, ()):
        if key in options:
            changed[key] = without_query_text(options[key], text, title, fields)
    return {kind: options | changed}


def covers(sought: str, field: str) -> bool:
    """Tell whether a clause's field, or pattern of fields, is `field` or one of its multi-fields."""
    return _is_within(sought, field) or fnmatchcase(field, sought)


def _is_within(sought: str, field: str) -> bool:
    return f"{sought}.".startswith(f"{field}.")


def _unwrapped(options: Any) -> object:
    return json.loads(base64.b64decode(options["query"]))


def _likelihood(clauses: Sequence[_TextClause], model_fields: Sequence[str]) -> _Likelihood:
    fields: set[str] = set()
    for clause in clauses:
        fields.update(clause.fields)
    has_pattern = any("*" in field for field in fields)
    return _Likelihood(
        fields=_EVERY_FIELD if has_pattern else len(fields),
        in_a_model_field=any(_is_within_any(field, model_fields) for field in fields),
        required=any(clause.required for clause in clauses),
    )


def _is_within_any(sought: str, fields: Sequence[str]) -> bool:
    return any(_is_within(sought, field) for field in fields)


def _text_clauses(query: Any, required: bool, depth: int) -> Iterator[_TextClause]:
    skip_if(depth > MAX_DEPTH, "too_deep")
    for kind, options in (query or {}).items():
        clause = _text_clause(kind, options, required)
        if clause:
            yield clause
        if kind == "wrapper":
            yield from _text_clauses(_unwrapped(options), required, depth + 1)
        for key in _SCORING_KEYS.get(kind, ()):
            is_optional = key == "should" and bool(options.get("must"))
            # With no query, a `function_score` wraps a `match_all`, which counts toward the depth.
            left_out: list[object] = [{}] if key == "query" else []
            for inner in listed(options.get(key)) or left_out:
                yield from _text_clauses(inner, required and not is_optional, depth + 1)


def _text_clause(kind: str, options: Any, required: bool) -> _TextClause | None:
    if kind in _ON_ONE_FIELD:
        [(field, value)] = options.items()
        text = value.get("query") if isinstance(value, dict) else value
        return _TextClause(text, [field], required)
    if kind not in _ON_SEVERAL_FIELDS:
        return None
    text = options.get("query")
    if kind in _WITH_SYNTAX:
        text = without_syntax(str(text), fields=kind == "query_string")
    boosted_fields = listed(options.get("default_field") or options.get("fields"))
    fields = [str(field).partition("^")[0] for field in boosted_fields]
    return _TextClause(text, fields or ["*"], required)
