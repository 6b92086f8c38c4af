"""An application that edits, deletes and searches without pause, and remembers what the cluster acknowledged.

It sets the versions of half of the documents itself, and changes the others by partial updates in bulk.
"""

import contextlib
import http.client
import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from dssm_encoder import Encoder
from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.template import QueryTemplate

_EDITS_IN_A_BULK = 10
_LATEST_EDITS = 300
_SAME_COSINE = 0.01
"""Rounding to int8 moves a cosine by less."""


class Traffic:
    def __init__(
        self, ports: Sequence[int], alias: str, documents: dict[str, Json], field: str, encoders: Mapping[str, Encoder]
    ) -> None:
        self._ports, self._alias, self._field, self._encoders = ports, alias, field, encoders
        self._ids = list(documents)
        self._texts = [source[field] for source in documents.values() if source.get(field)]
        self.record: dict[str, list[Json | None]] = {id: [source] for id, source in documents.items()}
        """What each document may be; None is deleted. A write that got no answer leaves two possibilities."""
        self.versions = dict.fromkeys(self._ids[::2], 1)
        """The last that was sent, for each externally versioned document."""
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

        def search(rng: random.Random) -> None:
            words = rng.choice(queries)
            self._search(template.fill(words), words, rng)

        with ThreadPoolExecutor() as pool:
            loops = [
                pool.submit(repeat, self._write, 0.1),
                pool.submit(repeat, search, 0.02),
                pool.submit(repeat, self._search_latest_edits, 0.1),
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
                if source is not None and not in_doubt:
                    change = {self._field: f"{rng.choice(self._texts)} {rng.randrange(10**6)}"}
                    edits[id] = None if rng.random() < 0.2 else source | change
                    lines += self._bulk_lines(id, edits[id], change, rng)
            answer = self._send("_bulk", "".join(json.dumps(line) + "\n" for line in lines), rng)
            statuses = {item["_id"]: item["status"] for entry in answer.get("items", []) for item in entry.values()}
            for id, edited in edits.items():
                acknowledged = statuses.get(id) in (200, 201)
                kind = "deletes" if not edited else "external versions" if id in self.versions else "partial updates"
                self.record[id] = [edited] if acknowledged else [*self.record[id], edited]
                self.counts[kind if acknowledged else "unacknowledged writes"] += 1
                self.counts["writes refused with every node up"] += not acknowledged and not self.node_is_down
            self.written += edits

    def _bulk_lines(self, id: str, edited: Json | None, change: Json, rng: random.Random) -> list[Json]:
        if id in self.versions:
            self.versions[id] += 1
            address = {"_id": id, "version": self.versions[id], "version_type": "external"}
            return [{"delete": address}] if edited is None else [{"index": address}, edited]
        if edited is None:
            return [{"delete": {"_id": id}}]
        return [{"update": {"_id": id, "retry_on_conflict": 3}}, {"doc": change, "doc_as_upsert": rng.random() < 0.5}]

    def _search_latest_edits(self, rng: random.Random) -> None:
        """For the new text of one of them, with which its old vector would have a far lower cosine."""
        latest = self.written[-_LATEST_EDITS:]
        ids = rng.sample(latest, min(10, len(latest)))
        if sources := [source for id in ids if (source := self.record[id][0])]:
            words = sources[0][self._field]
            self._search({"query": {"ids": {"values": ids}}, "ext": {"dssm": {"words": words}}}, words, rng)

    def _search(self, body: Json, words: str, rng: random.Random) -> None:
        answer = self._send("_search", json.dumps(body | {"explain": True}), rng)
        self.counts["searches"] += 1
        if "error" in answer or answer["_shards"]["failed"]:
            self.failures.append((self.node_is_down, json.dumps(answer.get("error") or answer["_shards"])))
        for hit in answer.get("hits", {}).get("hits", ()):
            self._check_cosine(hit, words)

    def _check_cosine(self, hit: Json, words: str) -> None:
        """Compares the hit's cosine with ONNX Runtime's, for the very text that the hit came with."""
        parts = dict(_explained(hit["_explanation"]))
        model = next((text.split()[2].rstrip(":") for text in parts if text.startswith("dssm model")), None)
        if model is None:
            return
        encoder, used = self._encoders[model], parts["cosine"]
        true = float(encoder.encode_documents([hit["_source"]])[0] @ encoder.encode_queries([words])[0])
        if abs(used - true) < _SAME_COSINE:
            self.counts["hits ranked by their own text"] += 1
        elif abs(used - encoder.manifest.neutral) < 1e-4:
            self.counts["hits with the neutral cosine"] += 1
        else:
            self.counts["hits ranked by a stale vector"] += 1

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


def _explained(explanation: Json) -> Iterator[tuple[str, float]]:
    yield explanation["description"], explanation["value"]
    for detail in explanation["details"]:
        yield from _explained(detail)
