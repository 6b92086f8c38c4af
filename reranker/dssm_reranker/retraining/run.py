"""Runs one retraining: it refreshes the clicks, and then trains new towers if those are due."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from filelock import Timeout

from dssm_reranker.deployment.parts import Event
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import DssmError, Overtaken
from dssm_reranker.operations.deploy import follow_mappings
from dssm_reranker.operations.rollout import roll_out
from dssm_reranker.operations.status import lost_clicks
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.promotion import keep_up_neighbours, promote
from dssm_reranker.retraining.refresh import NOTHING_NEW, refresh
from dssm_reranker.retraining.result import Retrained
from dssm_reranker.retraining.schedule import Urgency, has_readers, is_switched_off, training_urgency
from dssm_reranker.retraining.towers import Candidate, train_towers

SWITCHED_OFF = "Reranking was switched off, and stays so until you run `enable()`."


def retrain(job: Job, *, full: bool | None = None, force: bool = False) -> Retrained:
    """Learns from the logs, and makes the result serve if it passes every check.

    `full` asks for a training, or for a refresh, whichever is due. `force` takes the logs as they are.
    """
    return reported(job, lambda: _run(job, full, force))


def reported(job: Job, work: Callable[[], Retrained]) -> Retrained:
    """Does some work, which may meet another run, and says what serves after it."""
    start = time.monotonic()
    try:
        result = work()
    except Timeout:
        result = Retrained(reason="Another retraining of this index is running.")
    except Overtaken:
        result = Retrained(reason="Another command changed the deployment meanwhile. The next run starts from that.")
    _, deployment = job.locate()
    if deployment.serving:
        result = replace(result, model=deployment.serving.id, name=deployment.serving.name, mode=deployment.mode)
    return replace(result, seconds=time.monotonic() - start)


def train(job: Job, urgency: Urgency, *, force: bool = False, watcher: str | None = None) -> Retrained:
    """Trains and promotes new towers. A failure is recorded, since nobody may read a scheduled job's errors."""
    with job.lock("training", 0), tempfile.TemporaryDirectory(prefix="dssm-retrain-") as scratch:
        target, deployment = job.locate()
        try:
            outcome = train_towers(job, target, deployment, Path(scratch), force=force)
            if isinstance(outcome, Candidate) and job.is_dry_run:
                return replace(outcome.result, promoted=True, reason="It would promote new towers.")
            if isinstance(outcome, Candidate):
                return promote(
                    job, outcome, deployment, lambda: refresh(job, force=force, watcher=watcher, trained=outcome)
                )
        except (Overtaken, Timeout):
            raise
        except Exception as error:
            with contextlib.suppress(DssmError):
                _record_training(job, flaw=described(error))
            raise
    refused_at = outcome.log.last if outcome.log else None
    _record_training(job, flaw=outcome.reason if urgency == "needed" else None, refused_at=refused_at)
    return outcome


def clear_training_flaw(job: Job, deployment: Deployment) -> None:
    """Forgets why the last training failed, now that none is due."""
    if deployment.training.flaw and not deployment.is_testing:
        _record_training(job, flaw=None)


def described(error: Exception) -> str:
    """Words any failure. Only the project's own say enough without their kind."""
    return str(error) if isinstance(error, DssmError) else f"{type(error).__name__}: {error}"


def _run(job: Job, full: bool | None, force: bool) -> Retrained:
    target, deployment = job.locate()
    job.check_context(target)
    if is_switched_off(deployment):
        return Retrained(reason=SWITCHED_OFF)
    if not has_readers(deployment):
        return train(job, "needed", force=force)

    if not job.is_dry_run:
        follow_mappings(job.cluster, target, deployment)
    refreshed = refresh(job, force=force)
    if refreshed.refused:
        return refreshed
    target, deployment = job.locate()
    if refreshed.promoted and not job.is_dry_run:
        refreshed = replace(refreshed, backfill_error=keep_up_neighbours(job, deployment))

    urgency = training_urgency(job, deployment, full, refreshed.log)
    if urgency == "needed":
        return _after(refreshed, train(job, urgency, force=force))
    if urgency == "due":
        return _with_training(job, refreshed, force=force)
    if full:
        return replace(refreshed, training_error="New towers must wait until the experiment is stopped.")
    if full is None:
        clear_training_flaw(job, deployment)
    if refreshed.reason == NOTHING_NEW and deployment.serving:
        lost = lost_clicks(job.cluster, target, deployment, deployment.serving)
        return refreshed.refusing(lost) if lost else refreshed
    return refreshed


def _with_training(job: Job, refreshed: Retrained, *, force: bool) -> Retrained:
    """The clicks are fresh already, whatever becomes of a training that is merely due."""
    try:
        trained = train(job, "due", force=force)
    except Exception as error:
        return replace(refreshed, training_error=described(error))
    if trained.promoted:
        return _after(refreshed, trained)
    refreshed = replace(refreshed, checks=(*refreshed.checks, *(one for one in trained.checks if not one.passed)))
    return replace(refreshed, training_error=trained.reason, trained=trained.trained, latest=trained.latest)


def _after(refreshed: Retrained, trained: Retrained) -> Retrained:
    return replace(trained, uploaded=trained.uploaded or refreshed.uploaded)


def _record_training(job: Job, flaw: str | None, **changes: object) -> None:
    target, deployment = job.locate()
    training = deployment.training.but(flaw=flaw, **changes)
    if deployment.name and training != deployment.training and not job.is_dry_run:
        name = deployment.serving.name if deployment.serving else None
        events = [Event(action="refused", model=name, detail=flaw)] if flaw else []
        roll_out(job.cluster, deployment.but(training=training).noting(*events), target.saved)
