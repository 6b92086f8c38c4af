"""The texts, or words, that are nearest to a text."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import DssmError

_CHUNK = 4096


@dataclass(frozen=True)
class Neighbour:
    text: str
    cosine: float


@dataclass(frozen=True)
class Similar:
    text: str
    nearest: list[Neighbour]


def similar(encoder: Encoder, text: str, among: Path, *, size: int = 10, words: bool = False) -> Similar:
    """Each line of `among` is a document. With `words`, its words are compared instead, as queries."""
    [vector] = encoder.encode_queries([text])
    if not vector.any():
        raise DssmError(f"{text!r} has no letter, digit or symbol, so nothing is near it.")
    texts: Iterator[str] = _lines(among)
    if words:
        found = {word for line in texts for word in encoder.hashing.alphabet.words(line)}
        texts = iter(sorted(found - {" ".join(encoder.hashing.words(text))}))
    nearest: dict[str, float] = {}
    while chunk := list(islice(texts, _CHUNK)):
        vectors = encoder.encode_queries(chunk) if words else encoder.encode_documents(chunk)
        nearest |= {one: float(other @ vector) for one, other in zip(chunk, vectors, strict=True) if other.any()}
        nearest = dict(heapq.nlargest(size, nearest.items(), key=lambda item: item[1]))
    if not nearest:
        raise DssmError(f"{among} has nothing to compare with. Give --among a file with a text on each line.")
    return Similar(text, [Neighbour(*item) for item in nearest.items()])


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from map(str.strip, file)
    except UnicodeError as error:
        raise DssmError(f"{path} is not text in UTF-8. Save it as that, with a text on each line.") from error
