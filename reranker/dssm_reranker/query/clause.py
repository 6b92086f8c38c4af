"""Reads one clause of a query, and makes changed copies of it. Clause.java is its twin."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.query_strings import Term, simple_terms_of, terms_of

ADDED = "dssm_added"
"""The kind of an `Added` clause. A hit that it adds has this among its `matched_queries`."""
MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading a query raises if it isn't valid."""

_OTHER_SCORING_KEY = {
    "bool": "should",
    "dis_max": "queries",
    "hybrid": "queries",
    "function_score": "query",
    "script_score": "query",
    "nested": "query",
    "boosting": "positive",
    "pinned": "organic",
    "rule": "organic",
}
_JOINS = ("nested", "has_child", "has_parent")
_OPTIONS_OF_JOINS = ("path", "type", "parent_type", "ignore_unmapped")
_ON_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
_ON_SEVERAL_FIELDS = ("multi_match", "combined_fields", "query_string", "simple_query_string")
_OPTIONS_OF_TERMS = ("boost", "_name", "value_type")
_NOT_FLAG = 2
PATTERNS = ("prefix", "wildcard", "fuzzy")
"""The kinds of clause that seek a part of one word, or one like it."""


class Added(dict[str, Any]):
    """A clause that expansion has put into a query. What is inside is neither the query text nor a rule."""


class Text(NamedTuple):
    """What a clause seeks, as it is written, and in which fields."""

    value: object
    fields: list[str]
    """`*` if it names none."""


