"""Which of the engine's routes we take part in."""

from collections.abc import Callable
from urllib.parse import unquote

from dssm_reranker.serving import search_exchanges, write_exchanges
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request

_READS, _WRITES = ("GET", "POST"), ("PUT", "POST")


def handler_for(catalog: Catalog, method: str, path: str) -> Callable[[Request], Exchange] | None:
    """None for a request that goes through untouched."""
    snapshot, parts = catalog.snapshot, [unquote(part) for part in path.rstrip("/").split("/")[1:]]
    if snapshot.all_plugin and not snapshot.names:
        return None
    target = parts.pop(0) if parts and (parts[0] == "_all" or not parts[0].startswith("_")) else ""
    embeds = method in _WRITES and bool(snapshot.names)
    match parts:
        case ["_search"] if method in _READS:
            return lambda request: search_exchanges.search(catalog, request, target)
        case ["_msearch"] if method in _READS:
            return lambda request: search_exchanges.multi_search(catalog, request, target)
        case ["_search", "scroll", *_] | ["_search" | "_msearch", "template"] if method in _READS and snapshot.names:
            return search_exchanges.hiding
        case ["_bulk"] if embeds:
            return lambda request: write_exchanges.bulk(catalog, request, target)
        case ["_doc"] if embeds:
            return lambda request: write_exchanges.write(catalog, request, target, "index", None)
        case ["_doc" | "_create" | "_update" as action, id] if embeds:
            return lambda request: write_exchanges.write(catalog, request, target, action.removeprefix("_"), id)
    return None
