"""Finds the clauses that may let more documents through. Widening.java is its twin.

They are those that seek the query text in the model's first field. Any other clause may be a filter, and so may one
with syntax of its own.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from dssm_reranker.cluster.schema import Layout
from dssm_reranker.query.clause import Clause
from dssm_reranker.query.place import TextPlace
from dssm_reranker.query.sought import covers, overlap, sought_by
from dssm_reranker.query.syntax import is_only_words

Widen = Callable[[Clause, Collection[str]], Clause]
"""Makes the replacement of such a clause, given the fields that it searches."""


@dataclass(frozen=True)
class Widening:
    """Replaces the clauses that seek one of the query text's `parts` in the field `title`, by any of its names.

    >>> query = Clause({"bool": {"must": [{"match": {"name": "uk"}}, {"match": {"shop": "uk"}}]}})
    >>> Widening({"uk"}, "name", TextPlace(), lambda clause, fields: Clause({})).apply(query).json
    {'bool': {'must': [{'match_all': {}}, {'match': {'shop': 'uk'}}], 'should': []}}
    """

    parts: Collection[str]
    title: str
    place: TextPlace
    widen: Widen

    def apply(self, query: Clause) -> Clause | None:
        """Copies a query, widened just enough: of required clauses each, and of optional ones the first.

        Returns None if it has no such clause.
        """
        return self._widened(query, self.place.layout.names_of(self.title), self.widen)

    def _widened(self, query: Clause, names: Sequence[str], widen: Widen) -> Clause | None:
        if query.kind == "nested":
            return self._widened_join(query, names, widen)
        if query.text:
            return self._widened_text(query, names, widen)
        if query.has_min_score:  # That is a bar for BM25's own scores.
            return None

        def widen_at(clauses: list[Clause], position: int) -> bool:
            widened = self._widened(clauses[position], names, widen)
            if widened:
                clauses[position] = widened
            return widened is not None

        must, others = query.must, query.other_scoring
        changed = False
        for position in range(len(must)):
            changed |= widen_at(must, position)
        changed = changed or any(widen_at(others, position) for position in range(len(others)))
        return query.with_scoring(must, others) if changed else None

    def _widened_join(self, join: Clause, names: Sequence[str], widen: Widen) -> Clause | None:
        """What it wraps runs on other documents. So it is widened whole, and all but its text stays as a filter."""
        searched: set[str] = set()

        def or_anything(clause: Clause, fields: Collection[str]) -> Clause:
            searched.update(fields)
            return clause.group([], [clause, clause.group([], [])])

        # A search that finds its hits only by their children's text has no clause on the title.
        names = names if overlap(self.place.fields, names) else (*names, *self.place.fields)
        without_text = self._widened(join.other_scoring[0], names, or_anything)
        return widen(join, searched).filtered_by(join.joining(without_text)) if without_text else None

    def _widened_text(self, clause: Clause, names: Sequence[str], widen: Widen) -> Clause | None:
        if clause.terms is not None and not is_only_words(clause.terms):
            return None
        for text in sought_by(clause):
            if text.key in self.parts and any(covers(field, name) for field in text.fields for name in names):
                return widen(clause, text.fields)
        return None


def holding(searched_fields: Collection[str], model_fields: Sequence[str], layout: Layout) -> list[str]:
    """Keeps the searched fields that hold the model's text. A pattern gives one name for each field that it covers.

    If none does, as in a search of children, it gives the model's own.
    """
    fields = set()
    for searched in searched_fields:
        for model_field in model_fields:
            covered = [name for name in layout.names_of(model_field) if covers(searched, name)]
            if covered:
                fields.add(covered[0] if "*" in searched else searched)
    return sorted(fields) or list(model_fields)
