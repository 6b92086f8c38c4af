"""What users clicked, as a bundle's clicks.bin holds it. ClickMemory.java is its twin, and reference.md has the layout.

It holds no query text, only hashes of it, and nothing of who clicked.
"""

import bisect
import hashlib
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from dssm_encoder.formats.stored_vector import document_key
from dssm_encoder.text.alphabet import Alphabet
from dssm_encoder.text.word_hashing import MAX_CHARACTERS

MAX_BYTES = 40_000_000
MAX_PER_QUERY = 32
MAX_POPULAR = 9_000
CLICK_LEVELS = 2**15 - 1
POPULARITY_LEVELS = 56
_PRIOR_CLICKS = 4
"""Holds the signal down while a query has few clicks."""

_HEADER = struct.Struct("<IIIf")
_PAIR_BYTES = 8 + 4 + 2
_DOCUMENT_BYTES = 4
_POPULAR_BYTES = 4 + 1


class _Pair(NamedTuple):
    query: int
    document: str
    clicks: float
    level: int


class ClickMemory:
    """Remembers the documents that were chosen for each query, and the most popular ones.

    >>> from dssm_encoder.text.alphabet import current_alphabet
    >>> memory = ClickMemory.of([("Blue mug", "a", 48), ("blue  mug!", "b", 1)], {"a": 50, "b": 1}, current_alphabet())
    >>> {id: round(signal, 2) for id, signal in memory.clicked("blue mug").items()}
    {'a': 0.96, 'b': 0.14}
    >>> memory.popularity("a"), memory.popularity("c")
    (1.0, 0.0)
    """

    def __init__(self, content: bytes, alphabet: Alphabet) -> None:
        self.content = content
        self._alphabet = alphabet
        pairs, documents, popular, span = _HEADER.unpack_from(content)
        self.pairs = int(pairs)
        self.popularity_span = float(span)
        """What a popularity of 1 adds to log(1 + clicks)."""
        columns = []
        offset = _HEADER.size
        layout = (("<i8", pairs), ("<u4", pairs), ("<u2", pairs), ("<u4", documents + 1))
        for dtype, count in (*layout, ("<i4", popular), ("u1", popular)):
            column = np.frombuffer(content, dtype, count, offset)
            columns.append(column)
            offset += column.nbytes
        self._queries, self._documents, self._levels, self._id_starts, keys, levels = columns
        self._ids = memoryview(content)[offset:]
        self.popular: dict[int, int] = dict(zip(keys.tolist(), levels.tolist(), strict=True))
        """The level of each popular document, in order of its key."""

    @classmethod
    def of(cls, clicks: Iterable[tuple[str, str, float]], popularity: Mapping[str, float], alphabet: Alphabet) -> Self:
        """Build a memory from the clicks of each query and document, and from each document's clicks in all.

        Past a limit, it drops whatever has the fewest clicks.
        """
        levels, span = _popularity_levels(popularity)
        room = MAX_BYTES - _HEADER.size - _DOCUMENT_BYTES - len(levels) * _POPULAR_BYTES
        pairs = sorted(_strongest_that_fit(_pairs(clicks, alphabet), room), key=_by_query_and_strength)
        numbers = {id: number for number, id in enumerate(sorted({pair.document for pair in pairs}))}
        ids = [_utf_8(id) for id in numbers]
        columns = (
            np.array([pair.query for pair in pairs], "<i8"),
            np.array([numbers[pair.document] for pair in pairs], "<u4"),
            np.array([pair.level for pair in pairs], "<u2"),
            np.cumsum([0, *map(len, ids)]).astype("<u4"),
            np.array(list(levels), "<i4"),
            np.array(list(levels.values()), "u1"),
        )
        header = _HEADER.pack(len(pairs), len(ids), len(levels), span)
        return cls(b"".join([header, *(column.tobytes() for column in columns), *ids]), alphabet)

    @classmethod
    def empty(cls, alphabet: Alphabet) -> Self:
        """Make the memory of a model that was trained on no log."""
        return cls.of((), {}, alphabet)

    def __bool__(self) -> bool:
        return bool(self.pairs or self.popular)

    def clicked(self, query: str) -> dict[str, float]:
        """Find the documents that were chosen for a query, best first, each with its signal from 0 to 1."""
        key = _query_key(query, self._alphabet)
        first = bisect.bisect_left(self._queries, key)
        end = bisect.bisect_right(self._queries, key, first, min(first + MAX_PER_QUERY, self.pairs))
        clicked = {}
        for document, level in zip(self._documents[first:end].tolist(), self._levels[first:end].tolist(), strict=True):
            id = self._ids[self._id_starts[document] : self._id_starts[document + 1]]
            clicked[str(id, "utf-8")] = level / CLICK_LEVELS
        return clicked

    def popularity(self, id: str) -> float:
        """Give a document's popularity, from 0 to 1."""
        return self.popular.get(document_key(id), 0) / POPULARITY_LEVELS


