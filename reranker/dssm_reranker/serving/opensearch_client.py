"""Wraps the clients of opensearch-py."""

import asyncio
import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import parse_qsl

from opensearchpy import OpenSearch, TransportError
from opensearchpy.exceptions import HTTP_EXCEPTIONS

from dssm_reranker.cluster.connection import Cluster, reason
from dssm_reranker.serving.catalog import OWN_SECONDS, Catalog
from dssm_reranker.serving.endpoints import handler_for
from dssm_reranker.serving.exchange import Exchange, Request, Response, run, run_async, user_of
from dssm_reranker.serving.wrapper import Wrapper, handled, unwrapped_transport

_OF_THE_CLIENT = ("request_timeout", "ignore")


def connect_async(client: Any, loop: asyncio.AbstractEventLoop) -> Cluster:
    """Lets a catalog read through an async client, whose way of signing requests may work only on its loop."""
    transport = unwrapped_transport(client)

    def perform_request(*arguments: Any, **options: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(transport.perform_request(*arguments, **options), loop).result(60)

    stand_in = SimpleNamespace(transport=SimpleNamespace(perform_request=perform_request))
    return Cluster(cast(OpenSearch, stand_in), seconds=OWN_SECONDS)


def wrap(client: Any, catalog: Catalog) -> Any:
    """Returns a copy of an `OpenSearch` whose searches go through the catalog."""
    return _with_transport(client, _Transport(unwrapped_transport(client), catalog))


def wrap_async(client: Any, catalog: Catalog) -> Any:
    """Does the same for an `AsyncOpenSearch`."""
    return _with_transport(client, _AsyncTransport(unwrapped_transport(client), catalog))


class _Base(Wrapper):
    def _start(
        self, method: str, url: str, params: Any, body: Any, headers: Any
    ) -> tuple[Exchange, dict[str, Any]] | None:
        """The exchange, and the parameters that are for the client and not the engine."""
        path, _, query = url.partition("?")
        self.catalog.note_request(path, refreshes="refresh" in query or "refresh" in (params or ()))
        handler = handler_for(self.catalog, method, path)
        if handler is None:
            return None
        given = {name: v.decode() if isinstance(v, bytes) else v for name, v in (params or {}).items()}
        params = dict(parse_qsl(query, keep_blank_values=True)) | given
        own = {name: params.pop(name) for name in _OF_THE_CLIENT if name in params}
        if not isinstance(body, bytes):
            body = b"" if body is None else self.original.serializer.dumps(body)
            body = body.encode("utf-8", "surrogatepass") if isinstance(body, str) else body
        return handler(Request(method, path, params, body, user_of((headers or {}).items()))), own


class _Transport(_Base):
    def perform_request(self, method: str, url: str, params: Any = None, body: Any = None, **options: Any) -> Any:
        started = self._start(method, url, params, body, options.get("headers"))
        if started is None:
            return self.original.perform_request(method, url, params=params, body=body, **options)
        exchange, own = started

        def send(request: Request) -> Response:
            try:
                return _answered(self.original.perform_request(**_call(request, own, options)))
            except TransportError as error:
                return _refused(error)

        return _result(run(exchange, send))


class _AsyncTransport(_Base):
    async def perform_request(self, method: str, url: str, params: Any = None, body: Any = None, **options: Any) -> Any:
        started = self._start(method, url, params, body, options.get("headers"))
        if started is None:
            return await self.original.perform_request(method, url, params=params, body=body, **options)
        exchange, own = started

        async def send(request: Request) -> Response:
            try:
                return _answered(await self.original.perform_request(**_call(request, own, options)))
            except TransportError as error:
                return _refused(error)

        return _result(await run_async(exchange, send, self.catalog.workers))


def _with_transport(client: Any, transport: Wrapper) -> Any:
    """A copy of the client. Its parts, such as `http` and `indices`, must send through the copy too."""
    wrapped = copy.copy(client)
    wrapped.transport = transport
    for name, part in vars(client).items():
        if getattr(part, "client", None) is client:
            rebound = copy.copy(part)
            rebound.client = wrapped
            setattr(wrapped, name, rebound)
    return wrapped


def _call(request: Request, own: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    call = {"method": request.method, "url": request.path, "params": {**request.params, **own}}
    return call | {"body": request.body or None, **options, "headers": handled(options.get("headers"))}


def _answered(result: Any) -> Response:
    """With `ignore`, an error is an answer too. A document's source can look like one, with any `status`."""
    json = result if isinstance(result, dict) else None
    status = json.get("status") if json and "error" in json else 200
    return Response(status if isinstance(status, int) else 500, json, result)


def _refused(error: TransportError) -> Response:
    if not isinstance(error.status_code, int):  # No answer came, and the client has done its own retries.
        raise error
    return Response(error.status_code, error.info if isinstance(error.info, dict) else None, error)


def _result(response: Response) -> Any:
    is_all_ours = response.original is None
    if is_all_ours and response.status >= 400:
        raise HTTP_EXCEPTIONS[response.status](response.status, reason(response.json), response.json)
    if response.status >= 400 and isinstance(response.original, TransportError):
        raise response.original
    return response.original if response.json is None else response.json
