"""Keeps `search_pipeline=dssm-NAME@ARM` from an engine that would look for a pipeline of that name, and fail."""

from dataclasses import replace
from functools import partial

import msgspec

from dssm_reranker.serving.exchange import UNREADABLE, Exchange, Request, raw_members
from dssm_reranker.serving.snapshot import Snapshot

_PARAM = "search_pipeline"
_PREFIX = "dssm-"


def arm_named_by(pipeline: object) -> str | None:
    """Returns the arm that a `search_pipeline` asks for, or None if it names a real pipeline.

    >>> arm_named_by("dssm-shop@new"), arm_named_by("theirs")
    ('new', None)
    """
    name, at, arm = str(pipeline).partition("@")
    return arm if at and name.startswith(_PREFIX) else None


def without_arm_pipelines(snapshot: Snapshot, exchange: Exchange) -> Exchange:
    """Runs a search's exchange, and takes such a pipeline out of every request that it sends."""
    resume = partial(exchange.send, None)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume = partial(exchange.send, (yield _stripped(snapshot, step) if isinstance(step, Request) else step))
        except Exception as error:  # The exchange decides whether the search can go on without that step.
            resume = partial(exchange.throw, error)


def _stripped(snapshot: Snapshot, request: Request) -> Request:
    if _is_unknown_to_the_engine(snapshot, request.params.get(_PARAM)):
        request = replace(request, params={name: value for name, value in request.params.items() if name != _PARAM})
    if "/_msearch" in request.path and _PARAM.encode() in request.body:
        lines = [_stripped_line(snapshot, line) for line in request.body.split(b"\n")]
        request = replace(request, body=b"\n".join(lines))
    return request


def _stripped_line(snapshot: Snapshot, line: bytes) -> bytes:
    try:
        members = raw_members(line)
        pipeline = msgspec.json.decode(members.pop(_PARAM, b"null"))
    except UNREADABLE:
        return line
    return msgspec.json.encode(members) if _is_unknown_to_the_engine(snapshot, pipeline) else line


def _is_unknown_to_the_engine(snapshot: Snapshot, pipeline: object) -> bool:
    """The plugin reads the arms of the deployments that it serves."""
    if arm_named_by(pipeline) is None:
        return False
    name = str(pipeline).partition("@")[0].removeprefix(_PREFIX)
    return not snapshot.is_the_plugins(name)
