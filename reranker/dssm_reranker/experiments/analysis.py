"""From each client's outcomes to a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from dssm_reranker.experiments.definition import METRIC_NAMES, Experiment, Metric
from dssm_reranker.experiments.sequential import (
    GUARDRAIL_ALPHA,
    PRIMARY_ALPHA,
    Doubles,
    Interval,
    boundary,
    is_mismatched,
)

MIN_CLIENTS = 50
"""In each arm, before the normal approximation is trusted."""

Verdict = Literal["ship", "stop", "keep going"]
Outcomes = Mapping[str, Mapping[Metric, Doubles]]
"""For each arm and metric, each client's mean over their searches. When interleaved, all arms have the same clients."""


@dataclass(frozen=True)
class ArmResult:
    name: str
    clients: int
    means: dict[Metric, float | None]
    changes: dict[Metric, Interval]
    """Against the control. Empty for the control, and while there are too few clients."""


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    reason: str
    winner: str | None
    clients: int
    sample_ratio_mismatch: bool
    arms: list[ArmResult]
    experiment: Experiment
    left_out: Mapping[str, int]
    """Searches, by reason."""

    @property
    def metrics(self) -> list[Metric]:
        """The primary one first."""
        return sorted(METRIC_NAMES, key=lambda metric: metric != self.experiment.metric)


def analyse(experiment: Experiment, outcomes: Outcomes, left_out: Mapping[str, int]) -> Report:
    sizes = [len(outcomes[arm.name][experiment.metric]) for arm in experiment.arms]
    clients = sizes[0] if experiment.interleaved else sum(sizes)
    control, rivals = outcomes[experiment.arms[0].name], len(sizes) - 1
    compare = Interval.paired if experiment.interleaved else Interval.between
    arms: list[ArmResult] = []
    for arm, size in zip(experiment.arms, sizes, strict=True):
        changes = {}
        if arms and min(size, sizes[0]) >= MIN_CLIENTS:
            for metric, values in outcomes[arm.name].items():
                alpha = PRIMARY_ALPHA if metric == experiment.metric else GUARDRAIL_ALPHA / (len(METRIC_NAMES) - 1)
                width = float(boundary(clients / experiment.clients, alpha / rivals))
                changes[metric] = compare(control[metric], values, width)
        means = {metric: float(values.mean()) if size else None for metric, values in outcomes[arm.name].items()}
        arms.append(ArmResult(arm.name, size, means, changes))
    mismatch = not experiment.interleaved and is_mismatched(sizes, [arm.share for arm in experiment.arms])
    return Report(*_verdict(experiment, arms, clients, mismatch), clients, mismatch, arms, experiment, left_out)


def _verdict(
    experiment: Experiment, arms: list[ArmResult], clients: int, mismatch: bool
) -> tuple[Verdict, str, str | None]:
    primary, control = experiment.metric, arms[0].name
    if mismatch:
        sizes, shares = (
            " : ".join(map(str, n)) for n in ([a.clients for a in arms], [a.share for a in experiment.arms])
        )
        reason = (
            f"Sample-ratio mismatch: the arms have {sizes} clients for shares of {shares}, so the comparison is void."
        )
        return "stop", f"{reason} Look for searches that one arm loses or fails to log.", None
    absent = [metric for metric in METRIC_NAMES if not any(arm.means[metric] for arm in arms)]
    if primary in absent:
        return "keep going", f"In this log {METRIC_NAMES[primary]} is always 0. Check that it has the events.", None
    harms = {arm.name: worse for arm in arms if (worse := [m for m in arm.changes if arm.changes[m].high < 0])}
    if better := [arm for arm in arms if arm.changes and arm.changes[primary].low > 0 and arm.name not in harms]:
        best = max(better, key=lambda arm: arm.changes[primary].low).name
        reason = f"{best} beats {control} on {METRIC_NAMES[primary]}, and no guardrail shows harm."
        return "ship", reason + "".join(f" The log can't show {METRIC_NAMES[m]}: it is always 0." for m in absent), best
    for name, metrics in harms.items():
        return "stop", f"{name} is worse than {control} on {' and '.join(METRIC_NAMES[m] for m in metrics)}.", None
    if not any(arm.changes for arm in arms):
        return "keep going", f"Each arm needs {MIN_CLIENTS} clients before it is compared.", None
    if clients < experiment.clients:
        return "keep going", f"No sure difference yet, at {clients:,} of {experiment.clients:,} planned clients.", None
    reason = "No sure difference, and the planned size is reached. If the interval holds no gain worth having, end it."
    return "keep going", reason, None
