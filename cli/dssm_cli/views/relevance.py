"""How the results of `eval`, `search` and `why` read."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from itertools import zip_longest

import dssm_reranker as dssm
from dssm_cli.console import one_line, say, table

_JUDGED = "judged@10"
SHOWN_ONLY = "This scores only the order of results that users were shown. An A/B test measures the rest: dssm ab start"


def evaluation(result: dssm.Evaluation) -> None:
    rows = {"BM25": result.bm25 | {_JUDGED: result.bm25_judged}, **result.baselines}
    rows |= {model.model: model.metrics | {_JUDGED: model.judged} for model in result.models}
    metrics(f"{result.queries:,} queries{', by frequency' if result.weighted else ''}", rows)
    for model in result.models:
        _model(model, result)
    if result.shown_only:
        say("", SHOWN_ONLY)
    if not result.models:
        say("", "No model is deployed, so there is only BM25 to score.")


def _model(model: dssm.ModelResult, result: dssm.Evaluation) -> None:
    gain = model.gain
    than = "from" if "different" in model.verdict else "than"
    chance = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.3f}"
    say("", f"{model.model} ({model.name}) is {model.verdict} {than} BM25: {change(gain)}, {chance}.")
    say(f"  {gain.wins:,} queries are better, and {gain.losses:,} worse.")
    # A segment that holds every query would only repeat the gain above.
    segments({name: part for name, part in model.segments.items() if part.queries < result.queries})
    for name, over in model.over_baselines.items():
        say(f"  Against {name}: {change(over)}.")
    if model.expansion_gain:
        expansion = "Of that, expansion adds" if model.expands else "dssm enable --expand would add"
        say(f"  {expansion}: {change(model.expansion_gain)}.")
    empty = result.bm25_no_hits
    if empty.queries:
        now = f" With expansion, {model.no_hits.share:.1%} do." if model.expands else ""
        say(f"  {empty.queries:,} queries, {empty.share:.1%} of searches, find nothing by BM25.{now}")
    if model.judged < result.bm25_judged - 0.05 and not result.shown_only:
        say("  It shows more unjudged hits than BM25. They count as not relevant, so it may be better than this.")
    if model.wrong and result.weighted:
        say("")
        rows = [
            [one.query[:60], one.first or "none", one.best, one.rank_of_best or "not found", f"{one.frequency:,.0f}"]
            for one in model.wrong
        ]
        table(
            ["busiest queries still wrong", "first hit", "best document", "its rank", "searches"], rows, text_columns=3
        )


def why(result: dssm.Why) -> None:
    def place(where: dssm.Place | None) -> str:
        if where is None:
            return f"not in the first {result.depth:,} hits"
        collapsed = f", collapsed into [{where.shown_as}]" if where.shown_as else ""
        return f"rank {where.rank:,}, score {where.score:.4g}{collapsed}"

    say(
        f"{' '.join(result.title.split())[:80]} [{result.id}], for {result.words!r}",
        f"  BM25      {'not found, and added by expansion' if result.added else place(result.before)}",
        f"  reranked  {place(result.after)}",
        "",
    )
    if result.override in ("first", "last"):
        say(f"An override puts it {result.override} for this query, wherever your filters let it through.")
        return
    if result.override:
        size = "largest" if result.override == "pinned" else "smallest"
        say(f"It is {result.override}, so it gets the {size} factor.")
        return
    verb = "multiplies" if result.reranked else "doesn't rerank it. If it did, it would multiply"
    say(f"Model {result.model}, at weight {result.weight:g}, {verb} its text score by each of these factors.", "")
    headers = ["signal", "value", "coefficient", "factor"]
    rows = [[part.signal, f"{part.value:.4g}", f"{part.coefficient:g}", f"{part.factor:.4g}"] for part in result.parts]
    if result.first not in (None, result.id):
        headers.append(f"factor of the first hit [{result.first}]")
        rows = [[*row, f"{part.first_factor:.4g}"] for row, part in zip(rows, result.parts, strict=True)]
    table(headers, rows)


def run_scores(result: dssm.RunScores) -> None:
    metrics(f"{result.queries:,} queries", {"the run": result.metrics | {_JUDGED: result.judged}})


def side_by_side(result: dssm.SideBySide, where: str | None = None) -> None:
    ranks = {hit.id: rank for rank, hit in enumerate(result.bm25, 1)}
    if not result.bm25 and not result.reranked:
        say(f"Nothing matches {result.words!r}.")
        return
    rows = []
    for rank, (before, after) in enumerate(zip_longest(result.bm25, result.reranked), 1):
        rows.append([rank, *_hit(before), *_hit(after), ranks.get(after.id, "-") if after else ""])
    table(["", "BM25", "score", f"reranked by {result.name}", "score", "was"], rows, text_columns=5)
    if where and not result.is_serving:
        say("", f"Your users' searches don't get {result.name} now.")
    if result.reranked and where:
        example = shlex.join([result.words, result.reranked[0].id])
        say("", f"An id is in brackets. To see what made a score: dssm why {example} {where}")


def metrics(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    columns = list(next(iter(rows.values())))
    cells = [
        [name, *(f"{row[column]:.4f}" if column in row else "" for column in columns)] for name, row in rows.items()
    ]
    table([title, *columns], cells)


def segments(by_name: Mapping[str, dssm.Segment], *, of_clicks: bool = False) -> None:
    for name, segment in by_name.items():
        which = f"queries for {name} documents" if name in ("known", "new") else f"{name} queries"
        if of_clicks:
            which = f"clicks on {name} documents" if name in ("known", "new") else f"clicks for {name} queries"
        say(f"  {segment.queries:,} {which}: {change(segment.gain)}.")


def change(gain: dssm.Difference) -> str:
    return f"{dssm.PRIMARY} {gain.mean:+.4f} (95% interval {gain.low:+.4f} to {gain.high:+.4f})"


def _hit(hit: dssm.Result | None) -> tuple[str, str]:
    return (f"{one_line(hit.title)} [{hit.id}]", f"{hit.score:.4g}") if hit else ("", "")
