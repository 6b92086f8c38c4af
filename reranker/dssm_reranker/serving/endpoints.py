"""Chooses the exchange, if any, for each of the engine's endpoints."""

from collections.abc import Callable
from urllib.parse import unquote

from dssm_reranker.serving import search_exchanges, write_exchanges
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request

_READS = ("GET", "POST")
_WRITES = ("PUT", "POST")


def handler_for(catalog: Catalog, method: str, path: str) -> Callable[[Request], Exchange] | None:
    """Returns what starts the exchange for a request, or None for one that goes through untouched."""
    snapshot = catalog.snapshot
    if snapshot.all_plugin and not snapshot.names:
        return None
    parts = [unquote(part) for part in path.rstrip("/").split("/")[1:]]
    starts_with_target = parts and (parts[0] == "_all" or not parts[0].startswith("_"))
    target = parts.pop(0) if starts_with_target else ""
    embeds = method in _WRITES and bool(snapshot.names)
    match parts:
        case ["_search"] if method in _READS:
            return lambda request: search_exchanges.single_search(catalog, request, target)
        case ["_msearch"] if method in _READS:
            return lambda request: search_exchanges.multi_search(catalog, request, target)
        case ["_search", "scroll", *_] | ["_search" | "_msearch", "template"] if method in _READS and snapshot.names:
            return search_exchanges.without_vectors
        case ["_bulk"] if embeds:
            return lambda request: write_exchanges.bulk(catalog, request, target)
        case ["_doc"] if embeds:
            return lambda request: write_exchanges.single_write(catalog, request, target, "index", None)
        case ["_doc" | "_create" | "_update" as action, id] if embeds:
            bulk_action = action.removeprefix("_")
            return lambda request: write_exchanges.single_write(catalog, request, target, bulk_action, id)
    return None
