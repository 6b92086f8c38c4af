"""The pages' figures, each as a data URL."""

import base64
import io
import textwrap
from collections.abc import Mapping
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.experiments.definition import METRIC_NAMES, amount
from dssm_reranker.experiments.sequential import Interval

_GAIN = "#1b6ca8"
_LOSS = "#c2571a"
_NEUTRAL = "#555555"

_LABEL_WIDTH = 18
_MAX_BARS = 1000
"""More would make the page larger, and look no different."""


def changes(per_query: PerQuery) -> str:
    """Draws each query's change in nDCG@10, from the most helped to the most hurt."""
    descending = np.sort(per_query)[::-1]
    queries = len(descending)
    bars = min(queries, _MAX_BARS)
    evenly_spaced = np.linspace(0, queries - 1, bars).round().astype(int)
    heights = descending[evenly_spaced]
    edges = np.linspace(0, queries, bars + 1)

    figure, axes = _figure("queries, from most helped to most hurt", "change in nDCG@10")
    axes.stairs(np.maximum(heights, 0), edges, fill=True, color=_GAIN)
    axes.stairs(np.minimum(heights, 0), edges, fill=True, color=_LOSS)
    axes.axhline(0, color=_NEUTRAL, linewidth=0.8)
    return _data_url(figure)


def sweep(gains: Mapping[float, Difference], chosen: float) -> str:
    """Draws the gain at each weight, with its interval, and rings the `chosen` weight."""
    weights = list(gains)
    means = [gain.mean for gain in gains.values()]
    lows = [gain.low for gain in gains.values()]
    highs = [gain.high for gain in gains.values()]

    figure, axes = _figure("weight (the ring is the model's own)", "gain in nDCG@10, with 95% interval")
    axes.fill_between(weights, lows, highs, color=_GAIN, alpha=0.15, linewidth=0)
    axes.plot(weights, means, ".-", color=_GAIN)
    axes.plot(chosen, gains[chosen].mean, "o", markersize=11, fillstyle="none", color=_NEUTRAL)
    axes.axhline(0, color=_NEUTRAL, linewidth=0.8)
    return _data_url(figure)


def trend(report: Report) -> str:
    """Draws each arm's primary metric, day by day."""
    metric = report.experiment.metric
    figure, axes = _figure("", METRIC_NAMES[metric])
    for arm in report.arms:
        by_day = report.by_day[arm.name]
        colour = _NEUTRAL if arm is report.arms[0] else None
        axes.plot(np.array(list(by_day), "datetime64[D]"), list(by_day.values()), ".-", color=colour, label=arm.label)
    _label_days(axes)
    axes.yaxis.set_major_formatter(lambda value, _: amount(metric, value))
    axes.legend(frameon=False)
    return _data_url(figure)


def by_day(searches: Mapping[date, int]) -> str:
    """Draws each day's searches."""
    figure, axes = _figure("", "searches", size=(5, 2.2))
    axes.bar(np.array(list(searches), "datetime64[D]"), list(searches.values()), color=_GAIN)
    _label_days(axes)
    return _data_url(figure)


def intervals(report: Report) -> str:
    """Draws each arm's change against the control, with a row for each metric."""
    rows = {}
    for arm in report.arms:
        for metric, change in arm.relative.items():
            of_arm = f"{arm.label}: " if len(report.arms) > 2 else ""
            rows[textwrap.fill(of_arm + METRIC_NAMES[metric], _LABEL_WIDTH)] = change

    figure, axes = _figure(f"change against {report.arms[0].label}", "", size=(5, max(3.2, 0.5 * len(rows))))
    for row, change in enumerate(rows.values()):
        axes.errorbar(change.mean, row, xerr=change.high - change.mean, fmt="o", capsize=4, color=_colour(change))
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)  # Reversed, so that the first row is at the top.
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params("x", nbins=5)
    axes.axvline(0, color=_NEUTRAL, linewidth=0.8)
    return _data_url(figure)


def _label_days(axes: Axes) -> None:
    days = AutoDateLocator(minticks=2, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=days, major_formatter=ConciseDateFormatter(days))  # type: ignore[no-untyped-call]


def _colour(change: Interval) -> str:
    if change.low > 0:
        return _GAIN
    if change.high < 0:
        return _LOSS
    return _NEUTRAL


def _figure(x_label: str, y_label: str, size: tuple[float, float] = (5, 3.2)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
