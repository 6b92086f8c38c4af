"""Finds the clauses that may let more documents through. Widening.java is its twin.

They are those that seek the query text in the model's first field. Any other clause may be a filter, and so may one
with syntax of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.skip import listed
from dssm_reranker.query.syntax import has_syntax
from dssm_reranker.query.text import SCORING_KEYS, WITH_SYNTAX, is_within, text_clause, unwrapped


@dataclass(frozen=True)
class Widening:
    """Replaces the clauses that seek `text` in the field `title`.

    >>> query = {"bool": {"must": [{"match": {"name": "uk"}}, {"match": {"shop": "uk"}}]}}
    >>> Widening("uk", "name", lambda clause, fields: {"match_all": {}}).apply(query)
    {'bool': {'must': [{'match_all': {}}, {'match': {'shop': 'uk'}}]}}
    """

    text: str
    title: str
    widen: Callable[[Json, Sequence[str]], Json]
    """Makes the replacement of such a clause, given the fields that it searches."""

    def apply(self, query: Any) -> Json | None:
        """Copy a query, widened just enough: of required clauses each, and of optional ones the first.

        Returns None if it has no such clause.
        """
        [(kind, options)] = query.items()
        if kind == "wrapper":
            return self.apply(unwrapped(options))
        if kind == "nested":  # What it wraps runs on nested documents, so it is widened as a whole.
            return self._widened_text(query, options["query"])
        if kind not in SCORING_KEYS:
            return self._widened_text(query, query)
        if options.get("min_score") is not None:  # That is a bar for BM25's own scores.
            return None

        for key in SCORING_KEYS[kind]:
            clauses = list(listed(options.get(key)))
            changed = False
            for position, clause in enumerate(clauses):
                widened = self.apply(clause) if key == "must" or not changed else None
                if widened:
                    clauses[position] = widened
                    changed = True
            if changed:
                return {kind: options | {key: clauses if isinstance(options[key], list) else clauses[0]}}
        return None

    def _widened_text(self, whole: Json, seeking: Json) -> Json | None:
        [(kind, options)] = seeking.items()
        clause = text_clause(kind, options, required=True)
        if clause is None or clause.text != self.text:
            return None
        may_filter = kind in WITH_SYNTAX and has_syntax(str(options["query"]))
        seeks_title = any(_covers(field, self.title) for field in clause.fields)
        return self.widen(whole, clause.fields) if seeks_title and not may_filter else None


def holding(searched_fields: Sequence[str], model_fields: Sequence[str]) -> list[str]:
    """Keep the searched fields that hold the model's text. A pattern becomes the model's fields that it covers."""
    fields = set()
    for searched in searched_fields:
        for model_field in model_fields:
            if _covers(searched, model_field):
                fields.add(model_field if "*" in searched else searched)
    return sorted(fields)


def _covers(sought: str, field: str) -> bool:
    """Whether a clause's field, or pattern of fields, is `field` or one of its multi-fields."""
    return is_within(sought, field) or fnmatchcase(field, sought)
