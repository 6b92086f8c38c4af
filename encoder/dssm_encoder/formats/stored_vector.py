"""A document's vector as the index holds it. StoredVector.java is its twin.

A format byte, a little-endian float32 scale, 8 bytes of the SHA-256 of its text, then an int8 for each dimension.
Format 2 goes on with the document's key, a little-endian int32, and then its signature.
"""

import hashlib
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text import signature

_HEADER = struct.Struct("<Bf8s")
_KEY = struct.Struct("<i")
_NO_KEY = -1


def document_key(id: str | None) -> int:
    """Hash an `_id` to the 30 bits by which a shard finds the document's clicks, since it can't cheaply read the id.

    A document that the engine has yet to give an id gets a key that no id has.
    """
    return _NO_KEY if id is None else zlib.crc32(id.encode(errors="replace")) >> 2


def pack(vectors: Floats, texts: Sequence[Sequence[str]]) -> list[bytes]:
    """Quantise documents' vectors into the bytes of format 1.

    `vectors` is [documents, dimensions], and `texts` has each document's fields. A vector of zeros stores a header
    alone.
    """
    largest = np.abs(vectors).max(axis=1, keepdims=True, initial=np.finfo(np.float32).tiny)
    rounded = np.rint(vectors / largest * np.float32(127))
    lengths = np.linalg.norm(rounded.astype(np.float64), axis=1).tolist()
    packed = []
    for row, length, fields in zip(rounded.astype(np.int8), lengths, texts, strict=True):
        if length:
            packed.append(_HEADER.pack(1, 1 / length, _hash(fields)) + row.tobytes())
        else:
            packed.append(_HEADER.pack(1, 0.0, _hash(fields)))
    return packed


def extended(packed: bytes, id: str | None, document_signature: bytes) -> bytes:
    """Turn a vector of format 1 into one of format 2. A header alone stays as it is."""
    if len(packed) == _HEADER.size:
        return packed
    return b"\2" + packed[1:] + _KEY.pack(document_key(id)) + document_signature


def values(packed: bytes, dimensions: int) -> list[int]:
    """Read the int8 of each dimension from a stored vector. Text with no features has none."""
    return memoryview(packed)[_HEADER.size : _HEADER.size + dimensions].cast("b").tolist()


def is_fresh(packed: bytes, id: str, texts: Sequence[str], dimensions: int) -> bool:
    """Tell whether a stored vector is whole, and was made for this document from exactly these texts.

    >>> [packed] = pack(np.float32([[0.6, -0.8]]), [["mug"]])
    >>> values(packed, 2), is_fresh(packed, "1", ["mug"], 2), is_fresh(packed, "1", ["hat"], 2)
    ([95, -127], True, False)
    """
    if len(packed) < _HEADER.size:
        return False
    format, scale, text_hash = _HEADER.unpack_from(packed)
    if text_hash != _hash(texts):
        return False
    if len(packed) == _HEADER.size:
        return bool(format == 1 and scale == 0)
    end_of_values = _HEADER.size + dimensions
    if format == 1:
        is_whole = len(packed) == end_of_values
    else:
        signature_bytes = len(packed) - end_of_values - _KEY.size
        has_own_key = packed.startswith(_KEY.pack(document_key(id)), end_of_values)
        is_whole = format == 2 and has_own_key and signature.MIN_BYTES <= signature_bytes <= signature.MAX_BYTES
    return bool(is_whole and 0 < scale <= 1)


def _hash(texts: Sequence[str]) -> bytes:
    joined = "\0".join(texts).encode(errors="replace")
    return hashlib.sha256(joined).digest()[:8]
