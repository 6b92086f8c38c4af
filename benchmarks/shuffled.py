"""How often `train` claims a significant gain where there is none to be had.

python benchmarks/shuffled.py DATASET [--runs 40]

The labels are dealt out at random among each query's hits. In the log, users click any result that they look at with
the same chance. Each run continues from one small model, which spares it the learning of the corpus.
"""

import argparse
import csv
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import dssm_reranker as dssm
from dssm_plugin import LocalNode
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.demo.simulation import PAGE, Users, replayed
from dssm_reranker.deployment.target import Target
from harness import INDEX

_QUERIES = 400
_SEARCHES = 8000


def write_rows(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def shuffled_labels(path: Path, queries: Sequence[JudgedQuery], pages: Sequence[Sequence[str]], seed: int) -> Path:
    draws = random.Random(seed)
    rows = [(query.text, id, 1) for query, page in zip(queries, pages, strict=True) for id in draws.sample(page, 2)]
    return write_rows(path, [("query", "doc_id", "grade"), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--runs", type=int, default=40)
    options = parser.parse_args()
    dataset = options.dataset
    with LocalNode(plugin=False) as node, tempfile.TemporaryDirectory() as scratch:
        folder, connection = Path(scratch), dssm.connect(node.url)
        dataset.load(connection.cluster, INDEX)
        runner = QueryRunner(connection.cluster, Target.to_read(connection.cluster, INDEX), dataset.template)
        judged = read_judgments(dataset.judgments("train"))
        found = runner.rank([query.text for query in judged], None, PAGE)
        full = [(query, hits) for query, hits in zip(judged, found, strict=True) if len(hits) == PAGE][:_QUERIES]
        queries = [replace(query, grades={"no document": 1}) for query, _ in full]
        pages = [[hit.id for hit in hits] for _, hits in full]
        pairs = write_rows(folder / "pairs.csv", [("query", "text"), *((query.text, query.text) for query in judged)])
        dssm.train_on_pairs(pairs, folder / "first", fields=dataset.fields[:1], epochs=1)

        def from_log(seed: int) -> Path:
            users = Users(_SEARCHES // 2, _SEARCHES, seed=seed)
            log = users.write_log(folder / "log.csv", queries, replayed(queries, pages, jitter=0), days=28)
            connection.judge_clicks(log, out=folder / "judgments.tsv")
            return folder / "judgments.tsv"

        def from_labels(seed: int) -> Path:
            return shuffled_labels(folder / "labels.csv", queries, pages, seed)

        print("| judgments | runs | significant gains | mean gain |\n| --- | --- | --- | --- |")
        for name, make in {"a log": from_log, "labels": from_labels}.items():
            results = [
                connection.index(INDEX).train(
                    query=dataset.template.body,
                    judgments=make(seed),
                    start_from=folder / "first",
                    out=folder / "model",
                    epochs=4,
                    seed=seed,
                )
                for seed in range(options.runs)
            ]
            claims = sum(result.evidence == "sure" for result in results)
            mean = sum(result.gain.mean for result in results if result.gain) / len(results)
            print(f"| {name} | {len(results)} | {claims} | {mean:+.4f} |", flush=True)


if __name__ == "__main__":
    main()
