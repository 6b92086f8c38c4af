"""Replays a log through `dssm retrain` a week at a time, with some broken weeks, and scores each next week's clicks.

python benchmarks/weekly.py FOLDER [--faults-in 3 7] [--runs 20] [--train-every-days N] [--keep DIR]

FOLDER is as for real_traffic.py.
"""

import argparse
import contextlib
import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.deployment import registry
from harness import SWITCHED_OFF, Application, Run, dssm
from real_traffic import Hack, mrr_at_5, open_without_judgments

LIVE = "live"
FIRST_WEEK = "first-week"

_WEEKS = """
CREATE TABLE log AS
SELECT *, 1 + date_diff('day', min(timestamp) OVER (), timestamp) // 7 AS week
FROM read_csv(?, types = {'doc_id': 'VARCHAR', 'query': 'VARCHAR', 'timestamp': 'TIMESTAMP'})
"""
_BUSIEST = "(SELECT query FROM week GROUP BY query ORDER BY count(*) DESC, query LIMIT 10)"
_FLOOD = f"""
FROM week UNION ALL BY NAME
SELECT week.* REPLACE ('bot-' || ({{client}}) AS client_id, query_id || '-' || copy AS query_id,
    (position = max(position) OVER (PARTITION BY query_id))::INTEGER AS clicked)
FROM week, range(3) AS copies (copy) WHERE query IN {_BUSIEST}
"""
FAULTS = {
    "the neighbouring tile": """
        SELECT * REPLACE (coalesce(lag(clicked) OVER (PARTITION BY query_id ORDER BY position), 0) AS clicked) FROM week
    """,
    "shifted ids": "SELECT * REPLACE ((doc_id::BIGINT + 1)::VARCHAR AS doc_id) FROM week",
    "shuffled clicks": """
        SELECT * REPLACE ((
            row_number() OVER (PARTITION BY query_id ORDER BY hash(query_id, doc_id))
                <= sum(clicked) OVER (PARTITION BY query_id)
        )::INTEGER AS clicked) FROM week
    """,
    "a flood by 5 bots": _FLOOD.format(client="hash(query_id) % 5"),
    "a flood by 300 bots": _FLOOD.format(client="hash(query_id, copy) % 300"),
    "a flood with a new id for each search": _FLOOD.format(client="query_id || copy"),
    "5% of the volume": "FROM week WHERE hash(query_id) % 20 = 0",
    "no fault: the busiest queries turn to their last result": f"""
        SELECT * REPLACE (if(query IN {_BUSIEST},
            (position = max(position) OVER (PARTITION BY query_id))::INTEGER, clicked) AS clicked) FROM week
    """,
}


@dataclass(frozen=True)
class Replay:
    node: LocalNode
    dataset: Dataset
    folder: Path
    db: duckdb.DuckDBPyConnection

    def dssm(self, *arguments: object) -> Run:
        return dssm(self.node.url, *arguments, "--config", self.folder / "dssm.toml")

    def write_week(self, week: int, select: str = "FROM week") -> None:
        self.db.execute(f"CREATE OR REPLACE VIEW week AS SELECT * EXCLUDE (week) FROM log WHERE week = {week}")
        self.db.execute(f"COPY ({select}) TO '{self.folder}/logs/week-{week}.csv'")

    def clicks(self, week: int, worth: str = "1") -> list[tuple[str, str, int]]:
        select = f"SELECT query, doc_id, sum({worth}) FROM log WHERE week = ? AND clicked = 1 GROUP BY ALL"
        return self.db.execute(select, [week]).fetchall()

    def hits(self, index: str, week: int, extra: Mapping[str, object] = {}) -> dict[str, dict[str, float]]:
        application = Application(self.node.port, index, self.dataset)
        found = {}
        for query in {query for query, *_ in self.clicks(week)}:
            hits = json.loads(application.search(query, {"_source": False, **extra}))["hits"]["hits"]
            found[query] = {hit["_id"]: hit["_score"] for hit in hits}
        return found

    def score(self, rankings: Mapping[str, Iterable[str]], week: int) -> str:
        """MRR@5 of the clicks as they are, which favour the logged order, and of each click times its position."""
        orders = {query: list(hits) for query, hits in rankings.items()}
        return " / ".join(f"{mrr_at_5(self.clicks(week, worth), orders):.4f}" for worth in ("1", "position"))

    def served(self, index: str, week: int) -> str:
        return self.score(self.hits(index, week), week)

    def baselines(self, week: int) -> tuple[str, str]:
        """BM25, and signals boosting by all the weeks so far."""
        bm25 = self.hits(LIVE, week, {"size": 100} | SWITCHED_OFF)
        hack = Hack(self.folder / "logs/*.csv", bm25)
        return self.score(bm25, week), self.score({query: hack.signals(query) for query in bm25}, week)

    def keep_first_model(self, model: str) -> None:
        bundle = registry.download(Cluster.connect(self.node.url), model, self.folder / "first")
        for step in (("deploy", bundle.path), ("enable",)):
            dssm(self.node.url, *step, "--index", FIRST_WEEK)

    def try_faults(self, week: int) -> list[str]:
        """Each takes the place of that week, and whatever gets promoted is taken back."""
        rows = []
        before = self.served(LIVE, week + 1)
        for name, select in FAULTS.items():
            self.write_week(week, select)
            result = self.dssm("retrain", "--refresh").result
            after = self.served(LIVE, week + 1) if result["promoted"] else before
            outcome = "promoted" if result["promoted"] else f"refused: {result['reason']}"
            rows.append(f"| {week} | {name} | {before} | {after} | {outcome} |")
            if result["promoted"]:
                self.dssm("rollback")
                self.dssm("remove", "--model", result["model"])
        return rows

    def live_heap(self) -> str:
        """A histogram collects the garbage first."""
        [node] = Cluster.connect(self.node.url).request("GET", "_nodes", "process")["nodes"].values()
        process = node["process"]["id"]
        jcmd = Path(f"/proc/{process}/exe").resolve().with_name("jcmd")
        histogram = subprocess.check_output([jcmd, str(process), "GC.class_histogram"], text=True)
        [total] = re.findall(r"^Total +\d+ +(\d+)", histogram, re.MULTILINE)
        models = self.dssm("status").result["activity"]["model_bytes"]
        return f"{int(total) / 1e6:.1f} MB live, of which models {models / 1e6:.1f} MB"


