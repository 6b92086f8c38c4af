"""What a retraining ends with."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Literal, Self

from dssm_encoder.formats.manifest import Period
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.deployment.parts import Mode
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.learning.findings import Burst
from dssm_reranker.learning.learner import Learnt
from dssm_reranker.reports.examples import Example
from dssm_reranker.retraining.checks import Check, objection
from dssm_reranker.retraining.gate import Comparison
from dssm_reranker.training.on_index import Trained


@dataclass(frozen=True)
class Uploaded:
    """Says how much of the click table a run has uploaded."""

    pairs: int
    bytes: int
    is_delta: bool


@dataclass(frozen=True)
class Preview:
    """Says what searches get from a run, beside what they got before it."""

    compared: int
    """How many of the busiest queries were searched for."""
    changed: int
    """How many of those get other first three results."""
    examples: list[Example]
    """Some of them. Each one's `searches` is how many clients have clicked for it in four weeks."""
    served_gain: Difference | None
    """What the ranking from before gains over the team's own search, on clicks that it has not learnt."""


@dataclass(frozen=True)
class Retrained:
    """Says what one retraining did, and why."""

    promoted: bool = False
    refused: bool = False
    """Whether a log or a model failed a check. If neither this nor `promoted` holds, there was nothing to do."""
    reason: str = ""
    kind: Literal["training", "refresh"] | None = None
    model: str | None = None
    """The id of the model that serves now."""
    name: str | None = None
    log: Period | None = None
    clicks: int = 0
    """How many it has learnt that were new."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The days of which this run found some part broken, each with the reason."""
    bursts: tuple[Burst, ...] = ()
    judged: Judged | None = None
    trained: Trained | None = None
    latest: Comparison | None = None
    retired: tuple[str, ...] = ()
    training_error: str | None = None
    """Why the towers stay as they are, though a training was due."""
    backfill_error: str | None = None
    """Why the k-NN index was not brought up to date, if a model was promoted all the same."""
    seconds: float = 0
    mode: Mode | None = None
    uploaded: Uploaded | None = None
    checks: tuple[Check, ...] = ()
    dry_run: bool = False
    would_promote: bool = False
    """What `promoted` would be, in a dry run."""
    preview: Preview | None = None
    """Only a dry run, or one that writes a page, has one."""

    @classmethod
    def of(cls, learnt: Learnt, log: Period | None) -> Self:
        """Reports a batch, before anything has been done with it."""
        left_out = {
            str(period.first.date() + timedelta(day)): reason
            for period, reason in learnt.left_out.items()
            for day in range((period.last.date() - period.first.date()).days + 1)
        }
        return cls(log=log, clicks=learnt.clicks, left_out=left_out, bursts=tuple(learnt.bursts))

    def checked(self, *checks: Check) -> Self:
        """Adds some checks, and becomes a refusal if one has failed."""
        result = replace(self, checks=(*self.checks, *checks))
        reason = objection(result.checks)
        return result.refusing(reason) if reason else result

    def refusing(self, reason: str) -> Self:
        """Makes this a refusal."""
        return replace(self, promoted=False, refused=True, reason=reason)
