"""An ASGI proxy in front of one cluster, for applications in any language."""

import asyncio
import contextlib
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial

import aiohttp
import msgspec
from starlette import requests, responses
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from dssm_reranker.cluster.connection import PASS_THROUGH
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.endpoints import handler_for
from dssm_reranker.serving.exchange import Exchange, Request, run_async
from dssm_reranker.serving.metrics import Metrics
from dssm_reranker.serving.upstream import Headers, Upstream, encode, forwarded

_REWRITTEN = ("content-length", "content-encoding", "accept-encoding")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_PIECE_BYTES = 2**14
_MAX_MEMBERS = 10_000


class _TooLarge(Exception):
    pass


class Gateway:
    def __init__(self, address: str, catalog: Catalog, max_body: int) -> None:
        self._upstream, self._catalog, self._max_body = Upstream(address), catalog, max_body
        self._metrics = Metrics(catalog)
        routes = [Route("/_dssm/health", self._health), Route("/_dssm/metrics", self._metrics.respond)]
        self.app = Router(routes, redirect_slashes=False, default=self._forward, lifespan=self._lifespan)

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self._upstream:
            yield

    async def _health(self, _: requests.Request) -> responses.Response:
        """It is 200 while searches get an answer, if only BM25's."""
        problems, status = list(self._catalog.problems), 200
        try:
            (await self._upstream.open("HEAD", "/", "", [], None)).release()
        except (aiohttp.ClientError, TimeoutError):
            problems, status = ["The cluster does not answer."], 503
        state = "down" if status != 200 else "degraded" if problems else "ok"
        models = sorted(self._catalog.snapshot.encoders)
        return responses.JSONResponse({"status": state, "models": models, "problems": problems}, status)

    async def _forward(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming, path = requests.Request(scope, receive), scope["raw_path"].decode("latin-1")
        headers, start = incoming.headers, time.monotonic()
        # The engine refuses a body with no type, which keeps other sites' pages from writing to it.
        readable = (
            "json" in headers.get("content-type", "") or not _has_body(incoming)
        ) and PASS_THROUGH not in headers
        readable &= headers.get("content-encoding", "identity").lower() in ("identity", "gzip", "deflate")
        handler = handler_for(self._catalog, incoming.method, path) if readable else None
        async with contextlib.AsyncExitStack() as stack:
            try:
                if int(headers.get("content-length", 0)) > self._max_body:
                    raise _TooLarge
                if not path.startswith("/"):
                    response = _error(400, "illegal_argument_exception", "The path must start with a slash.")
                elif handler:
                    response = await self._handle(incoming, path, handler)
                else:
                    response = await self._pass(incoming, path, stack)
            except (_TooLarge, requests.ClientDisconnect, zlib.error, aiohttp.ClientError, TimeoutError) as error:
                response = self._explained(error)
            self._metrics.observe("handled" if handler else "passed", response.status_code, time.monotonic() - start)
            await response(scope, receive, send)

    async def _handle(
        self, incoming: requests.Request, path: str, handler: Callable[[Request], Exchange]
    ) -> responses.Response:
        body = b"".join([chunk async for chunk in self._limited(incoming)])
        if body and incoming.headers.get("content-encoding", "identity").lower() != "identity":
            body = self._inflated(body)
        # The engine takes this type for lines of JSON too, and an exchange may send either.
        kind = incoming.headers.get("content-type", "").replace("x-ndjson", "json")
        kind = kind if "json" in kind else "application/json"
        headers = [*forwarded(incoming.headers.raw, *_REWRITTEN, "content-type"), ("content-type", kind)]
        request = Request(incoming.method, path, dict(incoming.query_params), body)
        send = partial(self._upstream.send, headers=headers)
        with _while_connected(incoming) if path.endswith("search") else contextlib.nullcontext():
            result = await run_async(handler(request), send, self._catalog.workers)
        answer_headers, content = result.original or ([("content-type", "application/json")], b"")
        if result.edited:
            content = encode(result.json)
            if request.params.get("pretty", "false") != "false":
                content = msgspec.json.format(content) + b"\n"
        return _with_headers(responses.Response(content, result.status), answer_headers)

    async def _pass(
        self, incoming: requests.Request, path: str, stack: contextlib.AsyncExitStack
    ) -> responses.Response:
        query, headers = incoming.scope["query_string"].decode("latin-1"), forwarded(incoming.headers.raw)
        body = self._limited(incoming) if _has_body(incoming) else None
        answer = await stack.enter_async_context(await self._upstream.open(incoming.method, path, query, headers, body))
        if answer.content.is_eof() and incoming.method != "HEAD":  # It has all arrived, as a small answer has.
            whole = responses.Response(await answer.read(), answer.status)
            return _with_headers(whole, forwarded(answer.raw_headers, "content-length"))
        stream = responses.StreamingResponse(answer.content.iter_any(), answer.status)
        return _with_headers(stream, forwarded(answer.raw_headers))

    async def _limited(self, incoming: requests.Request) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in incoming.stream():
            if (size := size + len(chunk)) > self._max_body:
                raise _TooLarge
            yield chunk

    def _inflated(self, packed: bytes) -> bytes:
        """A gzip file can have several members. It is fed in pieces, since the end of each copies what is left."""
        body, members = bytearray(), 1
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        for start in range(0, len(packed), _PIECE_BYTES):
            piece = packed[start : start + _PIECE_BYTES]
            while piece:
                if inflater.eof:
                    inflater, members = zlib.decompressobj(_GZIP_OR_ZLIB), members + 1
                if members > _MAX_MEMBERS:
                    raise zlib.error(f"it has more than {_MAX_MEMBERS:,} gzip members")
                body += inflater.decompress(piece, self._max_body + 1 - len(body))
                if len(body) > self._max_body:
                    raise _TooLarge
                piece = inflater.unused_data
        if not inflater.eof:
            raise zlib.error("it ends early")
        return bytes(body)

    def _explained(self, error: Exception) -> responses.Response:
        if isinstance(error, _TooLarge) or isinstance(error.__cause__, _TooLarge):
            limit = f"The body is over the gateway's limit of {self._max_body:,} bytes. Send less, or raise --max-body."
            return _error(413, "content_too_long_exception", limit)
        if isinstance(error, zlib.error | requests.ClientDisconnect):
            return _error(400, "parse_exception", f"The body can't be read: {error}")
        self._catalog.counts.warn("The cluster does not answer", repr(error))
        return _error(502, "bad_gateway_exception", "The gateway got no answer from the cluster.")


def _has_body(incoming: requests.Request) -> bool:
    return incoming.headers.get("content-length", "0") != "0" or "transfer-encoding" in incoming.headers


@contextlib.contextmanager
def _while_connected(incoming: requests.Request) -> Iterator[None]:
    """Cancels this task if the caller leaves. That closes the upstream connection, and the engine drops the search."""
    task, leaving = asyncio.current_task(), asyncio.ensure_future(incoming.receive())
    assert task

    def stop(_: object) -> None:
        if waiting:
            task.cancel()

    waiting = True
    leaving.add_done_callback(stop)
    try:
        yield
    except asyncio.CancelledError:
        if not leaving.done():
            raise
        task.uncancel()
        raise requests.ClientDisconnect from None
    finally:
        waiting = False
        leaving.cancel()


def _with_headers(response: responses.Response, headers: Headers) -> responses.Response:
    response.raw_headers += [(name.encode(), value.encode("utf-8", "surrogateescape")) for name, value in headers]
    return response


def _error(status: int, type: str, reason: str) -> responses.Response:
    cause = {"type": type, "reason": reason}
    return responses.JSONResponse({"error": {"root_cause": [cause], **cause}, "status": status}, status)
