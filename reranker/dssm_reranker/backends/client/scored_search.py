"""Writes a window's new text scores into the team's search, in plain query DSL.

The team's query stays in it whole, and alone decides what matches. So a window that is a moment old can misplace a
hit, but can't let one past a filter.
"""

import numpy as np

from dssm_reranker.backends.client.window import Window, clearing_min_score, is_ruled, matching
from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import Clause, unnamed
from dssm_reranker.query.rules import Rules

_JUST_BELOW = 0.999
_SPARE = 2
"""Hits that are scored beyond a page, in case some of its own have gone since the pre-query."""


def with_scores(search: Json, rules: Rules, window: Window, page_end: int | None, *, names_indexes: bool) -> Json:
    """Gives a copy of a search in which the window has its new scores, and every other hit stays below it.

    `page_end` is how many of the best hits decide the answer. It is None if any hit's score may matter.
    """
    if not window.ids:
        return search
    original = clearing_min_score(search["query"], search)
    ends_inside = page_end is not None and page_end <= len(window.ids) and search.get("min_score") is None
    clauses = _Clauses(window, names_indexes)
    if is_ruled(search, rules):
        scored = [clauses.under_rules(rules)]
    else:
        scored = clauses.text_scores(page_end + _SPARE if page_end and ends_inside else len(window.ids))
    matches = {"filter": original} if ends_inside else {"must": clauses.below_the_window(original)}
    changed = {key: value for key, value in search.items() if key != "min_score"}
    changed["query"] = {"bool": {**matches, "should": scored}}
    if isinstance(search.get("highlight"), dict):
        changed["highlight"] = {"highlight_query": unnamed(search["query"])} | search["highlight"]
    return changed


class _Clauses:
    def __init__(self, window: Window, names_indexes: bool) -> None:
        self._window = window
        self._names_indexes = names_indexes
        self._with_text = np.flatnonzero(window.original > 0)

    def text_scores(self, count: int) -> list[Json]:
        """Builds a clause for each of the best hits, and for any that tie with the last of those."""
        scores = self._window.scores
        least = np.sort(scores)[-min(count, len(scores))]
        best = np.flatnonzero((scores >= least) & (scores > 0))
        return [
            {"constant_score": {"filter": self._only(position), "boost": score}}
            for position, score in zip(best.tolist(), scores[best].tolist(), strict=True)
        ]

    def under_rules(self, rules: Rules) -> Json:
        """Builds the team's query for the window alone, with the new scores in the text clause's place."""
        if rules.text is rules.text_alone:
            text: Json = {"bool": {"should": self.text_scores(len(self._window.ids)) or {"match_none": {}}}}
        else:  # Rules between the text's clauses keep the share of the score that they had.
            factors = zip(self._with_text.tolist(), self._factors(), strict=True)
            functions = [{"filter": self._only(position), "weight": factor} for position, factor in factors]
            text = {"function_score": {"query": rules.text.json, "functions": functions, "score_mode": "first"}}
        return {"bool": {"must": unnamed(rules.put_back(Clause(text)).json), "filter": self._whole_window()}}

    def below_the_window(self, original: Json) -> Json:
        """Builds a query that matches as the team's does, and scores only the hits outside the window, in its order.

        No rule lowers a hit by more than its text score has fallen, so those are lowered by the largest such fall.
        """
        lowering = min([1, *self._factors()]) * _JUST_BELOW
        functions = [{"filter": self._whole_window(), "weight": 0}, {"weight": lowering}]
        return {"function_score": {"query": original, "functions": functions, "score_mode": "first"}}

    def _factors(self) -> list[float]:
        window = self._window
        return list((window.scores[self._with_text] / window.original[self._with_text]).tolist())

    def _whole_window(self) -> Json:
        window = self._window
        return matching(window.indexes, window.ids) if self._names_indexes else {"ids": {"values": window.ids}}

    def _only(self, position: int) -> Json:
        by_id = {"term": {"_id": self._window.ids[position]}}
        if not self._names_indexes:
            return by_id
        return {"bool": {"filter": [by_id, {"term": {"_index": self._window.indexes[position]}}]}}
