"""Keeps a caller's `filter_path` from hiding the parts of an answer that reranking has to read."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from dssm_reranker.serving.exchange import Exchange, Request


def unfiltered(request: Request, needed: Sequence[str]) -> tuple[Request, list[str]]:
    """Widens a request's `filter_path`, so that its answer has the `needed` paths.

    Returns that request, and the paths that were added, which `filtered` takes out of the answer again.
    """
    asked = [path.strip() for path in request.params.get("filter_path", "").split(",") if path.strip()]
    included = [path for path in asked if not path.startswith("-")]
    if not included:
        return request, []
    added = [path for path in needed if not _is_included(path, included)]
    params = {**request.params, "filter_path": ",".join(asked + added)}
    return replace(request, params=params), added


def filtered(exchange: Exchange, added: Sequence[str]) -> Exchange:
    """Runs an exchange, and takes the `added` paths out of its answer."""
    response = yield from exchange
    if added and response.status < 400 and response.json:
        response.edited = True
        for path in added:
            _remove(response.json, path.split("."))
    return response


def _is_included(path: str, patterns: Sequence[str]) -> bool:
    """Tells whether a pattern reaches the path, an object around it, or a part of it."""
    keys = path.split(".")
    path_and_parents = [".".join(keys[:length]) for length in range(1, len(keys) + 1)]
    for pattern in patterns:
        if pattern.startswith(f"{path}.") or any(fnmatchcase(candidate, pattern) for candidate in path_and_parents):
            return True
    return False


def _remove(part: Any, path: Sequence[str]) -> None:
    """Removes a path in place. As the engine does, it also removes what that leaves empty."""
    if isinstance(part, list):
        for item in part:
            _remove(item, path)
        part[:] = [item for item in part if item]
        return
    key, *rest = path
    if key not in part:
        return
    if rest:
        _remove(part[key], rest)
    if not rest or not part[key]:
        del part[key]
