"""The four commands on each dataset and a fresh node: what they gain, what training takes, and what a search costs.

python benchmarks/main_loop.py DATASET... [--arch bag dssm] [--split dev]
"""

import argparse
import tempfile
from pathlib import Path

from dssm_plugin import LocalNode
from dssm_reranker.cluster import Cluster
from dssm_reranker.relevance.judgments import read_judgments
from dssm_reranker.search.latency import compare_latency
from dssm_reranker.workflows.dataset import Dataset
from harness import Application, dssm, train

TIMED_SEARCHES = 6000


def measure(node: LocalNode, dataset: Dataset, architecture: str, split: str, seed: int) -> str:
    cluster, index = Cluster.connect(node.url), "benchmark"
    dataset.load(cluster, index)
    with tempfile.TemporaryDirectory() as model:
        training = train(node.url, index, dataset, Path(model), "--arch", architecture, "--seed", seed)
        dssm(node.url, "deploy", model, "--index", index)
    dssm(node.url, "backfill", "--index", index)
    dssm(node.url, "enable", "--index", index)
    application = Application(node.port, index, dataset)
    bm25, reranked = application.ndcg(split)
    texts = [query.text for query in read_judgments(dataset.judgments("train"))]
    cycle = [texts[position % len(texts)] for position in range(2 * TIMED_SEARCHES)]
    compare_latency(application.bm25, application.search, cycle[:TIMED_SEARCHES])  # Warms the JIT.
    latency = compare_latency(application.bm25, application.search, cycle[TIMED_SEARCHES:])
    dssm(node.url, "remove", "--all", "--index", index)
    cluster.delete(index)
    return (
        f"| {dataset.folder.name} | {architecture} | {training.result['weight']:g} | {bm25:.4f} | {reranked:.4f} "
        f"| {training.seconds:.0f} s, {training.peak_bytes / 1e9:.1f} GB "
        f"| {latency.bm25_median:.2f} ms | {latency.ratio:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Dataset.open)
    parser.add_argument("--arch", nargs="+", default=["bag"])
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--version", default="3.5.0")
    options = parser.parse_args()
    print("| dataset | tower | weight | BM25 | reranked | training | BM25's median | reranked, as a ratio |")
    print("| --- " * 8 + "|")
    with LocalNode(options.version, heap="2g") as node:
        for dataset in options.datasets:
            for architecture in options.arch:
                print(measure(node, dataset, architecture, options.split, options.seed), flush=True)


if __name__ == "__main__":
    main()
