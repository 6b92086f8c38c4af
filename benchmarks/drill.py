"""A bad day on three nodes, under constant edits, deletes and searches. Exits with 1 if a promise was broken.

python benchmarks/drill.py DATASET [--documents 100000]
"""

import argparse
import base64
import itertools
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from opensearchpy.helpers import bulk, scan

from dssm_encoder import Encoder
from dssm_plugin.node import LocalNode, local_cluster
from dssm_reranker.cluster import Cluster, Json
from dssm_reranker.relevance.judgments import read_judgments
from dssm_reranker.workflows.dataset import Dataset, index_documents
from harness import Application, command, dssm, train
from traffic import Traffic

ALIAS = "live"
SHARDED = {"number_of_shards": 3, "number_of_replicas": 1}
SAME_VECTOR = 0.999
"""The least cosine between a stored vector and the one that ONNX Runtime makes from the document's text."""


@dataclass
class Drill:
    nodes: Sequence[LocalNode]
    dataset: Dataset

    def __post_init__(self) -> None:
        self.cluster, self._start = Cluster.connect(self.nodes[0].url), time.monotonic()
        self.body = self.dataset.index_body | {"settings": self.dataset.index_body.get("settings", {}) | SHARDED}

    def say(self, event: str) -> None:
        print(f"{time.monotonic() - self._start:5.0f} s  {event}", flush=True)

    def dssm(self, *arguments: object, index: str = ALIAS) -> Json:
        return dssm(self.nodes[0].url, *arguments, "--index", index).result

    def gains(self, model: Path) -> list[float]:
        """In nDCG@10 on test, on one shard and on three."""
        self.cluster.request("PUT", "three", body=self.body)
        index_documents(self.cluster, "three", self.dataset.documents())
        gains = []
        for index in ("one", "three"):
            for step in (("deploy", model), ("backfill",), ("enable",)):
                self.dssm(*step, index=index)
            # A backfill leaves deleted copies, which would count in BM25's statistics until a merge.
            self.cluster.request("POST", index, "_forcemerge", max_num_segments=1)
            bm25, reranked = Application(self.nodes[0].port, index, self.dataset).ndcg("test")
            self.say(f"nDCG@10 on {index} shard(s): BM25 {bm25:.4f}, reranked {reranked:.4f}")
            gains.append(reranked - bm25)
        return gains

    def fill(self, size: int) -> dict[str, Json]:
        sources = itertools.cycle([source for _, source in self.dataset.documents()])
        documents = {str(id): source for id, source in zip(range(size), sources, strict=False)}
        self.cluster.request("PUT", "live-1", body=self.body | {"aliases": {ALIAS: {}}})
        index_documents(self.cluster, "live-1", documents.items())
        self.wait_for_green()
        return documents

    def wait_for_green(self) -> None:
        waits: Json = {"wait_for_nodes": len(self.nodes), "wait_for_status": "green", "timeout": "10m"}
        self.cluster.request("GET", "_cluster", "health", seconds=600, **waits)

    def backfill_until(self, model: int, vectors: float) -> subprocess.Popen[bytes]:
        """Starts a backfill, and returns while it is running."""
        process = subprocess.Popen(command(self.nodes[0].url, "backfill", "--index", ALIAS), stdout=subprocess.DEVNULL)
        while self.dssm("status")["models"][model]["vectors"] < vectors:
            time.sleep(1)
        if process.poll() is not None:
            raise SystemExit("The backfill ended before it could be disturbed. Give more --documents.")
        return process

    def kill_backfill(self, size: int) -> None:
        with self.backfill_until(0, size / 5) as process:
            process.kill()
        self.say(f"backfill killed; resumed, it wrote {self.dssm('backfill')['written']:,} documents")

    def kill_node(self, traffic: Traffic, size: int) -> None:
        with self.backfill_until(1, size / 5) as process:
            traffic.node_is_down = True
            self.nodes[2].stop(kill=True)
            self.say("a node killed, during the second model's backfill")
            time.sleep(10)
            self.nodes[2].start()
            self.wait_for_green()
            traffic.node_is_down = False
        if process.returncode:
            raise SystemExit("The backfill did not outlast the loss of a node.")
        self.say("the node is back, and the backfill has ended by itself")

    def switch(self, step: str, expected: str) -> None:
        self.dssm(step)
        body = self.dataset.template.fill("edit") | {"explain": True, "size": 1}
        for node in self.nodes:
            if expected not in str(Cluster.connect(node.url).request("POST", ALIAS, "_search", body=body)):
                raise SystemExit(f"After {step}, {node.url} does not rerank with {expected}.")
        self.say(f"{step}: every node serves {expected}")

    def rebuild(self, traffic: Traffic) -> Counter[str]:
        """Returns the audit of the old index, as it was when the alias left it."""
        template = {"index_patterns": ["live-*"], "composed_of": [f"dssm-{ALIAS}"], "template": self.body}
        self.cluster.request("PUT", "_index_template", ALIAS, body=template)
        with traffic.pause:
            self.cluster.request("POST", ALIAS, "_refresh")
            traffic.written.clear()
        copy = {"source": {"index": "live-1"}, "dest": {"index": "live-2"}}
        # A _reindex that waits answers with a header for each batch, which is more than http.client reads.
        task = self.cluster.request("POST", "_reindex", body=copy, wait_for_completion=False)["task"]
        while not self.cluster.request("GET", "_tasks", task)["completed"]:
            time.sleep(1)
        with traffic.pause:  # The application catches up with what it wrote during the copy.
            latest = {id: traffic.record[id][0] for id in traffic.written}
            actions = [
                {"_id": id} | ({"_source": doc} if doc else {"_op_type": "delete"}) for id, doc in latest.items()
            ]
            bulk(self.cluster.client, actions, index="live-2", refresh=True, request_timeout=120)
            moves = [{"remove": {"index": "live-1", "alias": ALIAS}}, {"add": {"index": "live-2", "alias": ALIAS}}]
            self.cluster.request("POST", "_aliases", body={"actions": moves})
            record = dict(traffic.record)
        self.say("the alias moved to a rebuilt index")
        return self.audit("live-1", record, "_primary", [])

    def audit(
        self, index: str, record: dict[str, list[Json | None]], copies: str, encoders: Sequence[Encoder]
    ) -> Counter[str]:
        self.cluster.request("POST", index, "_refresh")
        faults = Counter(dict.fromkeys(("writes lost", "deleted documents back", "vectors missing or stale"), 0))
        unseen = set(record)
        everything = {"_source": ["*", "dssm"]}
        for hit in scan(self.cluster.client, everything, index=index, preference=copies, request_timeout=120):
            source, vectors = hit["_source"], hit["_source"].pop("dssm", {})
            unseen.remove(hit["_id"])
            if source not in record[hit["_id"]]:
                faults["writes lost" if any(record[hit["_id"]]) else "deleted documents back"] += 1
            faults["vectors missing or stale"] += sum(not is_fresh(vectors, source, encoder) for encoder in encoders)
        faults["writes lost"] += sum(None not in record[id] for id in unseen)
        return faults


