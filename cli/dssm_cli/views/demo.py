"""How the demo's result reads."""

from __future__ import annotations

from pathlib import Path

import dssm_reranker as dssm
from dssm_cli.console import say
from dssm_cli.views.experiments import report
from dssm_cli.views.models import warn_of_weight
from dssm_cli.views.relevance import evaluation, side_by_side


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
    report(result.experiment, None)
    if out:
        say(f"The model, the logs and two HTML reports are in {out}.")
