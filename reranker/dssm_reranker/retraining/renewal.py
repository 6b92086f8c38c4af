"""Makes a successor to the serving model, if the logs pass their checks, and holds it against that model."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dssm_encoder.clicks.table import NO_CLICKS, Clicks, ClickTable, Keying
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Period
from dssm_reranker.clicks.counting import Counted
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.data.database import Database, temporary_database
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel, UsualTraffic
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import DamagedModel
from dssm_reranker.operations.status import lost_clicks
from dssm_reranker.retraining.days import Day, draw_clicks, earlier_documents, leave_out, read_days
from dssm_reranker.retraining.floods import find_crowds
from dssm_reranker.retraining.gate import Gate, objection
from dssm_reranker.retraining.job import Job, can_refresh
from dssm_reranker.retraining.result import IF_REAL, Candidate, Retrained, no_use
from dssm_reranker.retraining.scoreboard import Orders
from dssm_reranker.retraining.screening import Screening, by_date, periods_of

_HELD_OUT_DAYS = 2
"""New towers don't learn from these, so that they can be compared on clicks that neither model has seen."""
_DEV_DISCOUNT = 0.8
"""Validation scores by traffic, and only the hits that were shown, which flatters a model."""


def renew(
    job: Job, deployment: Deployment, serving: DeployedModel, *, full: bool | None, force: bool
) -> Candidate | Retrained:
    """Returns the candidate to promote, or else why there is none."""
    model = registry.download(job.cluster, serving.id, job.scratch / "serving")
    manifest = model.manifest
    must_train = job.needs_new_towers(manifest, serving.usual) if full is None else full or not can_refresh(manifest)
    must_train = must_train or job.may_leak(manifest)
    if must_train and deployment.is_testing:
        return Retrained(reason="New towers are needed, and must wait until the experiment is stopped.")
    has_other_keys = _has_other_keys(job, deployment, serving)
    left_out = serving.usual.left_out if serving.usual and not force else ()
    with temporary_database() as db:
        cleaned, log = job.read(db, left_out)
        if serving.read_until and log.last < serving.read_until and not force:
            reason = f"The logs end at {log.last:%Y-%m-%d %H:%M}, before those that the serving model has learnt from."
            return Retrained(log=log).refusing(f"{reason} {IF_REAL}")
        if not (full or force or _has_news(deployment, serving, log, has_changed=must_train or has_other_keys)):
            lost = lost_clicks(job.cluster, job.target, deployment, serving)
            return Retrained(refused=bool(lost), reason=lost or "The logs have no search that is new.", log=log)

        clicks = _serving_clicks(job, deployment, serving, force=force)
        screening = _screening(db, job, serving, model, clicks, log)
        if not screening.days:
            return Retrained(log=log).refusing(f"Every day in the logs has been found broken. {IF_REAL}")
        usual = serving.usual or screening.earlier_traffic() or _usual_by_validation(model)
        if has_other_keys:  # The serving clicks' keys may be gone, so their score says nothing of the log.
            usual = usual.but(score=None)
        broken = {} if force else screening.broken_days(usual)
        flaw = None if force else broken.get(screening.days[-1]) or screening.shortage(usual, broken)
        if flaw:
            return Retrained(log=log).refusing(f"{flaw} {IF_REAL}")
        leave_out(db, periods_of(broken))
        judged, counted = job.judge(db, cleaned, "judgments", model.read_alphabet())

    still_in_logs = [period for period in left_out if period.last > log.first]
    renewal = _Renewal(
        job=job,
        result=Retrained(log=log, left_out=by_date(broken), judged=judged),
        screening=screening,
        sound_days=[day for day in screening.days if day not in broken],
        judged=judged,
        counted=counted,
        serving=model,
        table=clicks if isinstance(clicks, ClickTable) and clicks.id else None,
        usual=usual.but(left_out=[*still_in_logs, *periods_of(broken)], read_until=log.last),
        force=force,
    )
    is_due = full is None and not deployment.is_testing and job.towers_are_due(manifest, log, usual.towers_refused_at)
    if must_train or (is_due and _can_train(job)):
        outcome = renewal.by_training()
        if must_train or isinstance(outcome, Candidate):
            return outcome
        result = replace(renewal.result, reason=f"The old towers stay, as new ones were refused. {outcome.reason}")
        renewal = replace(renewal, result=result, usual=renewal.usual.but(towers_refused_at=log.last))
    return renewal.by_refresh(serving.weight)


