"""A document's vector as the index holds it. StoredVector.java is its twin.

A format byte, a little-endian float32 scale, 8 bytes of the SHA-256 of its text, then an int8 for each dimension.
"""

import hashlib
import struct
from collections.abc import Sequence

import numpy as np

from dssm_encoder.scoring.rule import Floats

_FORMAT = 1
_HEADER = struct.Struct("<Bf8s")


def pack(vectors: Floats, texts: Sequence[Sequence[str]]) -> list[bytes]:
    """Quantise documents' vectors into the bytes that the index stores.

    `vectors` is [documents, dimensions], and `texts` has each document's fields. A vector of zeros stores a header
    alone.
    """
    largest = np.abs(vectors).max(axis=1, keepdims=True, initial=np.finfo(np.float32).tiny)
    rounded = np.rint(vectors / largest * np.float32(127))
    lengths = np.linalg.norm(rounded.astype(np.float64), axis=1).tolist()
    packed = []
    for row, length, fields in zip(rounded.astype(np.int8), lengths, texts, strict=True):
        if length:
            packed.append(_HEADER.pack(_FORMAT, 1 / length, _hash(fields)) + row.tobytes())
        else:
            packed.append(_HEADER.pack(_FORMAT, 0.0, _hash(fields)))
    return packed


def values(packed: bytes) -> list[int]:
    """Read the int8 of each dimension from a stored vector. Text with no features has none."""
    return memoryview(packed)[_HEADER.size :].cast("b").tolist()


def is_fresh(packed: bytes, texts: Sequence[str], dimensions: int) -> bool:
    """Tell whether a stored vector is whole, and was made from exactly these texts.

    >>> [packed] = pack(np.float32([[0.6, -0.8]]), [["mug"]])
    >>> values(packed), is_fresh(packed, ["mug"], 2), is_fresh(packed, ["hat"], 2)
    ([95, -127], True, False)
    """
    if len(packed) not in (_HEADER.size, _HEADER.size + dimensions):
        return False
    format, scale, text_hash = _HEADER.unpack_from(packed)
    header_alone = len(packed) == _HEADER.size
    scale_fits = scale == 0 if header_alone else 0 < scale <= 1
    return bool(scale_fits and format == _FORMAT and text_hash == _hash(texts))


def _hash(texts: Sequence[str]) -> bytes:
    joined = "\0".join(texts).encode(errors="replace")
    return hashlib.sha256(joined).digest()[:8]
