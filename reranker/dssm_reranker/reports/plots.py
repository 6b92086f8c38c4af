"""The pages' figures, each as a data URL."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.experiments.definition import METRIC_NAMES

_GAIN, _LOSS, _INK = "#1b6ca8", "#c2571a", "#555555"


def changes(per_query: PerQuery) -> str:
    figure, axes = _figure("queries, from most helped to most hurt", "change in nDCG@10")
    ordered = np.sort(per_query)[::-1]
    picked = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), 1000)).round().astype(int)]
    edges = np.linspace(0, len(ordered), len(picked) + 1)
    axes.stairs(np.maximum(picked, 0), edges, fill=True, color=_GAIN)
    axes.stairs(np.minimum(picked, 0), edges, fill=True, color=_LOSS)
    axes.axhline(0, color=_INK, linewidth=0.8)
    return _url(figure)


def sweep(gains: Mapping[float, Difference], chosen: float) -> str:
    figure, axes = _figure("weight (the ring is the model's own)", "gain in nDCG@10, with 95% interval")
    lows, means, highs = zip(*((gain.low, gain.mean, gain.high) for gain in gains.values()), strict=True)
    axes.fill_between(list(gains), lows, highs, color=_GAIN, alpha=0.15, linewidth=0)
    axes.plot(list(gains), means, ".-", color=_GAIN)
    axes.plot(chosen, gains[chosen].mean, "o", markersize=11, fillstyle="none", color=_INK)
    axes.axhline(0, color=_INK, linewidth=0.8)
    return _url(figure)


def intervals(report: Report) -> str:
    rows = [(f"{arm.name}: {METRIC_NAMES[m]}", change) for arm in report.arms for m, change in arm.changes.items()]
    figure, axes = _figure(f"change against {report.arms[0].name}", "", size=(9, 1 + 0.45 * len(rows)))
    for row, (_, change) in enumerate(rows):
        colour = _GAIN if change.low > 0 else _LOSS if change.high < 0 else _INK
        axes.errorbar(change.mean, row, xerr=change.high - change.mean, fmt="o", capsize=4, color=colour)
    axes.set_yticks(range(len(rows)), [label for label, _ in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(0, color=_INK, linewidth=0.8)
    return _url(figure)


def _figure(across: str, up: str, size: tuple[float, float] = (5, 3.2)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _url(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
