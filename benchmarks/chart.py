"""Draws docs/relevance-and-cost.svg from the peers' table in docs/benchmarks.md, so that the two can't disagree.

python benchmarks/chart.py
"""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
_OURS, _THEIRS = "#1b6ca8", "#555555"
_LEFT_OF_ITS_DOT = {"cross-encoder"}


def peers() -> list[dict[str, str]]:
    """Each row's cells, by their headers."""
    table = next(part for part in (DOCS / "benchmarks.md").read_text().split("\n\n") if part.startswith("| peer |"))
    headers, _, *rows = ([cell.strip() for cell in row.strip("|").split("|")] for row in table.splitlines())
    return [dict(zip(headers, row, strict=True)) for row in rows]


def numbers(cell: str) -> list[float]:
    return [float(number.replace(",", "")) for number in re.findall(r"-?[\d,.]+", cell)]


def main() -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="milliseconds added to a search", ylabel="gain in nDCG@10 over BM25, on MSRD")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.axhline(0, color=_THEIRS, linewidth=0.6, linestyle=":")
    for peer in peers():
        name = peer["peer"]
        gain, margin = (number / 100 for number in numbers(peer["msrd"]))
        at = numbers(peer["added time"])[0], gain
        colour = _OURS if name == "dssm-rerank" else _THEIRS
        learnt = peer["learnt from the labels"].startswith("Yes")
        axes.errorbar(*at, yerr=margin, fmt="o", color=colour, mfc=colour if learnt else "white", elinewidth=0.8)
        offset, side = (-8, "right") if name in _LEFT_OF_ITS_DOT else (8, "left")
        axes.annotate(name, at, (offset, 4), textcoords="offset points", ha=side, color=colour)
    legend = "Filled dots learnt from MSRD's judgments. Bars are 95% intervals."
    axes.set_title(legend, fontsize=9, loc="right", color=_THEIRS)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dssm"}):
        figure.savefig(DOCS / "relevance-and-cost.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
