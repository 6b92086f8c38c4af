"""What the benchmarks share: the CLI in a process of its own, and searches as an application sends them."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dssm_encoder.text.field_text import field_texts
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer
from dssm_reranker.training.teachers import ENGLISH, teacher_for

INDEX = "benchmark"
TEACHER = ENGLISH
SWITCHED_OFF: Json = {"ext": {"dssm": {"enabled": False}}}
HOUR = 3600
_OPTIONS = {"train": "--judgments", "dev": "--dev"}


@dataclass(frozen=True)
class Run:
    result: dict[str, Any]
    seconds: float
    peak_bytes: int


def command(url: str | None, *arguments: object) -> list[str]:
    return [sys.executable, "-m", "dssm_cli", *map(str, arguments), *(["--url", url] if url else []), "--json"]


def dssm(url: str | None, *arguments: object) -> Run:
    start = time.monotonic()
    with (
        tempfile.TemporaryFile("w+") as messages,
        subprocess.Popen(command(url, *arguments), stdout=subprocess.PIPE, stderr=messages) as process,
    ):
        assert process.stdout
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
        messages.seek(0)
        result = json.loads(printed) if printed else {"error": messages.read()}
    if "error" in result:
        raise SystemExit(f"dssm {arguments[0]}: {result['error']}")
    return Run(result, time.monotonic() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def train(
    url: str, index: str, dataset: Dataset, out: Path, *options: object, splits: Sequence[str] = ("train", "dev")
) -> Run:
    labels = [part for split in splits for part in (_OPTIONS[split], dataset.judgments(split))]
    search = ("--index", index, "--query", dataset.folder / "query.json", "--fields", ",".join(dataset.fields))
    return dssm(url, "train", *search, *labels, "--out", out, *options)


def teacher_of(dataset: Dataset) -> str:
    return teacher_for(field_texts(source, dataset.fields) for _, source in islice(dataset.documents(), 200))


def go_live(url: str, index: str, model: Path | str) -> None:
    for step in (("deploy", model), ("backfill",), ("enable",)):
        dssm(url, *step, "--index", index)


def force_merge(cluster: Cluster, index: str) -> None:
    """Until a merge, the deleted copies that a backfill leaves still count in BM25's statistics."""
    cluster.request("POST", index, "_forcemerge", seconds=HOUR, max_num_segments=1)
    cluster.request("POST", index, "_refresh")


@contextlib.contextmanager
def gateway(url: str) -> Iterator[int]:
    """Gives its port."""
    with subprocess.Popen(command(url, "serve", "--port", 0), stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield int(json.loads(process.stdout.readline())["url"].rpartition(":")[2])
        finally:
            process.terminate()


class Application:
    """Sends the dataset's unchanged query.json over one plain HTTP connection."""

    def __init__(self, port: int, index: str, dataset: Dataset) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._index, self._dataset = index, dataset

    def bm25(self, words: str) -> bytes:
        return self.search(words, SWITCHED_OFF)

    def search(self, words: str, extra: Mapping[str, Any] = {}) -> bytes:
        body = json.dumps(self._dataset.template.fill(words) | dict(extra)).encode()
        self._connection.request("POST", f"/{self._index}/_search", body, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        if response.status != http.client.OK:
            raise SystemExit(f"A search failed: {response.read()!r}")
        return response.read()

    def ndcg(self, split: str) -> tuple[float, float]:
        """nDCG@10 of BM25, and of what the index serves, over the queries that have a relevant document."""
        queries = [query for query in read_judgments(self._dataset.judgments(split)) if any(query.grades.values())]
        bm25, served = self.ndcg_of_each(queries)
        return float(bm25.mean()), float(served.mean())

    def ndcg_of_each(self, queries: Sequence[JudgedQuery]) -> tuple[PerQuery, PerQuery]:
        """The same two scores, for each query."""
        scorer = Scorer(queries, [PRIMARY])

        def ndcg(search: Callable[[str], bytes]) -> PerQuery:
            rankings = [[hit["_id"] for hit in json.loads(search(query.text))["hits"]["hits"]] for query in queries]
            return scorer.per_query(rankings)[PRIMARY]

        return ndcg(self.bm25), ndcg(self.search)
