"""The time and memory that `dssm clicks` takes on a large generated log, as a table and as UBI.

python benchmarks/big_log.py [--events 10000000]
"""

import argparse
import tempfile
from pathlib import Path

import duckdb

from dssm_reranker.cluster.connection import DEFAULT_URL
from harness import dssm

# Ten results for each search. Queries have a long tail, and results move by one position.
_SHOWN = """
CREATE VIEW shown AS
SELECT md5(search::VARCHAR) AS query_id, md5((hash(search, 1) % 300000)::VARCHAR) AS client_id,
    'some words ' || topic AS query, 'sku-' || hash(topic, rank + hash(search, 2) % 2) % 500000 AS doc_id,
    rank AS position, hash(search, rank) % 1000 < 300 / rank AS clicked,
    strftime(TIMESTAMP '2026-05-01' + to_seconds(2 * search), '%Y-%m-%dT%H:%M:%S.%gZ') AS timestamp
FROM (
    SELECT range // 10 AS search, range % 10 + 1 AS rank, (1e6 ** (hash(range // 10) / 2 ** 64))::INTEGER AS topic
    FROM range({events})
)
"""
_EVENT = """
SELECT '{action}' AS action_name, query_id, client_id, timestamp,
    {{object: {{object_id: doc_id}}, position: {{ordinal: position}}}} AS event_attributes FROM shown
"""
_FORMS = {
    "CSV": {"log.csv": "FROM shown"},
    "Parquet": {"log.parquet": "FROM shown"},
    "UBI": {
        "queries.jsonl": "SELECT query_id, client_id, query AS user_query, timestamp FROM shown WHERE position = 1",
        "events.jsonl": f"{_EVENT.format(action='impression')} UNION ALL {_EVENT.format(action='click')} WHERE clicked",
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    duckdb.execute("SET enable_progress_bar = false; SET memory_limit = '300MB'")
    duckdb.execute(_SHOWN.format(events=parser.parse_args().events))
    for form, files in _FORMS.items():
        with tempfile.TemporaryDirectory() as scratch:
            for name, rows in files.items():
                duckdb.execute(f"COPY ({rows}) TO '{scratch}/{name}'")
            logs = [Path(scratch, name) for name in files]
            run = dssm(DEFAULT_URL, "clicks", *logs, "--out", Path(scratch, "judgments.tsv"))
            records = sum(sum(read["records"].values()) for read in run.result["read"])
            print(
                f"| {form} | {records:,} | {sum(log.stat().st_size for log in logs) / 1e9:.1f} GB "
                f"| {run.result['written'][0]['judgments']:,} | {run.seconds:.0f} s | {run.peak_bytes / 1e9:.2f} GB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
