"""What stands in for a client's transport, whichever library the client is from."""

import weakref
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, cast

from opensearchpy import OpenSearch

from dssm_reranker.cluster.connection import PASS_THROUGH, Cluster
from dssm_reranker.serving.catalog import Catalog

_OWN_SECONDS = 20


class Wrapper:
    def __init__(self, original: Any, catalog: Catalog) -> None:
        self.original, self.catalog = original, catalog.follow()
        weakref.finalize(self, catalog.close)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def close(self) -> Any:
        self.catalog.close()
        return self.original.close()


def unwrapped_transport(client: Any) -> Any:
    return client.transport.original if isinstance(client.transport, Wrapper) else client.transport


def handled(headers: Mapping[str, str] | None) -> dict[str, str]:
    """The headers of a request that we have dealt with, so that a gateway on its way doesn't do so again."""
    return {**(headers or {}), PASS_THROUGH: "true"}


def cluster_over(perform_request: Callable[..., Any]) -> Cluster:
    """For a catalog's own reads. `perform_request` works as that of opensearch-py's transport does."""
    client = SimpleNamespace(transport=SimpleNamespace(perform_request=perform_request))
    return Cluster(cast(OpenSearch, client), seconds=_OWN_SECONDS)
