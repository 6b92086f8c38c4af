"""The texts, or words, that are nearest to a text."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import InvalidInput

_CHUNK = 4096


@dataclass(frozen=True)
class Neighbour:
    """Gives a text that was found, and its cosine with the one that was asked about."""

    text: str
    cosine: float


@dataclass(frozen=True)
class Similar:
    """Lists the neighbours of a text, nearest first."""

    text: str
    nearest: list[Neighbour]


def similar(encoder: Encoder, text: str, among: Path, *, size: int = 10, words: bool = False) -> Similar:
    """Find the `size` lines of the file `among` that are nearest to a text.

    Each line is embedded as a document. With `words=True`, the file's words are compared instead, as queries.
    Raises `InvalidInput` if the text or the file has nothing to compare.
    """
    [text_vector] = encoder.encode_queries([text])
    if not text_vector.any():
        raise InvalidInput(f"{text!r} has no letter, digit or symbol, so nothing is near it.")
    candidates = _other_words(encoder, among, text) if words else _lines(among)
    encode = encoder.encode_queries if words else encoder.encode_documents
    nearest: dict[str, float] = {}
    while chunk := list(islice(candidates, _CHUNK)):
        for candidate, vector in zip(chunk, encode(chunk), strict=True):
            if vector.any():
                nearest[candidate] = float(vector @ text_vector)
        nearest = dict(heapq.nlargest(size, nearest.items(), key=lambda item: item[1]))
    if not nearest:
        raise InvalidInput(f"{among} has nothing to compare with. Give `among` a file with a text on each line.")
    return Similar(text, [Neighbour(candidate, cosine) for candidate, cosine in nearest.items()])


def _other_words(encoder: Encoder, path: Path, text: str) -> Iterator[str]:
    """The file's distinct words, apart from `text` itself."""
    found: set[str] = set()
    for line in _lines(path):
        found.update(encoder.hashing.alphabet.words(line))
    found.discard(" ".join(encoder.hashing.words(text)))
    return iter(sorted(found))


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from map(str.strip, file)
    except UnicodeError as error:
        raise InvalidInput(f"{path} is not text in UTF-8. Save it as that, with a text on each line.") from error
