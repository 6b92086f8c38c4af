"""What a shop's own search costs, under its own traffic and live writes. Run it with nothing else running.

python benchmarks/whole_search.py FOLDER [--sizes N...] [--shards N...] [--elasticsearch-home DIR] [--keep DIR]

FOLDER is laid out as `shop` is. Both sides search the same index, each through an alias, and only one alias has a
deployment. No timed search is sent twice, so a cache holds only what earlier traffic put there.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from costs import large_shop
from costs.bench import heading, row
from costs.timing import Search, Searches, interleaved, saturated
from dssm_encoder import SILENT
from dssm_plugin import LocalNode
from dssm_plugin.distribution import ELASTICSEARCH
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.query.template import QueryTemplate
from harness import dssm
from real_traffic import open_without_judgments
from ruled import rows
from stores import Shop

_JIT_WARM_UP = 6000
"""Searches of each kind and side."""
_EARLIER = 10_000
"""The searches that an index has served before any is timed."""
_MANY_SEGMENTS = {"merge.policy.floor_segment": "20kb"}
"""By default, the engine merges all that is below some megabytes at once."""
_WITH_NO_MODULE = {"analysis": {"analyzer": {"default": {"type": "standard", "stopwords": "_english_"}}}}
"""The build of Elasticsearch that Maven Central has lacks the stemmers."""


@dataclass(frozen=True)
class Kind:
    body: Json
    expands: bool = False


def kinds_of(shop: Dataset) -> dict[str, Kind]:
    whole = dict(shop.template.body)
    plain = {"query": whole["query"]["function_score"]["query"]}
    return {
        "plain": Kind(plain),
        "rules": Kind({"query": whole["query"]}),
        "collapse": Kind(plain | {"collapse": whole["collapse"]}),
        "tie-break": Kind(plain | {"sort": ["_score", "product"]}),
        "expansion": Kind(plain, expands=True),
        "all together": Kind(whole, expands=True),
    }


def traffic(log: Path) -> list[Search]:
    return [Search(click["query"], click["store"]) for click in rows(log)]


@dataclass(frozen=True)
class Timed:
    """One index of the shop."""

    node: LocalNode
    shop: Dataset
    size: int
    shards: int

    @property
    def index(self) -> str:
        return f"shop-{self.size}-{self.shards}"

    def build(self, ranking: Path) -> None:
        cluster, ours = Cluster.connect(self.node.url), f"reranked-{self.index}"
        if not cluster.find("_alias", f"plain-{self.index}"):
            settings = self.shop.index_body["settings"] | {"number_of_shards": self.shards} | _MANY_SEGMENTS
            if self.node.distribution.product == ELASTICSEARCH:
                settings |= _WITH_NO_MODULE
            everything: Json = {"filter": {"match_all": {}}}  # Only a filtered alias has a deployment to itself.
            cluster.request("PUT", self.index, body=self.shop.index_body | {"settings": settings})
            large_shop.write(cluster, self.index, large_shop.documents(self.shop, 0))
            cluster.request("PUT", self.index, "_alias", ours, body=everything)
            for step in (("deploy", ranking), ("backfill",), ("enable",)):
                dssm(self.node.url, *step, "--index", ours)
            large_shop.fill(cluster, self.index, self.shop, self.size)
            self.calibrate(ranking)
            cluster.request("PUT", self.index, "_alias", f"plain-{self.index}", body=everything)
        cluster.request("GET", "_cluster", "health", self.index, wait_for_status="green", timeout="5m", seconds=300)
        nodes.wait_until_warm(cluster, SILENT)

    def calibrate(self, ranking: Path) -> None:
        """How near a neighbour must be depends on the index's size. The towers and their vectors stay."""
        ours, model = ("--index", f"reranked-{self.index}"), ranking.with_name(f"for-{self.size}")
        if self.size and not model.exists():
            search = ("--query", self.shop.folder / "query.json")
            dssm(self.node.url, "train", *ours, *search, "--from", ranking, "--freeze-documents", "--out", model)
        for step in (("deploy", model), ("enable",)) if self.size else ():
            dssm(self.node.url, *step, *ours)

    def sides(self, kind: Kind) -> dict[str, Searches]:
        template, options = QueryTemplate(kind.body), {"ext": {"dssm": {"expand": kind.expands}}}
        return {
            "BM25": Searches(self.node.port, f"plain-{self.index}", template),
            "ours": Searches(self.node.port, f"reranked-{self.index}", template, options),
        }

    def measure(self, kinds: dict[str, Kind], earlier: Sequence[Search], later: Iterator[Search], count: int) -> None:
        cluster = Cluster.connect(self.node.url)
        with large_shop.live_writes(cluster, self.index, self.shop, self.size):
            saturated({"ours": self.sides(kinds_of(self.shop)["expansion"])["ours"]}, earlier[-_EARLIER:])
            for name, kind in kinds.items():
                sides, before = self.sides(kind), nodes.activity(nodes.node_stats(cluster))
                alone = interleaved({one: sides[one].one_by_one() for one in sides}, list(islice(later, count)))
                together = saturated(sides, list(islice(later, count)))
                after = nodes.activity(nodes.node_stats(cluster))
                if after.reranked - before.reranked < 1.98 * count or after.missing_vectors > before.missing_vectors:
                    raise SystemExit("Some searches were not reranked in full.")
                stats = cluster.request("GET", self.index, "_stats", "docs,segments")["_all"]["primaries"]
                ratios = [
                    np.percentile(times["ours"], percentile) / np.percentile(times["BM25"], percentile)
                    for times in (alone, {side: together[side].milliseconds for side in sides})
                    for percentile in (50, 99)
                ]
                shape = (f"{stats['docs']['count']:,}", self.shards, stats["segments"]["count"])
                row(*shape, name, f"{np.median(alone['BM25']):.2f} ms", *(f"{ratio:.2f}" for ratio in ratios))


