"""Runs one retraining: screens the logs, makes a candidate, holds it against what serves, and promotes it or not."""

import hashlib
import importlib.util
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import Database, count_rows, read_column, temporary_database
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel, Mode, UsualTraffic
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import Overtaken
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.retraining.config import Config
from dssm_reranker.retraining.days import Day, draw_clicks, leave_out, period_of, read_days
from dssm_reranker.retraining.floods import find_crowds
from dssm_reranker.retraining.gate import Comparison, Gate, objection
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.promotion import promote, record_refusal
from dssm_reranker.retraining.refresh import can_refresh, refreshed
from dssm_reranker.retraining.scoreboard import Scoreboard
from dssm_reranker.retraining.screening import Screening, periods_of
from dssm_reranker.training.on_index import Trained

_HELD_OUT_DAYS = 2
"""New towers don't learn from these, so that they can be compared on clicks that neither model has seen."""
_DEV_DISCOUNT = 0.8
"""Validation scores by traffic, and only the hits that were shown, which flatters a model."""
_IF_REAL = "If the change is real, run `retrain(force=True)` once."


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
    left_out: dict[str, str] = field(default_factory=dict)
    """The new days that were found broken, each with the reason."""
    judged: Judged | None = None
    trained: Trained | None = None
    latest: Comparison | None = None
    earlier: Comparison | None = None
    retired: tuple[str, ...] = ()
    seconds: float = 0
    mode: Mode | None = None


def retrain(
    cluster: Cluster,
    config: Config,
    template: QueryTemplate,
    logs: Logs,
    *,
    full: bool | None = None,
    force: bool = False,
    progress: Progress = SILENT,
) -> Retrained:
    """Learns from the logs, and makes the result serve if it passes every check.

    `full` asks for a training, or for a refresh, whichever is due. `force` takes the logs as they are.
    """
    start = time.monotonic()
    try:
        with _lock(cluster, config.index), tempfile.TemporaryDirectory(prefix="dssm-retrain-") as scratch:
            target = locate_to_change(cluster, config.index)
            result = _run(Job(cluster, target, config, template, logs, Path(scratch), progress), full, force)
    except Timeout:
        result = Retrained(reason="Another retraining of this index is running.")
    except Overtaken:
        result = Retrained(reason="Another command changed the deployment meanwhile. The next run starts from that.")
    if result.refused:
        record_refusal(cluster, config.index, result.reason)

    saved = locate_to_change(cluster, config.index).saved
    if saved and saved.deployment.serving:
        serving = saved.deployment.serving
        result = replace(result, model=serving.id, name=serving.name, mode=saved.deployment.mode)
    return replace(result, seconds=time.monotonic() - start)


def _lock(cluster: Cluster, index: str) -> FileLock:
    """It only spares one machine the work of two runs. Between machines, the promotion itself finds a clash."""
    name = hashlib.sha256(f"{os.path.expanduser('~')} {cluster.address} {index}".encode()).hexdigest()[:16]  # noqa: PTH111
    return FileLock(Path(tempfile.gettempdir(), f"dssm-retrain-{name}.lock"), timeout=0)


def _run(job: Job, full: bool | None, force: bool) -> Retrained:
    deployment = job.target.saved.deployment if job.target.saved else Deployment(name="")
    if deployment.experiment and not deployment.holdout:
        return Retrained(reason=f"The experiment {deployment.experiment.name!r} is running, and its arms must stay.")
    if deployment.serving:
        return _renew(job, deployment, deployment.serving, full, force)
    if deployment.steps or any(model.rolled_back for model in deployment.models):
        return Retrained(reason="Reranking was switched off, and stays so until you run `enable()`.")
    return _train_first(job)


