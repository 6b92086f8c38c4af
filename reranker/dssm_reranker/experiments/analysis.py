"""From each client's outcomes to a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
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
ArmOutcomes = Mapping[Metric, Doubles]
"""For each metric, each client's mean over their searches."""
Outcomes = Mapping[str, ArmOutcomes]
"""By the arm's name. When interleaved, all arms have the same clients."""


@dataclass(frozen=True)
class ArmResult:
    """How one arm has done so far."""

    name: str
    clients: int
    means: dict[Metric, float | None]
    """None while the arm has no client."""
    changes: dict[Metric, Interval]
    """Against the control. Empty for the control, and while there are too few clients."""
    label: str
    """What people read, in place of the name."""
    relative: dict[Metric, Interval]
    """The changes, as shares of the control's mean. There is none where that is 0."""


@dataclass(frozen=True)
class Report:
    """What an experiment's log says to do, and the figures behind that."""

    verdict: Verdict
    reason: str
    winner: str | None
    """The arm to ship, if there is one."""
    clients: int
    sample_ratio_mismatch: bool
    """Whether the arms' sizes are too far from their shares to be chance."""
    arms: list[ArmResult]
    experiment: Experiment
    left_out: Mapping[str, int]
    """Searches, by reason."""
    by_day: Mapping[str, Mapping[date, float]] = field(default_factory=dict)
    """Each arm's primary metric on each day."""

    @property
    def headline(self) -> str:
        """Gives the verdict as people read it. A holdout has nothing to ship."""
        if self.experiment.holdout and self.verdict == "ship":
            return "Reranking pays"
        return self.verdict.capitalize()

    @property
    def metrics(self) -> list[Metric]:
        """Lists the metrics, with the primary one first and then the guardrails."""
        primary = self.experiment.metric
        guardrails = [metric for metric in self.arms[0].means if metric != primary]
        return [primary, *guardrails]


@dataclass(frozen=True)
class _Decision:
    verdict: Verdict
    reason: str
    winner: str | None = None


def analyse(experiment: Experiment, outcomes: Outcomes, left_out: Mapping[str, int]) -> Report:
    """Compares each arm with the control, and says whether to ship, stop or keep going.

    The verdict stays valid however often this is called as the log grows. `left_out` is only passed on to the report.
    """
    sizes = {arm.name: len(outcomes[arm.name][experiment.metric]) for arm in experiment.compared}
    control = experiment.compared[0].name
    clients = sizes[control] if experiment.interleaved else sum(sizes.values())

    arms = []
    for arm, (name, size) in zip(experiment.compared, sizes.items(), strict=True):
        changes = {}
        if name != control and min(size, sizes[control]) >= MIN_CLIENTS:
            changes = _changes(experiment, outcomes[control], outcomes[name], clients)
        means = {metric: float(values.mean()) if size else None for metric, values in outcomes[name].items()}
        usual = {metric: float(outcomes[control][metric].mean()) for metric in changes}
        relative = {metric: change.over(usual[metric]) for metric, change in changes.items() if usual[metric] > 0}
        arms.append(ArmResult(name, size, means, changes, arm.shown_as, relative))

    shares = [arm.share for arm in experiment.compared]
    mismatch = not experiment.interleaved and is_mismatched(list(sizes.values()), shares)
    decision = _stop_for_mismatch(arms, shares) if mismatch else _decide(experiment, arms, clients)
    return Report(
        verdict=decision.verdict,
        reason=decision.reason,
        winner=decision.winner,
        clients=clients,
        sample_ratio_mismatch=mismatch,
        arms=arms,
        experiment=experiment,
        left_out=left_out,
    )


def _changes(experiment: Experiment, control: ArmOutcomes, arm: ArmOutcomes, clients: int) -> dict[Metric, Interval]:
    """Compares an arm with the control on each metric, once the whole experiment has so many `clients`."""
    compare = Interval.paired if experiment.interleaved else Interval.between
    progress = clients / experiment.clients
    # The chance of a false verdict is shared among all the comparisons (Bonferroni's correction).
    guardrails = len(arm) - 1
    treatments = len(experiment.arms) - 1
    changes = {}
    for metric, values in arm.items():
        alpha = PRIMARY_ALPHA if metric == experiment.metric else GUARDRAIL_ALPHA / guardrails
        width = float(boundary(progress, alpha / treatments))
        changes[metric] = compare(control[metric], values, width)
    return changes


def _stop_for_mismatch(arms: Sequence[ArmResult], shares: Sequence[int]) -> _Decision:
    found = " : ".join(str(arm.clients) for arm in arms)
    planned = " : ".join(str(share) for share in shares)
    return _Decision(
        "stop",
        f"Sample-ratio mismatch: the arms have {found} clients for shares of {planned}, so the comparison is void. "
        "Look for searches that one arm loses or fails to log.",
    )


def _decide(experiment: Experiment, arms: Sequence[ArmResult], clients: int) -> _Decision:
    primary = experiment.metric
    control = arms[0].label
    always_zero = [metric for metric in arms[0].means if _is_always_zero(metric, arms)]
    if primary in always_zero:
        reason = f"In this log {METRIC_NAMES[primary]} is always 0. Check that it has the events."
        return _Decision("keep going", reason)

    compared = [arm for arm in arms if arm.changes]
    if not compared:
        return _Decision("keep going", f"Each arm needs {MIN_CLIENTS} clients before it is compared.")

    better = [arm for arm in compared if arm.changes[primary].low > 0 and not _harmed_metrics(arm)]
    if better:
        winner = max(better, key=lambda arm: arm.changes[primary].low)
        by_how_much = f", by {winner.relative[primary].mean:.1%}" if primary in winner.relative else ""
        reason = f"{winner.label} beats {control} on {METRIC_NAMES[primary]}{by_how_much}. {_not_ruled_out(winner)}"
        for metric in always_zero:
            reason += f" The log can't show {METRIC_NAMES[metric]}: it is always 0."
        return _Decision("ship", reason, winner.name)

    for arm in compared:
        harmed = [METRIC_NAMES[metric] for metric in _harmed_metrics(arm)]
        if harmed:
            return _Decision("stop", f"{arm.label} is worse than {control} on {' and '.join(harmed)}.")

    if experiment.holdout:
        return _Decision("keep going", f"No sure difference yet, at {clients:,} clients.")
    if clients < experiment.clients:
        reason = f"No sure difference yet, at {clients:,} of {experiment.clients:,} planned clients."
        return _Decision("keep going", reason)
    reason = "No sure difference, and the planned size is reached. If the interval holds no gain worth having, end it."
    return _Decision("keep going", reason)


def _not_ruled_out(arm: ArmResult) -> str:
    """That no harm is significant doesn't mean that there is none."""
    falls = [
        f"{-change.low:.1%} in {METRIC_NAMES[metric]}" for metric, change in arm.relative.items() if change.low < 0
    ]
    if not falls:
        return "Harm to the other metrics is ruled out."
    return f"No harm is shown, but a fall of up to {', or '.join(falls)} is not ruled out."


def _is_always_zero(metric: Metric, arms: Sequence[ArmResult]) -> bool:
    return not any(arm.means[metric] for arm in arms)


def _harmed_metrics(arm: ArmResult) -> list[Metric]:
    """Lists the metrics on which an arm is significantly worse than the control."""
    return [metric for metric, change in arm.changes.items() if change.high < 0]
