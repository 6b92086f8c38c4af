"""What stands in for a client's transport, whichever library the client is from."""

import weakref
from collections.abc import Mapping
from typing import Any

from dssm_reranker.cluster.connection import PASS_THROUGH
from dssm_reranker.serving.catalog import Catalog


class Wrapper:
    """Passes on to the original transport whatever a subclass doesn't handle."""

    def __init__(self, original: Any, catalog: Catalog) -> None:
        self.original = original
        self.catalog = catalog.follow()
        weakref.finalize(self, catalog.close)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def close(self) -> Any:
        self.catalog.close()
        return self.original.close()


def unwrapped_transport(client: Any) -> Any:
    """Gives the transport under any earlier wrapping, so that no search is reranked twice."""
    return client.transport.original if isinstance(client.transport, Wrapper) else client.transport


def handled(headers: Mapping[str, str] | None) -> dict[str, str]:
    """Marks a request that we have dealt with, so that a gateway on its way doesn't do so again."""
    return {**(headers or {}), PASS_THROUGH: "true"}
