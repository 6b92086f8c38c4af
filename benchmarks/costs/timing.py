"""Times several kinds of search against each other, with a client too thin to hide a difference."""

import contextlib
import json
import random
import re
import selectors
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.template import QueryTemplate


@dataclass(frozen=True)
class Search:
    words: str
    context: str


@dataclass(frozen=True)
class Load:
    """How one side stood up to several clients."""

    per_second: float
    milliseconds: list[float]


Prepare = Callable[[Any], Callable[[], object]]
"""From a query, the call that is timed."""

_CONNECTIONS = 8
_TURN = 100
_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")


def _is_whole(answer: bytes) -> bool:
    """Elasticsearch sends its answer in chunks, and OpenSearch with a length."""
    head, _, body = answer.partition(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return len(body) >= int(length[1]) if length else body.endswith(b"\r\n0\r\n\r\n")


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self) -> bytes:
        answer = self.socket.recv(2**20)
        while not _is_whole(answer):
            answer += self.socket.recv(2**20) or self._fail(answer)
        return answer if answer.startswith(b"HTTP/1.1 200") and b'"failed":0' in answer[:1000] else self._fail(answer)

    def exchange(self, request: bytes) -> bytes:
        self.socket.sendall(request)
        return self.read()

    def _fail(self, answer: bytes) -> bytes:
        raise SystemExit(f"A search failed: {answer[:1000]!r}")


@dataclass(frozen=True)
class Searches:
    """The dataset's query.json, with `more` added to it."""

    port: int
    index: str
    template: QueryTemplate
    more: Json = field(default_factory=dict)
    header: str = ""

    def request(self, query: str | Search) -> bytes:
        """Only a side that has options of ours sends a search's context."""
        search = self.template.fill(query if isinstance(query, str) else query.words) | self.more
        if isinstance(query, Search) and "ext" in search:
            search["ext"] = {"dssm": search["ext"]["dssm"] | {"context": query.context}}
        body = json.dumps(search).encode()
        head = f"POST /{self.index}/_search HTTP/1.1\r\nHost: localhost\r\n{self.header}"
        return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body

    def one_by_one(self) -> Prepare:
        connection = Connection(self.port)
        return lambda words: partial(connection.exchange, self.request(words))


def interleaved(
    sides: Mapping[str, Prepare], queries: Sequence[str | Search], *, repeats: bool = False
) -> dict[str, NDArray[Any]]:
    """Milliseconds. The sides take turns, and each goes through the queries in an order of its own.

    With `repeats`, each search is sent twice, and the second is timed.
    """
    rng = random.Random(0)
    calls = {name: [side(words) for words in rng.sample(queries, len(queries))] for name, side in sides.items()}
    times = {name: np.zeros(len(queries)) for name in sides}
    for turn in range(len(queries)):
        for name in rng.sample(list(sides), len(sides)):
            if repeats:
                calls[name][turn]()
            start = time.perf_counter()
            calls[name][turn]()
            times[name][turn] = 1000 * (time.perf_counter() - start)
    return times


def saturated(sides: Mapping[str, Searches], queries: Sequence[str | Search]) -> dict[str, Load]:
    """With more searches under way than there are cores. The sides take short turns."""
    rng, seconds = random.Random(0), dict.fromkeys(sides, 0.0)
    waits: dict[str, list[float]] = {name: [] for name in sides}
    requests = {name: [*map(side.request, rng.sample(queries, len(queries)))] for name, side in sides.items()}
    pools = {name: [Connection(side.port) for _ in range(_CONNECTIONS)] for name, side in sides.items()}
    for first in range(0, len(queries), _TURN):
        for name in rng.sample(list(sides), len(sides)):
            start = time.perf_counter()
            waits[name] += _drive(pools[name], requests[name][first : first + _TURN])
            seconds[name] += time.perf_counter() - start
    return {name: Load(len(queries) / seconds[name], waits[name]) for name in sides}


def _drive(connections: Sequence[Connection], requests: list[bytes]) -> list[float]:
    """The milliseconds that each search took."""
    count = len(requests)
    sent_at: dict[Connection, float] = {}
    waits: list[float] = []

    def send(connection: Connection) -> None:
        if requests:
            sent_at[connection] = time.perf_counter()
            connection.socket.sendall(requests.pop())

    with contextlib.closing(selectors.DefaultSelector()) as selector:
        for connection in connections:
            selector.register(connection.socket, selectors.EVENT_READ, connection)
            send(connection)
        while len(waits) < count:
            for key, _ in selector.select():
                key.data.read()
                waits.append(1000 * (time.perf_counter() - sent_at[key.data]))
                send(key.data)
    return waits
