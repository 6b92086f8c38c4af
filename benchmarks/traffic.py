"""An application that edits, deletes and searches without pause, and remembers what the cluster acknowledged."""

import contextlib
import http.client
import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from dssm_reranker.cluster import Json
from dssm_reranker.search.query_template import QueryTemplate

_EDITS_IN_A_BULK = 10


class Traffic:
    def __init__(self, ports: Sequence[int], alias: str, documents: dict[str, Json], field: str) -> None:
        self._ports, self._alias, self._field = ports, alias, field
        self._ids = list(documents)
        self.record: dict[str, list[Json | None]] = {id: [source] for id, source in documents.items()}
        """What each document may be; None is deleted. A write that got no answer leaves two possibilities."""
        self.written: list[str] = []
        self.pause = threading.Lock()
        self.counts: Counter[str] = Counter()
        self.failures: list[tuple[bool, str]] = []
        """Of searches: whether a node was down, and the answer."""
        self.node_is_down = False

    @contextlib.contextmanager
    def running(self, template: QueryTemplate, queries: Sequence[str]) -> Iterator[None]:
        stop = threading.Event()

        def repeat(step: Callable[[random.Random], None], seconds: float) -> None:
            rng = random.Random(0)
            while not stop.wait(seconds):
                step(rng)

        with ThreadPoolExecutor() as pool:
            loops = [
                pool.submit(repeat, self._write, 0.1),
                pool.submit(repeat, lambda rng: self._search(template.fill(rng.choice(queries)), rng), 0.02),
            ]
            try:
                yield
            finally:
                stop.set()
            for loop in loops:
                loop.result()

    def _write(self, rng: random.Random) -> None:
        with self.pause:
            edits: dict[str, Json | None] = {}
            lines: list[Json] = []
            for id in rng.sample(self._ids, _EDITS_IN_A_BULK):
                source, *in_doubt = self.record[id]
                if source is None or in_doubt:
                    continue
                change, kind = {self._field: f"edit {rng.random()}"}, rng.choice(["index", "update", "delete"])
                edits[id] = None if kind == "delete" else source | change
                lines.append({kind: {"_id": id} | ({"retry_on_conflict": 3} if kind == "update" else {})})
                if kind != "delete":
                    lines.append({"doc": change} if kind == "update" else source | change)
            answer = self._send("_bulk", "".join(json.dumps(line) + "\n" for line in lines), rng)
            statuses = {item["_id"]: item["status"] for entry in answer.get("items", []) for item in entry.values()}
            for id, edited in edits.items():
                acknowledged = statuses.get(id) in (200, 201)
                self.record[id] = [edited] if acknowledged else [*self.record[id], edited]
                self.counts[("edits" if edited else "deletes") if acknowledged else "unacknowledged writes"] += 1
                self.counts["writes refused with every node up"] += not acknowledged and not self.node_is_down
            self.written += edits

    def _search(self, body: Json, rng: random.Random) -> None:
        answer = self._send("_search", json.dumps(body), rng)
        self.counts["searches"] += 1
        if "error" in answer or answer["_shards"]["failed"]:
            self.failures.append((self.node_is_down, json.dumps(answer.get("error") or answer["_shards"])))

    def _send(self, route: str, body: str, rng: random.Random) -> Json:
        """To any node that takes the connection."""
        for port in rng.sample(self._ports, len(self._ports)):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
                try:
                    connection.request("POST", f"/{self._alias}/{route}", body, {"Content-Type": "application/json"})
                    return dict(json.load(connection.getresponse()))
                except ConnectionRefusedError:
                    continue
                except (OSError, http.client.HTTPException) as error:
                    return {"error": repr(error)}
        return {"error": "no node takes connections"}
