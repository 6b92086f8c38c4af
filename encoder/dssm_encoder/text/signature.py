"""A document's letter trigrams as a Bloom filter, from which a query's coverage is read. Signature.java is its twin.

A signature is one byte, the chance in 256 that it seems to have a trigram which it lacks, and then the filter's bits.
Unlike the towers' trigrams, these run across the gaps between words, so they also reward the words' order.
"""

import copy
import zlib
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

PROBES = 3
"""How many bits stand for each trigram."""
PROBE_BITS = 15
"""A probe is a fraction of the filter's length, in this many bits."""
MIN_BYTES = 1 + 16
MAX_BYTES = 1 + 512
MAX_QUERY_TRIGRAMS = 128
_BITS_PER_TRIGRAM = 5
_MAX_CHANCE = 250
_MIX = np.uint32(0x01000193)
_SPREADS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint32)

Probes = NDArray[np.uint32]
"""[trigrams, PROBES]."""


def query_probes(words: Sequence[str]) -> Probes:
    """Find the bits that stand for each of a query's first trigrams."""
    return _probes(words)[:MAX_QUERY_TRIGRAMS]


def title_key(words: Sequence[str]) -> int:
    """Hash the words of a document's first field, or of a query, to 30 bits."""
    return zlib.crc32(" ".join(words).encode(errors="replace")) >> 2


def sign(fields: Iterable[Sequence[str]]) -> bytes:
    """Make a document's signature, from the words of each of its fields."""
    probes = np.concatenate([_probes(words) for words in fields])
    wanted_bytes = 1 + -(-len(probes) * _BITS_PER_TRIGRAM // 8)
    size = 8 * (min(max(wanted_bytes, MIN_BYTES), MAX_BYTES) - 1)
    bits = np.zeros(size, np.bool_)
    bits[probes * size >> PROBE_BITS] = True
    chance = min(256 * int(bits.sum()) ** PROBES // size**PROBES, _MAX_CHANCE)
    return bytes([chance]) + np.packbits(bits, bitorder="little").tobytes()


class Signatures:
    """Reads a query's coverage from many documents' signatures at once.

    >>> signatures = Signatures([sign([["blue", "mug"]]), sign([["red", "hat"]])])
    >>> signatures.coverage(query_probes(["mug"])).tolist()
    [1.0, 0.0]
    """

    def __init__(self, signatures: Sequence[bytes]) -> None:
        lengths = np.array([len(signature) for signature in signatures], np.int64)
        self._bytes = np.frombuffer(b"".join(signatures), np.uint8)
        self._starts = lengths.cumsum() - lengths
        self._sizes = 8 * (lengths - 1)

    def take(self, documents: NDArray[np.int64]) -> Self:
        """Selects some of the signatures."""
        taken = copy.copy(self)
        taken._starts, taken._sizes = self._starts[documents], self._sizes[documents]
        return taken

    def coverage(self, probes: Probes) -> NDArray[np.float32]:
        """Estimate the share of the query's trigrams that each document has, beyond what chance gives."""
        starts = self._starts
        if not len(probes):
            return np.zeros(len(starts), np.float32)

        positions = self._sizes * probes[:, :, None] >> PROBE_BITS  # [trigrams, probes, documents]
        bits = self._bytes[starts + 1 + (positions >> 3)] >> (positions & 7) & 1
        found = bits.all(axis=1).mean(axis=0)
        chance = self._bytes[starts] / 256
        return np.asarray(np.maximum((found - chance) / (1 - chance), 0), np.float32)


def _probes(words: Sequence[str]) -> Probes:
    spaced = f" {' '.join(words)} "
    codes = np.frombuffer(spaced.encode("utf-32-le"), "<u4")
    hashes = (codes[:-2] * _MIX + codes[1:-1]) * _MIX + codes[2:]
    hashes ^= hashes >> 15
    return np.asarray(hashes[:, None] * _SPREADS >> (32 - PROBE_BITS))
