"""An ASGI proxy in front of one cluster, for applications in any language."""

import asyncio
import contextlib
import re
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
from dssm_reranker.serving.bodies import TooLarge, has_body, inflated, limited
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.endpoints import handler_for
from dssm_reranker.serving.exchange import Exchange, Request, Response, error_body, run_async, user_of
from dssm_reranker.serving.metrics import Metrics
from dssm_reranker.serving.upstream import Headers, Upstream, encode, forwarded

_REWRITTEN_HEADERS = ("content-length", "content-encoding", "accept-encoding", "content-type")
_READABLE_ENCODINGS = ("identity", "gzip", "deflate")


class Gateway:
    """Reranks the searches that pass through it, and forwards all else as it came."""

    def __init__(self, address: str, catalog: Catalog, max_body: int) -> None:
        self._upstream = Upstream(address)
        self._catalog = catalog
        self._max_body = max_body
        self._metrics = Metrics(catalog)
        routes = [Route("/_dssm/health", self._health), Route("/_dssm/metrics", self._metrics.respond)]
        self.app = Router(routes, redirect_slashes=False, default=self._forward, lifespan=self._lifespan)

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self._upstream:
            yield

    async def _health(self, _: requests.Request) -> responses.Response:
        """Answers with status 200 while searches get an answer, if only BM25's."""
        problems = [_in_words(problem) for problem in self._catalog.problems]
        state = "degraded" if problems else "ok"
        try:
            answer = await self._upstream.open("HEAD", "/", "", [], None)
            answer.release()
        except (aiohttp.ClientError, TimeoutError):
            problems = ["The cluster does not answer."]
            state = "down"
        models = sorted(self._catalog.snapshot.encoders)
        status = 503 if state == "down" else 200
        return responses.JSONResponse({"status": state, "models": models, "problems": problems}, status)

    async def _forward(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = requests.Request(scope, receive)
        path = scope["raw_path"].decode("latin-1")
        start = time.monotonic()
        self._catalog.note_request(path, refreshes=b"refresh" in scope["query_string"])
        handler = handler_for(self._catalog, incoming.method, path) if _may_be_handled(incoming) else None
        async with contextlib.AsyncExitStack() as stack:
            try:
                if int(incoming.headers.get("content-length", 0)) > self._max_body:
                    raise TooLarge
                if not path.startswith("/"):
                    response = _error(400, "illegal_argument_exception", "The path must start with a slash.")
                elif handler:
                    response = await self._handle(incoming, path, handler)
                else:
                    response = await self._pass(incoming, path, stack)
            except (TooLarge, requests.ClientDisconnect, zlib.error, aiohttp.ClientError, TimeoutError) as error:
                response = self._explained(error)
            self._metrics.observe("handled" if handler else "passed", response.status_code, time.monotonic() - start)
            await response(scope, receive, send)

    async def _handle(
        self, incoming: requests.Request, path: str, handler: Callable[[Request], Exchange]
    ) -> responses.Response:
        """Reads the whole request, and runs its exchange."""
        body = b"".join([chunk async for chunk in limited(incoming, self._max_body)])
        if body and incoming.headers.get("content-encoding", "identity").lower() != "identity":
            body = inflated(body, self._max_body)
        # The engine takes this type for lines of JSON too, and an exchange may send either.
        content_type = incoming.headers.get("content-type", "").replace("x-ndjson", "json")
        if "json" not in content_type:
            content_type = "application/json"
        headers = forwarded(incoming.headers.raw, *_REWRITTEN_HEADERS)
        headers.append(("content-type", content_type))
        request = Request(incoming.method, path, dict(incoming.query_params), body, user_of(headers))
        send = partial(self._upstream.send, headers=headers)
        with _while_connected(incoming):
            result = await run_async(handler(request), send, self._catalog.workers)
        return _for_the_caller(result, pretty=request.params.get("pretty", "false") != "false")

    async def _pass(
        self, incoming: requests.Request, path: str, stack: contextlib.AsyncExitStack
    ) -> responses.Response:
        """Streams the request to the engine, and its answer back. `stack` keeps that open until it has been sent."""
        query = incoming.scope["query_string"].decode("latin-1")
        headers = forwarded(incoming.headers.raw)
        body = limited(incoming, self._max_body) if has_body(incoming) else None
        opened = await self._upstream.open(incoming.method, path, query, headers, body)
        answer = await stack.enter_async_context(opened)
        if answer.content.is_eof() and incoming.method != "HEAD":  # It has all arrived, as a small answer has.
            whole = responses.Response(await answer.read(), answer.status)
            return _with_headers(whole, forwarded(answer.raw_headers, "content-length"))
        stream = responses.StreamingResponse(answer.content.iter_any(), answer.status)
        return _with_headers(stream, forwarded(answer.raw_headers))

    def _explained(self, error: Exception) -> responses.Response:
        if isinstance(error, TooLarge) or isinstance(error.__cause__, TooLarge):
            reason = (
                f"The body is over the gateway's limit of {self._max_body:,} bytes. "
                "Send less, or start the gateway with a higher limit."
            )
            return _error(413, "content_too_long_exception", reason)
        if isinstance(error, zlib.error | requests.ClientDisconnect):
            return _error(400, "parse_exception", f"The body can't be read: {error}")
        self._catalog.counts.warn("The cluster does not answer", repr(error))
        return _error(502, "bad_gateway_exception", "The gateway got no answer from the cluster.")


def _may_be_handled(incoming: requests.Request) -> bool:
    headers = incoming.headers
    # The engine refuses a body with no type, which keeps other sites' pages from writing to it.
    if "json" not in headers.get("content-type", "") and has_body(incoming):
        return False
    if PASS_THROUGH in headers:
        return False
    return headers.get("content-encoding", "identity").lower() in _READABLE_ENCODINGS


def _for_the_caller(result: Response, *, pretty: bool) -> responses.Response:
    headers, content = result.original or ([("content-type", "application/json")], b"")
    if result.edited:
        content = encode(result.json)
        if pretty:
            content = msgspec.json.format(content) + b"\n"
    return _with_headers(responses.Response(content, result.status), headers)


def _in_words(problem: str) -> str:
    """Rewords advice that names the Python API, since whoever reads the health route may not use that.

    >>> _in_words("Run `deploy(model)` for it again. Check `url`.")
    'Run the deploy command for it again. Check the url option.'
    """
    with_commands = re.sub(r"`([a-z_]+)\([^`]*\)`", r"the \1 command", problem)
    return re.sub(r"`([a-z_]+)`", r"the \1 option", with_commands)


@contextlib.contextmanager
def _while_connected(incoming: requests.Request) -> Iterator[None]:
    """Cancels this task if the caller leaves. That closes the upstream connection, and the engine drops the search."""
    task = asyncio.current_task()
    assert task
    leaving = asyncio.ensure_future(incoming.receive())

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
    return responses.JSONResponse(error_body(status, type, reason), status)