def trained(node: LocalNode, dataset: Dataset, folder: Path) -> Path:
    """The ranking that the first `retrain` learns from the shop's log, under its whole search."""
    if not (ranking := folder / "ranking").exists():
        shop = Shop(node.url, dataset, folder)
        shop.build("stores-1", lambda id: id)
        shop.init(dict(dataset.template.body), dataset.folder / "log.tsv.gz")
        print(json.dumps(shop.run("retrain")["trained"]))
        shop.run("export", "--out", ranking)
    return ranking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", type=int, default=[0, 200_000, 2_000_000], help="0 is the shop's own.")
    parser.add_argument("--shards", nargs="+", type=int, default=[1, 3])
    parser.add_argument("--kinds", nargs="*", help="Only these rows.")
    parser.add_argument("--searches", type=int, default=1400, help="Timed, for each side and number of clients.")
    parser.add_argument("--elasticsearch-home", type=Path, help="Measures on that, in place of OpenSearch.")
    parser.add_argument("--keep", type=Path, help="Keeps the ranking and the indexes, for the next run.")
    options = parser.parse_args()
    shop = open_without_judgments(options.folder)
    kinds = {name: kind for name, kind in kinds_of(shop).items() if options.kinds is None or name in options.kinds}
    earlier, later = (traffic(options.folder / name) for name in ("log.tsv.gz", "later.tsv.gz"))
    if 2 * options.searches * len(kinds) > len(later):
        raise SystemExit(f"later.tsv.gz has only {len(later):,} searches.")

    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)  # Root's node runs as another user.
        data = folder / ("elasticsearch" if options.elasticsearch_home else "opensearch")
        with LocalNode(elasticsearch_home=options.elasticsearch_home, heap="4g", data=data) as node:
            ranking = trained(node, shop, folder)
            indexes = [Timed(node, shop, size, shards) for size in options.sizes for shards in options.shards]
            for index in indexes:
                index.build(ranking)
            for kind in kinds.values():
                saturated(indexes[0].sides(kind), list(islice(cycle(earlier), _JIT_WARM_UP)))
            heading("documents", "shards", "segments", "search", "BM25", "median", "p99", "8 clients: median", "p99")
            for index in indexes if kinds else ():
                index.measure(kinds, earlier, iter(later), options.searches)


if __name__ == "__main__":
    main()