@dataclass(frozen=True)
class _Renewal:
    """Holds logs that have passed the screening."""

    job: Job
    result: Retrained
    screening: Screening
    sound_days: Sequence[Day]
    judged: Judged
    counted: Counted
    serving: Bundle
    table: ClickTable | None
    usual: UsualTraffic
    force: bool

    @property
    def new_days(self) -> list[Day]:
        return [day for day in self.sound_days if day.is_new]

    def by_refresh(self, weight: float) -> Candidate | Retrained:
        orders = self.screening.board.orders(self.serving, self.counted.table("new"), weight)
        result = self._compared(replace(self.result, kind="refresh"), orders, self.new_days)
        return result if result.refused else Candidate(result, self.counted, self._next_usual(orders), None, self.table)

    def by_training(self) -> Candidate | Retrained:
        held_out = self.new_days[-_HELD_OUT_DAYS:] if len(self.sound_days) > 3 * _HELD_OUT_DAYS else []
        judged, counted = self.judged, self.counted
        if held_out:
            left_out = [*self.usual.left_out, *periods_of(held_out)]
            judged, counted = self.job.judge_without(left_out, self.serving.read_alphabet())
        trained, model = self.job.train(judged, self.serving.manifest)
        result = replace(self.result, kind="training", trained=trained)
        if not trained.weight:
            return result.refusing(no_use(trained))
        orders = self.screening.board.orders(model, counted.table("for-training"), trained.weight)
        result = self._compared(result, orders, held_out or self.new_days)
        if result.refused:
            return result
        usual = self._next_usual(orders).but(numeric_fields=self.job.config.numeric_fields)
        return Candidate(result, self.counted, usual, model, self.table)

    def _compared(self, result: Retrained, orders: Orders, latest_days: Sequence[Day]) -> Retrained:
        screening = self.screening
        gate = Gate(screening.board, screening.served, self.judged.bias)
        latest = gate.on_latest(orders, screening.clicks_of(latest_days))
        earlier = gate.on_earlier(orders, [click for click in screening.clicks if not click.is_new])
        result = replace(result, latest=latest, earlier=earlier)
        if self.job.may_leak(self.serving.manifest):  # What it gains by sharing clicks is no longer to be had.
            return result
        reason = objection(latest, None if self.force else earlier)
        return result.refusing(reason) if reason else result

    def _next_usual(self, orders: Orders) -> UsualTraffic:
        """What can't be measured on too few clicks stays as it was. Traffic that was forced in is the new usual."""
        changed_at = self.new_days[0].period.first if self.force and self.new_days else self.usual.changed_at
        days = [day for day in self.sound_days if not changed_at or day.period.last >= changed_at] or self.sound_days
        by_serving = self.screening.measured(days, self.new_days, was_learnt=False)
        by_candidate = replace(self.screening, served=orders).measured(days, self.new_days, was_learnt=True)
        measured = max(by_serving, by_candidate, key=lambda usual: usual.score or 0)
        known = measured.model_dump(exclude_defaults=True) | {"searches": sum(day.searches for day in self.sound_days)}
        return self.usual.but(**known, changed_at=changed_at)


def _has_news(deployment: Deployment, serving: DeployedModel, log: Period, *, has_changed: bool) -> bool:
    """What has been rolled back is not new, or the next run would bring it back.

    If the configuration `has_changed`, what the serving model has learnt is worth learning again.
    """
    tried = [deployment.undone_until, *(model.read_until for model in deployment.models if model.rolled_back)]
    if not has_changed:
        tried.append(serving.read_until)
    return all(read_until is None or read_until < log.last for read_until in tried)


def _has_other_keys(job: Job, deployment: Deployment, serving: DeployedModel) -> bool:
    table = deployment.table_of(serving)
    if table:
        return (table.keying, table.context) != (job.config.keying, job.config.context)
    return job.config.keying != Keying(id_field=serving.id_field) or bool(job.config.context)


def _serving_clicks(job: Job, deployment: Deployment, serving: DeployedModel, *, force: bool) -> Clicks:
    try:
        return registry.read_clicks(job.cluster, deployment, serving)
    except DamagedModel:
        if not force:
            raise
        return NO_CLICKS


def _screening(db: Database, job: Job, serving: DeployedModel, model: Bundle, served: Clicks, log: Period) -> Screening:
    days = read_days(db, log, serving.read_until)
    clicks = draw_clicks(db, days)
    crowds = find_crowds(db)
    board = job.scoreboard([*clicks, *crowds])
    earlier = earlier_documents(db)
    known = model.read_known() or ()
    newcomers = {doc for doc, key in board.keys.items() if doc not in earlier and key not in known}
    return Screening(days, clicks, crowds, board, board.orders(model, served, serving.weight), newcomers)


def _usual_by_validation(model: Bundle) -> UsualTraffic:
    """Of a model that was trained by hand, on logs that are gone, only its own validation is left."""
    score = model.manifest.dev.get("reranked", {}).get("MRR") if model.manifest.log else None
    return UsualTraffic(score=score and score * _DEV_DISCOUNT)


def _can_train(job: Job) -> bool:
    has_torch = all(map(importlib.util.find_spec, ("torch", "onnx")))
    if not has_torch:
        job.progress.note("A full training is due, and needs the extra [train]. Only the clicks are refreshed.")
    return has_torch
