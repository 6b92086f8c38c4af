"""Wraps the clients of the `elasticsearch` package, which is imported only if the application has one."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

import elastic_transport as elastic
import opensearchpy

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.endpoints import handler_for
from dssm_reranker.serving.exchange import Exchange, Request, Response, run, run_async
from dssm_reranker.serving.wrapper import Wrapper, cluster_over, handled, unwrapped_transport

_JSON = "application/json"
_NO_HEADERS = elastic.HttpHeaders().freeze()


def connect(client: Any) -> Cluster:
    """With connections of its own, which a forked worker must not share."""
    nodes = unwrapped_transport(client).node_pool.all()
    transport = elastic.Transport([node.config for node in nodes], node_class=type(nodes[0]))
    return _cluster(client, transport.perform_request)


def connect_async(client: Any, loop: asyncio.AbstractEventLoop) -> Cluster:
    transport = unwrapped_transport(client)

    def perform(*arguments: Any, **options: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(transport.perform_request(*arguments, **options), loop).result(60)

    return _cluster(client, perform)


def wrap(client: Any, catalog: Catalog) -> Any:
    return _with_transport(client, _Transport(unwrapped_transport(client), catalog))


def wrap_async(client: Any, catalog: Catalog) -> Any:
    return _with_transport(client, _AsyncTransport(unwrapped_transport(client), catalog))


class _Base(Wrapper):
    def _start(self, method: str, target: str, body: Any, headers: Mapping[str, str]) -> Exchange | None:
        path, _, query = target.partition("?")
        if (handler := handler_for(self.catalog, method, path)) is None:
            return None
        content = b"" if body is None else self.original.serializers.dumps(body, mimetype=headers.get("content-type"))
        return handler(Request(method, path, dict(parse_qsl(query, keep_blank_values=True)), content))

    def _result(self, response: Response) -> elastic.TransportApiResponse:
        """An answer that is all ours has no original."""
        meta, content = response.original or (self._own_meta(), None)
        meta.status = response.status if response.edited else meta.status
        return elastic.TransportApiResponse(meta, content if response.json is None else response.json)

    def _own_meta(self) -> elastic.ApiResponseMeta:
        headers = elastic.HttpHeaders({"x-elastic-product": "Elasticsearch"})
        return elastic.ApiResponseMeta(200, "1.1", headers, 0, self.original.node_pool.get().config)


class _Transport(_Base):
    def perform_request(
        self, method: str, target: str, *, body: Any = None, headers: Any = _NO_HEADERS, **options: Any
    ) -> Any:
        if (exchange := self._start(method, target, body, headers)) is None:
            return self.original.perform_request(method, target, body=body, headers=headers, **options)

        def send(request: Request) -> Response:
            return _answered(self.original.perform_request(**_call(request, headers), **options))

        return self._result(run(exchange, send))


class _AsyncTransport(_Base):
    async def perform_request(
        self, method: str, target: str, *, body: Any = None, headers: Any = _NO_HEADERS, **options: Any
    ) -> Any:
        if (exchange := self._start(method, target, body, headers)) is None:
            return await self.original.perform_request(method, target, body=body, headers=headers, **options)

        async def send(request: Request) -> Response:
            return _answered(await self.original.perform_request(**_call(request, headers), **options))

        return self._result(await run_async(exchange, send, self.catalog.workers))


def _with_transport(client: Any, transport: Wrapper) -> Any:
    """`options` gives a new client with the same settings, whose parts all send through the old one's transport."""
    template = client.options()
    template._transport = transport
    return template.options()


def _call(request: Request, headers: Mapping[str, str]) -> dict[str, Any]:
    # The engine takes JSON's type for lines of JSON too. It must name the same compatibility as `accept` does.
    kind = headers.get("accept", _JSON) if "json" in headers.get("accept", "") else _JSON
    sent = elastic.HttpHeaders(handled(headers))
    sent["content-type"] = kind
    target = _target(request.path, request.params)
    return {"method": request.method, "target": target, "body": request.body or None, "headers": sent}


def _target(path: str, params: Mapping[str, Any]) -> str:
    return f"{path}?{urlencode(params)}" if params else path


def _answered(answer: elastic.TransportApiResponse) -> Response:
    return Response(answer.meta.status, answer.body if isinstance(answer.body, dict) else None, answer)


def _cluster(client: Any, perform_request: Callable[..., elastic.TransportApiResponse]) -> Cluster:
    """Reads with the client's credentials, and fails as opensearch-py would."""
    own_headers = elastic.HttpHeaders(client._headers)
    own_headers.update({"accept": _JSON, "content-type": _JSON})

    def perform(method: str, url: str, params: dict[str, Any], body: Any, headers: Any) -> Any:
        seconds = params.pop("request_timeout")
        try:
            meta, content = perform_request(
                method, _target(url, params), body=body, headers=own_headers, request_timeout=seconds
            )
        except elastic.TransportError as error:
            raise opensearchpy.ConnectionError("N/A", str(error), error) from error
        if meta.status >= 400:
            raise opensearchpy.TransportError(meta.status, str(content), content)
        return content

    return cluster_over(perform)
