"""Queries that nobody typed: spans of the documents' own text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from dssm_encoder.text.word_hashing import MAX_CHARACTERS

SPANS = 6
"""For each document."""
_TITLE_WORDS = 30
_LENGTHS = np.array([*range(1, 7)] * 5 + [*range(7, 17)])
"""In words. Most searches are short, and some are sentences."""
_LONGEST_WORD = 24


def pseudo_queries(documents: Sequence[Sequence[str]]) -> dict[str, int]:
    """The start of each document's first field, and random spans of any, each with the position of its document.

    They don't depend on the training's seed, so that what a teacher made of them can be used again.
    """
    random, queries = np.random.default_rng(0), dict[str, int]()
    for position, document in enumerate(documents):
        if title := "".join(_words(document[0])[:_TITLE_WORDS]).strip():
            queries.setdefault(title, position)
    for position in random.permutation(len(documents)).tolist():
        fields = [words for text in documents[position] if (words := _words(text))]
        if not fields:
            continue
        # A long field is drawn more often, though not in proportion, since short ones are searched for most.
        odds, wanted = np.sqrt([len(words) for words in fields]), len(queries) + SPANS
        draws = random.choice(len(fields), 3 * SPANS, p=odds / odds.sum()), random.choice(_LENGTHS, 3 * SPANS)
        for field, length in zip(*draws, strict=True):
            start = random.integers(max(1, len(fields[field]) - length + 1))
            queries.setdefault("".join(fields[field][start : start + length]).strip(), position)
            if len(queries) == wanted:
                break
    return queries


def _words(text: str) -> list[str]:
    """Each with the space after it. Text without spaces, as in Chinese or Thai, is cut every three characters.

    >>> _words("a mug"), _words("東京" * 3)
    (['a ', 'mug'], ['東京東', '京東京'])
    """
    words = []
    for run in re.findall(r"\S+\s*", text[:MAX_CHARACTERS]):
        wide = not run.isascii() and sum(unicodedata.east_asian_width(letter) == "W" for letter in run) > 4
        words += re.findall(r"\S{1,3}\s*", run) if wide or len(run.rstrip()) > _LONGEST_WORD else [run]
    return words
