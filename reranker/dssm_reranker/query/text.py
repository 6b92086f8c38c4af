"""Finds the query text, which is what the user typed, in the full-text clauses that score.

QueryText.java is the twin of `find_query_text`.
"""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dssm_reranker.query.skip import listed, skip_if
from dssm_reranker.query.syntax import without_syntax

MAX_DEPTH = 20
_EVERY_FIELD = 1000
SCORING_KEYS = {
    "bool": ("must", "should"),
    "dis_max": ("queries",),
    "function_score": ("query",),
    "script_score": ("query",),
    "nested": ("query",),
    "boosting": ("positive",),
}
"""For each kind of compound clause, the keys that hold the clauses which score."""
_ON_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
WITH_SYNTAX = ("query_string", "simple_query_string")
_ON_SEVERAL_FIELDS = ("multi_match", "combined_fields", *WITH_SYNTAX)


@dataclass(frozen=True)
class TextClause:
    """A full-text clause: what it seeks, and where."""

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
    clauses_by_text: dict[str, list[TextClause]] = {}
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


def is_within(sought: str, field: str) -> bool:
    """Tell whether a clause's field is `field`, or one of its multi-fields."""
    return f"{sought}.".startswith(f"{field}.")


def unwrapped(options: Any) -> object:
    """Decode the query inside a `wrapper`."""
    return json.loads(base64.b64decode(options["query"]))


def _likelihood(clauses: Sequence[TextClause], model_fields: Sequence[str]) -> _Likelihood:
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
    return any(is_within(sought, field) for field in fields)


def _text_clauses(query: Any, required: bool, depth: int) -> Iterator[TextClause]:
    skip_if(depth > MAX_DEPTH, "too_deep")
    for kind, options in (query or {}).items():
        clause = text_clause(kind, options, required)
        if clause:
            yield clause
        if kind == "wrapper":
            yield from _text_clauses(unwrapped(options), required, depth + 1)
        for key in SCORING_KEYS.get(kind, ()):
            is_optional = key == "should" and bool(options.get("must"))
            # With no query, a `function_score` wraps a `match_all`, which counts toward the depth.
            left_out: list[object] = [{}] if key == "query" else []
            for inner in listed(options.get(key)) or left_out:
                yield from _text_clauses(inner, required and not is_optional, depth + 1)


def text_clause(kind: str, options: Any, required: bool) -> TextClause | None:
    """Read a clause of this kind. Returns None unless it is a full-text clause."""
    if kind in _ON_ONE_FIELD:
        [(field, value)] = options.items()
        text = value.get("query") if isinstance(value, dict) else value
        return TextClause(text, [field], required)
    if kind not in _ON_SEVERAL_FIELDS:
        return None
    text = options.get("query")
    if kind in WITH_SYNTAX:
        text = without_syntax(str(text), fields=kind == "query_string")
    boosted_fields = listed(options.get("default_field") or options.get("fields"))
    fields = [str(field).partition("^")[0] for field in boosted_fields]
    return TextClause(text, fields or ["*"], required)
