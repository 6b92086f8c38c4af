"""Reads one clause of a query, and makes changed copies of it. Clause.java is its twin."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from dssm_reranker.cluster.connection import Json

ADDED = "dssm_added"
"""The kind of an `Added` clause. A hit that it adds has this among its `matched_queries`."""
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
_ON_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
_ON_SEVERAL_FIELDS = ("multi_match", "combined_fields", "query_string", "simple_query_string")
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
    """One clause. A `wrapper` is read as the clause that it encodes."""

    __slots__ = ("json", "kind", "options")

    def __init__(self, written: Any) -> None:
        while written and "wrapper" in written:
            written = json.loads(base64.b64decode(written["wrapper"]["query"]))
        self.json: Json = written or {"match_all": {}}
        [(kind, options)] = self.json.items()
        self.kind: str = ADDED if isinstance(written, Added) else kind
        self.options: Any = options

    @classmethod
    def bool_of(cls, must: Sequence["Clause"], should: Sequence["Clause"]) -> "Clause":
        """Makes a `bool` of some clauses."""
        return cls({"bool": {}}).with_scoring(must, should)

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
    def conditions(self) -> list["Clause"]:
        """The queries by which it picks documents to boost or demote."""
        if self.kind == "boosting":
            return [Clause(self.options["negative"])]
        functions = self.options.get("functions", ()) if self.kind == "function_score" else ()
        return [Clause(function["filter"]) for function in functions if function.get("filter")]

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

    def with_scoring(self, must: Sequence["Clause"], other_scoring: Sequence["Clause"]) -> "Clause":
        """Copies it with other scoring clauses. Its filters and options all stay."""
        key = _OTHER_SCORING_KEY[self.kind]
        others = [clause.json for clause in other_scoring]
        changed: Json = {key: others if key in ("should", "queries") else others[0]}
        if self.kind == "bool":
            changed["must"] = [clause.json for clause in must]
        return Clause({self.kind: self.options | changed})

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
