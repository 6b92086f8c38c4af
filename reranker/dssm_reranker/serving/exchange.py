"""What the client, the async client and the gateway have in common, with no I/O of its own.

An exchange is a generator. It yields each request that it needs sent, and is given the response; or it yields a
function that may block, and is given the result. It returns the response for the caller.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request to the engine, without its headers."""

    method: str
    path: str
    """As it is sent, with its escapes."""
    params: Mapping[str, str]
    body: bytes


@dataclass(slots=True)
class Response:
    """The engine's answer to a `Request`."""

    status: int
    json: Any
    """None if the body isn't JSON."""
    original: Any = None
    """What the sender received. It goes to the caller as it is, unless `edited`."""
    edited: bool = False


Exchange = Generator[Request | Callable[[], Any], Any, Response]


def run(exchange: Exchange, send: Callable[[Request], Response]) -> Response:
    """Runs an exchange to its end, on this thread."""
    result = None
    while True:
        try:
            step = exchange.send(result)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        result = send(step) if isinstance(step, Request) else step()


async def run_async(exchange: Exchange, send: Callable[[Request], Awaitable[Response]], workers: Executor) -> Response:
    """Runs an exchange to its end on the event loop, with its blocking steps on `workers`.

    `workers` can't be the loop's own, in which a connection that they wait for would look up its host.
    """
    loop = asyncio.get_running_loop()
    result = None
    while True:
        try:
            step = exchange.send(result)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if isinstance(step, Request):
            result = await send(step)
        else:
            result = await loop.run_in_executor(workers, step)
