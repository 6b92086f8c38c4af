"""Queries that nobody typed: spans of the documents' own text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from dssm_encoder.text.word_hashing import MAX_CHARACTERS

SPANS = 6
"""For each document."""
_TITLE_WORDS = 30
_LENGTHS = np.array([*range(1, 7)] * 5 + [*range(7, 17)])
"""In words. Most searches are short, and some are sentences."""
_LONGEST_WORD = 24
_ATTEMPTS = 3 * SPANS
"""More spans are drawn than are wanted, since some have been seen before."""


def pseudo_queries(documents: Sequence[Sequence[str]]) -> dict[str, int]:
    """Cut queries from documents: the start of each one's first field, and random spans of any field.

    Returns each query with the position of its document. They don't depend on the training's seed, so that what a
    teacher made of them can be used again.
    """
    random = np.random.default_rng(0)
    queries: dict[str, int] = {}
    for position, document in enumerate(documents):
        title = "".join(_words(document[0])[:_TITLE_WORDS]).strip()
        if title:
            queries.setdefault(title, position)
    for position in random.permutation(len(documents)).tolist():
        wanted = len(queries) + SPANS
        for span in _random_spans(documents[position], random):
            queries.setdefault(span, position)
            if len(queries) == wanted:
                break
    return queries


def _random_spans(document: Sequence[str], random: np.random.Generator) -> Iterator[str]:
    fields = [words for words in map(_words, document) if words]
    if not fields:
        return
    # A long field is drawn more often, though not in proportion, since short ones are searched for most.
    odds = np.sqrt([len(words) for words in fields])
    drawn_fields = random.choice(len(fields), _ATTEMPTS, p=odds / odds.sum())
    drawn_lengths = random.choice(_LENGTHS, _ATTEMPTS)
    for field, length in zip(drawn_fields, drawn_lengths, strict=True):
        words = fields[field]
        start = random.integers(max(1, len(words) - length + 1))
        yield "".join(words[start : start + length]).strip()


def _words(text: str) -> list[str]:
    """Each word, with the space after it. Text without spaces, as in Chinese or Thai, is cut every three characters.

    >>> _words("a mug"), _words("東京" * 3)
    (['a ', 'mug'], ['東京東', '京東京'])
    """
    words = []
    for run in re.findall(r"\S+\s*", text[:MAX_CHARACTERS]):
        if _is_several_words(run):
            words += re.findall(r"\S{1,3}\s*", run)
        else:
            words.append(run)
    return words


def _is_several_words(run: str) -> bool:
    if len(run.rstrip()) > _LONGEST_WORD:
        return True
    if run.isascii():
        return False
    wide_letters = sum(unicodedata.east_asian_width(letter) == "W" for letter in run)
    return wide_letters > 4