def _query_key(query: str, alphabet: Alphabet) -> int:
    """Queries with the same words share a key. The signs that tell C++ from C# are no part of a word, but count."""
    text = query[:MAX_CHARACTERS]
    signs = "".join(character for character in text if character in "+#")
    folded = " ".join(alphabet.words(text)) + signs
    return int.from_bytes(hashlib.sha256(folded.encode()).digest()[:8], "little", signed=True)


def _pairs(clicks: Iterable[tuple[str, str, float]], alphabet: Alphabet) -> list[_Pair]:
    """Each query's best pairs. The signal nears 1 as a query's best document gathers clicks."""
    by_text: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for query, document, count in clicks:
        if count > 0:
            by_text[query][document] += count
    by_key: dict[int, Counter[str]] = defaultdict(Counter)
    for query, counts in by_text.items():
        # The larger count, not the sum, or one client could count once for each way of spelling the query.
        by_key[_query_key(query, alphabet)] |= Counter(counts)

    pairs = []
    for key, by_document in by_key.items():
        best = by_document.most_common(MAX_PER_QUERY)
        most = best[0][1]
        for document, count in best:
            signal = math.sqrt(count / (most + _PRIOR_CLICKS))
            pairs.append(_Pair(key, document, count, max(1, round(signal * CLICK_LEVELS))))
    return pairs


def _strongest_that_fit(pairs: Iterable[_Pair], room: int) -> list[_Pair]:
    kept = []
    documents = set()
    for pair in sorted(pairs, key=lambda pair: -pair.clicks):
        room -= _PAIR_BYTES
        if pair.document not in documents:
            room -= _DOCUMENT_BYTES + len(_utf_8(pair.document))
        if room < 0:
            break
        documents.add(pair.document)
        kept.append(pair)
    return kept


def _by_query_and_strength(pair: _Pair) -> tuple[int, int, str]:
    return pair.query, -pair.level, pair.document


def _popularity_levels(popularity: Mapping[str, float]) -> tuple[dict[int, int], float]:
    """The level of each popular document by its key, and the span of the levels.

    Level 0 stands for the most popular document that is dropped, so that the limit makes no step in the signal.
    """
    most_first = sorted(popularity, key=lambda id: (-popularity[id], id))
    logs = [math.log1p(popularity[id]) for id in most_first]
    floor = logs[MAX_POPULAR] if len(logs) > MAX_POPULAR else 0.0
    span = max(logs, default=0.0) - floor
    levels: dict[int, int] = {}
    for id, log in zip(most_first[:MAX_POPULAR], logs, strict=False):
        level = round(POPULARITY_LEVELS * (log - floor) / span) if span else 0
        if level:
            levels.setdefault(document_key(id), level)
    return dict(sorted(levels.items())), span


def _utf_8(id: str) -> bytes:
    return id.encode(errors="replace")