class Clause:
    """One clause. A `wrapper` is read as the clause that it encodes.

    A `has_child` or a `has_parent` is of the kind `nested`, since what it wraps runs on other documents too.
    """

    __slots__ = ("json", "kind", "options")

    def __init__(self, written: Any) -> None:
        while written and "wrapper" in written:
            written = json.loads(base64.b64decode(written["wrapper"]["query"]))
        self.json: Json = written or {"match_all": {}}
        [(kind, options)] = self.json.items()
        kind = "nested" if kind in _JOINS else kind
        self.kind: str = ADDED if isinstance(written, Added) else kind
        self.options: Any = options

    @property
    def must(self) -> list["Clause"]:
        """Its `must` clauses, if it is a `bool`."""
        return self._of_a_bool("must")

    @property
    def filters(self) -> list["Clause"]:
        """Its `filter` clauses, if it is a `bool`."""
        return self._of_a_bool("filter")

    @property
    def exclusions(self) -> list["Clause"]:
        """Its `must_not` clauses, if it is a `bool`."""
        return self._of_a_bool("must_not")

    @property
    def other_scoring(self) -> list["Clause"]:
        """The other clauses in it that score: the `should` of a `bool`, or what another compound clause holds."""
        key = _OTHER_SCORING_KEY.get(self.kind)
        if key is None:
            return []
        left_out: list[object] = [{}] if key == "query" else []  # A `function_score` then wraps a `match_all`.
        return [Clause(inner) for inner in listed(self.options.get(key)) or left_out]

    @property
    def joins(self) -> list["Clause"]:
        """Itself if it is `nested`, or else the outermost such clauses in it that score."""
        if self.kind == "nested":
            return [self]
        return [join for inner in self.must + self.other_scoring for join in inner.joins]

    @property
    def has_functions(self) -> bool:
        """Whether it changes the scores of the clause that it wraps."""
        if self.kind == "function_score":
            settings = {"query", "functions", "boost", "boost_mode", "score_mode", "max_boost", "min_score", "_name"}
            return bool(self.options.get("functions") or self.options.keys() - settings)
        return self.kind in ("script_score", "boosting", "pinned", "rule")

    @property
    def has_min_score(self) -> bool:
        """Whether it drops the documents that score too little."""
        return self.kind in ("function_score", "script_score") and self.options.get("min_score") is not None

    @property
    def minimum_should_match(self) -> str | None:
        """As a `bool` gives it."""
        least = self.options.get("minimum_should_match") if self.kind == "bool" else None
        return None if least is None else str(least)

    @property
    def boost(self) -> float:
        """What it multiplies its score by."""
        return float(self._settings.get("boost", 1))

    @property
    def text(self) -> Text | None:
        """What it seeks. None unless it is a full-text clause, or one of `PATTERNS`."""
        if self.kind in _ON_SEVERAL_FIELDS:
            boosted_fields = listed(self.options.get("default_field") or self.options.get("fields"))
            fields = [str(field).partition("^")[0] for field in boosted_fields]
            return Text(self.options.get("query"), fields or ["*"])
        if self.kind not in _ON_ONE_FIELD and self.kind not in PATTERNS:
            return None
        [(field, value)] = self.options.items()
        if isinstance(value, dict):
            value = value.get("query", value.get("value", value.get("wildcard")))
        return Text(value, [field])

    @property
    def terms(self) -> Sequence[Term] | None:
        """What its query string holds. None unless it has one."""
        if self.kind == "query_string":
            return terms_of(str(self.options["query"]), escape=is_true(self.options.get("escape")))
        if self.kind == "simple_query_string":
            flags = str(self.options.get("flags", "ALL")).upper()
            negates = (
                bool(int(flags) & _NOT_FLAG) if flags.lstrip("-").isdecimal() else "ALL" in flags or "NOT" in flags
            )
            return simple_terms_of(str(self.options["query"]), negates=negates)
        return None

    @property
    def is_phrase(self) -> bool:
        """Whether it seeks its words only side by side."""
        return self.kind == "match_phrase" or (self.kind == "multi_match" and self.options.get("type") == "phrase")

    @property
    def value(self) -> Text | None:
        """The one value that it seeks. None unless it is a `term`, a `match` or the like."""
        if self.kind == "terms":
            [(field, values)] = [item for item in self.options.items() if item[0] not in _OPTIONS_OF_TERMS]
            return Text(values[0], [field]) if isinstance(values, list) and len(values) == 1 else None
        if self.kind == "term":
            [(field, value)] = self.options.items()
            return Text(value["value"] if isinstance(value, dict) else value, [field])
        return self.text if self.kind in ("match", "match_phrase") else None

    def with_scoring(self, must: Sequence["Clause"], other_scoring: Sequence["Clause"]) -> "Clause":
        """Copies it with other scoring clauses. Its filters and options all stay."""
        key = _OTHER_SCORING_KEY[self.kind]
        others = [clause.json for clause in other_scoring]
        changed: Json = {key: others if key in ("should", "queries") else others[0]}
        if self.kind == "bool":
            changed["must"] = [clause.json for clause in must]
        return Clause({self.kind: self.options | changed})

    def scoring_by(self, must: Sequence["Clause"], other_scoring: Sequence["Clause"]) -> "Clause":
        """Makes a clause that matches what this one does, and scores as a copy with other scoring clauses would."""
        [(kind, options)] = self.with_scoring(must, other_scoring).json.items()
        lenient = {key: value for key, value in options.items() if key not in ("min_score", "minimum_should_match")}
        return Clause({"bool": {"filter": self.json, "should": {kind: lenient}}})

    def group(self, must: Sequence["Clause"], other_scoring: Sequence["Clause"], boost: float = 1) -> "Clause":
        """Joins some clauses as this one would, without its filters, functions or name."""
        if self.kind == "dis_max":
            bare: Json = {"dis_max": {"tie_breaker": self.options.get("tie_breaker", 0), "boost": boost}}
        else:
            bare = {"bool": {"boost": boost}}
        return Clause(bare).with_scoring(must, other_scoring)

    def joining(self, inner: "Clause") -> "Clause":
        """Makes a filter that joins documents as this `nested` clause does, and matches them by another clause."""
        [kind] = self.json
        options = {key: value for key, value in self.options.items() if key in _OPTIONS_OF_JOINS}
        return Clause({kind: options | {"query": unnamed(inner.json)}})

    def filtered_by(self, filter: "Clause") -> "Clause":
        """Makes a clause that scores as this one, and must match a filter too."""
        return Clause({"bool": {"must": self.json, "filter": filter.json}})

    @property
    def _settings(self) -> Json:
        if self.kind not in _ON_ONE_FIELD and self.kind not in PATTERNS:
            return dict(self.options)
        [value] = self.options.values()
        return value if isinstance(value, dict) else {}

    def _of_a_bool(self, key: str) -> list["Clause"]:
        return [Clause(inner) for inner in listed(self.options.get(key))] if self.kind == "bool" else []


def listed(value: object) -> list[object]:
    """Read a value as a list, since the query language takes one item wherever it takes a list."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def is_true(option: object) -> bool:
    """Read a switch, which the query language also takes as a string."""
    return option in (True, "true")


def unnamed(query: Any) -> Any:
    """Copy a query without its names and inner hits, so that the copy can stand in a search beside the original."""
    if isinstance(query, dict):
        return {key: unnamed(part) for key, part in query.items() if key not in ("_name", "inner_hits")}
    return [unnamed(part) for part in query] if isinstance(query, list) else query
