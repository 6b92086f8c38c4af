"""The phrase translation model of Gao et al. (2010): which phrases of a query a title's phrases lead to."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from nltk.translate import AlignedSent
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer

from reordering import Rows

Phrase = tuple[str, ...]

LONGEST = 3
_UNSEEN = 1
"""Added to a title phrase's count, so that one which was seen once promises little."""


class PhraseTable:
    """Counts phrase pairs in a bitext whose words are aligned, and applies them to every title."""

    def __init__(self, bitext: Iterable[AlignedSent], titles: Sequence[Sequence[str]]) -> None:
        pairs: Counter[tuple[Phrase, Phrase]] = Counter()
        totals: Counter[Phrase] = Counter()
        for sentence in bitext:
            for of_query, of_title in _phrase_pairs(sentence):
                pairs[of_query, of_title] += 1
                totals[of_title] += 1
        chances: dict[Phrase, dict[Phrase, float]] = {}
        for (of_query, of_title), count in pairs.items():
            chances.setdefault(of_query, {})[of_title] = count / (totals[of_title] + _UNSEEN)

        vectoriser = DictVectorizer()
        self._titles = vectoriser.fit_transform(map(_phrase_shares, titles))
        self._table = vectoriser.transform(chances.values())
        self._table_rows = {phrase: row for row, phrase in enumerate(chances)}

    def chance(self, phrase: Phrase, rows: Rows) -> NDArray[Any]:
        """P(a query's phrase | title), for some titles."""
        if phrase not in self._table_rows:
            return np.zeros(len(rows))
        return np.asarray((self._titles[rows] @ self._table[self._table_rows[phrase]].T).toarray()[:, 0])


def spans(length: int) -> Iterator[tuple[int, int]]:
    """The start and end of each phrase in a text of that many words, in order of their ends."""
    for end in range(1, length + 1):
        for start in range(max(end - LONGEST, 0), end):
            yield start, end


def _phrase_shares(title: Sequence[str]) -> dict[Phrase, float]:
    """P(phrase | title), among the phrases of its length: it is as likely to start at any word."""
    counts = Counter(tuple(title[start:end]) for start, end in spans(len(title)))
    return {phrase: count / len(title) for phrase, count in counts.items()}


def _phrase_pairs(sentence: AlignedSent) -> Iterator[tuple[Phrase, Phrase]]:
    """The pairs of spans that are aligned with each other, and with no word outside."""
    links = {of_query: of_title for of_query, of_title in sentence.alignment if of_title is not None}
    for start, end in spans(len(sentence.words)):
        inside = [of_title for of_query, of_title in links.items() if start <= of_query < end]
        if not inside:
            continue
        title_span = range(min(inside), max(inside) + 1)
        is_closed = sum(of_title in title_span for of_title in links.values()) == len(inside)
        if is_closed and len(title_span) <= LONGEST:
            yield tuple(sentence.words[start:end]), tuple(sentence.mots[title_span.start : title_span.stop])
