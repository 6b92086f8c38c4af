"""Wraps an opensearch-py client, so that its searches are reranked and its writes get vectors."""

import asyncio
import copy
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from opensearchpy import OpenSearch, TransportError
from opensearchpy.exceptions import HTTP_EXCEPTIONS

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, reason
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request, Response, run, run_async
from dssm_reranker.serving.routes import handler_for

if TYPE_CHECKING:
    from opensearchpy import AsyncOpenSearch

_Client = TypeVar("_Client", bound="OpenSearch | AsyncOpenSearch")
_OF_THE_CLIENT = ("request_timeout", "ignore")
_OWN_SECONDS = 20


def wrap(client: OpenSearch) -> OpenSearch:
    """A client that reranks, over the same connections. `client` itself goes on giving BM25.

    It loads the deployed models now, and follows changes until it is closed. So wrap once, as your application starts.
    If the cluster can't be read, it logs a warning to `dssm`, gives BM25, and keeps trying.
    """
    theirs = _unwrapped(client)

    def connect() -> Cluster:  # With a pool of its own, which by default holds one connection.
        kwargs = theirs.kwargs | {"connection_class": theirs.connection_class, "pool_maxsize": 16}
        return _cluster(OpenSearch(theirs.hosts, **kwargs).transport.perform_request)

    catalog = Catalog(connect)
    catalog.try_refresh()
    return _with_transport(client, _Transport(theirs, catalog))


async def wrap_async(client: "AsyncOpenSearch") -> "AsyncOpenSearch":
    """As `wrap`. Models load, and documents are encoded, off the event loop."""
    theirs, loop = _unwrapped(client), asyncio.get_running_loop()

    def perform(*arguments: Any, **options: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(theirs.perform_request(*arguments, **options), loop).result(60)

    catalog = Catalog(lambda: _cluster(perform))
    await loop.run_in_executor(catalog.workers, catalog.try_refresh)
    return _with_transport(client, _AsyncTransport(theirs, catalog))


def counts(client: "OpenSearch | AsyncOpenSearch") -> Counter[str]:
    """What a wrapped client has done: `reranked`, `rescued`, `embedded`, `not_embedded`, and `skipped.REASON`."""
    if not isinstance(transport := cast(object, client.transport), _Wrapper):
        raise DssmError("This client is not wrapped. Give the one that wrap or wrap_async returned.")
    return transport.catalog.counts.snapshot()


class _Wrapper:
    def __init__(self, theirs: Any, catalog: Catalog) -> None:
        self.theirs, self.catalog = theirs, catalog.follow()
        weakref.finalize(self, catalog.close)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.theirs, name)

    def close(self) -> Any:
        self.catalog.close()
        return self.theirs.close()

    def _start(self, method: str, url: str, params: Any, body: Any) -> tuple[Exchange, dict[str, Any]] | None:
        """The exchange, and the parameters that are for the client and not the engine."""
        if (handler := handler_for(self.catalog, method, url)) is None:
            return None
        params = {name: v.decode() if isinstance(v, bytes) else v for name, v in (params or {}).items()}
        own = {name: params.pop(name) for name in _OF_THE_CLIENT if name in params}
        if not isinstance(body, bytes):
            body = b"" if body is None else self.theirs.serializer.dumps(body)
            body = body.encode("utf-8", "surrogatepass") if isinstance(body, str) else body
        return handler(Request(method, url, params, body)), own


class _Transport(_Wrapper):
    def perform_request(self, method: str, url: str, params: Any = None, body: Any = None, **options: Any) -> Any:
        if (started := self._start(method, url, params, body)) is None:
            return self.theirs.perform_request(method, url, params=params, body=body, **options)
        exchange, own = started

        def send(request: Request) -> Response:
            try:
                return _answered(self.theirs.perform_request(**_call(request, own), **options))
            except TransportError as error:
                return _refused(error)

        return _result(run(exchange, send))


class _AsyncTransport(_Wrapper):
    async def perform_request(self, method: str, url: str, params: Any = None, body: Any = None, **options: Any) -> Any:
        if (started := self._start(method, url, params, body)) is None:
            return await self.theirs.perform_request(method, url, params=params, body=body, **options)
        exchange, own = started

        async def send(request: Request) -> Response:
            try:
                return _answered(await self.theirs.perform_request(**_call(request, own), **options))
            except TransportError as error:
                return _refused(error)

        return _result(await run_async(exchange, send, self.catalog.workers))


def _unwrapped(client: Any) -> Any:
    return client.transport.theirs if isinstance(client.transport, _Wrapper) else client.transport


def _with_transport(client: _Client, transport: _Wrapper) -> _Client:
    wrapped = copy.copy(client)
    wrapped.transport = cast(Any, transport)
    return wrapped


def _cluster(perform_request: Callable[..., Any]) -> Cluster:
    client = SimpleNamespace(transport=SimpleNamespace(perform_request=perform_request))
    return Cluster(cast(OpenSearch, client), seconds=_OWN_SECONDS)


def _call(request: Request, own: Mapping[str, Any]) -> dict[str, Any]:
    params = {**request.params, **own}
    return {"method": request.method, "url": request.path, "params": params, "body": request.body or None}


def _answered(result: Any) -> Response:
    """With `ignore`, an error is an answer too."""
    json = result if isinstance(result, dict) else None
    return Response(json.get("status", 500) if json and "error" in json else 200, json, result)


def _refused(error: TransportError) -> Response:
    if not isinstance(error.status_code, int):  # No answer came, and the client has done its own retries.
        raise error
    return Response(error.status_code, error.info if isinstance(error.info, dict) else None, error)


def _result(response: Response) -> Any:
    if response.edited and response.status >= 400:
        raise HTTP_EXCEPTIONS[response.status](response.status, reason(response.json), response.json)
    if response.status >= 400 and isinstance(response.original, TransportError):
        raise response.original
    return response.original if response.json is None else response.json
