"""Retrains until it is stopped: it refreshes the clicks every few seconds, and trains beside that when it is due."""

import contextlib
import functools
import math
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import replace

from prometheus_client import CollectorRegistry, Counter, Gauge

from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import Progress
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import DssmError
from dssm_reranker.operations.deploy import follow_mappings
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.promotion import keep_up_neighbours
from dssm_reranker.retraining.refresh import record, refresh
from dssm_reranker.retraining.result import Retrained
from dssm_reranker.retraining.run import SWITCHED_OFF, clear_training_flaw, described, reported, train
from dssm_reranker.retraining.schedule import has_readers, is_switched_off, training_urgency

PAUSE_SECONDS = 15
_SLOW_WORK_SECONDS = 3600
"""How long it waits after a training, or a backfill, before it starts another."""
_STOP_SECONDS = 20
_NOTES_REMEMBERED = 100
"""Each batch of a log may give rise to the same note."""


class _Stopped(BaseException):
    """Ends a training between two of its steps."""


class _UntilStopped(Progress):
    def __init__(self, stop: threading.Event, notes: Progress) -> None:
        self._stop = stop
        self._note_once = functools.lru_cache(_NOTES_REMEMBERED)(notes.note)

    def advance(self, step: str, done: int, total: int | None) -> None:
        if self._stop.is_set():
            raise _Stopped

    def note(self, message: str) -> None:
        self._note_once(message)


class Watcher:
    """Runs a job again and again. It outlasts any failure, and reports each result that says something new."""

    def __init__(self, job: Job, on_result: Callable[[Retrained], None], stop: threading.Event) -> None:
        self._job = replace(job, progress=_UntilStopped(stop, job.progress))
        self._on_result = on_result
        self._stop = stop
        self._id = uuid.uuid4().hex[:12]
        self._last_reason = ""
        self._slow_work = threading.Thread()
        self._slow_work_ended = -math.inf

        self.metrics = CollectorRegistry()
        self._runs = Counter("dssm_watch_runs", "Refreshes and trainings.", ["kind", "outcome"], registry=self.metrics)
        self._clicks = Counter("dssm_watch_clicks", "New clicks that were learnt.", registry=self.metrics)
        self._ran_at = self._gauge("last_success_timestamp_seconds", "When the logs were last read and found sound.")
        self._clicked_at = self._gauge("last_click_timestamp_seconds", "The time of the latest click that it has read.")
        self._seconds = self._gauge("refresh_seconds", "How long the last refresh took.")

    def run(self) -> None:
        """Returns once it is stopped, and has given up its lease."""
        with contextlib.suppress(_Stopped):
            while not self._stop.is_set():
                self._report("refresh", self._refresh)
                self._stop.wait(PAUSE_SECONDS)
        if self._slow_work.is_alive():
            self._slow_work.join(_STOP_SECONDS)
        with contextlib.suppress(DssmError):
            target, deployment = self._job.locate()
            if deployment.refreshing.watcher == self._id:
                record(self._job, target.require(), deployment.refreshing.but(watcher=None))

    def _refresh(self) -> Retrained:
        target, deployment = self._job.locate()
        self._job.check_context(target)
        if is_switched_off(deployment):
            return Retrained(reason=SWITCHED_OFF)
        if not has_readers(deployment):
            self._start_slow_work(deployment)
            return Retrained(reason="No model serves yet.")

        result = refresh(self._job, watcher=self._id)
        if result.kind and not result.refused:
            self._ran_at.set_to_current_time()
            self._start_slow_work(self._job.locate()[1], result.log)
        return result

    def _start_slow_work(self, deployment: Deployment, log: Period | None = None) -> None:
        if self._slow_work.is_alive() or time.monotonic() - self._slow_work_ended < _SLOW_WORK_SECONDS:
            return
        job = self._job
        follow_mappings(job.cluster, *job.locate())
        urgency = training_urgency(job, deployment, None, log)
        if not urgency:
            clear_training_flaw(job, deployment)

        def work() -> None:
            with contextlib.suppress(_Stopped):
                if urgency:
                    self._report("training", lambda: train(job, urgency, watcher=self._id))
                elif error := keep_up_neighbours(job, deployment):
                    job.progress.note(f"The backfill failed, so expansion may miss some neighbours. {error}")
            self._slow_work_ended = time.monotonic()

        if urgency or deployment.mode == "script":
            self._slow_work = threading.Thread(target=work, name="dssm-training", daemon=True)
            self._slow_work.start()

    def _report(self, kind: str, work: Callable[[], Retrained]) -> None:
        try:
            result = reported(self._job, work)
            outcome = "promoted" if result.promoted else "refused" if result.refused else "idle"
        except Exception as error:
            result, outcome = Retrained().refusing(described(error)), "failed"

        self._runs.labels(kind, outcome).inc()
        if kind == "refresh":
            self._clicks.inc(result.clicks)
            self._seconds.set(result.seconds)
        if result.log:
            self._clicked_at.set(result.log.last.timestamp())

        was_quiet = outcome == "idle" and result.kind and self._last_reason.startswith("Refreshed")
        if result.promoted or result.bursts or not (result.reason == self._last_reason or was_quiet):
            self._last_reason = result.reason
            self._on_result(result)

    def _gauge(self, name: str, description: str) -> Gauge:
        return Gauge(f"dssm_watch_{name}", description, registry=self.metrics)
