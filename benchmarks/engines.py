"""One model on OpenSearch and on some installations of Elasticsearch, with the plugin: its nDCG@10 on each.

python benchmarks/engines.py DATASET MODEL ELASTICSEARCH_HOME...
"""

import argparse
from pathlib import Path

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from harness import INDEX, Application, dssm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("model", type=Path)
    parser.add_argument("homes", nargs="+", type=Path)
    options = parser.parse_args()
    print("| engine | BM25 | reranked |\n| --- | --- | --- |")
    for home in (None, *options.homes):
        with LocalNode(elasticsearch_home=home) as node:
            options.dataset.load(Cluster.connect(node.url), INDEX)
            dssm(node.url, "deploy", options.model, "--index", INDEX)
            dssm(node.url, "enable", "--index", INDEX)
            bm25, reranked = Application(node.port, INDEX, options.dataset).ndcg("test")
            print(f"| {node.distribution} | {bm25:.4f} | {reranked:.4f} |", flush=True)


if __name__ == "__main__":
    main()
