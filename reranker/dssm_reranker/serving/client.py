"""Wraps an application's client, so that its searches are reranked and its writes get vectors."""

import asyncio
from collections import Counter
from types import ModuleType
from typing import Any, TypeVar, cast

from dssm_reranker.errors import DssmError
from dssm_reranker.serving import opensearch_client
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.wrapper import Wrapper

_Client = TypeVar("_Client")


def wrap(client: _Client) -> _Client:
    """A client that reranks, over the same connections. `client` itself goes on giving BM25.

    It takes an `OpenSearch` or an `Elasticsearch`. It loads the deployed models now, and follows changes until it is
    closed, so wrap once, as your application starts. If the cluster can't be read, it logs a warning to `dssm`, gives
    BM25, and keeps trying.
    """
    library = _library_of(client)
    catalog = Catalog(lambda: library.connect(client))
    catalog.try_refresh()
    return cast(_Client, library.wrap(client, catalog))


async def wrap_async(client: _Client) -> _Client:
    """As `wrap`, for an async client. Models load, and documents are encoded, off the event loop."""
    library, loop = _library_of(client), asyncio.get_running_loop()
    catalog = Catalog(lambda: library.connect_async(client, loop))
    await loop.run_in_executor(catalog.workers, catalog.try_refresh)
    return cast(_Client, library.wrap_async(client, catalog))


def counts(client: Any) -> Counter[str]:
    """What a wrapped client has done: `reranked`, `rescued`, `embedded`, `not_embedded`, and `skipped.REASON`."""
    if not isinstance(client.transport, Wrapper):
        raise DssmError("This client is not wrapped. Give the one that wrap or wrap_async returned.")
    return client.transport.catalog.counts.snapshot()


def _library_of(client: object) -> ModuleType:
    transport = getattr(client, "transport", None)
    if hasattr(transport, "connection_class"):
        return opensearch_client
    if hasattr(transport, "node_pool"):
        from dssm_reranker.serving import elasticsearch_client

        return elasticsearch_client
    raise DssmError(f"A {type(client).__name__} can't be wrapped. Give a client of opensearch-py, or of elasticsearch.")
