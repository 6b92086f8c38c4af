"""Lists the texts that a query seeks in its clauses that score. Sought.java is its twin."""

import math
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from dssm_reranker.query.clause import PATTERNS, Clause
from dssm_reranker.query.skip import skip_if
from dssm_reranker.query.syntax import texts_by_field

MAX_DEPTH = 20
_MARKS = re.compile('[*?"]')


class Sought(NamedTuple):
    """One text, as one clause seeks it."""

    text: str
    fields: frozenset[str]
    boost: float = 1
    """Of the clause, and of all those around it."""
    required: bool = True
    is_pattern: bool = False
    is_phrase: bool = False

    @property
    def key(self) -> str:
        """The text without letter case, quotes or wildcards, in which one clause may differ from the next."""
        return " ".join(_MARKS.sub(" ", self.text).lower().split())

    @property
    def is_exact_value(self) -> bool:
        """Whether it is sought only as a whole value."""
        return all(field.endswith(".keyword") for field in self.fields)

    def has_place_of(self, other: "Sought") -> bool:
        """Tells whether both are sought in the same way."""
        return self.fields == other.fields and self.weighs_as(other)

    def weighs_as(self, other: "Sought") -> bool:
        """Tells whether both have the same boost, and are both required or both optional."""
        return self.required == other.required and math.isclose(self.boost, other.boost, rel_tol=1e-4)


def sought_in(clause: Clause, boost: float = 1, required: bool = True, depth: int = 1) -> Iterator[Sought]:
    """Yields what a query seeks, in the order in which it is written. Raises `Skip` if it nests too deeply."""
    skip_if(depth > MAX_DEPTH, "too_deep")
    own = sought_by(clause)
    must = clause.must
    others = clause.other_scoring
    if own or must or others:
        boost *= clause.boost
    for text in own:
        yield text._replace(boost=boost, required=required)
    for inner in must:
        yield from sought_in(inner, boost, required, depth + 1)
    others_are_required = required and (not must or clause.minimum_should_match not in (None, "0"))
    for inner in others:
        yield from sought_in(inner, boost, others_are_required, depth + 1)


def sought_by(clause: Clause) -> list[Sought]:
    """Lists what this one clause seeks. A value that is no string, such as a number, is no text."""
    text = clause.text
    if text is None or not isinstance(text.value, str):
        return []
    fields = frozenset(text.fields)
    terms = clause.terms
    if terms is None:
        return [Sought(text.value, fields, is_pattern=clause.kind in PATTERNS, is_phrase=clause.is_phrase)]
    by_field = texts_by_field(terms)
    # Beside words for its own fields, those for other fields are filters.
    own_words = dict.fromkeys(words for field, words in by_field.items() if not field or fields == {field})
    if own_words:
        return [Sought(" ".join(own_words), fields)]
    return [Sought(words, frozenset([field])) for field, words in by_field.items()]


def covers(sought: str, field: str) -> bool:
    """Tells whether a clause's field, or pattern of fields, is `field` or one of its multi-fields."""
    return f"{sought}.".startswith(f"{field}.") or ("*" in sought and fnmatchcase(field, sought))


def overlap(some: Iterable[str], others: Iterable[str]) -> bool:
    """Tells whether any of some fields holds the same text as any of some others."""
    return any(covers(one, other) or covers(other, one) for one in some for other in others)
