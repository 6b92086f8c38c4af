"""How the result of `clicks` reads."""

from __future__ import annotations

from itertools import zip_longest

import dssm_reranker as dssm
from dssm_cli.console import listed, say

_MAX_UNUSED = 20


def judged(result: dssm.Judged, *, is_kept: bool = True) -> None:
    for read, following in zip_longest(result.read, result.read[1:]):
        say(f"Read     {read.source}: {listed(read.records)}")
        if following and (following.columns, following.unused) == (read.columns, read.unused):
            continue
        taken = [role if header == role else f"{role} from {header}" for role, header in read.columns.items()]
        say(f"  used   {', '.join(taken)}", f"  unused {_first_of(read.unused)}")
    say(
        f"Found    {result.searches:,} searches, and kept {result.clicks:,} clicks",
        f"Dropped  {listed(result.dropped)}",
        f"Paired   {result.reworded:,} searches with a click on their reformulation",
        f"Bias     {_bias(result)}",
    )
    if result.in_index is not None:
        say(f"Joined   {result.in_index:,} of {result.documents:,} documents to the index")
    for written in result.written if is_kept else ():
        say(f"Wrote    {written.path}: {written.judgments:,} judgments of {written.queries:,} queries")


def _first_of(headers: list[str]) -> str:
    shown = ", ".join(headers[:_MAX_UNUSED]) or "none"
    more = len(headers) - _MAX_UNUSED
    return f"{shown}, and {more:,} more, which --json lists" if more > 0 else shown


def _bias(result: dssm.Judged) -> str:
    if not result.bias.removed:
        return "not removed, as the log has no positions"
    origin = "estimated from the log" if result.bias.estimated else "assumed, as too few results changed position"
    curve = ", ".join(f"{result.bias.propensities[position - 1]:.2f} at {position}" for position in (2, 3, 5, 10))
    return f"{origin}: {curve}"
