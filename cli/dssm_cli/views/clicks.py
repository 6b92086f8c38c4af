"""How the result of `clicks` reads."""

from __future__ import annotations

import dssm_reranker as dssm
from dssm_cli.console import listed, say


def judged(result: dssm.Judged) -> None:
    for read in result.read:
        say(f"Read     {read.source}: {listed(read.records)}")
    origin = "estimated from the log" if result.bias.estimated else "assumed, as too few results changed position"
    curve = ", ".join(f"{result.bias.propensities[position - 1]:.2f} at {position}" for position in (2, 3, 5, 10))
    say(
        f"Found    {result.searches:,} searches, and kept {result.clicks:,} clicks",
        f"Dropped  {listed(result.dropped)}",
        f"Paired   {result.reworded:,} searches with a click on their reformulation",
        f"Bias     {origin}: {curve}",
    )
    if result.in_index is not None:
        say(f"Joined   {result.in_index:,} of {result.documents:,} documents to the index")
    for written in result.written:
        say(f"Wrote    {written.path}: {written.judgments:,} judgments of {written.queries:,} queries")
