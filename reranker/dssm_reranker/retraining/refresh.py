"""Learns what the logs have gained, and has every model of the deployment read it.

The state is written first. So if a run is killed, or the cluster is away, the next one publishes what it learnt.
"""

import contextlib
import functools
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import NO_CLICKS, Clicks
from dssm_encoder.formats.manifest import Period
from dssm_reranker.backends.preflight import check_id_field
from dssm_reranker.backends.selection import backend_for
from dssm_reranker.data.database import Database, temporary_database
from dssm_reranker.data.time_ranges import seconds_outside
from dssm_reranker.deployment import registry, store
from dssm_reranker.deployment.parts import Event
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.table_version import TableVersion
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.upkeep import HELD, LEASE, Refreshing
from dssm_reranker.errors import DamagedModel, InvalidInput
from dssm_reranker.learning import state
from dssm_reranker.learning.batch import moment
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.state import Ledger
from dssm_reranker.operations.overrides import keyed_by
from dssm_reranker.operations.rollout import roll_out
from dssm_reranker.retraining import checks
from dssm_reranker.retraining.deltas import next_version
from dssm_reranker.retraining.gate import HeldOut, checks_of
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.result import Retrained, Uploaded
from dssm_reranker.retraining.schedule import is_held
from dssm_reranker.retraining.scoreboard import Ranked
from dssm_reranker.retraining.towers import Candidate

NOTHING_NEW = "The logs have no click that is new."

_RESTART = " They were counted under other settings than this configuration has, so restart it."
LOCK_SECONDS = 30
_FULL_LOG_SECONDS = 28 * DAY_SECONDS
_LEEWAY_SECONDS = DAY_SECONDS / 2


def refresh(
    job: Job, *, force: bool = False, watcher: str | None = None, trained: Candidate | None = None
) -> Retrained:
    """Learns the new clicks, and publishes them. `force` takes the logs as they are, and from their start.

    If it has no state to go on from, it takes that of the towers that were just `trained`.
    """
    with job.lock("refresh", LOCK_SECONDS), temporary_database() as db:
        target, deployment = job.locate()
        recorded = deployment.refreshing
        if recorded.is_watched and recorded.watcher not in (None, watcher) and not (force or job.is_dry_run):
            is_behind = any(table.settings != state.settings_id(job.settings) for table in deployment.tables[-1:])
            return Retrained(reason="A watcher keeps the clicks fresh." + (_RESTART if is_behind else ""))

        serving = deployment.tables[-1] if deployment.tables and not force else None
        ledger = serving and state.resume(db, job.state_file, job.settings, serving.learner, serving.parts[-1].through)
        if ledger:
            ledger.calibration = deployment.training.calibration or ledger.calibration
            return _Refresh(job, db, target, ledger, watcher, is_rebuilt=False).run(force=False)

        # A state that starts anew is kept only once it is published.
        if is_held(job, deployment) and not (force or job.is_dry_run):
            record(job, target.require_whole(), _heard_from(recorded, watcher))
            return Retrained(reason=HELD, kind="refresh")

        check_id_field(job.cluster, target.indexes, job.config.id_field)
        unpublished = job.state_file.with_suffix(".new")
        if trained and not (force or deployment.tables):
            ledger = state.copy(db, trained.state, unpublished, job.settings, trained.ledger.id)
        if not ledger:
            ledger = state.start(db, unpublished, job.settings)
            ledger.left_out = [] if force else list(recorded.left_out)
        result = _Refresh(job, db, target, ledger, watcher, is_rebuilt=True).run(force=force)
        if result.promoted:
            state.move(db, unpublished, job.state_file)
        return result


