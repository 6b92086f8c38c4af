"""The time and memory of a first `retrain` on a large generated log and catalogue.

python benchmarks/big_training.py FOLDER [--scale 0.1]

FOLDER is laid out as `shop` is. At scale 1 there are 100 million events, a million queries and 2,000,000 documents.
"""

import argparse
import json
import tempfile
from pathlib import Path

import duckdb

from costs import large_shop
from costs.bench import heading, row
from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import create_table
from dssm_reranker.demo.dataset import Dataset
from harness import INDEX, dssm
from real_traffic import open_without_judgments

_PAGE = 10
_SECONDS = 42 * 86400

# A query is a product's title, and one of its people.
_QUERIES = """
CREATE TABLE queries AS
SELECT row_number() OVER () - 1 AS topic, query, wanted FROM (
    SELECT lower(title || ' ' || person) AS query, min(product) AS wanted
    FROM (SELECT product, title, unnest(people) AS person FROM products) GROUP BY 1 ORDER BY hash(query) LIMIT $queries
)
"""

# Every query comes once, and the other searches favour a few. The wanted product is near the top of each page.
_LOG = f"""
COPY (
    SELECT search AS query_id, hash(search, 1) % ($searches // 10)::UBIGINT AS client_id, query,
        if(position = place, wanted, 'g' || hash(topic, position) % $products::UBIGINT) AS doc_id, position,
        hash(search, position) % 1000 < if(position = place, 900, 10) / position AS clicked,
        TIMESTAMP '2026-05-01' + to_seconds(search * {_SECONDS} // $searches) AS timestamp
    FROM (
        SELECT range // {_PAGE} AS search, range % {_PAGE} + 1 AS position,
            if(search % $each = 0, search // $each, floor($queries ** (hash(search) / 2 ** 64)))::BIGINT AS topic,
            1 + hash(topic) % 3 + hash(search, 2) % 2 AS place
        FROM range($searches * {_PAGE})
    ) JOIN queries USING (topic)
) TO '{{file}}'
"""


def write_log(file: Path, shop: Dataset, documents: int, events: int, queries: int) -> int:
    """Returns how many different queries it has."""
    products = {source["product"]: source for _, source in large_shop.documents(shop, documents)}
    with duckdb.connect() as db:
        create_table(
            db,
            "products",
            product=("VARCHAR", list(products)),
            title=("VARCHAR", [source["title"] for source in products.values()]),
            people=("VARCHAR[]", [source["people"] for source in products.values()]),
        )
        db.execute(_QUERIES, {"queries": queries})
        searches, generated = events // _PAGE, sum(key.startswith("g") for key in products)
        sizes = {"searches": searches, "queries": queries, "each": searches // queries, "products": generated}
        db.execute(_LOG.format(file=file), sizes)
        [(distinct,)] = db.execute(f"SELECT count(DISTINCT query) FROM '{file}'").fetchall()
    return int(distinct)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=0.1)
    options = parser.parse_args()
    shop = open_without_judgments(options.folder)
    documents, events, queries = (round(options.scale * full) for full in (2e6, 1e8, 1e6))
    with LocalNode(heap="4g") as node, tempfile.TemporaryDirectory() as scratch:
        log, config = Path(scratch, "log.parquet"), ("--config", Path(scratch, "dssm.toml"))
        distinct = write_log(log, shop, documents, events, queries)
        cluster = Cluster.connect(node.url)
        cluster.request("PUT", INDEX, body=shop.index_body)
        large_shop.fill(cluster, INDEX, shop, documents)
        Path(scratch, "query.json").write_text(json.dumps(shop.template.body))
        dssm(node.url, "init", "--index", INDEX, "--fields", ",".join(shop.fields), "--logs", log, *config)
        run = dssm(node.url, "retrain", *config)

    if not run.result["promoted"]:
        raise SystemExit(f"Nothing was promoted: {run.result['reason']}")
    heading("events", "queries", "documents", "queries for the towers", "pairs in the table", "time", "peak memory")
    counts = (events, distinct, documents, run.result["trained"]["train_queries"], run.result["uploaded"]["pairs"])
    row(*(f"{count:,}" for count in counts), f"{run.seconds:.0f} s", f"{run.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
