"""Finds the query text, which is what the user typed, among those that a query seeks. QueryText.java is its twin."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dssm_reranker.query.clause import Clause
from dssm_reranker.query.place import UNKNOWN, TextPlace
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.query.sought import Sought, covers, overlap, sought_in

_EVERY_FIELD = 1000


class QueryText(NamedTuple):
    """What the user typed, and the keys of the texts in the query that stand for it."""

    text: str
    parts: frozenset[str] = frozenset()
    """Itself, and each of its words that has clauses of its own. It is empty if the query doesn't show them."""
    synonyms: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Candidate:
    """A text that may be the user's, over all the clauses that seek it."""

    sought: Sought
    parts: frozenset[str]
    clauses: int = 1

    def plus(self, other: "_Candidate", text: str | None = None) -> "_Candidate":
        own, more = self.sought, other.sought
        merged = Sought(
            text=text or (more.text if own.is_pattern else own.text),
            fields=own.fields | more.fields,
            boost=max(own.boost, more.boost),
            required=own.required or more.required,
            is_pattern=own.is_pattern and more.is_pattern,
            is_phrase=own.is_phrase or more.is_phrase,
        )
        return _Candidate(merged, self.parts | other.parts, self.clauses + other.clauses)

    @property
    def words(self) -> set[str]:
        return set(self.sought.key.split())


def find_query_text(query: Clause, model_fields: Sequence[str], place: TextPlace = UNKNOWN) -> QueryText:
    """Finds the query text in a query. Raises `Skip` if there is none, or no telling which it is.

    >>> each_word = [{"match": {"title": "blue"}}, {"match": {"title": "mug"}}]
    >>> find_query_text(Clause({"bool": {"should": each_word, "filter": {"match": {"shop": "uk"}}}}), ["title"]).text
    'blue mug'
    """
    candidates = _candidates(_without_constants(sought_in(query), place), model_fields, place)
    skip_if(all(candidate.sought.is_pattern for candidate in candidates), "no_words")
    if len(candidates) > 1:
        joined = _with_words_joined(_with_the_rest_joined(candidates))
        candidates = [one for one in joined if not one.sought.is_pattern]
    chosen = candidates[0] if len(candidates) == 1 else _likeliest(candidates, model_fields, place)
    synonyms: set[str] = set()
    for other in candidates:
        if _is_weakened(other.sought, chosen.sought) and overlap(other.sought.fields, chosen.sought.fields):
            synonyms |= other.parts
    return QueryText(chosen.sought.text, chosen.parts, frozenset(synonyms))


def _without_constants(texts: Iterable[Sought], place: TextPlace) -> list[Sought]:
    """Each constant is taken out once, since the user may have typed the same."""
    remaining = list(texts)
    for constant in place.constants:
        known = constant.sought
        same = next((text for text in remaining if text.text == known.text and text.has_place_of(known)), None)
        if same:
            remaining.remove(same)
    return remaining


def _candidates(texts: Sequence[Sought], model_fields: Sequence[str], place: TextPlace) -> list[_Candidate]:
    by_key: dict[str, _Candidate] = {}
    for text in texts:
        is_stray_pattern = text.is_pattern and not overlap(text.fields, place.fields or model_fields[:1])
        candidate = _Candidate(_without_words_around(text, place), frozenset([text.key]))
        key = candidate.sought.key
        if key and not text.is_exact_value and not is_stray_pattern:
            by_key[key] = by_key[key].plus(candidate) if key in by_key else candidate
    return [candidate for candidate in by_key.values() if not _picks_a_value(candidate.sought, place)]


def _without_words_around(text: Sought, place: TextPlace) -> Sought:
    if not (place.before or place.after) or not (
        text.text.startswith(place.before) and text.text.endswith(place.after)
    ):
        return text
    return text._replace(text=text.text.removeprefix(place.before).removesuffix(place.after))


def _picks_a_value(text: Sought, place: TextPlace) -> bool:
    return all("*" not in field and any(covers(field, facet) for facet in place.facets) for field in text.fields)


def _with_the_rest_joined(candidates: Sequence[_Candidate]) -> Sequence[_Candidate]:
    """An application may require the first word, and leave the rest optional."""
    for first in candidates:
        rest = [other for other in candidates if _continues(first, other)]
        if rest:
            whole = first
            for other in rest:
                whole = whole.plus(other, f"{whole.sought.text} {other.sought.text}")
            return [whole, *(other for other in candidates if other is not first and other not in rest)]
    return candidates


def _continues(first: _Candidate, rest: _Candidate) -> bool:
    word, later = first.sought, rest.sought
    is_alike = later.has_place_of(word._replace(required=False)) and later.is_phrase == word.is_phrase
    return word.required and is_alike and " " not in word.key and word.key not in rest.words


def _with_words_joined(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Single words that are sought alike are one text, which an application has split."""
    phrases = [candidate for candidate in candidates if " " in candidate.sought.key]
    groups: list[list[_Candidate]] = []
    for word in candidates:
        if word not in phrases:
            alike = next((group for group in groups if _are_alike(group[0].sought, word.sought)), None)
            if alike:
                alike.append(word)
            else:
                groups.append([word])

    joined = []
    for whole, *later_words in groups:
        for word in later_words:
            whole = whole.plus(word, f"{whole.sought.text} {word.sought.text}")
        # It may seek the words together too: all of them, or a few neighbours.
        for phrase in list(phrases) if later_words else []:
            if phrase.words >= whole.words or phrase.words < whole.words:
                whole = phrase.plus(whole) if phrase.words >= whole.words else whole.plus(phrase)
                phrases.remove(phrase)
        joined.append(whole)
    return joined + phrases


def _are_alike(one: Sought, other: Sought) -> bool:
    share_most_fields = 2 * len(one.fields & other.fields) > len(one.fields | other.fields)
    return share_most_fields and one.weighs_as(other) and one.is_phrase == other.is_phrase


def _likeliest(candidates: Sequence[_Candidate], model_fields: Sequence[str], place: TextPlace) -> _Candidate:
    """The one in query.json's own place; or else one that beats each other."""
    candidates = _preferring(candidates, lambda text: text.has_place_of(place.sought))
    candidates = _preferring(candidates, lambda text: overlap(text.fields, place.fields))

    def beats(one: _Candidate, other: _Candidate) -> bool:
        is_ahead = _has_advantage(one.sought, other.sought, model_fields) or one.clauses > other.clauses
        return is_ahead and not _has_advantage(other.sought, one.sought, model_fields)

    for candidate in candidates:
        if all(other is candidate or beats(candidate, other) for other in candidates):
            return candidate
    raise Skip("ambiguous_words")


def _preferring(candidates: Sequence[_Candidate], is_likely: Callable[[Sought], bool]) -> Sequence[_Candidate]:
    return [candidate for candidate in candidates if is_likely(candidate.sought)] or candidates


def _has_advantage(one: Sought, other: Sought, model_fields: Sequence[str]) -> bool:
    is_broader = _breadth(one) > _breadth(other)
    is_nearer_the_model = overlap(one.fields, model_fields[:1]) and not overlap(other.fields, model_fields)
    is_more_needed = one.required and not other.required
    return is_broader or is_nearer_the_model or is_more_needed or _is_weakened(other, one)


def _is_weakened(text: Sought, beside: Sought) -> bool:
    return text.boost < min(beside.boost, 1)


def _breadth(text: Sought) -> int:
    return _EVERY_FIELD if any("*" in field for field in text.fields) else len(text.fields)