def replay_weeks(replay: Replay, weeks: int, faults_in: Sequence[int]) -> None:
    faults = []
    print("| weeks learnt | run | seconds | BM25 | first week's model | signals boosting | retrained |")
    print("| --- " * 7 + "|")
    for week in range(1, weeks + 1):
        if week in faults_in:
            faults += replay.try_faults(week)
        replay.write_week(week)
        run = replay.dssm("retrain")
        if week == 1 and not run.result["promoted"]:
            raise SystemExit(f"The first week gave no model: {run.result['reason']}")
        if week == 1:
            replay.keep_first_model(run.result["model"])
        outcome = run.result["kind"] if run.result["promoted"] else f"refused: {run.result['reason']}"
        scores = []
        if week < weeks:
            bm25, signals = replay.baselines(week + 1)
            scores = [bm25, replay.served(FIRST_WEEK, week + 1), signals, replay.served(LIVE, week + 1)]
        print(f"| {week} | {outcome} | {run.seconds:.0f} | {' | '.join(scores)} |", flush=True)
    print("\n| week | fault | next week's score before | after | outcome |\n" + "| --- " * 5 + "|", *faults, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--faults-in", nargs="*", type=int, default=[3, 7], help="The weeks that are also tried broken."
    )
    parser.add_argument("--runs", type=int, default=20, help="Refreshes at the end, to watch the heap over.")
    parser.add_argument("--train-every-days", type=float, help="In place of the default.")
    parser.add_argument("--keep", type=Path, help="Keeps the logs, the configuration and the node's data.")
    options = parser.parse_args()
    source = options.folder
    dataset = open_without_judgments(source)
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "logs").mkdir(parents=True)
        node = stack.enter_context(LocalNode(data=options.keep and folder / "node"))
        for index in (LIVE, FIRST_WEEK):
            dataset.load(Cluster.connect(node.url), index)
        replay = Replay(node, dataset, folder, duckdb.connect())
        replay.db.execute(_WEEKS, [str(source / "log.tsv.gz")])
        [(weeks,)] = replay.db.execute("SELECT max(week) FROM log").fetchall()
        replay.dssm("init", "--index", LIVE, "--query", source / "query.json", "--fields", ",".join(dataset.fields))
        if options.train_every_days is not None:
            with (folder / "dssm.toml").open("a") as config:
                print(f"train_every_days = {options.train_every_days}", file=config)
        replay_weeks(replay, weeks, options.faults_in)
        for run in range(1, options.runs + 1):
            seconds = replay.dssm("retrain", "--refresh", "--force").seconds
            if run in (3, options.runs):
                print(f"Refresh {run} took {seconds:.0f} s. The heap then: {replay.live_heap()}", flush=True)


if __name__ == "__main__":
    main()
