"""The time and memory that `dssm clicks` takes on a large generated log, as a table, UBI or an access log.

python benchmarks/big_log.py [--events 10000000] [--forms combined W3C]
"""

import argparse
import os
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
# Of ten requests, one is a search, one a click, and four are pictures on the results page.
_REQUESTS = """
CREATE VIEW requests AS
SELECT printf('%d.%d.%d.7', 11 + client % 100, client // 100 % 250, client // 25000) AS address,
    TIMESTAMP '2026-05-01' + to_seconds(2 * search + step) AS time,
    CASE
        WHEN kind = 'search' THEN search_path
        WHEN kind = 'picture' THEN '/static/thumbs/sku-' || hash(topic, step) % 500000 || '.jpg'
        WHEN kind = 'click' THEN '/product/sku-' || hash(topic, hash(search, 2) % 3) % 500000
        ELSE '/category/' || hash(search, step) % 300
    END AS url,
    'https://shop.example' || if(kind IN ('picture', 'click'), search_path, '/') AS referrer,
    if(client % 20 = 0, 'Mozilla/5.0 (compatible; bingbot/2.0)', printf(
        'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.%d.0 Safari/537',
        client % 20000
    )) AS agent
FROM (
    SELECT range // {steps} AS search, range % {steps} AS step, (hash(search, 1) % 300000)::BIGINT AS client,
        (1e6 ** (hash(search) / 2 ** 64))::INTEGER AS topic, '/search?q=some+words+' || topic AS search_path,
        CASE WHEN step = 0 THEN 'search' WHEN step = 1 THEN 'click' WHEN step < 6 THEN 'picture' END AS kind
    FROM range({events})
)
"""
_COMBINED = """
SELECT printf('%s - - [%s +0000] "GET %s HTTP/1.1" 200 4100 "%s" "%s"',
    address, strftime(time, '%d/%b/%Y:%H:%M:%S'), url, referrer, agent) FROM requests
"""
_W3C = """
SELECT '#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query sc-status cs(Referer) cs(User-Agent)'
UNION ALL SELECT concat_ws(' ', time, address, 'GET', if('?' IN url, replace(url, '?', ' '), url || ' -'), 200,
    referrer, replace(agent, ' ', '+')) FROM requests
"""
_FORMS = {
    "CSV": {"log.csv": "FROM shown"},
    "Parquet": {"log.parquet": "FROM shown"},
    "UBI": {
        "queries.jsonl": "SELECT query_id, client_id, query AS user_query, timestamp FROM shown WHERE position = 1",
        "events.jsonl": f"{_EVENT.format(action='impression')} UNION ALL {_EVENT.format(action='click')} WHERE clicked",
    },
    "combined": {"access.log": _COMBINED},
    "W3C": {"access.log": _W3C},
}
_AS_LINES = "(FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t')"
_URLS = ("--search-url", "/search?q={query}", "--document-url", "/product/{id}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--forms", nargs="+", choices=list(_FORMS), default=list(_FORMS))
    parser.add_argument("--steps", type=int, default=10, help="The requests of one visit. With 2, each one counts.")
    arguments = parser.parse_args()
    duckdb.execute("SET enable_progress_bar = false; SET memory_limit = '300MB'")
    duckdb.execute(_SHOWN.format(events=arguments.events))
    duckdb.execute(_REQUESTS.format(events=arguments.events, steps=arguments.steps))
    for form in arguments.forms:
        with tempfile.TemporaryDirectory() as scratch:
            print(_measure(form, Path(scratch)), flush=True)


def _measure(form: str, scratch: Path) -> str:
    """Gives a row of the table: records, size, judgments, time, CPU time and peak memory."""
    is_access_log = "access.log" in _FORMS[form]
    for name, rows in _FORMS[form].items():
        duckdb.execute(f"COPY ({rows}) TO '{scratch / name}' {_AS_LINES if is_access_log else ''}")
    logs = [scratch / name for name in _FORMS[form]]

    cpu_before = _cpu_seconds()
    run = dssm(DEFAULT_URL, "clicks", *logs, *(_URLS if is_access_log else ()), "--out", scratch / "judgments.tsv")
    records = sum(sum(read["records"].values()) for read in run.result["read"])
    return (
        f"| {form} | {records:,} | {sum(log.stat().st_size for log in logs) / 1e9:.1f} GB "
        f"| {run.result['written'][0]['judgments']:,} | {run.seconds:.0f} s | {_cpu_seconds() - cpu_before:.0f} s "
        f"| {run.peak_bytes / 1e9:.2f} GB |"
    )


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


if __name__ == "__main__":
    main()
