"""Replays a shop's later clicks through a real node, beside signals boosting. Each step is scored, and then learnt.

python benchmarks/replay.py FOLDER [--hours 1] [--rules] [--dev] [--parts] [--one-speed] [--url URL]

FOLDER is laid out as `shop` is. Each score is MRR@5 of the wanted product, with expansion and the search's store.
`--hours 0` never refreshes. `--dev` replays the last eight days of log.tsv.gz, which is what settings are chosen on.
"""

import argparse
import contextlib
import csv
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

from costs.bench import heading, row
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import FILES
from dssm_plugin import LocalNode
from dssm_reranker import connect
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.multi_search import multi_search
from dssm_reranker.deployment import registry, store
from dssm_reranker.operations.rollout import roll_out
from dssm_reranker.query.template import QueryTemplate
from real_traffic import open_without_judgments
from ruled import rows
from stores import ALIAS, COLUMNS, Shop, write_log

Click = Mapping[str, str]

_HALF_LIVES = (0.5, 1, 2, 4, 7, 14, 28)
_DEV_DAYS = 8


def time_of(click: Click) -> datetime:
    return datetime.fromisoformat(click["timestamp"])


class SignalsBoosting:
    """Puts a query's clicked products first, and the rest by BM25 times popularity. It has nothing of ours in it."""

    def __init__(self, half_life_days: float, start: datetime) -> None:
        self._half_life, self._start = timedelta(half_life_days), start
        self._by_query: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._by_product: dict[str, float] = defaultdict(float)
        self._latest = 1.0

    def learn(self, clicks: Iterable[Click]) -> None:
        for click in clicks:
            self._latest = 2 ** ((time_of(click) - self._start) / self._half_life)
            self._by_query[click["query"].lower()][click["doc_id"]] += self._latest
            self._by_product[click["doc_id"]] += self._latest

    def rank(self, query: str, bm25: Mapping[str, float]) -> list[str]:
        clicked = self._by_query.get(query.lower(), {})

        def order(product: str) -> tuple[float, float]:
            popularity = (1 + self._by_product.get(product, 0) / self._latest) ** 0.3
            return clicked.get(product, 0), bm25.get(product, 0) * popularity

        return sorted({**bm25, **clicked}, key=order, reverse=True)