def _train_first(job: Job) -> Retrained:
    with temporary_database() as db:
        cleaned = job.read(db, ())
        log = period_of(db)
        days = read_days(db, log, None)
        clicks = draw_clicks(db, days)
        judged = job.judge(db, cleaned, "judgments")
    trained, model = job.train(judged, None)
    result = Retrained(kind="training", log=log, judged=judged, trained=trained)
    if not trained.weight:
        return _no_use(result)
    board = Scoreboard(_runner(job, model), clicks, job.config.id_field)
    screening = Screening(days, clicks, (), board, board.orders(model, trained.weight), ())
    return _promote(job, result, model, trained.weight, screening.measured(days, days, was_learnt=True))


def _renew(job: Job, deployment: Deployment, serving: DeployedModel, full: bool | None, force: bool) -> Retrained:
    left_out = list(serving.usual.left_out if serving.usual and not force else ())
    with temporary_database() as db:
        cleaned = job.read(db, left_out)
        log = period_of(db)
        model = registry.download(job.cluster, serving.id, job.scratch / "serving")
        must_train = full or (
            job.needs_new_towers(model.manifest) and (full is None or not can_refresh(model.manifest))
        )
        if not (must_train or force) and not _has_news(db, deployment, log):
            return Retrained(reason="The logs have no search that is new.", log=log)

        screening = _screening(db, job, serving, model, log)
        usual = serving.usual or screening.earlier_traffic() or _usual_by_validation(model)
        broken = {} if force else screening.broken_days(usual)
        result = Retrained(log=log, left_out=_described(broken))
        flaw = None if force else _flaw_in_log(screening, usual, broken)
        if flaw:
            return replace(result, refused=True, reason=f"{flaw} {_IF_REAL}")
        left_out += periods_of(broken)
        leave_out(db, periods_of(broken))
        judged = job.judge(db, cleaned, "judgments")

    sound = [day for day in screening.days if day not in broken]
    renewal = _Renewal(job, replace(result, judged=judged), screening, sound, judged, model, serving.weight, left_out)
    usual = _next_usual(screening, sound, usual, force).but(
        left_out=[one for one in left_out if not log or one.last > log.first]
    )
    if must_train or (full is None and job.towers_are_old(model.manifest, log) and _can_train(job)):
        result, candidate = renewal.by_training(force)
        if result.refused and not must_train:
            job.progress.note(f"{result.reason} So the old towers stay, and only their clicks are refreshed.")
            result, candidate = renewal.by_refresh(force)
    else:
        result, candidate = renewal.by_refresh(force)
    weight = result.trained.weight if result.trained else serving.weight
    return result if result.refused else _promote(job, result, candidate, weight, usual)


@dataclass(frozen=True)
class _Renewal:
    """Makes a candidate from logs that have passed the screening, and holds it against the serving model."""

    job: Job
    result: Retrained
    screening: Screening
    sound_days: Sequence[Day]
    judged: Judged
    serving: Bundle
    weight: float
    left_out: Sequence[Period]

    def by_refresh(self, force: bool) -> tuple[Retrained, Bundle]:
        candidate = self._with_every_click(self.serving)
        latest = [day for day in self.sound_days if day.is_new]
        return self._gated(replace(self.result, kind="refresh"), candidate, self.weight, latest, force), candidate

    def by_training(self, force: bool) -> tuple[Retrained, Bundle]:
        new = [day for day in self.sound_days if day.is_new]
        held_out = new[-_HELD_OUT_DAYS:] if len(self.sound_days) > 3 * _HELD_OUT_DAYS else []
        if held_out:
            trained, model = self.job.train_without([*self.left_out, *periods_of(held_out)], self.serving.manifest)
        else:
            trained, model = self.job.train(self.judged, self.serving.manifest)
        result = replace(self.result, kind="training", trained=trained)
        if not trained.weight:
            return _no_use(result), model
        return self._gated(result, model, trained.weight, held_out or new, force), self._with_every_click(model)

    def _with_every_click(self, model: Bundle) -> Bundle:
        return refreshed(model, read_judgments(self.judged.written[0].path), self.job.scratch / "refreshed")

    def _gated(self, result: Retrained, model: Bundle, weight: float, days: Sequence[Day], force: bool) -> Retrained:
        screening = self.screening
        gate = Gate(screening.board, screening.served, self.judged.bias)
        orders = screening.board.orders(model, weight)
        latest = gate.on_latest(orders, screening.clicks_of(days))
        earlier = gate.on_earlier(orders, [click for click in screening.clicks if not click.is_new])
        reason = objection(latest, None if force else earlier)
        return replace(result, latest=latest, earlier=earlier, refused=bool(reason), reason=reason or "")


