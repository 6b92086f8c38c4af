"""Searches through the plugin, against those of a twin index that has no deployment."""

from collections.abc import Mapping
from dataclasses import replace

from costs.bench import Bench, heading, row
from costs.timing import Searches, saturated
from costs.twins import Sides, twins
from dssm_encoder import SILENT
from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_encoder.training.recipes import RECIPES
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Json
from harness import SWITCHED_OFF

_WARM_UP = 30_000
"""Searches of each side before the JIT has settled. They run on the smallest index."""
_STOCK_WINDOW: Json = {"rescore": {"window_size": DEFAULT_WINDOW, "query": {"rescore_query": {"match_none": {}}}}}
"""The engine collects the default window of hits, and does nothing with them."""


def at_each_size(bench: Bench) -> None:
    searches: dict[str, Sides] = {
        "switched off": _with_options(enabled=False),
        "reranked": _with_options(),
        "window 30": _with_options(window=30),
        "an idle rescorer": lambda plain, ours: (plain, replace(ours, more=_STOCK_WINDOW | SWITCHED_OFF)),
    }
    warm_up(bench)
    heading("documents", "search", "BM25's median", "median", "p99", "searches a second")
    for size in bench.sizes:
        with twins(bench, size) as pair:
            before = nodes.activity(nodes.node_stats(bench.cluster))
            for name, sides in searches.items():
                row(f"{size or len(bench.originals):,}", name, *pair.compare(sides, with_throughput=True))
            after = nodes.activity(nodes.node_stats(bench.cluster))
        had_vectors = (after.missing_vectors, after.cache.hits) == (before.missing_vectors, before.cache.hits)
        if after.reranked - before.reranked < len(bench.queries[1]) or not had_vectors:
            raise SystemExit("Some searches were not reranked in full, from stored vectors.")


def with_options(bench: Bench) -> None:
    windows = {f"window {window:,}": _with_options(window=window) for window in (300, 1000)}
    _compare(bench, windows | {"every match": _with_options(every_match=True)}, bench.main_size)


def with_each_tower(bench: Bench) -> None:
    warm_up(bench)
    heading("tower", "BM25's median", "median", "p99")
    for architecture in RECIPES:
        with twins(bench, 0, architecture) as pair:
            row(architecture, *pair.compare(_with_options()))


def _with_options(**options: object) -> Sides:
    return lambda plain, ours: (plain, replace(ours, more={"ext": {"dssm": options}} if options else {}))


def _compare(bench: Bench, searches: Mapping[str, Sides], size: int) -> None:
    warm_up(bench)
    heading(f"{size or len(bench.originals):,} documents", "BM25's median", "median", "p99")
    with twins(bench, size) as pair:
        nodes.wait_until_warm(bench.cluster, SILENT)
        for name, sides in searches.items():
            row(name, *pair.compare(sides))


def warm_up(bench: Bench) -> None:
    search = Searches(bench.node.port, bench.index(0, "bag"), bench.dataset.template)
    sides = {"reranked": search, "switched off": replace(search, more=SWITCHED_OFF)}
    while nodes.activity(nodes.node_stats(bench.cluster)).reranked < _WARM_UP:
        saturated(sides, bench.queries[0][:5000])
