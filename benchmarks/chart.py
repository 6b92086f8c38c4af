"""Draws docs/relevance-and-cost.svg from the tables of docs/benchmarks.md, so that the two can't disagree.

python benchmarks/chart.py
"""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from dssm_encoder.training.recipes import RECIPES

DOCS = Path(__file__).parents[1] / "docs"
_OURS, _THEIRS = "#1b6ca8", "#555555"
_LABELS = {"dssm": (-32, 4), "cdssm": (-32, -38), "cross-encoder": (-80, 4)}
"""Where a name stands, in points from its dot."""


def table(header: str) -> dict[str, str]:
    """The first and last cells of each row, of the table whose first column has this header."""
    rows = next(part for part in (DOCS / "benchmarks.md").read_text().split("\n\n") if part.startswith(f"| {header} |"))
    cells = [[cell.strip(" `") for cell in row.strip("|").split("|")] for row in rows.splitlines()[2:]]
    return {row[0]: row[-1] for row in cells}


def numbers(cell: str) -> list[float]:
    return [float(number.replace(",", "")) for number in re.findall(r"-?[\d,.]+", cell)]


def main() -> None:
    gains, added = table("msrd"), table("reranker")
    bm25 = numbers(gains["BM25"])[0]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="milliseconds added to a search", ylabel="nDCG@10 on MSRD, mixed with BM25")
    axes.set_xscale("symlog", linthresh=0.1)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.axhline(bm25 / 100, color=_THEIRS, linewidth=0.6, linestyle=":")
    points = {"BM25": (0.0, 0.0, 0.0)} | {name: (numbers(ms)[0], *numbers(gains[name])) for name, ms in added.items()}
    for name, (milliseconds, gain, margin) in points.items():
        at, colour = (milliseconds, (bm25 + gain) / 100), _OURS if name in RECIPES else _THEIRS
        axes.errorbar(*at, yerr=margin / 100, fmt="o", color=colour, elinewidth=0.8)
        axes.annotate(name, at, _LABELS.get(name, (8, 4)), textcoords="offset points", color=colour)
    axes.set_title("Our towers in blue. Bars are 95% intervals of the gain.", fontsize=9, loc="right", color=_THEIRS)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dssm"}):
        figure.savefig(DOCS / "relevance-and-cost.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
