"""A bad day on three nodes, under constant edits, deletes and searches. Exits with 1 if a promise was broken.

python benchmarks/drill.py DATASET [--documents 100000] [--no-backfill] [--elasticsearch-home DIR]
"""

import argparse
import base64
import itertools
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from opensearchpy.helpers import bulk, scan

from dssm_encoder import Encoder
from dssm_encoder.formats import stored_vector
from dssm_plugin.node import LocalNode, local_cluster
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.demo.dataset import Dataset, index_documents
from harness import Application, command, dssm, force_merge, train
from traffic import Traffic

ALIAS = "live"
SHARDED = {"number_of_shards": 3, "number_of_replicas": 1}
SAME_VECTOR = 0.999
"""The least cosine between a stored vector and the one that ONNX Runtime makes from the document's text."""


@dataclass
class Drill:
    nodes: Sequence[LocalNode]
    dataset: Dataset
    stores_vectors: bool
    errors: int = 0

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
            self.dssm("deploy", model, index=index)
            if self.stores_vectors:
                self.dssm("backfill", index=index)
            self.dssm("enable", index=index)
            force_merge(self.cluster, index)
            self.wait_until_warm(index)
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

    def wait_until_warm(self, index: str) -> None:
        """A search has a new segment warmed. The cache then grows until that is done."""
        Application(self.nodes[0].port, index, self.dataset).search("the man")
        sizes = [-2, -1]
        while sizes[-1] != sizes[-2]:
            time.sleep(2)
            sizes.append(self.dssm("status", index=index)["activity"]["cache"]["vectors"])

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

    def kill_node(self, traffic: Traffic) -> None:
        traffic.node_is_down = True
        self.nodes[2].stop(kill=True)
        self.say("a node killed")
        time.sleep(10)
        self.nodes[2].start()
        self.nodes[2].wait_until_ready()  # A busy cluster may still be green, not having noticed the loss.
        self.wait_for_green()
        traffic.node_is_down = False
        self.say("the node is back")

    def count_errors(self) -> None:
        activity = self.dssm("status")["activity"]
        self.say(f"the plugin: {activity['reranked']:,} searches reranked; skipped: {activity['skipped']}")
        self.errors += activity["shard_errors"] + activity["skipped"].get("error", 0)

    def restart_in_turn(self, traffic: Traffic) -> None:
        """A node's counters start again with it, so its errors are read first."""
        self.count_errors()
        traffic.node_is_down = True
        for node in self.nodes:
            node.stop()
            node.start()
            node.wait_until_ready(len(self.nodes))
            self.wait_for_green()
        traffic.node_is_down = False
        self.say("each node restarted in turn")

    def kill_node_during_backfill(self, traffic: Traffic, size: int) -> None:
        with self.backfill_until(1, size / 5) as process:
            self.kill_node(traffic)
        if process.returncode:
            raise SystemExit("The backfill did not outlast the loss of a node.")
        self.say("the second model's backfill has ended by itself")

    def switch(self, step: str, expected: str) -> None:
        self.dssm(step)
        body = self.dataset.template.fill("the man") | {"explain": True, "size": 1}
        for node in self.nodes:
            if expected not in str(Cluster.connect(node.url).request("POST", ALIAS, "_search", body=body)):
                raise SystemExit(f"After {step}, {node.url} does not rerank with {expected}.")
        self.say(f"{step}: every node serves {expected}")

    def rebuild(self, traffic: Traffic) -> Counter[str]:
        """Returns the audit of the old index, as it was when the alias left it."""
        components = [f"dssm-{ALIAS}"] if self.stores_vectors else []
        template = {"index_patterns": ["live-*"], "composed_of": components, "template": self.body}
        self.cluster.request("PUT", "_index_template", ALIAS, body=template)
        with traffic.pause:
            self.cluster.request("POST", ALIAS, "_refresh")
            traffic.written.clear()
        originals = scan(self.cluster.client, {"version": True}, index="live-1", request_timeout=120)
        copies = (
            {"_id": hit["_id"], "_source": hit["_source"], "version": hit["_version"], "version_type": "external"}
            for hit in originals
        )
        bulk(self.cluster.client, copies, index="live-2", request_timeout=120)
        with traffic.pause:  # The application catches up with what it wrote during the copy.
            actions = [catching_up(traffic, id) for id in set(traffic.written)]
            bulk(self.cluster.client, actions, index="live-2", refresh=True, request_timeout=120, ignore_status=404)
            moves = [{"remove": {"index": "live-1", "alias": ALIAS}}, {"add": {"index": "live-2", "alias": ALIAS}}]
            self.cluster.request("POST", "_aliases", body={"actions": moves})
            record, versions = dict(traffic.record), dict(traffic.versions)
        self.say("the alias moved to a rebuilt index")
        return self.audit("live-1", record, versions, "_local", [])

    def audit(
        self,
        index: str,
        record: Mapping[str, list[Json | None]],
        versions: Mapping[str, int],
        copies: str,
        encoders: Collection[Encoder],
    ) -> Counter[str]:
        self.cluster.request("POST", index, "_refresh")
        promises = ("writes lost", "deleted documents back", "versions changed", "stored vectors missing or stale")
        faults, unseen = Counter(dict.fromkeys(promises, 0)), set(record)
        body = {"version": True, "docvalue_fields": [encoder.manifest.vector_field for encoder in encoders]}
        for hit in scan(self.cluster.client, body, index=index, preference=copies, request_timeout=120):
            id, possible = hit["_id"], record[hit["_id"]]
            unseen.remove(id)
            if hit["_source"] not in possible:
                faults["writes lost" if any(possible) else "deleted documents back"] += 1
            faults["versions changed"] += id in versions and len(possible) == 1 and hit["_version"] != versions[id]
            faults["stored vectors missing or stale"] += sum(not is_fresh(hit, encoder) for encoder in encoders)
        faults["writes lost"] += sum(None not in record[id] for id in unseen)
        return faults