def is_fresh(vectors: Json, source: Json, encoder: Encoder) -> bool:
    packed = base64.b64decode(vectors.get(encoder.manifest.vector_field.removeprefix("dssm."), ""))
    stored = np.frombuffer(packed[13:], np.int8).astype(np.float32)
    return bool(packed) and stored @ encoder.encode_documents([source])[0] > SAME_VECTOR * np.linalg.norm(stored)


def run(drill: Drill, folder: Path, size: int) -> Counter[str]:
    """Returns how often each promise was broken."""
    dataset, first, second = drill.dataset, folder / "first", folder / "second"
    dataset.load(drill.cluster, "one")
    first_id = train(drill.nodes[0].url, "one", dataset, first).result["model"]
    second_id = train(drill.nodes[0].url, "one", dataset, second, "--seed", 1, "--epochs", 1).result["model"]
    on_one, on_three = drill.gains(first)
    traffic = Traffic([node.port for node in drill.nodes], ALIAS, drill.fill(size), dataset.fields[0])
    drill.say(f"{size:,} documents indexed")
    with traffic.running(dataset.template, [query.text for query in read_judgments(dataset.judgments("dev"))]):
        drill.dssm("deploy", first)
        drill.kill_backfill(size)
        drill.switch("enable", first_id)
        drill.dssm("deploy", second)
        drill.kill_node(traffic, size)
        drill.switch("enable", second_id)
        drill.switch("rollback", first_id)
        faults = drill.rebuild(traffic)
        drill.switch("enable", first_id)
    drill.say(f"traffic stopped; a last backfill mended {drill.dssm('backfill')['written']:,} documents")
    drill.wait_for_green()
    for copies in ("_primary", "_replica"):
        faults.update(drill.audit(ALIAS, traffic.record, copies, [Encoder(first), Encoder(second)]))
    activity = drill.dssm("status")["activity"]
    drill.say(f"the application: {dict(+traffic.counts)}")
    drill.say(f"the plugin: {activity['reranked']:,} searches reranked; skipped: {activity['skipped']}")
    for down, answer in traffic.failures:
        drill.say(f"a search failed{' while a node was down' if down else ''}: {answer[:300]}")
    faults["searches failed by reranking"] = sum(not down or "dssm" in answer for down, answer in traffic.failures)
    faults["writes refused with every node up"] = traffic.counts["writes refused with every node up"]
    faults["errors counted by the plugin"] = activity["shard_errors"] + activity["skipped"].get("error", 0)
    faults["gains on one and three shards over 0.005 apart"] = int(abs(on_one - on_three) > 0.005)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--version", default="3.5.0")
    options = parser.parse_args()
    with local_cluster(options.version, [True] * 3) as nodes, tempfile.TemporaryDirectory() as folder:
        try:
            faults = run(Drill(nodes, options.dataset), Path(folder), options.documents)
        finally:
            for node in nodes:
                if not node.running:
                    print(f"{node.url} has stopped. Its log ends:\n{node.log()[-8000:]}")
    for promise, count in faults.items():
        print(f"{count:8,}  {promise}")
    raise SystemExit(1 if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
