"""Searches through the plugin, against those of a twin index that has nothing of ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costs.bench import Bench, heading, row
from costs.timing import Searches, interleaved, saturated
from dssm_encoder import SILENT
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.query.template import QueryTemplate

_WARM_UP = 30_000
"""Searches of each side before the JIT has settled. They run on the smallest index."""
_STOCK_WINDOW = {"rescore": {"window_size": 100, "query": {"rescore_query": {"match_none": {}}}}}
"""The engine collects 100 hits, and does nothing with them."""


def at_each_size(bench: Bench) -> None:
    pairs = {size: _pair(bench, size) for size in bench.sizes}
    warm_up(bench)
    heading("documents", "BM25: median, p99", "median", "p99", "searches a second", "our own work", "an idle rescorer")
    for size, sides in pairs.items():
        plain = sides["BM25"]
        idle = Searches(plain.port, plain.index, plain.template, _STOCK_WINDOW)
        prime(bench, sides)  # Outside the counters, which with the cores saturated would include waits for one.
        before = nodes.activity(nodes.node_stats(bench.cluster))
        times = timed(bench, sides)
        after = nodes.activity(nodes.node_stats(bench.cluster))
        reranked = after.reranked - before.reranked
        if reranked < len(bench.queries[1]) or after.missing_vectors > before.missing_vectors:
            raise SystemExit("Some searches were not reranked in full.")
        own = (after.query_seconds + after.rescore_seconds - before.query_seconds - before.rescore_seconds) / reranked
        rates, stock = saturated(sides, bench.queries[1]), timed(bench, {"BM25": plain, "idle": idle})
        row(
            f"{size or len(bench.originals):,}",
            "{:.2f}, {:.2f} ms".format(*np.percentile(times["BM25"], [50, 99])),
            *ratios(times["reranked"], times["BM25"]),
            f"{rates['reranked'] / rates['BM25']:.2f} of {rates['BM25']:,.0f}",
            f"{1e6 * own:.0f} µs",
            ", ".join(ratios(stock["idle"], stock["BM25"])),
        )


def with_options(bench: Bench) -> None:
    options: dict[str, dict[str, object]] = {f"window {n:,}": {"window": n} for n in (10, 30, 100, 300, 1000)}
    options |= {"every match": {"every_match": True}, "switched off": {"enabled": False}}
    _compare_options(bench, options)


def with_expansion(bench: Bench) -> None:
    _compare_options(bench, {"reranked": {}, "expanded": {"expand": True}, "switched off": {"enabled": False}})


def with_shapes(bench: Bench) -> None:
    """Each search is compared with the same one, of the twin."""
    plain, ours = _pair(bench, bench.main_size).values()
    nodes.wait_until_warm(bench.cluster, SILENT)
    warm_up(bench)
    query = ours.template.body["query"]
    facet = f"{bench.dataset.fields[0]}.keyword"
    demotion = {"filter": {"range": {"_seq_no": {"lt": bench.main_size // 4}}}, "weight": 0.5}
    shapes: dict[str, dict[str, object]] = {
        "a tie-break": {"sort": ["_score", facet]},
        "collapse": {"collapse": {"field": facet}},
        "a demotion": {"query": {"function_score": {"query": query, "functions": [demotion]}}},
    }
    heading("search", "BM25's median", "median", "p99")
    for name, shape in shapes.items():
        template = QueryTemplate({**ours.template.body, **shape})
        sides = {side.index: Searches(side.port, side.index, template) for side in (plain, ours)}
        prime(bench, sides)
        before, after = timed(bench, sides).values()
        row(name, f"{np.median(before):.2f} ms", *ratios(after, before))


def _compare_options(bench: Bench, options: Mapping[str, Mapping[str, object]]) -> None:
    sides = _pair(bench, bench.main_size)
    nodes.wait_until_warm(bench.cluster, SILENT)
    ours = sides.pop("reranked")
    sides |= {name: Searches(ours.port, ours.index, ours.template, {"ext": {"dssm": o}}) for name, o in options.items()}
    warm_up(bench)
    _compare(bench, "option", sides)


def with_each_tower(bench: Bench) -> None:
    indexes = {"BM25": bench.index(0, None)} | {name: bench.index(0, name) for name in ("bag", "dssm", "cdssm", "lstm")}
    sides = {name: Searches(bench.node.port, index, bench.dataset.template) for name, index in indexes.items()}
    warm_up(bench)
    saturated(sides, bench.queries[0])
    _compare(bench, "reranker", sides)


def ratios(times: NDArray[Any], baseline: NDArray[Any]) -> list[str]:
    """Of the medians, and of the 99th percentiles."""
    return [f"{np.percentile(times, q) / np.percentile(baseline, q):.2f}" for q in (50, 99)]


def _compare(bench: Bench, what: str, sides: Mapping[str, Searches]) -> None:
    """Two at a time: among many that rerank, BM25 would be the one whose code is out of the CPU's cache."""
    heading(what, "median", "p99", "added to the median")
    for name in list(sides)[1:]:
        prime(bench, pair := {one: sides[one] for one in ("BM25", name)})
        plain, ours = timed(bench, pair).values()
        row(name, *ratios(ours, plain), f"{np.median(ours) - np.median(plain):.2f} ms")


def _pair(bench: Bench, size: int) -> dict[str, Searches]:
    indexes = {"BM25": bench.index(size, None), "reranked": bench.index(size, "bag")}
    return {name: Searches(bench.node.port, index, bench.dataset.template) for name, index in indexes.items()}


def warm_up(bench: Bench) -> None:
    while nodes.activity(nodes.node_stats(bench.cluster)).reranked < _WARM_UP:
        saturated(_pair(bench, 0), bench.queries[0])


def prime(bench: Bench, sides: Mapping[str, Searches]) -> None:
    warming, measured = bench.queries
    saturated(sides, warming[: len(measured) // 2])


def timed(bench: Bench, sides: Mapping[str, Searches]) -> dict[str, NDArray[Any]]:
    return interleaved({name: side.one_by_one() for name, side in sides.items()}, bench.queries[1])
