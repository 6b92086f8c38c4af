"""Whether a team's demotions and boosts keep their force under reranking, and how much gain is left beside them.

python benchmarks/rules.py DATASET [--shards 3] [--no-plugin] [--out MODEL]

A generated quarter of the documents is marked, and a `function_score` multiplies their scores.
"""

import argparse
import contextlib
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from opensearchpy import OpenSearch

from dssm_plugin import LocalNode
from dssm_reranker import wrap
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset, index_documents
from dssm_reranker.evaluation.metrics import PRIMARY, Scorer
from harness import INDEX, force_merge, go_live, train

FACTORS = (0.2, 0.5, 2)
_DEPTH = 100
Rankings = Sequence[Sequence[str]]


def is_marked(id: str) -> bool:
    return zlib.crc32(id.encode()) % 4 == 0


def rank(client: OpenSearch, dataset: Dataset, queries: Sequence[JudgedQuery], factor: float, on: bool) -> Rankings:
    rankings = []
    for query in queries:
        body = dataset.template.fill(query.text) | {"size": _DEPTH, "_source": False, "ext": {"dssm": {"enabled": on}}}
        if factor != 1:
            functions = [{"filter": {"term": {"marked": True}}, "weight": factor}]
            body["query"] = {"function_score": {"query": body["query"], "functions": functions}}
        rankings.append([hit["_id"] for hit in client.search(index=INDEX, body=body)["hits"]["hits"]])
    return rankings


def share_first(rankings: Rankings) -> float:
    return float(np.mean([is_marked(ranking[0]) for ranking in rankings if ranking]))


def mean_rank(rankings: Rankings) -> float:
    return float(np.mean([rank for ranking in rankings for rank, id in enumerate(ranking, 1) if is_marked(id)]))


def gain_among_others(queries: Sequence[JudgedQuery], before: Rankings, after: Rankings) -> float:
    """In nDCG@10, as if the marked documents weren't there."""
    others = [
        replace(one, grades={id: grade for id, grade in one.grades.items() if not is_marked(id)}) for one in queries
    ]
    kept = [position for position, query in enumerate(others) if any(query.grades.values())]
    scorer = Scorer([others[position] for position in kept], [PRIMARY])

    def ndcg(rankings: Rankings) -> float:
        unmarked = [[id for id in rankings[position] if not is_marked(id)] for position in kept]
        return float(scorer.per_query(unmarked)[PRIMARY].mean())

    return ndcg(after) - ndcg(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--no-plugin", action="store_true")
    parser.add_argument("--out", type=Path, help="Keeps the model there, or uses the one that is there.")
    options = parser.parse_args()
    dataset = options.dataset
    queries = read_judgments(dataset.judgments("test"))
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(LocalNode(heap="2g", plugin=not options.no_plugin))
        model = options.out or Path(stack.enter_context(tempfile.TemporaryDirectory()), "model")
        cluster = Cluster.connect(node.url)
        settings = dataset.index_body.get("settings", {}) | {"number_of_shards": options.shards}
        cluster.request("PUT", INDEX, body=dataset.index_body | {"settings": settings})
        cluster.request("PUT", INDEX, "_mapping", body={"properties": {"marked": {"type": "boolean"}}})
        index_documents(
            cluster, INDEX, ((id, source | {"marked": is_marked(id)}) for id, source in dataset.documents())
        )
        if not model.exists():
            train(node.url, INDEX, dataset, model)
        go_live(node.url, INDEX, model)
        force_merge(cluster, INDEX)
        client = stack.enter_context(wrap(OpenSearch(node.url)))

        print("| factor | first: BM25, reranked | mean rank: BM25, reranked | gain among the others | as a share |")
        print("| --- " * 5 + "|")
        whole_gain = 0.0
        for factor in (1, *FACTORS):
            before, after = (rank(client, dataset, queries, factor, on) for on in (False, True))
            gain = gain_among_others(queries, before, after)
            whole_gain = whole_gain or gain
            print(
                f"| {factor} | {share_first(before):.2%}, {share_first(after):.2%} "
                f"| {mean_rank(before):.2f}, {mean_rank(after):.2f} | {gain:+.4f} | {gain / whole_gain:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
