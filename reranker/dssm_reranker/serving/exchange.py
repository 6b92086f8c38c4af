"""What the client, the async client and the gateway have in common, with no I/O of its own.

An exchange is a generator. It yields each request that it needs sent, and is given the response; or it yields a
function that may block, and is given the result. If either fails, the error is raised where it yielded. It returns the
response for the caller.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Generator, Hashable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec

from dssm_reranker.cluster.connection import Json

decode_object = msgspec.json.Decoder(dict).decode
raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
"""Splits a JSON object into its members, whose values stay as bytes."""
_ANONYMOUS = re.compile(
    r"accept.*|content-.*|user-agent|trace(parent|state)|baggage|sentry-trace|b3"
    r"|x-(opaque-id|request-id|correlation-id|amzn-trace-id|elastic-client-meta|b3-.*|datadog-.*)"
)
UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)
"""What decoding raises for a body that isn't a JSON object."""


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request to the engine, without its headers."""

    method: str
    path: str
    """As it is sent, with its escapes."""
    params: Mapping[str, str]
    body: bytes
    user: Hashable = None
    """Is the same for two requests only if the engine takes them to be from the same user."""


@dataclass(slots=True)
class Response:
    """The engine's answer to a `Request`."""

    status: int
    json: Any
    """None if the body isn't JSON."""
    original: Any = None
    """What the sender received. It goes to the caller as it is, unless `edited`."""
    edited: bool = False


_Result = TypeVar("_Result")
Step = Generator[Request | Callable[[], Any], Any, _Result]
"""A part of an exchange."""
Exchange = Step[Response]


def user_of(headers: Iterable[tuple[str, object]]) -> bytes:
    """Tells users apart by a request's headers. Any but those of a known kind may hold credentials."""
    telling = sorted((name.lower(), str(value)) for name, value in headers if not _ANONYMOUS.fullmatch(name.lower()))
    return hashlib.sha256(repr(telling).encode(errors="backslashreplace")).digest()


def error_body(status: int, type: str, reason: str) -> Json:
    """Builds an error in the engine's own form, which clients know how to read."""
    cause = {"type": type, "reason": reason}
    return {"error": {"root_cause": [cause], **cause}, "status": status}


def run(exchange: Exchange, send: Callable[[Request], Response]) -> Response:
    """Runs an exchange to its end, on this thread."""
    resume = partial(exchange.send, None)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume = partial(exchange.send, send(step) if isinstance(step, Request) else step())
        except Exception as error:
            resume = partial(exchange.throw, error)


async def run_async(exchange: Exchange, send: Callable[[Request], Awaitable[Response]], workers: Executor) -> Response:
    """Runs an exchange to its end on the event loop, with its blocking steps on `workers`.

    `workers` can't be the loop's own, in which a connection that they wait for would look up its host.
    """
    loop = asyncio.get_running_loop()
    resume = partial(exchange.send, None)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            result = await (send(step) if isinstance(step, Request) else loop.run_in_executor(workers, step))
            resume = partial(exchange.send, result)
        except Exception as error:
            resume = partial(exchange.throw, error)
