"""Learns from a click log alone, and scores a real node's results for later searches against signals boosting.

python benchmarks/real_traffic.py FOLDER [--no-plugin] [--numeric-fields votes,rating] [--out MODEL] [--url URL]

FOLDER is a dataset with log.tsv.gz in place of judgments, and wanted.tsv.gz: query, doc_id and searches.
It learns by `retrain` or, with `--out`, by `clicks` and `train`.
"""

import argparse
import contextlib
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import duckdb

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.query.template import QueryTemplate
from harness import INDEX, Application, dssm, force_merge, gateway, go_live

Ranker = Callable[[str], Sequence[str]]

# The afternoon's hack, from the raw log and with nothing of ours in it. Reformulations count, as they do for us.
_CLICKS = """
WITH log AS (FROM read_csv($log, types = {'doc_id': 'VARCHAR', 'timestamp': 'TIMESTAMP'})),
searches AS (
    SELECT min(query) AS query, min(client_id) AS client_id, min(timestamp) AS timestamp, max(clicked) AS clicked,
        query_id
    FROM log GROUP BY query_id
),
clicks AS (
    SELECT query, doc_id, timestamp FROM log WHERE clicked = 1
    UNION ALL
    SELECT failed.query, doc_id, failed.timestamp FROM (FROM searches WHERE clicked = 0) AS failed
        ASOF JOIN (FROM searches WHERE clicked = 1) AS next
            ON failed.client_id = next.client_id AND failed.timestamp < next.timestamp
        JOIN log ON log.query_id = next.query_id AND log.clicked = 1
    WHERE next.timestamp <= failed.timestamp + INTERVAL 2 MINUTES
)
SELECT lower(query), doc_id, sum(0.5 ** (epoch((SELECT max(timestamp) FROM log) - timestamp) / 86400 / 7))
FROM clicks GROUP BY ALL
"""


class Hack:
    """Boosts by past clicks, with a half-life of seven days."""

    def __init__(self, log: Path, bm25: Mapping[str, Mapping[str, float]]) -> None:
        self._bm25 = bm25
        self._by_query: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_document: Counter[str] = Counter()
        for query, document, clicks in duckdb.execute(_CLICKS, {"log": str(log)}).fetchall():
            self._by_query[query][document] += clicks
            self._by_document[document] += clicks

    def popularity(self, query: str) -> list[str]:
        scores = self._bm25[query]
        return sorted(scores, key=lambda id: -scores[id] * (1 + self._by_document[id]) ** 0.3)

    def signals(self, query: str) -> list[str]:
        return sorted(self.popularity(query), key=lambda id: -self._by_query[query.lower()][id])

    def signals_adding(self, query: str) -> list[str]:
        clicks = self._by_query[query.lower()]
        return sorted(dict.fromkeys([*self.popularity(query), *clicks]), key=lambda id: -clicks[id])


def open_without_judgments(folder: Path) -> Dataset:
    """`Dataset.open` would refuse the folder."""
    description = json.loads((folder / "dataset.json").read_text())
    return Dataset(folder, QueryTemplate.read(folder / "query.json"), description["fields"], description["index"])


def mrr_at_5(wanted: Sequence[tuple[str, str, int]], rankings: Mapping[str, Sequence[str]]) -> float:
    found = [searches / (rankings[query].index(id) + 1) for query, id, searches in wanted if id in rankings[query][:5]]
    return sum(found) / sum(searches for *_, searches in wanted)


def learn(url: str, dataset: Dataset, scratch: Path, options: argparse.Namespace) -> None:
    log, model = dataset.folder / "log.tsv.gz", options.out
    search = ("--index", INDEX, "--query", dataset.folder / "query.json", "--fields", ",".join(dataset.fields))
    if model is None:
        config = scratch / "dssm.toml"
        dssm(url, "init", *search, "--logs", log, "--config", config)
        with config.open("a") as file:
            print(f"numeric_fields = {json.dumps(list(filter(None, options.numeric_fields.split(','))))}", file=file)
        run = dssm(url, "retrain", "--config", config)
        print(f"In {run.seconds:.0f} s: {run.result['reason']} {run.result['trained']['signals']}")
        dssm(url, "backfill", "--index", INDEX)
        return

    if not model.exists():
        dssm(url, "clicks", log, "--index", INDEX, "--out", scratch / "judgments.tsv")
        files = ("--judgments", scratch / "judgments.tsv", "--out", model)
        run = dssm(url, "train", *search, *files, "--numeric-fields", options.numeric_fields)
        print(f"Trained in {run.seconds:.0f} s: weight {run.result['weight']}, {run.result['signals']}")
    go_live(url, INDEX, model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-plugin", action="store_true")
    parser.add_argument("--numeric-fields", default="")
    parser.add_argument("--out", type=Path, help="Keeps the model there, or uses the one that is there.")
    parser.add_argument("--url", help="A node on this machine, in place of a new one.")
    options = parser.parse_args()
    folder, log = options.folder, options.folder / "log.tsv.gz"
    dataset = open_without_judgments(folder)
    select = "SELECT query, doc_id, searches FROM read_csv(?, types = {'query': 'VARCHAR', 'doc_id': 'VARCHAR'})"
    wanted = duckdb.execute(select, [str(folder / "wanted.tsv.gz")]).fetchall()
    logged = {
        query for (query,) in duckdb.execute("SELECT DISTINCT lower(query) FROM read_csv(?)", [str(log)]).fetchall()
    }
    unseen = [row for row in wanted if row[0].lower() not in logged]
    queries = sorted({query for query, *_ in wanted})

    def report(name: str, ranker: Ranker) -> None:
        rankings = {query: ranker(query) for query in queries}
        print(f"| {name} | {mrr_at_5(wanted, rankings):.4f} | {mrr_at_5(unseen, rankings):.4f} |", flush=True)

    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode(heap="2g", plugin=not options.no_plugin)).url
        cluster = Cluster.connect(url)
        dataset.load(cluster, INDEX)
        learn(url, dataset, Path(stack.enter_context(tempfile.TemporaryDirectory())), options)
        force_merge(cluster, INDEX)

        def bm25(query: str) -> dict[str, float]:
            body = dataset.template.fill(query) | {"size": 100, "_source": False}
            return {hit["_id"]: hit["_score"] for hit in cluster.plain_search(INDEX, body)["hits"]["hits"]}

        def served() -> Ranker:
            application = Application(
                stack.enter_context(gateway(url)) if options.no_plugin else int(url.rpartition(":")[2]), INDEX, dataset
            )
            return lambda query: [hit["_id"] for hit in json.loads(application.search(query))["hits"]["hits"]]

        scores = {query: bm25(query) for query in queries}
        hack = Hack(log, scores)
        share = sum(row[2] for row in unseen) / sum(row[2] for row in wanted)
        print(f"| MRR@5 | all searches | unseen queries ({share:.0%}) |\n| --- | --- | --- |")
        report("BM25", lambda query: list(scores[query]))
        report("popularity", hack.popularity)
        report("signals boosting", hack.signals)
        report("dssm-rerank", served())
        report("signals boosting, adding documents", hack.signals_adding)
        dssm(url, "enable", "--index", INDEX, "--expand")
        report("dssm-rerank, with --expand", served())


if __name__ == "__main__":
    main()
