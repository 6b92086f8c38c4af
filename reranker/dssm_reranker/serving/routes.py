"""Which of the engine's routes we take part in."""

from collections.abc import Callable
from urllib.parse import unquote

from dssm_reranker.serving import searches, writes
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
            return lambda request: searches.search(catalog, request, target)
        case ["_msearch"] if method in _READS:
            return lambda request: searches.multi_search(catalog, request, target)
        case ["_search", "scroll", *_] | ["_search" | "_msearch", "template"] if method in _READS and snapshot.names:
            return searches.hiding
        case ["_bulk"] if embeds:
            return lambda request: writes.bulk(catalog, request, target)
        case ["_doc"] if embeds:
            return lambda request: writes.write(catalog, request, target, "index", None)
        case ["_doc" | "_create" | "_update" as action, id] if embeds:
            return lambda request: writes.write(catalog, request, target, action.removeprefix("_"), id)
    return None
