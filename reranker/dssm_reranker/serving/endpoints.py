"""Chooses the exchange, if any, for each of the engine's endpoints."""

from collections.abc import Callable, Sequence
from urllib.parse import unquote

from dssm_reranker.serving import search_exchanges
from dssm_reranker.serving.arm_pipelines import without_arm_pipelines
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request

_Handler = Callable[[Request], Exchange]


def handler_for(catalog: Catalog, method: str, path: str) -> _Handler | None:
    """Returns what starts the exchange for a search, or None for a request that goes through untouched."""
    snapshot = catalog.snapshot
    if method not in ("GET", "POST") or "search" not in path or (snapshot.all_plugin and not snapshot.names):
        return None
    parts = [unquote(part) for part in path.rstrip("/").split("/")[1:]]
    starts_with_target = parts and (parts[0] == "_all" or not parts[0].startswith("_"))
    target = parts.pop(0) if starts_with_target else ""
    search = _search_handler(catalog, target, parts)
    if search is None:
        return None
    catalog.note_search()
    return lambda request: without_arm_pipelines(snapshot, search(request))


def _search_handler(catalog: Catalog, target: str, parts: Sequence[str]) -> _Handler | None:
    match parts:
        case ["_search"]:
            return lambda request: search_exchanges.single_search(catalog, request, target)
        case ["_msearch"]:
            return lambda request: search_exchanges.multi_search(catalog, request, target)
        case ["_search", "scroll", *_] | ["_search" | "_msearch", "template"]:
            return search_exchanges.without_vectors
    return None
