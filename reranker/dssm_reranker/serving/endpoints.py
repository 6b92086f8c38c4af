"""Chooses the exchange, if any, for each of the engine's endpoints."""

from collections.abc import Callable, Sequence
from urllib.parse import unquote

from dssm_reranker.serving import read_exchanges, search_exchanges, write_exchanges
from dssm_reranker.serving.arm_pipelines import without_arm_pipelines
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request

_Handler = Callable[[Request], Exchange]
_READS = ("GET", "POST")
_WRITES = ("PUT", "POST")


def handler_for(catalog: Catalog, method: str, path: str) -> _Handler | None:
    """Returns what starts the exchange for a request, or None for one that goes through untouched."""
    snapshot = catalog.snapshot
    if snapshot.all_plugin and not snapshot.names:
        return None
    parts = [unquote(part) for part in path.rstrip("/").split("/")[1:]]
    starts_with_target = parts and (parts[0] == "_all" or not parts[0].startswith("_"))
    target = parts.pop(0) if starts_with_target else ""
    search = _search_handler(catalog, target, parts) if method in _READS else None
    if search:
        return lambda request: without_arm_pipelines(snapshot, search(request))
    return _document_handler(catalog, method, target, parts) if snapshot.names else None


def _search_handler(catalog: Catalog, target: str, parts: Sequence[str]) -> _Handler | None:
    match parts:
        case ["_search"]:
            return lambda request: search_exchanges.single_search(catalog, request, target)
        case ["_msearch"]:
            return lambda request: search_exchanges.multi_search(catalog, request, target)
        case ["_search", "scroll", *_] | ["_search" | "_msearch", "template"]:
            return search_exchanges.without_vectors
    return None


def _document_handler(catalog: Catalog, method: str, target: str, parts: Sequence[str]) -> _Handler | None:
    embeds = method in _WRITES
    match parts:
        case ["_doc", _] if method == "GET":
            return read_exchanges.document
        case ["_source", _] if method == "GET":
            return read_exchanges.source
        case ["_mget"] if method in _READS:
            return read_exchanges.documents
        case ["_bulk"] if embeds:
            return lambda request: write_exchanges.bulk(catalog, request, target)
        case ["_doc"] if embeds:
            return lambda request: write_exchanges.single_write(catalog, request, target, "index", None)
        case ["_doc" | "_create" | "_update" as action, id] if embeds:
            bulk_action = action.removeprefix("_")
            return lambda request: write_exchanges.single_write(catalog, request, target, bulk_action, id)
    return None
