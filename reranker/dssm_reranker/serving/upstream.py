"""The gateway's one upstream. Requests reach it with the caller's credentials, and never with the gateway's."""

import contextlib
import decimal
import os
import ssl
from collections.abc import AsyncIterator, Iterable
from typing import Self

import aiohttp
import msgspec
from yarl import URL

from dssm_reranker.serving.exchange import UNREADABLE, Request, Response

Headers = list[tuple[str, str]]

_ONE_HOP = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "upgrade"}
_ONE_HOP |= {"transfer-encoding", "host", "expect"}
# A hit's decimals keep their digits.
_decode = msgspec.json.Decoder(dict, float_hook=decimal.Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode


def forwarded(headers: Iterable[tuple[bytes, bytes]], *dropped: str) -> Headers:
    """Keeps the headers that are for the far end, less any that are `dropped`. Their names come out in lower case."""
    pairs = [(name.decode("latin-1").lower(), value.decode("utf-8", "surrogateescape")) for name, value in headers]
    left_out = set(dropped)
    for name, value in pairs:
        if name == "connection":  # It names further headers that are for one hop.
            left_out.update(part.strip().lower() for part in value.split(","))
    return [(name, value) for name, value in pairs if name not in _ONE_HOP and name not in left_out]


class Upstream:
    """Holds the connections to the cluster, for as long as it is entered."""

    def __init__(self, address: str) -> None:
        self._address = address

    async def __aenter__(self) -> Self:
        trusted = ssl.create_default_context(cafile=os.environ.get("DSSM_CA_CERT") or None)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trusted),
            cookie_jar=aiohttp.DummyCookieJar(),  # One caller's session must not become the next one's.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_field_size=2**17,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def open(
        self, method: str, path: str, query: str, headers: Headers, body: bytes | AsyncIterator[bytes] | None
    ) -> aiohttp.ClientResponse:
        """Sends a request, and returns as soon as the answer's headers have come.

        `path` starts with a slash, so it can't change the host.
        """
        path_and_query = f"{path}?{query}" if query else path
        url = URL(self._address + path_and_query, encoded=True)
        return await self._session.request(method, url, headers=headers, data=body, allow_redirects=False)

    async def send(self, request: Request, headers: Headers) -> Response:
        """Sends a request, and reads its whole answer. The response's `original` is its headers and its bytes."""
        query = URL.build(query=request.params).raw_query_string
        async with await self.open(request.method, request.path, query, headers, request.body or None) as answer:
            content = await answer.read()
        json = None
        if "json" in answer.content_type:
            with contextlib.suppress(*UNREADABLE):
                json = _decode(content)
        answer_headers = forwarded(answer.raw_headers, "content-length")
        return Response(answer.status, json, original=(answer_headers, content))
