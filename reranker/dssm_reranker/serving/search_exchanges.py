"""The exchanges for `_search` and `_msearch`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from dssm_reranker.cluster.connection import Json
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import UNREADABLE, Exchange, Request, Response, Step, decode_object
from dssm_reranker.serving.filter_path import filtered, unfiltered
from dssm_reranker.serving.hiding import hide_vectors
from dssm_reranker.serving.router import route
from dssm_reranker.serving.search_request import SearchRequest, Steps

_FAILURE_PATHS = ("_shards.failed",)
_MULTI_FAILURE_PATHS = ("responses.status", "responses.error", "responses._shards.failed")
_WAYS_OF_SHOWING = ("filter_path", "format", "pretty")


def single_search(catalog: Catalog, request: Request, target: str) -> Exchange:
    """Starts the exchange that reranks a `_search`."""
    request, added = unfiltered(request, _FAILURE_PATHS)
    return filtered(_single_search(catalog, request, target), added)


def multi_search(catalog: Catalog, request: Request, target: str) -> Exchange:
    """Starts the exchange that reranks each search of an `_msearch`."""
    request, added = unfiltered(request, _MULTI_FAILURE_PATHS)
    return filtered(_multi_search(catalog, request, target), added)


def without_vectors(request: Request) -> Exchange:
    """Sends a request as it is, and only leaves the vectors out of its answer."""
    response: Response = yield request
    response.edited = hide_vectors(response.json)
    return response


def _single_search(catalog: Catalog, request: Request, target: str) -> Exchange:
    try:
        body = decode_object(request.body or b"{}")
    except UNREADABLE:
        return (yield from without_vectors(request))
    if "source" in request.params:  # The body is in the URL.
        return (yield from without_vectors(request))
    original = SearchRequest(target, dict(request.params), body, request.user)

    steps = route(catalog, original)
    answer = None
    while True:
        step = yield from _next_search(steps, answer)
        if not isinstance(step, SearchRequest):
            result = step
            break
        sent = step
        outgoing = request if sent is original else _rewritten(request, sent, original)
        response = yield from _sent(outgoing, is_lookup=sent.is_lookup)
        answer = response.json
        if response.status >= 400:
            answer = _failure(response)
        elif answer is None and sent.is_preliminary:  # The caller has asked for a format other than JSON.
            return (yield from without_vectors(_rewritten(request, original.without_options(), original)))
        elif answer is None:
            return response

    if "error" in result:
        is_the_last_response = result is answer
        return response if is_the_last_response else Response(result["status"], result, edited=True)
    had_vectors = not original.asks_for_vectors and hide_vectors(result)
    is_as_received = result is response.json and not sent.is_preliminary
    edited = had_vectors or not is_as_received or "dssm" in result.get("ext", ())
    return Response(200, result, response.original, edited)


def _multi_search(catalog: Catalog, request: Request, target: str) -> Exchange:
    """Searches that need a further step take it together, and their lookups go first."""
    try:
        searches = _parsed(request, target)
    except (*UNREADABLE, ValueError):
        return (yield from without_vectors(request))
    running = {position: route(catalog, search) for position, search in enumerate(searches)}
    answers: dict[int, Json] = {}
    first_response = None
    waiting: dict[int, SearchRequest] = {}
    due = list(running)
    while True:
        for position in due:
            step = yield from _next_search(running[position], answers.get(position))
            if isinstance(step, SearchRequest):
                waiting[position] = step
            else:
                answers[position] = step
        if not waiting:
            break
        lookups = [position for position, search in waiting.items() if search.is_lookup]
        due = sorted(lookups or waiting)
        pending = {position: waiting.pop(position) for position in due}
        outgoing = _with_searches(_as_json(request) if lookups else request, pending.values())
        response = yield from _sent(outgoing, is_lookup=bool(lookups))
        if lookups and response.status > 400:
            answers |= dict.fromkeys(pending, _failure(response))
            continue
        if response.status in (401, 429):
            return response
        needs_next_step = any(search.is_preliminary for search in pending.values())
        # The engine parses every search before it runs any, so one that it can't read fails them all. And no step can
        # follow an answer that isn't JSON.
        if response.status >= 400 or (response.json is None and needs_next_step):
            as_they_came = [search.without_options() for search in searches]
            return (yield from without_vectors(_with_searches(request, as_they_came)))
        new_answers = (response.json or {}).get("responses", ())
        if len(new_answers) != len(pending):
            response.edited = hide_vectors(response.json)  # There is no telling whose is whose.
            return response
        first_response = first_response if lookups else first_response or response
        answers.update(zip(pending, new_answers, strict=True))

    in_order = [answers[position] for position in range(len(searches))]
    for search, answer in zip(searches, in_order, strict=True):
        if not search.asks_for_vectors:
            hide_vectors(answer)
    if first_response is None:
        return Response(200, {"took": 0, "responses": in_order}, edited=True)
    return Response(200, first_response.json | {"responses": in_order}, first_response.original, edited=True)


def _sent(request: Request, *, is_lookup: bool) -> Step[Response]:
    """A lookup that gets no answer has failed like any other, and the caller's own search may still get one."""
    try:
        return (yield request)  # type: ignore[no-any-return]
    except Exception as error:
        if not is_lookup:
            raise
        return Response(502, {"error": repr(error)})


def _failure(response: Response) -> Json:
    return {"error": (response.json or {}).get("error", "unreadable"), "status": response.status}


def _next_search(steps: Steps, answer: Any) -> Step[SearchRequest | Json]:
    """Gives a search's steps their latest answer. Returns what they need sent next, or else their final answer."""
    resume = partial(steps.send, answer)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if isinstance(step, SearchRequest):
            return step
        try:
            resume = partial(steps.send, (yield step))
        except Exception as error:
            resume = partial(steps.throw, error)


def _as_json(request: Request) -> Request:
    params = {name: value for name, value in request.params.items() if name not in _WAYS_OF_SHOWING}
    return replace(request, params=params)


def _rewritten(request: Request, search: SearchRequest, original: SearchRequest) -> Request:
    params = search.params | {"stats": search.stats_group} if search.stats_group else search.params
    if search.body is original.body:
        return replace(request, params=params)
    return Request("POST", request.path, params, msgspec.json.encode(search.body))


def _with_searches(request: Request, searches: Iterable[SearchRequest]) -> Request:
    lines = []
    for search in searches:
        stats = {"stats": [search.stats_group]} if search.stats_group else {}
        lines += [search.params, search.body | stats]
    return replace(request, body=msgspec.json.Encoder().encode_lines(lines))


def _parsed(request: Request, target: str) -> list[SearchRequest]:
    """Splits the body of an `_msearch` into its searches. Raises `ValueError` unless it is pairs of whole lines."""
    *lines, after_last_line = request.body.split(b"\n")
    if after_last_line.strip() or not lines:
        raise ValueError
    if len(lines) % 2 and not lines[-1].strip():
        lines.pop()
    searches = []
    for header_line, body_line in zip(lines[::2], lines[1::2], strict=True):
        header = decode_object(header_line.strip() or b"{}")
        index = header.get("index", header.get("indices", target))
        name = ",".join(map(str, index)) if isinstance(index, list) else str(index)
        searches.append(SearchRequest(name, header, decode_object(body_line), request.user))
    return searches
