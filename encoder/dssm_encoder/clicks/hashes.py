"""The 64-bit hashes under which clicks are kept. Hashes.java is its twin."""

import functools
import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.text.alphabet import Alphabet
from dssm_encoder.text.word_hashing import MAX_CHARACTERS

Hashes = NDArray[np.int64]

_DOCUMENTS_KEPT = 100_000


def query_hash(text: str, alphabet: Alphabet) -> int:
    """Hashes a query's words. The signs that tell C++ from C# are no part of a word, but count."""
    text = text[:MAX_CHARACTERS]
    signs = "".join(character for character in text if character in "+#")
    return _sha256(" ".join(alphabet.words(text)) + signs)


def context_hash(context: str | None, *, is_shared: bool) -> int:
    """Gives what a context's hashes differ from everyone's by, as an exclusive or.

    Letter case tells two tenants apart, and two stores not.
    """
    if context is None:
        return 0
    return _sha256("\0" + (context.lower() if is_shared else context))


@functools.lru_cache(_DOCUMENTS_KEPT)
def document_hash(key: str) -> int:
    """Hashes a document's key. The upper half is its CRC32, by which a bundle of format 3 knows it."""
    encoded = key.encode(errors="replace")
    halves = hashlib.sha256(encoded).digest()[:4] + zlib.crc32(encoded).to_bytes(4, "little")
    return int.from_bytes(halves, "little", signed=True)


def hashes_of(keys: Sequence[str]) -> Hashes:
    """Hashes the keys of many documents."""
    return np.fromiter(map(document_hash, keys), np.int64, len(keys))


def _sha256(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8], "little", signed=True)
