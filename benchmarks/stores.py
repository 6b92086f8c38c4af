"""What keys and contexts are worth on a shop: by store, after a rebuild, under a filter; and what a refresh uploads.

python benchmarks/stores.py FOLDER [--client-mode] [--url URL]

FOLDER is laid out as `shop` is. The search is its text clause with its collapse, expanded. Each score is MRR@5 of the
wanted product, over later.tsv.gz, after a `retrain` on log.tsv.gz alone.
"""

import argparse
import contextlib
import csv
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from costs.bench import heading, row
from dssm_plugin import LocalNode
from dssm_reranker import wrap
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.multi_search import multi_search
from dssm_reranker.demo.dataset import Dataset, index_documents
from dssm_reranker.query.template import QueryTemplate
from harness import dssm, force_merge
from real_traffic import open_without_judgments
from ruled import rows

ALIAS = "stores"
COLUMNS = ("timestamp", "client_id", "store", "query", "doc_id")
_BATCH = 100
_EDITION = "blu-ray"

Later = Counter[tuple[str, str, str]]
"""How often each store's users sought each query, and wanted each product."""


@dataclass(frozen=True)
class Shop:
    url: str
    dataset: Dataset
    folder: Path

    @property
    def search(self) -> Json:
        body = self.dataset.template.body
        return {**body, "query": body["query"]["function_score"]["query"]}

    def build(self, index: str, id_of: Callable[[str], str]) -> None:
        """Makes an index, and moves the alias to it."""
        cluster = Cluster.connect(self.url)
        cluster.request("PUT", index, body=self.dataset.index_body)
        index_documents(cluster, index, ((id_of(id), source) for id, source in self.dataset.documents()))
        force_merge(cluster, index)
        moves = [{"remove": {"index": f"{ALIAS}-*", "alias": ALIAS}}] if cluster.find("_alias", ALIAS) else []
        cluster.request("POST", "_aliases", body={"actions": [*moves, {"add": {"index": index, "alias": ALIAS}}]})

    def run(self, *arguments: object) -> Json:
        return dssm(self.url, *arguments, "--config", self.folder / "dssm.toml").result

    def fill_neighbours(self) -> None:
        """The plugin needs no backfill, whose deleted copies would shift BM25's scores."""
        if self.run("status")["mode"] == "script":
            self.run("backfill")

    def init(self, search: Json, logs: Path) -> None:
        (self.folder / "query.json").write_text(json.dumps(search))
        self.run("init", "--index", ALIAS, "--fields", ",".join(self.dataset.fields), "--logs", logs)
        with (self.folder / "dssm.toml").open("a") as config:
            config.write('context = "store"\n')

    def scores(self, later: Later, search: Json, *, by_store: bool = True, **options: object) -> dict[str, float]:
        """The score of each store, and of `all`."""
        application = Cluster(wrap(Cluster.connect(self.url).client))
        template = QueryTemplate(search | {"size": 5, "_source": False, "track_total_hits": False})
        searches = sorted({(store, query) for store, query, _ in later})
        found = {}
        for start in range(0, len(searches), _BATCH):
            batch = searches[start : start + _BATCH]
            own = [options | ({"context": store} if by_store else {}) for store, _ in batch]
            bodies = [template.fill(query) | {"ext": {"dssm": one}} for (_, query), one in zip(batch, own, strict=True)]
            for key, answer in zip(batch, multi_search(application, ALIAS, bodies), strict=True):
                found[key] = [hit["fields"]["product"][0] for hit in answer["hits"]["hits"]]
        application.client.close()

        sums: dict[str, float] = Counter()  # type: ignore[assignment]
        counts: Counter[str] = Counter()
        for (store, query, product), count in later.items():
            products = found[store, query]
            for name in (store, "all"):
                sums[name] += count / (products.index(product) + 1) if product in products else 0
                counts[name] += count
        return {name: sums[name] / counts[name] for name in sorted(counts)}


def write_log(path: Path, clicks: Iterable[Mapping[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, delimiter="\t")
        writer.writeheader()
        writer.writerows(clicks)


def measure(shop: Shop) -> None:
    clicks = list(rows(shop.dataset.folder / "later.tsv.gz"))
    later = Counter((click["store"], click["query"], click["doc_id"]) for click in clicks)
    write_log(shop.folder / "log-0.tsv", rows(shop.dataset.folder / "log.tsv.gz"))
    shop.build(f"{ALIAS}-1", lambda id: id)
    shop.init(shop.search, shop.folder / "log-*.tsv")
    first = shop.run("retrain")
    shop.run("enable", "--expand")
    shop.fill_neighbours()

    def show(name: str, scores: Mapping[str, float]) -> None:
        row(name, *(f"{score:.4f}" for score in scores.values()))

    bm25 = shop.scores(later, shop.search, enabled=False)
    heading("", *bm25)
    show("BM25", bm25)
    show("with no context", shop.scores(later, shop.search, by_store=False))
    show("with each search's store", shop.scores(later, shop.search))

    in_edition = {source["product"] for _, source in shop.dataset.documents() if source["edition"] == _EDITION}
    with_edition = Counter({key: count for key, count in later.items() if key[2] in in_edition})
    filtered = {"bool": {"must": shop.search["query"], "filter": {"term": {"edition": _EDITION}}}}
    show(f"products with a {_EDITION} edition, no filter", shop.scores(with_edition, shop.search))
    show("the same, filtered on it", shop.scores(with_edition, shop.search | {"query": filtered}))

    shop.build(f"{ALIAS}-2", lambda id: f"new-{id[::-1]}")
    shop.fill_neighbours()
    show("after a rebuild with new ids", shop.scores(later, shop.search))

    heading("upload", "pairs", "bytes")
    row("the first training", *(f"{first['uploaded'][key]:,}" for key in ("pairs", "bytes")))
    day = clicks[0]["timestamp"][:10]
    for name, until in (("the next hour", f"{day}T01"), ("the rest of that day", f"{day}T24")):
        write_log(shop.folder / "log-1.tsv", (click for click in clicks if click["timestamp"] < until))
        uploaded = shop.run("retrain", "--refresh")["uploaded"]
        row(name, *(f"{uploaded[key]:,}" for key in ("pairs", "bytes")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--client-mode", action="store_true", help="Start the node without the plugin.")
    parser.add_argument("--url", help="A node, in place of a new one.")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode(heap="2g", plugin=not options.client_mode)).url
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure(Shop(url, open_without_judgments(options.folder), folder))


if __name__ == "__main__":
    main()
