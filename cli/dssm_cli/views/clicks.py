"""How the result of `clicks` reads."""

from __future__ import annotations

from itertools import groupby

import dssm_reranker as dssm
from dssm_cli.console import listed, say

_MAX_UNUSED = 20
_MAX_FILES = 10


def judged(result: dssm.Judged, *, is_kept: bool = True) -> None:
    for _, group in groupby(result.read, lambda read: (read.columns, read.unused)):
        alike = list(group)
        for read in alike[:_MAX_FILES]:
            say(f"Read     {read.source}: {listed(read.records)}")
        if len(alike) > _MAX_FILES:
            say(f"         and {len(alike) - _MAX_FILES:,} more like those, which --json lists")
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