def catching_up(traffic: Traffic, id: str) -> Json:
    source = traffic.record[id][0]
    version = {"version": traffic.versions[id], "version_type": "external_gte"} if id in traffic.versions else {}
    return {"_id": id, **version} | ({"_source": source} if source else {"_op_type": "delete"})


def is_fresh(hit: Json, encoder: Encoder) -> bool:
    [unpadded] = hit.get("fields", {}).get(encoder.manifest.vector_field, [""])
    true = encoder.encode_documents([hit["_source"]])[0]
    stored = stored_vector.values(base64.b64decode(f"{unpadded}=="), len(true))
    return bool(stored and true @ stored > SAME_VECTOR * np.linalg.norm(stored))


def train_two(drill: Drill, folder: Path) -> list[Path]:
    first, second = folder / "first", folder / "second"
    train(drill.nodes[0].url, "one", drill.dataset, first)
    train(drill.nodes[0].url, "one", drill.dataset, second, "--seed", 1, "--epochs", 1)
    return [first, second]


def run(drill: Drill, models: Sequence[Path], size: int) -> Counter[str]:
    """Returns how often each promise was broken."""
    dataset, (first, second) = drill.dataset, models
    encoders = {encoder.manifest.id: encoder for encoder in map(Encoder, models)}
    first_id, second_id = encoders
    on_one, on_three = drill.gains(first)
    traffic = Traffic([node.port for node in drill.nodes], ALIAS, drill.fill(size), dataset.fields[0], encoders)
    drill.say(f"{size:,} documents indexed")
    with traffic.running(dataset.template, [query.text for query in read_judgments(dataset.judgments("dev"))]):
        drill.dssm("deploy", first)
        if drill.stores_vectors:
            drill.kill_backfill(size)
        drill.switch("enable", first_id)
        drill.dssm("deploy", second)
        if drill.stores_vectors:
            drill.kill_node_during_backfill(traffic, size)
        else:
            drill.kill_node(traffic)
        drill.switch("enable", second_id)
        drill.switch("rollback", first_id)
        drill.restart_in_turn(traffic)
        faults = drill.rebuild(traffic)
        drill.switch("enable", first_id)
    drill.wait_for_green()
    stored = encoders.values() if drill.stores_vectors else ()
    node_ids = drill.cluster.request("GET", "_nodes", "_all", "plugins")["nodes"]
    for node in node_ids:  # Between them they have every copy.
        faults.update(drill.audit(ALIAS, traffic.record, traffic.versions, f"_prefer_nodes:{node}", stored))
    drill.count_errors()
    drill.say(f"the application: {dict(+traffic.counts)}")
    for down, answer in traffic.failures:
        drill.say(f"a search failed{' while a node was down' if down else ''}: {answer[:300]}")
    faults["searches failed by reranking"] = sum(not down or "dssm" in answer for down, answer in traffic.failures)
    faults["writes refused with every node up"] = traffic.counts["writes refused with every node up"]
    faults["hits ranked by a stale vector"] = traffic.counts["hits ranked by a stale vector"]
    faults["runs in which no hit was checked"] = int(not traffic.counts["hits ranked by their own text"])
    faults["errors counted by the plugin"] = drill.errors
    faults["gains on one and three shards over 0.005 apart"] = int(abs(on_one - on_three) > 0.005)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--version", default="3.5.0")
    parser.add_argument("--elasticsearch-home", type=Path, help="Runs that, in place of OpenSearch.")
    parser.add_argument("--no-backfill", action="store_true", help="Store no vectors.")
    parser.add_argument("--models", nargs=2, type=Path, help="In place of training two.")
    options = parser.parse_args()
    with (
        local_cluster(options.version, plugins=[True] * 3, elasticsearch_home=options.elasticsearch_home) as nodes,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            drill = Drill(nodes, options.dataset, stores_vectors=not options.no_backfill)
            options.dataset.load(drill.cluster, "one")
            faults = run(drill, options.models or train_two(drill, Path(folder)), options.documents)
        finally:
            for node in nodes:
                if not node.running:
                    print(f"{node.url} has stopped. Its log ends:\n{node.log()[-8000:]}")
    for promise, count in faults.items():
        print(f"{count:8,}  {promise}")
    raise SystemExit(1 if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
