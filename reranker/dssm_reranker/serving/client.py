"""Wraps an application's client, so that its searches are reranked."""

import asyncio
from collections import Counter
from types import ModuleType
from typing import Any, TypeVar, cast

from dssm_reranker.cluster.clients import is_elasticsearch, own_client
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.errors import InvalidInput
from dssm_reranker.serving import opensearch_client
from dssm_reranker.serving.catalog import OWN_SECONDS, Catalog
from dssm_reranker.serving.wrapper import Wrapper

_Client = TypeVar("_Client")


def wrap(client: _Client) -> _Client:
    """Returns a client that reranks, over the same connections. `client` itself goes on giving BM25.

    It takes an `OpenSearch` or an `Elasticsearch`. It loads the deployed models now, and follows changes until it is
    closed, so wrap once, as your application starts. If the cluster can't be read, it logs a warning to `dssm`, gives
    BM25, and keeps trying.
    """
    library = _library_of(client)
    catalog = Catalog(lambda: _connect(client))
    catalog.try_refresh()
    return cast(_Client, library.wrap(client, catalog))


async def wrap_async(client: _Client) -> _Client:
    """Does what `wrap` does, for an async client. Models load, and documents are encoded, off the event loop."""
    library = _library_of(client)
    loop = asyncio.get_running_loop()
    if is_elasticsearch(client):
        catalog = Catalog(lambda: _connect(client))
    else:
        catalog = Catalog(lambda: opensearch_client.connect_async(client, loop))
    await loop.run_in_executor(catalog.workers, catalog.try_refresh)
    return cast(_Client, library.wrap_async(client, catalog))


def counts(client: Any) -> Counter[str]:
    """Counts a wrapped client's work: `reranked`, `expanded`, `rescued`, `skipped.REASON` and more."""
    return _catalog_of(client).counts.snapshot()


def metrics(client: Any) -> str:
    """Gives a wrapped client's searches by index and model, as text for Prometheus."""
    from dssm_reranker.serving.families import as_text, search_families

    catalog = _catalog_of(client)
    return as_text(search_families(catalog.snapshot.scripted, catalog.counts.all_traffic()))


def _catalog_of(client: Any) -> Catalog:
    if not isinstance(client.transport, Wrapper):
        raise InvalidInput("This client is not wrapped. Give the one that wrap or wrap_async returned.")
    return client.transport.catalog


def _connect(client: object) -> Cluster:
    return Cluster(own_client(client), seconds=OWN_SECONDS)


def _library_of(client: object) -> ModuleType:
    if not is_elasticsearch(client):
        return opensearch_client
    from dssm_reranker.serving import elasticsearch_client

    return elasticsearch_client