def record(job: Job, saved: Saved, refreshing: Refreshing) -> None:
    """Saves what a refresh has found, if that is news. A new flaw goes into the history too."""
    deployment = saved.deployment
    if refreshing != deployment.refreshing and not job.is_dry_run:
        is_new_flaw = refreshing.flaw not in (None, deployment.refreshing.flaw)
        name = deployment.serving.name if deployment.serving else None
        events = [Event(action="refused", model=name, detail=refreshing.flaw or "")] if is_new_flaw else []
        roll_out(job.cluster, deployment.but(refreshing=refreshing).noting(*events), saved, sets_clicks=True)


def _heard_from(recorded: Refreshing, watcher: str | None) -> Refreshing:
    """A watcher renews its lease in good time. A single run ends one that has lapsed."""
    now = datetime.now(UTC)
    if not watcher:
        return recorded if recorded.watcher and recorded.is_watched else recorded.but(watcher=None, watched_at=None)
    is_fresh = recorded.watcher == watcher and recorded.watched_at and now - recorded.watched_at < LEASE / 3
    return recorded if is_fresh else recorded.but(watcher=watcher, watched_at=now)


class _Refresh:
    """Holds one refresh's database, with the state attached."""

    def __init__(
        self, job: Job, db: Database, target: Target, ledger: Ledger, watcher: str | None, *, is_rebuilt: bool
    ) -> None:
        self._job, self._db, self._target, self._ledger = job, db, target, ledger
        self._watcher = watcher
        self._saved = target.require_whole()
        self._deployment = deployment = self._saved.deployment
        self._table = deployment.tables[-1] if deployment.tables else None
        self._is_rebuilt = is_rebuilt
        models = [deployment.model(id) for id in deployment.history[-1:]]
        self._served_log = next((deployment.as_refreshed(model).log for model in models), None)

    def run(self, *, force: bool) -> Retrained:
        job, ledger = self._job, self._ledger
        try:
            learnt = job.learner(self._target, self._deployment).learn(self._db, ledger, force=force)
        except InvalidInput as error:  # Nobody may read a scheduled job's errors.
            record(job, self._saved, _heard_from(self._deployment.refreshing, self._watcher).but(flaw=str(error)))
            raise
        result = replace(Retrained.of(learnt, ledger.log), kind="refresh")

        if force:
            result = self._gated(result)
        else:
            result = result.checked(checks.of_tracker(ledger, learnt), checks.of_length(ledger, self._shortage()))
        if job.proposal:
            job.proposal.take_clicks(self._db, ledger, job.config.keying, self._served_log)
        if self._is_rebuilt:
            self._catch_up(force=force)
        found = _heard_from(self._deployment.refreshing, self._watcher).but(flaw=result.reason or None)
        if not (force and result.refused):
            found = found.but(left_out=ledger.left_out, bursts=ledger.bursts)

        held = is_held(job, self._deployment)
        if result.refused or not (force or (self._has_news() and not held)):
            record(job, self._saved, found)
            return replace(result, reason=result.reason or (HELD if held else NOTHING_NEW))
        return self._published(result, found.but(accepted=self._accepted()) if force else found)

    def _catch_up(self, *, force: bool) -> None:
        """A rebuild is too slow to be lost to each command, or to each of a watcher's writes."""
        target, latest = self._job.locate()
        if not force and (latest.tables, latest.refreshing) != (self._deployment.tables, self._deployment.refreshing):
            raise store.overtaken(latest.name)
        self._saved, self._deployment = target.require_whole(), latest

    def _shortage(self) -> str | None:
        """A state that starts anew knows only what the logs have kept."""
        log, served = self._ledger.log, self._served_log
        if not (self._is_rebuilt and log and served):
            return None
        if not self._ledger.clicks:
            return "The logs have only clicks that were left out as broken."
        seconds = functools.partial(seconds_outside, self._job.config.excluded)
        if seconds(max(log.last, moment(self._ledger.latest[-1])), served.last) > _LEEWAY_SECONDS:
            return f"The logs end at {log.last:%Y-%m-%d %H:%M}, before those that the serving clicks are from."
        if 2 * (seconds(log.first, log.last) + _LEEWAY_SECONDS) < min(
            seconds(served.first, served.last), _FULL_LOG_SECONDS
        ):
            return f"The logs run only from {log}, and the serving clicks from {served}. Keep four weeks in `logs`."
        return None

    def _has_news(self) -> bool:
        ledger, table = self._ledger, self._table
        if not ledger.log:
            return False
        if table is None or table.keying != self._job.config.keying:
            return True
        if self._is_rebuilt and (self._watcher or ledger.settings != table.settings):
            return True
        return (table.parts[-1].through, table.log) != (ledger.clicks, ledger.log)

    def _accepted(self) -> Period | None:
        """A change began when the clicks froze, or else within the last week."""
        log, recorded = self._ledger.log, self._deployment.refreshing
        if log is None:
            return None
        starts = [period.first for period in recorded.left_out[-1:] if recorded.flaw]
        return Period(first=next(iter(starts), log.last - timedelta(weeks=1)), last=log.last)

    def _gated(self, result: Retrained) -> Retrained:
        """Learns the first half of what was forced in, and compares with the serving clicks on the second."""
        model, served = self._deployment.serving, self._served_log
        start = (served.last.timestamp() + self._ledger.clock) / 2 if served else 0
        held_out = HeldOut.of(self._db, self._ledger, self._job.config.keying, start)
        if not (model and served and held_out and held_out.start > served.last):
            return result
        encoder = registry.load(self._job.cluster, model.id)
        clicks: Clicks = NO_CLICKS
        with contextlib.suppress(DamagedModel):
            clicks = registry.read_clicks(self._job.cluster, self._deployment, model)

        before, after = Ranked(encoder, clicks, model.weight), Ranked(encoder, held_out.earlier, model.weight)
        latest = held_out.compare(self._job, self._target, before, after)
        return replace(result, latest=latest).checked(*checks_of(latest))

    def _published(self, result: Retrained, found: Refreshing) -> Retrained:
        job, ledger = self._job, self._ledger
        served = self._table.parts[-1].through if self._table and not self._is_rebuilt else 0
        clicks = f"{ledger.clicks - served:,} new clicks"  # Some may have been learnt while the table was held.
        if job.is_dry_run:
            return replace(result, promoted=True, reason=f"It would refresh the table with {clicks}.")
        version, part = next_version(self._db, ledger, job.config.keying, self._table)
        try:
            self._load(version, part)
        except DamagedModel:
            if len(version.parts) == 1:
                raise
            version, part = next_version(self._db, ledger, job.config.keying, None)
            self._load(version, part)

        deployment = keyed_by(job.cluster, self._target, self._saved.deployment, job.config.id_field)
        detail = f"Refreshed with {clicks}, and has {ledger.clicks:,} from {ledger.log}."
        event = Event(action="refreshed", model=deployment.serving.name if deployment.serving else None, detail=detail)
        deployment = deployment.with_table(version).but(refreshing=found).noting(event)
        if self._is_rebuilt:
            deployment = deployment.but(training=deployment.training.but(calibration=ledger.calibration))
        roll_out(job.cluster, deployment, self._saved, sets_clicks=True)
        registry.sweep(job.cluster)

        uploaded = Uploaded(part.pairs, len(part.content), is_delta=len(version.parts) > 1)
        return replace(result, promoted=True, reason=detail, uploaded=uploaded)

    def _load(self, version: TableVersion, part: Part) -> None:
        """Returns once every node has the version, which no search reads yet."""
        cluster, deployment = self._job.cluster, self._saved.deployment
        claimed = deployment.but(uploading_clicks=[version.parts[-1].id])
        saved = store.write_record(cluster, claimed, self._saved)
        registry.upload_part(cluster, part, self._job.progress)
        self._saved = roll_out(
            cluster, deployment.but(uploading_clicks=(), next_table=version), saved, sets_clicks=True
        )
        backend_for(cluster, deployment.mode).load_clicks(version)
