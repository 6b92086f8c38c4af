"""What a model gains on each dataset, served by a fresh node: with judgments, with none, and on new stock.

python benchmarks/cold_start.py DATASET... [--cases judgments none new-stock] [--seeds 0 1 2] [--checkpoint DIR]
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import read_judgments, relevant_documents
from dssm_reranker.demo.dataset import SPLITS, Dataset, index_documents
from harness import INDEX, TEACHER, Application, dssm, force_merge, go_live, train

CASES = {"judgments": ("train", "dev"), "none": (), "new-stock": ("train",)}
"""The splits that `train` is given."""


def measure(node: LocalNode, dataset: Dataset, case: str, seed: int, options: argparse.Namespace) -> str:
    """For new stock, documents that are relevant only in dev or test are indexed after the model is enabled."""
    cluster = Cluster.connect(node.url)
    known, *later = (relevant_documents(read_judgments(dataset.judgments(split))) for split in SPLITS)
    new = set[str]().union(*later) - known if case == "new-stock" else set()
    cluster.request("PUT", INDEX, body=dataset.index_body)
    index_documents(cluster, INDEX, ((id, source) for id, source in dataset.documents() if id not in new))
    flags = ["--seed", seed, *(["--teacher", options.teacher] if options.teacher else [])]
    flags += ["--checkpoint", options.checkpoint] if options.checkpoint else []
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(options.keep or scratch, f"{dataset.folder.name}-{case}-{seed}")
        training = train(node.url, INDEX, dataset, model, *flags, splits=CASES[case])
        go_live(node.url, INDEX, model)
    index_documents(cluster, INDEX, ((id, source) for id, source in dataset.documents() if id in new))
    force_merge(cluster, INDEX)
    application = Application(node.port, INDEX, dataset)
    bm25, reranked = application.ndcg(options.split)
    dssm(node.url, "enable", "--index", INDEX, "--expand")
    _, expanded = application.ndcg(options.split)
    signals = ", ".join(f"{name} {value:.2g}" for name, value in training.result["signals"].items() if value)
    dssm(node.url, "remove", "--all", "--index", INDEX)
    cluster.delete(INDEX)
    return (
        f"| {dataset.folder.name} | {case}{f', {len(new):,} documents' if new else ''} | {seed} "
        f"| {training.result['weight']:g} | {training.result['window']} | {signals} "
        f"| {training.result['label_share']:.0%} "
        f"| {bm25:.4f} | {reranked:.4f} | {expanded:.4f} "
        f"| {training.seconds:.0f} s, {training.peak_bytes / 1e9:.1f} GB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Dataset.open)
    parser.add_argument("--teacher", default=TEACHER, help="Empty for none.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["judgments"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--checkpoint", help="Keeps the teacher's vectors, so only the first run's time counts.")
    parser.add_argument("--keep", type=Path, help="A folder for the models.")
    options = parser.parse_args()
    print("| dataset | case | seed | weight | window | signals | labels kept | BM25 | reranked | expanded | training |")
    print("| --- " * 11 + "|")
    with LocalNode(heap="2g") as node:
        for dataset, case, seed in itertools.product(options.datasets, options.cases, options.seeds):
            print(measure(node, dataset, case, seed, options), flush=True)


if __name__ == "__main__":
    main()
