"""How the results of relevance_commands.py, and of the demo, read."""

import shlex
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from dssm_cli import click_views
from dssm_cli.console import say, table, warn
from dssm_reranker.relevance.difference import Difference
from dssm_reranker.relevance.evaluation import Evaluation
from dssm_reranker.relevance.metrics import PRIMARY
from dssm_reranker.search.side_by_side import Result, SideBySide
from dssm_reranker.workflows.demo import Demo
from dssm_reranker.workflows.evaluate import RunScores
from dssm_reranker.workflows.train import Trained

_JUDGED = "judged@10"
_SHOWN_ONLY = (
    "This scores only the order of results that users were shown. An A/B test measures the rest: dssm ab start"
)


def warn_of_no_gain(result: Trained) -> None:
    if result.weight == 0:
        warn(
            f"The model shows no sure gain on {result.dev_queries:,} dev queries: at best, {_change(result.gain)}. "
            "So its weight is 0, and it ranks exactly as BM25 does. More judgments, or other fields, may help."
        )


def trained(result: Trained, index: str) -> None:
    say(
        f"Trained model {result.model} ({result.architecture}) on {result.train_queries:,} queries in "
        f"{result.seconds:.0f} s on {result.device.upper()}. Dev chose epoch {result.best_epoch} and weight "
        f"{result.weight:g}.",
        "",
    )
    _metrics(f"{result.dev_queries:,} dev queries", {"BM25": result.dev["bm25"], "reranked": result.dev["reranked"]})
    if result.shown_only:
        say("", _SHOWN_ONLY)
    say("", f"Next: dssm deploy {shlex.quote(result.path)} --index {shlex.quote(index)}")


def evaluation(result: Evaluation) -> None:
    rows = {"BM25": result.bm25 | {_JUDGED: result.bm25_judged}}
    _metrics(f"{result.queries:,} queries", rows | {m.model: m.metrics | {_JUDGED: m.judged} for m in result.models})
    for model in result.models:
        gain, than = model.gain, "from" if "different" in model.verdict else "than"
        chance = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.3f}"
        say("", f"{model.model} is {model.verdict} {than} BM25: {_change(gain)}, {chance}.")
        say(f"  {gain.wins:,} queries are better, and {gain.losses:,} worse.")
        for name, segment in model.segments.items():
            say(f"  {segment.queries:,} {name} queries: {_change(segment.gain)}.")
        if model.judged < result.bm25_judged - 0.05 and not result.shown_only:
            say("  It shows more unjudged hits than BM25. They count as not relevant, so it may be better than this.")
    if result.shown_only:
        say("", _SHOWN_ONLY)
    if not result.models:
        say("", "No model is deployed, so there is only BM25 to score.")


def run_scores(result: RunScores) -> None:
    _metrics(f"{result.queries:,} queries", {"the run": result.metrics | {_JUDGED: result.judged}})


def side_by_side(result: SideBySide) -> None:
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


def demo(result: Demo, dataset: str | None, out: Path | None) -> None:
    what = dataset or "A generated shop (its products, queries and labels are all generated)"
    training, latency = result.training, result.latency
    say(f"{what}: {result.documents:,} documents.")
    if result.clicks:
        say(f"Simulated users made {result.clicks.searches:,} searches and {result.clicks.clicks:,} clicks.")
    source = "their clicks alone" if result.clicks else "the labels"
    say(f"Trained on {source}, for {training.train_queries:,} queries, in {training.seconds:.0f} s.", "")
    warn_of_no_gain(training)
    evaluation(result.test)
    say(
        "",
        f"Median search: {latency.bm25_median:.2f} ms with BM25, {latency.reranked_median:.2f} ms reranked "
        f"({latency.reranked_median - latency.bm25_median:+.2f} ms).",
    )
    if result.examples:
        say("", "Test queries that gained most:")
    for example in result.examples:
        say("", f'"{example.words}"')
        side_by_side(example)
    say("", "An A/B test on the node, with simulated users:")
    click_views.report(result.experiment, None)
    if out:
        say(f"The model, the logs and two HTML reports are in {out}.")


def _metrics(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    columns = list(next(iter(rows.values())))
    table([title, *columns], ([name, *(f"{row[column]:.4f}" for column in columns)] for name, row in rows.items()))


def _change(gain: Difference) -> str:
    return f"{PRIMARY} {gain.mean:+.4f} (95% interval {gain.low:+.4f} to {gain.high:+.4f})"


def _hit(hit: Result | None) -> str:
    return f"{' '.join(hit.title.split())[:48]} [{hit.id}]" if hit else ""
