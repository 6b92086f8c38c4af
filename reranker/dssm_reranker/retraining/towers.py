"""Trains new towers on the whole of the logs, and holds them against the serving ones."""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Manifest
from dssm_reranker.backends.preflight import check_id_field
from dssm_reranker.clicks.judging import Judged, judge
from dssm_reranker.data.database import Database, delete_rows, temporary_database
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import Target
from dssm_reranker.learning import state
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.screening import within_sql
from dssm_reranker.learning.state import Ledger
from dssm_reranker.retraining import checks
from dssm_reranker.retraining.gate import HeldOut, checks_of
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.result import Retrained
from dssm_reranker.retraining.schedule import may_leak
from dssm_reranker.retraining.scoreboard import Ranked
from dssm_reranker.training.config import TrainingConfig, require_torch
from dssm_reranker.training.on_index import Trained, train

_FEWEST_QUERIES = 4
"""With fewer, none can be held out."""
_MOST_QUERIES = 30_000
"""The towers' memory grows with their queries. The click table has the clicks of all."""
_GIGABYTES = 2
"""The towers need as much afterwards."""
_HELD_OUT_SECONDS = 1.5 * DAY_SECONDS
"""And the rest of that day."""
_LONG_ENOUGH = timedelta(weeks=1)

_IN_A_BURST = "search IN (SELECT search FROM batch SEMI JOIN state.held USING (query, tenant, key, day))"


@dataclass(frozen=True)
class Candidate:
    """New towers that have passed every check."""

    result: Retrained
    model: Bundle
    ledger: Ledger
    state: Path
    """What was learnt from the logs on the way, which a first refresh needn't learn again."""


def train_towers(
    job: Job, target: Target, deployment: Deployment, scratch: Path, *, force: bool
) -> Candidate | Retrained:
    """Returns the candidate to promote, or else why there is none."""
    require_torch()
    check_id_field(job.cluster, target.indexes, job.config.id_field)
    serving = registry.read_manifest(job.cluster, deployment.serving.id) if deployment.serving else None

    state_file = scratch / "state"
    with temporary_database(_GIGABYTES) as db:
        ledger = state.start(db, state_file, job.settings)
        ledger.left_out = [] if force else list(deployment.refreshing.left_out)
        learnt = job.learner(target, deployment).learn(db, ledger, force=force)
        result = replace(Retrained.of(learnt, ledger.log), kind="training")
        if not (ledger.flaw or learnt.cleaned):
            return result.refusing("The logs have no whole line yet.")
        result = result.checked(checks.of_tracker(ledger, learnt))
        if result.refused or not learnt.cleaned:
            return result
        if job.proposal:
            job.proposal.take_clicks(db, ledger, job.config.keying, None)

        held_out = HeldOut.of(db, ledger, job.config.keying, ledger.clock - _HELD_OUT_SECONDS)
        # Towers that have served may be compared with the new ones only on clicks that neither has learnt.
        is_rival = bool(serving and held_out and not (serving.towers_log and serving.towers_log.last > held_out.start))
        is_rival = is_rival and bool(ledger.log and ledger.log.last - ledger.log.first > _LONG_ENOUGH)
        _leave_out(db, ledger, held_out if is_rival else None)
        judgments = scratch / "judgments.tsv"
        judged = judge(
            db, learnt.cleaned, job.cluster, target, judgments, most_queries=_MOST_QUERIES, progress=job.progress
        )

    queries = judged.written[0].queries
    if queries < _FEWEST_QUERIES and job.config.share_clicks and not job.config.teacher:
        return result.refusing(
            f"The logs have clicks for only {queries} queries, and a training needs {_FEWEST_QUERIES}."
        )
    trained, model = fit(job, deployment, judged, serving, scratch / "trained")
    result = replace(result, judged=judged, trained=trained).checked(checks.of_towers(trained))
    if result.refused:
        return result
    towers = Encoder(model.path)
    if job.proposal:
        job.proposal.towers = towers

    if held_out:
        before = None
        if is_rival and deployment.serving:
            before = Ranked(
                registry.load(job.cluster, deployment.serving.id), held_out.earlier, deployment.serving.weight
            )
        after = Ranked(towers, held_out.earlier, trained.weight)
        result = replace(result, latest=held_out.compare(job, target, before, after))
    if not (serving and may_leak(job.config, serving)):  # What that gains is no longer to be had.
        result = result.checked(*checks_of(result.latest))
    return result if result.refused else Candidate(result, model, ledger, state_file)


def fit(
    job: Job, deployment: Deployment, judged: Judged, serving: Manifest | None, out: Path
) -> tuple[Trained, Bundle]:
    """Trains from scratch. What the configuration doesn't say is as it was for the `serving` model."""
    config = job.config
    numeric_fields = [field.name for field in serving.rule.numeric] if serving else []
    training = TrainingConfig(
        architecture=serving.architecture if serving else None,
        input=serving.featuriser.input if serving else None,
        teacher=config.teacher or (serving.teacher if serving else None),
        numeric_fields=config.numeric_fields or numeric_fields,
        keeps_clicks=False,
        for_tenants=not config.share_clicks,
    )
    trained = train(
        job.cluster,
        config.index,
        job.template,
        judged.written[0].path if config.share_clicks else None,
        config.fields or (serving.fields if serving else ()),
        out,
        id_field=config.id_field,
        config=training,
        every_match=deployment.ranking.every_match,
        progress=job.progress,
    )
    return trained, Bundle.open(trained.path)


def _leave_out(db: Database, ledger: Ledger, held_out: HeldOut | None) -> None:
    conditions = [_IN_A_BURST, within_sql(ledger.left_out, "epoch(logged)")]
    if held_out:
        conditions.append(f"epoch(logged) >= {held_out.start.timestamp()}")
    delete_rows(db, "searches", " OR ".join(conditions))
