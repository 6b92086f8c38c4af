"""Tells a search's text from the team's rules, which boost, demote or pin. Rules.java is its twin.

Where there are rules, the model changes the score of the text alone, and the engine applies the rules to that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import ADDED, PATTERNS, Clause, listed
from dssm_reranker.query.sought import sought_by
from dssm_reranker.query.text import QueryText

_LEXICAL = ("regexp", "intervals", "common", "more_like_this", "match_all", "match_none", ADDED)
"""Beside the query text, these match its words in other ways, or favour no document."""
_FEATURES = ("rank_feature", "distance_feature", "knn", "neural", "neural_sparse", "sparse_vector", "semantic")
"""These give each document a number of its own, and so single none out."""


@dataclass(frozen=True)
class TextPart:
    """The smallest clause that holds all of the query text, and what stands around it."""

    clause: Clause
    filters: Sequence[Clause] = ()
    exclusions: Sequence[Clause] = ()
    is_boosted: bool = False
    """Whether a clause around it has a boost."""
    put_back: Callable[[Clause], Clause] = lambda replacement: replacement
    """Makes the whole query, with another clause in its place."""

    def alone(self) -> Json:
        """Builds a query that matches as the whole one does, and has only the text's score."""
        if not (self.filters or self.exclusions):
            return self.clause.json
        filters = [clause.json for clause in self.filters]
        exclusions = [clause.json for clause in self.exclusions]
        return {"bool": {"must": self.clause.json, "filter": filters, "must_not": exclusions}}


@dataclass(frozen=True)
class Rules:
    """A search's rules. Hits that meet the same `conditions` are *peers*: the rules treat them alike."""

    exist: bool
    conditions: Sequence[Clause]
    text: TextPart
    """With no rules, this is the whole query."""

    @classmethod
    def of(cls, body: Json, query_text: QueryText) -> Self:
        """Finds the rules of a search. If the query text's parts are unknown, any full-text clause is taken for one."""
        query = Clause(body["query"])
        finder = _Finder(query, query_text)
        rescorers: list[Any] = listed(body.get("rescore"))
        index_boosts: list[Any] = listed(body.get("indices_boost"))
        boosted_indexes = [name for boosts in index_boosts for name in boosts]
        finder.visit(query, is_optional=False)
        if not (finder.has_functions or finder.conditions or rescorers or boosted_indexes):
            return cls(False, (), TextPart(query))

        for rescorer in rescorers:
            finder.visit(Clause(rescorer.get("query", {}).get("rescore_query")), is_optional=True)
        conditions = finder.conditions + [Clause({"term": {"_index": name}}) for name in boosted_indexes]
        whole = TextPart(query, is_boosted=bool(boosted_indexes))
        if body.get("min_score") is None:
            return cls(True, conditions, finder.narrowed(whole))
        # The same documents clear a bar, if they trade the very scores that it applies to.
        clearing = Clause({"function_score": {"query": query.json, "min_score": body["min_score"]}})
        return cls(True, [*conditions, clearing], whole)


class _Finder:
    def __init__(self, query: Clause, query_text: QueryText) -> None:
        self._keys = query_text.parts | query_text.synonyms
        self.conditions: list[Clause] = []
        self.has_functions = False
        self._knows_text = self.has_text(query)
        """If not, the text is in clauses of other kinds, which can't be told from rules."""

    def has_text(self, clause: Clause) -> bool:
        texts = [text for text in sought_by(clause) if not text.is_exact_value]
        if any(not self._keys or text.key in self._keys for text in texts):
            return True
        if clause.kind == "nested" and any(inner.has_functions for inner in clause.other_scoring):
            return False
        return any(map(self.has_text, clause.must + clause.other_scoring))

    def visit(self, clause: Clause, *, is_optional: bool) -> None:
        """Only a clause that some hits match and others don't can tell hits apart."""
        self.has_functions |= clause.has_functions or clause.kind in _FEATURES
        self.conditions += clause.conditions
        if clause.has_min_score:
            self.conditions.append(clause)
        must, others = clause.must, clause.other_scoring
        if clause.kind == "hybrid":  # Its queries are rankings side by side.
            for inner in filter(self.has_text, others):
                self.visit(inner, is_optional=is_optional)
            return
        is_whole = clause.kind == "nested" or not (must or others or clause.kind == "bool")
        if is_whole:
            is_a_rule = self._knows_text and not (self._belongs_to_text(clause) or clause.kind in _FEATURES)
            if is_optional and is_a_rule:
                self.conditions.append(clause)
            return
        if is_optional and (must or others):
            self.conditions += [inner for inner in clause.filters + clause.exclusions if not self.has_text(inner)]
        for inner in must:
            self.visit(inner, is_optional=is_optional)
        has_alternatives = len(must) + len(clause.filters) + len(others) > 1
        for inner in others:
            self.visit(inner, is_optional=is_optional or has_alternatives)

    def narrowed(self, part: TextPart) -> TextPart:
        """Goes down through the query, for as long as one clause holds all of the text."""
        outer = self._with_text_grouped(part.clause)
        must, others = outer.must, outer.other_scoring
        scoring = must + others
        holders = [position for position, inner in enumerate(scoring) if self.has_text(inner)]
        if len(holders) != 1 or outer.kind == "nested" or outer.has_min_score:
            return part
        [position] = holders

        def put_back(replacement: Clause) -> Clause:
            changed = [*scoring[:position], replacement, *scoring[position + 1 :]]
            return part.put_back(outer.with_scoring(changed[: len(must)], changed[len(must) :]))

        also_required = [inner for inner in must if inner is not scoring[position]]
        inner_part = replace(
            part,
            clause=scoring[position],
            filters=[*part.filters, *outer.filters, *also_required],
            exclusions=[*part.exclusions, *outer.exclusions],
            is_boosted=part.is_boosted or outer.boost != 1,
            put_back=put_back,
        )
        return self.narrowed(inner_part)

    def _with_text_grouped(self, clause: Clause) -> Clause:
        """Puts a `bool`'s several text clauses into one, apart from its rules. It still matches and scores the same."""
        text_must, other_must = self._divided(clause.must)
        text_should, other_should = self._divided(clause.other_scoring)
        can_move_should = clause.minimum_should_match in ((None,) if text_must else (None, "1"))
        is_mixed = len(text_must) + len(text_should) > 1 and bool(other_must or other_should)
        if clause.kind != "bool" or not (is_mixed and can_move_should):
            return clause
        group = Clause.bool_of(text_must, text_should)
        if text_must:
            return clause.with_scoring([group, *other_must], other_should)
        return clause.with_scoring(other_must, [group, *other_should])

    def _divided(self, clauses: Sequence[Clause]) -> tuple[list[Clause], list[Clause]]:
        of_text = [clause for clause in clauses if self._belongs_to_text(clause)]
        return of_text, [clause for clause in clauses if clause not in of_text]

    def _belongs_to_text(self, clause: Clause) -> bool:
        if clause.kind in PATTERNS:
            pieces = [text.key for text in sought_by(clause)]
            return not self._keys or any(piece in key or key in piece for piece in pieces for key in self._keys)
        return clause.kind in _LEXICAL or clause.kind.startswith("span_") or self.has_text(clause)
