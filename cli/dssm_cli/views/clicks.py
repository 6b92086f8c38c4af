"""How the results of click_commands.py read."""

import shlex
from collections.abc import Mapping

from dssm_cli.console import say, table
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.experiments.definition import METRIC_NAMES, Metric
from dssm_reranker.experiments.sample_size import Plan
from dssm_reranker.operations.experimenting import Started


def judged(result: Judged) -> None:
    for read in result.read:
        say(f"Read     {read.source}: {_listed(read.records)}")
    origin = "estimated from the log" if result.bias.estimated else "1/position, as too few results changed position"
    curve = ", ".join(f"{result.bias.propensities[position - 1]:.2f} at {position}" for position in (2, 3, 5, 10))
    say(
        f"Found    {result.searches:,} searches, and kept {result.clicks:,} clicks",
        f"Dropped  {_listed(result.dropped)}",
        f"Paired   {result.reworded:,} searches with a click on their rewording",
        f"Bias     {origin}: {curve}",
    )
    if result.in_index is not None:
        say(f"Joined   {result.in_index:,} of {result.documents:,} documents to the index")
    for written in result.written:
        say(f"Wrote    {written.path}: {written.judgments:,} judgments of {written.queries:,} queries")


def started(result: Started, index: str) -> None:
    experiment, total = result.experiment, sum(arm.share for arm in result.experiment.arms)
    kind = "Interleaving" if experiment.interleaved else "Experiment"
    say(f"{kind} {experiment.name} is running. Its primary metric is {METRIC_NAMES[experiment.metric]}.", "")
    rows = ([a.name, a.model or "BM25", result.pipelines[a.name], f"{a.share / total:.0%}"] for a in experiment.arms)
    table(["arm", "ranked by", "search pipeline", "share"], rows, text_columns=3)
    teams = ", and each hit's fields.dssm_arm as its team" if experiment.interleaved else ""
    say(
        "",
        f'Send "ext": {{"dssm": {{"client_id": ...}}}} with each search, and log the response\'s ext.dssm.arm{teams}.',
        f"With the UBI plugin, ext.ubi.client_id is enough. A search with no id gets {experiment.arms[0].name}.",
        f"Next: dssm ab report LOG --index {shlex.quote(index)}",
    )


def report(result: Report, index: str | None) -> None:
    experiment = result.experiment
    say(f"{result.verdict.capitalize()}: {result.reason}", "")
    rows = []
    for metric in result.metrics:
        label = METRIC_NAMES[metric] + (" (primary)" if metric == experiment.metric else "")
        for arm in result.arms:
            mean, change = arm.means[metric], arm.changes.get(metric)
            changed = [f"{change.mean:+.4f}", f"{change.low:+.4f} to {change.high:+.4f}"] if change else []
            rows.append([label, arm.name, f"{arm.clients:,}", "" if mean is None else f"{mean:.4f}", *changed])
            label = ""
    table([experiment.name, "arm", "clients", "mean", "change", "interval"], rows, text_columns=2)
    say("")
    if not experiment.interleaved and not result.sample_ratio_mismatch:
        say("The arms' sizes fit their shares.")
    if any(result.left_out.values()):
        say(f"Searches left out: {_listed(result.left_out)}.")
    if index and result.verdict != "keep going":
        where = f"--index {shlex.quote(index)}"
        steps = [] if experiment.stopped else [f"dssm ab stop {where}"]
        for won in (arm for arm in experiment.arms if arm.name == result.winner):
            steps.append(f"dssm enable {where} --model {won.model}" if won.model else f"dssm disable {where}")
        if steps:
            say(f"Next: {' && '.join(steps)}")


def plan(result: Plan, metric: Metric, assumed: bool) -> None:
    days = f"about {result.days:,} days" if result.days else "add --clients-per-day for the days"
    say(
        f"To find {METRIC_NAMES[metric]} rising {100 * result.effect:g}%, from {result.baseline:.4f} to "
        f"{result.baseline * (1 + result.effect):.4f}, with a chance of {result.power:.0%}:",
        f"{result.clients:,} clients over all arms; {days}. Run whole weeks, since weekdays differ.",
    )
    if assumed:
        say("This takes each client to search once. With a log in place of --baseline, it is likely to be fewer.")
    say(f"Next: dssm ab start --index INDEX --metric {metric} --clients {result.clients}")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "none"
