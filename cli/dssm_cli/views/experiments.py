"""How the results of the commands under `ab` read."""

from __future__ import annotations

import shlex

import dssm_reranker as dssm
from dssm_cli.console import listed, say, table


def started(result: dssm.Started, index: str) -> None:
    experiment = result.experiment
    total = sum(arm.share for arm in experiment.arms)
    kind = "Interleaving" if experiment.interleaved else "Holdout" if experiment.holdout else "Experiment"
    say(f"{kind} {experiment.name} is running. Its primary metric is {dssm.METRIC_NAMES[experiment.metric]}.", "")
    rows = []
    for arm in experiment.arms:
        ranker = "whichever model serves" if arm.model and experiment.holdout else arm.model or "BM25"
        rows.append([arm.name, ranker, f"{arm.share / total:.0%}"])
    table(["arm", "ranked by", "share"], rows, text_columns=2)
    teams = ", and each hit's fields.dssm_arm as its team" if experiment.interleaved else ""
    say(
        "",
        f'Send "ext": {{"dssm": {{"client_id": ...}}}} with each search, and log the response\'s ext.dssm.arm{teams}.',
        f"With the UBI plugin, ext.ubi.client_id is enough. A search with no id gets {experiment.arms[0].name}.",
        'To pick the arm yourself, send "arm" in place of "client_id".',
        f"Next: dssm ab report LOG --index {shlex.quote(index)}",
    )


def report(result: dssm.Report, index: str | None) -> None:
    experiment = result.experiment
    say(f"{result.headline}: {result.reason}", "")
    rows = []
    for metric in result.metrics:
        label = dssm.METRIC_NAMES[metric] + (" (primary)" if metric == experiment.metric else "")
        for arm in result.arms:
            mean = arm.means[metric]
            change = arm.relative.get(metric)
            changed = [f"{change.mean:+.1%}", f"{change.low:+.1%} to {change.high:+.1%}"] if change else []
            rows.append(
                [label, arm.label, f"{arm.clients:,}", "" if mean is None else dssm.amount(metric, mean), *changed]
            )
            label = ""
    table([experiment.name, "arm", "clients", "mean", "change", "interval"], rows, text_columns=2)
    say("")
    if not experiment.interleaved and not result.sample_ratio_mismatch:
        say("The arms' sizes fit their shares.")
    if any(result.left_out.values()):
        say(f"Searches left out: {listed(result.left_out)}.")
    if index and result.verdict != "keep going" and not experiment.holdout:
        where = f"--index {shlex.quote(index)}"
        steps = [] if experiment.stopped else [f"dssm ab stop {where}"]
        for won in (arm for arm in experiment.arms if arm.name == result.winner):
            steps.append(f"dssm enable {where} --model {won.model}" if won.model else f"dssm disable {where}")
        if steps:
            say(f"Next: {' && '.join(steps)}")


def plan(result: dssm.SampleSize, metric: dssm.Metric, assumed: bool) -> None:
    days = f"about {result.days:,} days" if result.days else "add --clients-per-day for the days"
    say(
        f"To find {dssm.METRIC_NAMES[metric]} rising {100 * result.effect:g}%, from {result.baseline:.4f} to "
        f"{result.baseline * (1 + result.effect):.4f}, with a chance of {result.power:.0%}:",
        f"{result.clients:,} clients over all arms; {days}. Run whole weeks, since weekdays differ.",
    )
    if assumed:
        say("This takes each client to search once. With a log in place of --baseline, it is likely to be fewer.")
    say(f"Next: dssm ab start --index INDEX --metric {metric} --clients {result.clients}")
