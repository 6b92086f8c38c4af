"""A document's vector as the index holds it. StoredVector.java is its twin.

A format byte, a little-endian float32 scale, 8 bytes of the SHA-256 of its text, then an int8 for each dimension.
Format 2 goes on with the document's key, a little-endian int32, and then its signature. Format 3 has the key of its
title between those two.
"""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text import signature

_HEADER = struct.Struct("<Bf8s")
_KEY = struct.Struct("<i")
_NO_KEY = -1
_KEYS = [("key", "<i4"), ("title", "<i4")]
_BLANK_SIGNATURE = bytes(signature.MIN_BYTES)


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
            packed.append(_HEADER.pack(1, 1 / length, text_hash(fields)) + row.tobytes())
        else:
            packed.append(_HEADER.pack(1, 0.0, text_hash(fields)))
    return packed


def title_key(words: Sequence[str]) -> int:
    """Hash the words of a document's first field, or of a query, to 30 bits."""
    return document_key(" ".join(words))


def extended(packed: bytes, id: str | None, title: int | None, document_signature: bytes) -> bytes:
    """Turn a vector of format 1 into one of format 3, or of 2 with no `title` key. A header alone stays as it is."""
    if len(packed) == _HEADER.size:
        return packed
    format, keys = (b"\2", [document_key(id)]) if title is None else (b"\3", [document_key(id), title])
    return format + packed[1:] + b"".join(map(_KEY.pack, keys)) + document_signature


class Unpacked(NamedTuple):
    """The parts of several stored vectors of one format. Those that the format lacks are 0."""

    vectors: Floats
    """Of unit length, or all 0 for a document with no features."""
    keys: NDArray[np.int32]
    titles: NDArray[np.int32]
    signatures: list[bytes]


def unpack(packed: Sequence[bytes], dimensions: int, format: int) -> Unpacked:
    """Read stored vectors all at once."""
    layout = np.dtype([("format", "u1"), ("scale", "<f4"), ("hash", "V8"), ("values", "i1", dimensions), *_KEYS])
    end = _HEADER.size + dimensions + (format - 1) * _KEY.size
    heads = np.frombuffer(b"".join([one[:end].ljust(layout.itemsize, b"\0") for one in packed]), layout)
    signatures = [one[end:] or _BLANK_SIGNATURE for one in packed]
    return Unpacked(heads["values"] * heads["scale"][:, None], heads["key"], heads["title"], signatures)


def values(packed: bytes, dimensions: int) -> list[int]:
    """Read the int8 of each dimension from a stored vector. Text with no features has none."""
    return memoryview(packed)[_HEADER.size : _HEADER.size + dimensions].cast("b").tolist()


def text_hash(texts: Sequence[str]) -> bytes:
    """Hash the texts that a vector is made from, as its header has them."""
    joined = "\0".join(texts).encode(errors="replace")
    return hashlib.sha256(joined).digest()[:8]