class Replay:
    def __init__(self, shop: Shop, search: Json, earlier: Sequence[Click]) -> None:
        self._cluster = Cluster.connect(shop.url)
        self._template = QueryTemplate(search | {"_source": False, "track_total_hits": False})
        self._bm25: dict[str, dict[str, float]] = {}
        self._seen: set[str] = set()
        self._hacks = {days: SignalsBoosting(days, time_of(earlier[0])) for days in _HALF_LIVES}
        self.sums: dict[tuple[str, str], float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self.learn(earlier)

    def learn(self, clicks: Sequence[Click]) -> None:
        self._seen.update(click["query"].lower() for click in clicks)
        for hack in self._hacks.values():
            hack.learn(clicks)

    def score(self, clicks: Sequence[Click], variants: Mapping[str, Json]) -> None:
        queries = sorted({click["query"] for click in clicks} - self._bm25.keys())
        self._bm25 |= zip(queries, self._hits([(query, {"enabled": False}) for query in queries], 100), strict=True)
        searches = sorted({(click["store"], click["query"]) for click in clicks})
        rankings: dict[str, Sequence[Iterable[str]]] = {"BM25": [self._bm25[query] for _, query in searches]}
        for days, hack in self._hacks.items():
            rankings[f"signals boosting, {days:g} days"] = [hack.rank(one, self._bm25[one]) for _, one in searches]
        for name, options in variants.items():
            rankings[name] = self._hits([(query, {"context": store} | options) for store, query in searches], 5)

        places = {search: place for place, search in enumerate(searches)}
        for click in clicks:
            groups = ("all", "seen" if click["query"].lower() in self._seen else "unseen")
            self.counts.update(groups)
            for name, found in rankings.items():
                top = list(found[places[click["store"], click["query"]]])[:5]
                for group in groups:
                    self.sums[name, group] += 1 / (top.index(click["doc_id"]) + 1) if click["doc_id"] in top else 0

    def _hits(self, searches: Sequence[tuple[str, Json]], size: int) -> list[dict[str, float]]:
        bodies = [self._template.fill(query) | {"size": size, "ext": {"dssm": options}} for query, options in searches]
        found = []
        for start in range(0, len(bodies), 100):
            for answer in multi_search(self._cluster, ALIAS, bodies[start : start + 100]):
                found.append({hit["fields"]["product"][0]: hit["_score"] for hit in answer["hits"]["hits"]})
        return found


def without_each_part(shop: Shop, model: str) -> dict[str, Json]:
    """Deploys copies of the model that each lack one signal. They all read the same clicks."""
    bundle = registry.download(Cluster.connect(shop.url), model, shop.folder / "model")
    contents = {name: (bundle.path / name).read_bytes() for name in FILES}
    manifest = bundle.manifest.model_dump()
    no_neighbours = manifest["expansion"] | {"min_cosine": 1, "familiar_cosine": 1}
    changes = {
        "without the towers": {"rule": manifest["rule"] | {"cosine": 0}, "expansion": no_neighbours},
        **{f"without {name}": {"rule": manifest["rule"] | {name: 0}} for name in ("similar", "popularity", "coverage")},
    }
    variants: dict[str, Json] = {"without contexts": {"context": None}, "without expansion": {"expand": False}}
    for name, change in changes.items():
        copy = Bundle.write(shop.folder / name, contents, manifest | change)
        variants[name] = {"model": shop.run("deploy", copy.path)["model"]}
    return variants


def keep_one_speed(shop: Shop) -> None:
    cluster = Cluster.connect(shop.url)
    saved = store.read_all(cluster)[ALIAS]
    training = saved.deployment.training.model_dump()
    training["calibration"]["speeds"]["priors"] = (1e9, 1e9)
    roll_out(cluster, saved.deployment.but(training=training), saved)


def measure(shop: Shop, options: argparse.Namespace) -> None:
    earlier = list(rows(shop.dataset.folder / "log.tsv.gz"))
    if options.dev:
        cut = time_of(earlier[-1]) - timedelta(_DEV_DAYS)
        earlier, later = [one for one in earlier if time_of(one) < cut], [one for one in earlier if time_of(one) >= cut]
    else:
        later = list(rows(shop.dataset.folder / "later.tsv.gz"))
    search = dict(shop.dataset.template.body) if options.rules else shop.search
    log = shop.folder / "log.tsv"
    write_log(log, earlier)
    shop.build(f"{ALIAS}-1", lambda id: id)
    shop.init(search, log)
    first = shop.run("retrain")
    shop.run("enable", "--expand")
    print(f"Weight {first['trained']['weight']}, with the signals {first['trained']['signals']}.")
    variants: dict[str, Json] = {"dssm-rerank": {}}
    variants |= without_each_part(shop, first["model"]) if options.parts else {}
    if options.one_speed:
        keep_one_speed(shop)

    connection = connect(shop.url)
    replay = Replay(shop, search, earlier)
    outcomes: Counter[str] = Counter()
    step_seconds = 3600 * options.hours or float("inf")
    for _, step in groupby(later, key=lambda click: time_of(click).timestamp() // step_seconds):
        clicks = list(step)
        replay.score(clicks, variants)
        if options.hours:
            with log.open("a", encoding="utf-8", newline="") as file:
                csv.DictWriter(file, COLUMNS, delimiter="\t").writerows(clicks)
            result = connection.retrain(shop.folder / "dssm.toml", full=False)
            outcomes.update({"runs": 1, "promoted": result.promoted, "refused": result.refused})
            outcomes.update({"with clicks left out": bool(result.left_out), "bursts": len(result.bursts)})
            replay.learn(clicks)

    if options.hours:  # The next day's searches would tell more, but these are the ones at hand.
        before = shop.scores(Counter((one["store"], one["query"], one["doc_id"]) for one in later[-3000:]), search)
        shop.run("retrain", "--force", "--refresh")
        after = shop.scores(Counter((one["store"], one["query"], one["doc_id"]) for one in later[-3000:]), search)
        print(f"{dict(outcomes)}. On the last clicks: {before['all']:.4f}, and {after['all']:.4f} after a rebuild.")

    groups = ("all", "seen", "unseen")
    heading("MRR@5", *(f"{group} ({replay.counts[group]:,})" for group in groups))
    for name in dict.fromkeys(name for name, _ in replay.sums):
        row(name, *(f"{replay.sums[name, group] / replay.counts[group]:.4f}" for group in groups))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hours", type=int, default=1, help="Between refreshes.")
    parser.add_argument("--rules", action="store_true", help="The shop's whole search, in place of its text clause.")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--parts", action="store_true", help="Also score the ranking without each of its parts.")
    parser.add_argument("--one-speed", action="store_true", help="Let a query's clicks fade only slowly.")
    parser.add_argument("--url", help="A node with the plugin, in place of a new one.")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode(heap="2g")).url
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure(Shop(url, open_without_judgments(options.folder), folder), options)


if __name__ == "__main__":
    main()
