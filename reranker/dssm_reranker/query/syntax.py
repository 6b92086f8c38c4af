"""Reads the user's words from the terms of a query string. QuerySyntax.java is its twin."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from dssm_reranker.query.query_strings import Term


def texts_by_field(terms: Sequence[Term]) -> dict[str, str]:
    """Gives the words that are sought in each field, without filters. Those that name no field are under "".

    >>> from dssm_reranker.query.query_strings import terms_of
    >>> texts_by_field(terms_of('("blue mug"^2 OR (blue* mug*)) -tin brand:acme'))
    {'': 'blue mug', 'brand': 'acme'}
    """
    words: dict[str, list[str]] = {}
    for field, word in _said_once(terms):
        words.setdefault(field, []).append(word)
    return {field: " ".join(found) for field, found in words.items()}


def is_only_words(terms: Sequence[Term]) -> bool:
    """Tells whether a query string only seeks one text, in whatever ways. Anything else in it may be a filter."""
    kinds = {term.kind for term in terms}
    # An application joins prefixes with AND. Between whole words, that may be how it adds a filter.
    requires_a_word = not kinds <= {"wildcard", "fuzzy"} and any(term.joint == "and" for term in terms)
    requires_a_field = any(one.field != later.field and later.joint != "or" for one, later in pairwise(terms))
    if "filter" in kinds or requires_a_word or requires_a_field:
        return False
    quoted = {word for term in terms if term.kind == "phrase" for word in term.text.split()}
    unquoted = {word for term in terms if term.kind != "phrase" for word in term.text.split()}
    return quoted <= unquoted and len(set(texts_by_field(terms).values())) == 1


def _said_once(terms: Sequence[Term]) -> Iterator[tuple[str, str]]:
    """A word that comes again in another way, such as in a phrase or with a boost, was typed only once."""
    first_ways: dict[tuple[str, str], tuple[str, float]] = {}
    for term in terms:
        way = (term.kind, term.boost)
        for word in term.text.split():
            if first_ways.setdefault((term.field, word), way) == way:
                yield term.field, word
