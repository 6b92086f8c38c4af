"""Tells a search's text clause from the team's rules, which boost, demote or pin. Rules.java is its twin.

The model changes the score of the text clause alone, and the engine applies the rules to that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from dssm_reranker.query.clause import ADDED, PATTERNS, Clause
from dssm_reranker.query.sought import sought_by
from dssm_reranker.query.text import QueryText

_LEXICAL = ("regexp", "intervals", "common", "more_like_this", "match_all", "match_none", ADDED)
"""Beside the query text, these match its words in other ways, or favour no document."""
_FEATURES = ("rank_feature", "distance_feature", "knn", "neural", "neural_sparse", "sparse_vector", "semantic")
"""These give each document a number of its own, and so are rules even where they are required."""

_PutBack = Callable[[Clause], Clause]


@dataclass(frozen=True)
class Rules:
    """Where the text clause stands among a query's rules."""

    exist: bool
    text: Clause
    """The text clause: the smallest one that holds all of the query text. With no rules, it is the whole query."""
    text_alone: Clause
    """The same object, unless there are rules between its parts. Those are then left out."""
    put_back: _PutBack
    """Makes a query that scores as the whole one does, with another clause in the text clause's place."""

    @classmethod
    def of(cls, query: Clause, query_text: QueryText) -> Self:
        """Finds the rules of a query. If the query text's parts are unknown, any full-text clause is taken for one."""
        finder = _Finder(query, query_text)
        text, put_back = finder.narrowed(query)
        return cls(finder.has_rules(query), text, finder.without_rules(text) or text, put_back)


def seeks_text(query: Clause, query_text: QueryText) -> bool:
    """Tells whether any clause of a query scores by the query text."""
    return _Finder(query, query_text).has_text(query)


def _as_it_is(replacement: Clause) -> Clause:
    return replacement


class _Finder:
    def __init__(self, query: Clause, query_text: QueryText) -> None:
        self._keys = query_text.parts | query_text.synonyms
        self._knows_text = self.has_text(query)
        """If not, the text is in clauses of other kinds, which can't be told from rules."""

    def has_text(self, clause: Clause) -> bool:
        texts = [text for text in sought_by(clause) if not text.is_exact_value]
        if any(not self._keys or text.key in self._keys for text in texts):
            return True
        if clause.kind == "nested" and any(inner.has_functions for inner in clause.other_scoring):
            return False
        return any(map(self.has_text, clause.must + clause.other_scoring))

    def has_rules(self, clause: Clause) -> bool:
        return self.without_rules(clause) is not clause

    def without_rules(self, clause: Clause, *, is_optional: bool = False) -> Clause | None:
        """Gives the very same clause if it has no rule, and None if it is nothing else."""
        must, others = clause.must, clause.other_scoring
        if clause.kind == "nested" or not (must or others):
            tells_hits_apart = is_optional and self._knows_text and not self._belongs_to_text(clause)
            is_rule = clause.kind in _FEATURES or (tells_hits_apart and clause.kind != "bool")
            return None if is_rule else clause
        filters = clause.filters
        others_are_optional = is_optional or len(must) + len(filters) + len(others) > 1
        kept_must = self._each_without_rules(must, is_optional=is_optional)
        kept_others = self._each_without_rules(others, is_optional=others_are_optional)
        has_condition = is_optional and not all(map(self.has_text, filters + clause.exclusions))
        if (kept_must, kept_others) == (must, others) and not (has_condition or clause.has_functions):
            return clause
        return clause.group(kept_must, kept_others, clause.boost) if kept_must or kept_others else None

    def narrowed(self, clause: Clause) -> tuple[Clause, _PutBack]:
        """Goes down through a query, for as long as that leaves rules outside the text clause."""
        text_must, other_must = self._divided(clause.must)
        text_should, other_should = self._divided(clause.other_scoring)
        holders = text_must + text_should
        is_all_text = len(holders) > 1 and not (other_must or other_should)
        if not holders or is_all_text or not self.has_rules(clause):
            return clause, _as_it_is
        is_grouped = len(holders) > 1
        text, put_inside = self.narrowed(clause.group(text_must, text_should) if is_grouped else holders[0])
        # A group counts as one clause, and a least score is for the original scores.
        copy_would_differ = clause.has_min_score or (is_grouped and clause.minimum_should_match is not None)
        copy = clause.scoring_by if copy_would_differ else clause.with_scoring

        def put_back(replacement: Clause) -> Clause:
            inner = put_inside(replacement)
            return copy([inner, *other_must], other_should) if text_must else copy(other_must, [inner, *other_should])

        return text, put_back

    def _each_without_rules(self, clauses: Sequence[Clause], *, is_optional: bool) -> list[Clause]:
        kept = (self.without_rules(clause, is_optional=is_optional) for clause in clauses)
        return [clause for clause in kept if clause]

    def _divided(self, clauses: Sequence[Clause]) -> tuple[list[Clause], list[Clause]]:
        of_text = [clause for clause in clauses if self._belongs_to_text(clause)]
        return of_text, [clause for clause in clauses if clause not in of_text]

    def _belongs_to_text(self, clause: Clause) -> bool:
        if clause.kind in PATTERNS:
            pieces = [text.key for text in sought_by(clause)]
            return not self._keys or any(piece in key or key in piece for piece in pieces for key in self._keys)
        return clause.kind in _LEXICAL or clause.kind.startswith("span_") or self.has_text(clause)
