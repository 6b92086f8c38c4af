"""Finds the clauses that may let more documents through. Widening.java is its twin.

They are those that seek the query text in the model's first field. Any other clause may be a filter, and so may one
with syntax of its own.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from dssm_reranker.query.clause import Clause
from dssm_reranker.query.sought import covers, sought_by
from dssm_reranker.query.syntax import is_only_words


@dataclass(frozen=True)
class Widening:
    """Replaces the clauses that seek one of the query text's `parts` in the field `title`.

    >>> query = Clause({"bool": {"must": [{"match": {"name": "uk"}}, {"match": {"shop": "uk"}}]}})
    >>> Widening({"uk"}, "name", lambda clause, fields: Clause({})).apply(query).json
    {'bool': {'must': [{'match_all': {}}, {'match': {'shop': 'uk'}}], 'should': []}}
    """

    parts: Collection[str]
    title: str
    widen: Callable[[Clause, Collection[str]], Clause]
    """Makes the replacement of such a clause, given the fields that it searches."""

    def apply(self, query: Clause) -> Clause | None:
        """Copies a query, widened just enough: of required clauses each, and of optional ones the first.

        Returns None if it has no such clause.
        """
        if query.kind == "nested":  # What it wraps runs on nested documents, so it is widened as a whole.
            return self._widened_text(query, query.other_scoring[0])
        if query.text:
            return self._widened_text(query, query)
        if query.has_min_score:  # That is a bar for BM25's own scores.
            return None

        must, others = query.must, query.other_scoring
        changed = False
        for position in range(len(must)):
            changed |= self._widen_at(must, position)
        changed = changed or any(self._widen_at(others, position) for position in range(len(others)))
        return query.with_scoring(must, others) if changed else None

    def _widen_at(self, clauses: list[Clause], position: int) -> bool:
        widened = self.apply(clauses[position])
        if widened:
            clauses[position] = widened
        return widened is not None

    def _widened_text(self, whole: Clause, seeking: Clause) -> Clause | None:
        if seeking.terms is not None and not is_only_words(seeking.terms):
            return None
        for text in sought_by(seeking):
            if text.key in self.parts and any(covers(field, self.title) for field in text.fields):
                return self.widen(whole, text.fields)
        return None


def holding(searched_fields: Collection[str], model_fields: Sequence[str]) -> list[str]:
    """Keeps the searched fields that hold the model's text. A pattern becomes the model's fields that it covers."""
    fields = set()
    for searched in searched_fields:
        for model_field in model_fields:
            if covers(searched, model_field):
                fields.add(model_field if "*" in searched else searched)
    return sorted(fields)
