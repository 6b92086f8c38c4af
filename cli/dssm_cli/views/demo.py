"""How the demo's result reads."""

from __future__ import annotations

from pathlib import Path

import dssm_reranker as dssm
from dssm_cli.console import say, table
from dssm_cli.views.experiments import report
from dssm_cli.views.models import warn_of_weight
from dssm_cli.views.relevance import change, metrics, side_by_side

_UNSHOWN = "not on page 1"


def demo(result: dssm.Demo, dataset: str | None, out: Path | None) -> None:
    what = dataset or "A generated shop (its products, queries and labels are all generated)"
    training = result.training
    latency = result.latency
    say(f"{what}: {result.documents:,} documents.")
    if result.clicks:
        say(f"Simulated users made {result.clicks.searches:,} searches and {result.clicks.clicks:,} clicks.")
    source = "their clicks alone" if result.clicks else "the labels"
    say(f"Trained on {source}, for {training.train_queries:,} queries, in {training.seconds:.0f} s.", "")
    warn_of_weight(training)
    if result.clicks:
        say("Later searches, judged by the labels. Most repeat a query of the log, and the rest are unseen.", "")
    _evaluation(result.test)
    say(
        "",
        f"Median search: {latency.bm25_median:.2f} ms with BM25, {latency.reranked_median:.2f} ms reranked "
        f"({latency.reranked_median - latency.bm25_median:+.2f} ms).",
    )
    if result.examples:
        say("", "Unseen queries that gained most:")
    for example in result.examples:
        say("", f'"{example.words}"')
        side_by_side(example)
    say("", "An A/B test on the node, with simulated users:")
    report(result.experiment, None)
    if result.launch:
        _launch(result.launch)
    if out:
        say("", f"The model, the logs and two HTML reports are in {out}.")


def _evaluation(test: dssm.Evaluation) -> None:
    [model] = test.models
    metrics(f"{test.queries:,} queries", {"BM25": test.bm25, **test.baselines, "dssm-rerank": model.metrics})
    say("")
    for name, gain in {"BM25": model.gain, **model.over_baselines}.items():
        say(f"Against {name}: {change(gain)}.")


def _launch(launch: dssm.Launch) -> None:
    say(
        "",
        f'"{launch.title}" launches, and simulated users who search for "{launch.words}" prefer it.',
        "They see what the node serves, and dssm retrain runs after each hour.",
        "",
    )
    rows = [["at launch", "", "", launch.first_rank or _UNSHOWN]]
    for number, hour in enumerate(launch.hours, 1):
        rows.append([f"after hour {number}", hour.searches, hour.clicks, hour.rank or _UNSHOWN])
    table(["", "searches", "clicks on it", "its rank"], rows)
