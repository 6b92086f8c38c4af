"""How the results of `eval` and `search` read."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest

import dssm_reranker as dssm
from dssm_cli.console import say, table

_JUDGED = "judged@10"
SHOWN_ONLY = "This scores only the order of results that users were shown. An A/B test measures the rest: dssm ab start"


def evaluation(result: dssm.Evaluation) -> None:
    rows = {"BM25": result.bm25 | {_JUDGED: result.bm25_judged}}
    metrics(f"{result.queries:,} queries", rows | {m.model: m.metrics | {_JUDGED: m.judged} for m in result.models})
    for model in result.models:
        gain = model.gain
        than = "from" if "different" in model.verdict else "than"
        chance = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.3f}"
        say("", f"{model.model} is {model.verdict} {than} BM25: {change(gain)}, {chance}.")
        say(f"  {gain.wins:,} queries are better, and {gain.losses:,} worse.")
        # A segment that holds every query would only repeat the gain above.
        segments({name: part for name, part in model.segments.items() if part.queries < result.queries})
        if model.judged < result.bm25_judged - 0.05 and not result.shown_only:
            say("  It shows more unjudged hits than BM25. They count as not relevant, so it may be better than this.")
    if result.shown_only:
        say("", SHOWN_ONLY)
    if not result.models:
        say("", "No model is deployed, so there is only BM25 to score.")


def run_scores(result: dssm.RunScores) -> None:
    metrics(f"{result.queries:,} queries", {"the run": result.metrics | {_JUDGED: result.judged}})


def side_by_side(result: dssm.SideBySide) -> None:
    ranks = {hit.id: rank for rank, hit in enumerate(result.bm25, 1)}
    if not result.bm25:
        say(f"Nothing matches {result.words!r}.")
        return
    table(
        ["", "BM25", f"reranked by {result.model}", "was"],
        (
            [rank, _hit(before), _hit(after), ranks.get(after.id, f">{len(ranks)}") if after else ""]
            for rank, (before, after) in enumerate(zip_longest(result.bm25, result.reranked), 1)
        ),
        text_columns=3,
    )


def metrics(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    columns = list(next(iter(rows.values())))
    table([title, *columns], ([name, *(f"{row[column]:.4f}" for column in columns)] for name, row in rows.items()))


def segments(by_name: Mapping[str, dssm.Segment]) -> None:
    for name, segment in by_name.items():
        which = f"queries for {name} documents" if name in ("known", "new") else f"{name} queries"
        say(f"  {segment.queries:,} {which}: {change(segment.gain)}.")


def change(gain: dssm.Difference) -> str:
    return f"{dssm.PRIMARY} {gain.mean:+.4f} (95% interval {gain.low:+.4f} to {gain.high:+.4f})"


def _hit(hit: dssm.Result | None) -> str:
    return f"{' '.join(hit.title.split())[:48]} [{hit.id}]" if hit else ""
