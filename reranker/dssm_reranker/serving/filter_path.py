"""Keeps a caller's `filter_path` from hiding the parts of an answer that show a search failed."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any

from dssm_reranker.serving.exchange import Exchange, Request


def unfiltered(request: Request, needed: Sequence[str]) -> tuple[Request, list[str]]:
    """A request whose answer has the `needed` paths, and those of them that the caller didn't ask for."""
    asked = [path.strip() for path in request.params.get("filter_path", "").split(",") if path.strip()]
    if not (kept := [path for path in asked if not path.startswith("-")]):
        return request, []

    def is_asked(path: str) -> bool:
        parents = list(accumulate(path.split("."), "{}.{}".format))
        return any(fnmatchcase(p, pattern) or pattern.startswith(f"{path}.") for p in parents for pattern in kept)

    extra = [path for path in needed if not is_asked(path)]
    return replace(request, params={**request.params, "filter_path": ",".join([*asked, *extra])}), extra


def filtered(exchange: Exchange, extra: Sequence[str]) -> Exchange:
    response = yield from exchange
    if extra and response.status < 400 and response.json:
        response.edited = True
        for path in extra:
            _remove(response.json, path.split("."))
    return response


def _remove(part: Any, path: Sequence[str]) -> None:
    """As the engine does, it also removes what that leaves empty."""
    if isinstance(part, list):
        for item in part:
            _remove(item, path)
        part[:] = filter(None, part)
    elif path[0] in part:
        if path[1:]:
            _remove(part[path[0]], path[1:])
        if not (path[1:] and part[path[0]]):
            del part[path[0]]
