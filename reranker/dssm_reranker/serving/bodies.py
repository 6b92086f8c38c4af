"""Reads the body of a request to the gateway, within a limit on its size."""

import zlib
from collections.abc import AsyncIterator

from starlette.requests import Request

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_PIECE_BYTES = 2**14
_MAX_MEMBERS = 10_000


class TooLarge(Exception):
    """A body is over the limit, as it was sent or once it is decompressed."""


def has_body(incoming: Request) -> bool:
    """Tells from its headers whether a request has a body."""
    return incoming.headers.get("content-length", "0") != "0" or "transfer-encoding" in incoming.headers


async def limited(incoming: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Yields a body as it arrives, and raises `TooLarge` as soon as it passes the limit."""
    size = 0
    async for chunk in incoming.stream():
        size += len(chunk)
        if size > max_bytes:
            raise TooLarge
        yield chunk


def inflated(packed: bytes, max_bytes: int) -> bytes:
    """Decompresses gzip or zlib data. Raises `TooLarge` past the limit, and `zlib.error` if the data is damaged."""
    body = bytearray()
    members = 1
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    # A gzip file can have several members. It is fed in pieces, since the end of each copies what is left.
    for start in range(0, len(packed), _PIECE_BYTES):
        piece = packed[start : start + _PIECE_BYTES]
        while piece:
            if inflater.eof:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                members += 1
            if members > _MAX_MEMBERS:
                raise zlib.error(f"it has more than {_MAX_MEMBERS:,} gzip members")
            body += inflater.decompress(piece, max_bytes + 1 - len(body))
            if len(body) > max_bytes:
                raise TooLarge
            piece = inflater.unused_data
    if not inflater.eof:
        raise zlib.error("it ends early")
    return bytes(body)
