"""How much of the labels' gain a model keeps when it sees only simulated, position-biased clicks.

python benchmarks/from_clicks.py DATASET [--split dev]
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.demo.simulation import simulate_clicks
from harness import INDEX, Application, dssm, go_live, train

USERS: dict[str, tuple[Callable[[int], float], float]] = {
    "1/position, fixed ranking": (lambda rank: 1 / rank, 0.0),
    "1/sqrt(position), fixed ranking": (lambda rank: rank**-0.5, 0.0),
    "0.85^(position-1), moving ranking": (lambda rank: 0.85 ** (rank - 1), 0.7),
    "0.7^(position-1), moving ranking": (lambda rank: 0.7 ** (rank - 1), 0.7),
}
"""The chance of a look at each position, and how far results move. The bias can be estimated only if they do."""
LOGS = ((10, 20), (24, 50))
"""Results on a page, and searches for each query on average."""


def gain(node: LocalNode, dataset: Dataset, model: Path, split: str) -> tuple[float, float]:
    go_live(node.url, INDEX, model)
    scores = Application(node.port, INDEX, dataset).ndcg(split)
    dssm(node.url, "remove", "--all", "--index", INDEX)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    options = parser.parse_args()
    dataset = options.dataset
    with LocalNode(heap="2g") as node, tempfile.TemporaryDirectory() as scratch:
        cluster, model, judgments = Cluster.connect(node.url), Path(scratch, "model"), Path(scratch, "judgments.tsv")
        dataset.load(cluster, INDEX)
        train(node.url, INDEX, dataset, model)
        bm25, labelled = gain(node, dataset, model, options.split)
        full = labelled - bm25
        print(f"| labels | | | {bm25:.4f} | {labelled:.4f} | 100% |", flush=True)
        for (page, per_query), (name, (look, jitter)) in itertools.product(LOGS, USERS.items()):
            log, looks = Path(scratch, "clicks.csv"), [look(rank) for rank in range(1, page + 1)]
            simulate_clicks(cluster, INDEX, dataset, log, per_query=per_query, examinations=looks, jitter=jitter)
            bias = dssm(node.url, "clicks", log, "--index", INDEX, "--out", judgments).result["bias"]
            files = ("--query", dataset.folder / "query.json", "--judgments", judgments, "--out", model)
            dssm(node.url, "train", "--index", INDEX, "--fields", ",".join(dataset.fields), *files)
            bm25, score = gain(node, dataset, model, options.split)
            row = f"{page}, {per_query} | {name} | {bias['propensities'][4]:.2f} for {looks[4]:.2f}"
            print(f"| {row} | {bm25:.4f} | {score:.4f} | {(score - bm25) / full:.0%} |", flush=True)


if __name__ == "__main__":
    main()
