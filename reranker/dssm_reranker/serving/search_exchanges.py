"""The exchanges for `_search` and `_msearch`."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from dssm_reranker.cluster.connection import Json
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import Exchange, Request, Response
from dssm_reranker.serving.filter_path import filtered, unfiltered
from dssm_reranker.serving.hiding import hide_vectors
from dssm_reranker.serving.router import route
from dssm_reranker.serving.search_request import Search

_object = msgspec.json.Decoder(dict).decode
_UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)


def search(catalog: Catalog, request: Request, target: str) -> Exchange:
    request, extra = unfiltered(request, ["_shards.failed"])
    return filtered(_search(catalog, request, target), extra)


def multi_search(catalog: Catalog, request: Request, target: str) -> Exchange:
    request, extra = unfiltered(request, [f"responses.{path}" for path in ("status", "error", "_shards.failed")])
    return filtered(_multi_search(catalog, request, target), extra)


def _search(catalog: Catalog, request: Request, target: str) -> Exchange:
    try:
        first = Search(target, dict(request.params), _object(request.body or b"{}"), "filter_path" in request.params)
    except _UNREADABLE:
        return (yield from hiding(request))
    if "source" in request.params:  # The body is in the URL.
        return (yield from hiding(request))
    steps, answer = route(catalog.snapshot, catalog.counts, first), None
    response = Response(400, None)
    try:
        while True:
            step = steps.send(answer) if answer is not None else next(steps)
            response = yield from _send(request if step is first else _rewritten(request, step))
            answer = response.json
            if response.status >= 400:
                answer = {"error": (answer or {}).get("error", "unreadable"), "status": response.status}
            elif answer is None:
                return response
    except StopIteration as end:
        if "error" in end.value:
            return response if answer is end.value else Response(end.value["status"], end.value, edited=True)
        hidden = not first.asks_for_vectors and hide_vectors(end.value)
        edited = hidden or step is not first or "dssm" in end.value.get("ext", ())
        return Response(200, end.value, response.original, edited)


def _multi_search(catalog: Catalog, request: Request, target: str) -> Exchange:
    """Searches that need a further step take it together."""
    try:
        searches = _parsed(request.body, target, trimmed="filter_path" in request.params)
    except (*_UNREADABLE, ValueError):
        return (yield from hiding(request))
    snapshot = catalog.snapshot
    running = {at: route(snapshot, catalog.counts, one) for at, one in enumerate(searches)}
    answers: dict[int, Json] = {}
    whole = None
    while running:
        pending = {}
        for at, steps in list(running.items()):
            try:
                pending[at] = steps.send(answers[at]) if at in answers else next(steps)
            except StopIteration as end:
                answers[at] = end.value
                del running[at]
        if not pending:
            break
        lines = (part for one in pending.values() for part in (one.params, one.body))
        response = yield from _send(replace(request, body=msgspec.json.Encoder().encode_lines(lines)))
        if response.status >= 400:
            # The engine parses every search before it runs any, so one that it can't read fails them all.
            return response if response.status in (401, 429) else (yield from _plain(request, searches))
        if len(found := (response.json or {}).get("responses", ())) != len(pending):
            response.edited = hide_vectors(response.json)  # There is no telling whose is whose.
            return response
        whole = whole or response
        answers |= zip(pending, found, strict=True)
    for at, one in enumerate(searches):
        if not one.asks_for_vectors:
            hide_vectors(answers[at])
    body = (whole.json if whole else {"took": 0}) | {"responses": [answers[at] for at in range(len(searches))]}
    return Response(200, body, whole and whole.original, edited=True)


def hiding(request: Request) -> Exchange:
    response = yield from _send(request)
    response.edited = hide_vectors(response.json)
    return response


def _send(request: Request) -> Exchange:
    response: Response = yield request
    return response


def _rewritten(request: Request, step: Search) -> Request:
    return Request("POST", request.path, step.params, msgspec.json.encode(step.body))


def _plain(request: Request, searches: Sequence[Search]) -> Exchange:
    lines = []
    for one in searches:
        if isinstance(ext := one.body.get("ext"), dict):
            one = one.with_ext({key: value for key, value in ext.items() if key != "dssm"})
        lines += [one.params, one.body]
    return (yield from hiding(replace(request, body=msgspec.json.Encoder().encode_lines(lines))))


def _parsed(body: bytes, target: str, *, trimmed: bool) -> list[Search]:
    *lines, rest = body.split(b"\n")
    if rest.strip() or not lines:
        raise ValueError
    if len(lines) % 2 and not lines[-1].strip():
        lines.pop()
    searches = []
    for header_line, body_line in zip(lines[::2], lines[1::2], strict=True):
        header = _object(header_line.strip() or b"{}")
        index = header.get("index", header.get("indices", target))
        name = ",".join(map(str, index)) if isinstance(index, list) else str(index)
        searches.append(Search(name, header, _object(body_line), trimmed))
    return searches