def _has_news(db: Database, deployment: Deployment, log: Period | None) -> bool:
    """What a rolled-back model has learnt is not new, or the next run would bring that model back."""
    tried = [model for model in deployment.models if model.rolled_back or model == deployment.serving]
    if log:
        return all(model.log is None or model.log.last < log.last for model in tried)
    searches = count_rows(db, "searches")
    return all(model.usual is None or model.usual.searches != searches for model in tried)


def _runner(job: Job, model: Bundle) -> QueryRunner:
    return QueryRunner(job.cluster, job.target, job.template.for_training(model.manifest.fields), job.progress)


def _screening(db: Database, job: Job, serving: DeployedModel, model: Bundle, log: Period | None) -> Screening:
    days = read_days(db, log, serving.log.last if serving.log else None)
    clicks = draw_clicks(db, days)
    crowds = find_crowds(db)
    board = Scoreboard(_runner(job, model), [*clicks, *crowds], job.config.id_field)
    earlier = set(read_column(db, "SELECT DISTINCT doc FROM results JOIN dated USING (search) WHERE NOT is_new"))
    known = model.read_known() or ()
    newcomers = {doc for doc, id in board.ids.items() if doc not in earlier and id not in known}
    return Screening(days, clicks, crowds, board, board.orders(model, serving.weight), newcomers)


def _usual_by_validation(model: Bundle) -> UsualTraffic:
    """Of a model that was trained by hand, on logs that are gone, only its own validation is left."""
    score = model.manifest.dev.get("reranked", {}).get("MRR") if model.manifest.log else None
    return UsualTraffic(score=score and score * _DEV_DISCOUNT)


def _flaw_in_log(screening: Screening, usual: UsualTraffic, broken: dict[Day, str]) -> str | None:
    """Broken days are only left out, unless the log ends in one. The fault is then still there."""
    last_day = screening.days[-1]
    return broken.get(last_day) or screening.shortage(usual, broken)


def _described(broken: dict[Day, str]) -> dict[str, str]:
    return {str(day.period.last.date()): flaw for day, flaw in broken.items() if day.period}


def _next_usual(screening: Screening, sound: Sequence[Day], before: UsualTraffic, force: bool) -> UsualTraffic:
    """What can't be measured on so few new clicks stays as it was. Traffic that was forced in is the new usual."""
    new = [day for day in sound if day.is_new]
    measured = screening.measured(new if force and new else sound, new, was_learnt=False)
    return before.but(**measured.model_dump(exclude_none=True)).but(searches=sum(day.searches for day in sound))


def _can_train(job: Job) -> bool:
    has_torch = all(map(importlib.util.find_spec, ("torch", "onnx")))
    if not has_torch:
        job.progress.note("A full training is due, and needs the extra [train]. Only the clicks are refreshed.")
    return has_torch


def _no_use(result: Retrained) -> Retrained:
    reason = "Training found no significant gain over BM25, so the new model is no use. More weeks of clicks may help."
    return replace(result, refused=True, reason=reason)


def _promote(job: Job, result: Retrained, model: Bundle, weight: float, usual: UsualTraffic) -> Retrained:
    what = "Trained on" if result.kind == "training" else "Refreshed with"
    detail = f"{what} {usual.searches:,} searches" + (f", from {result.log}." if result.log else ".")
    serving = promote(job.cluster, job.target, model, weight=weight, usual=usual, detail=detail, progress=job.progress)
    return replace(result, promoted=True, reason=detail, retired=serving.retired)
