"""Wraps the clients of the `elasticsearch` package, which is imported only if the application has one."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

import elastic_transport as elastic

from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.endpoints import handler_for
from dssm_reranker.serving.exchange import Exchange, Request, Response, run, run_async, user_of
from dssm_reranker.serving.wrapper import Wrapper, handled, unwrapped_transport

_JSON = "application/json"
_NO_HEADERS = elastic.HttpHeaders().freeze()


def wrap(client: Any, catalog: Catalog) -> Any:
    """Returns a copy of an `Elasticsearch` whose searches go through the catalog."""
    return _with_transport(client, _Transport(unwrapped_transport(client), catalog))


def wrap_async(client: Any, catalog: Catalog) -> Any:
    """Does the same for an `AsyncElasticsearch`."""
    return _with_transport(client, _AsyncTransport(unwrapped_transport(client), catalog))


class _Base(Wrapper):
    def _start(self, method: str, target: str, body: Any, headers: Mapping[str, str]) -> Exchange | None:
        path, _, query = target.partition("?")
        self.catalog.note_request(path, refreshes="refresh" in query)
        handler = handler_for(self.catalog, method, path)
        if handler is None:
            return None
        content = b"" if body is None else self.original.serializers.dumps(body, mimetype=headers.get("content-type"))
        return handler(
            Request(method, path, dict(parse_qsl(query, keep_blank_values=True)), content, user_of(headers.items()))
        )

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
        exchange = self._start(method, target, body, headers)
        if exchange is None:
            return self.original.perform_request(method, target, body=body, headers=headers, **options)

        def send(request: Request) -> Response:
            return _answered(self.original.perform_request(**_call(request, headers), **options))

        return self._result(run(exchange, send))


class _AsyncTransport(_Base):
    async def perform_request(
        self, method: str, target: str, *, body: Any = None, headers: Any = _NO_HEADERS, **options: Any
    ) -> Any:
        exchange = self._start(method, target, body, headers)
        if exchange is None:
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
