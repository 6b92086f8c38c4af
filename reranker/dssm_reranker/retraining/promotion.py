"""Changes the cluster for a retraining. Searches switch at the last write, so a run may be killed at any other."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace

from dssm_encoder.formats.bundle import Bundle
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.backend import NO_KNN
from dssm_reranker.backends.selection import backend_for
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Event, UsualTraffic
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved, overtaken
from dssm_reranker.deployment.table_version import KEYS_CHECKED, TableVersion, version_id
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import mapped_fields
from dssm_reranker.errors import DssmError, InvalidInput, Overtaken
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy, with_own_deployment
from dssm_reranker.operations.life_cycle import serve, switch
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.overrides import keyed_by
from dssm_reranker.operations.rollout import follow_models, roll_out
from dssm_reranker.retraining.deltas import Upload, next_upload
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.result import Candidate, Retrained, Uploaded


def promote(job: Job, candidate: Candidate) -> Retrained:
    """Uploads the clicks and any new model, and makes both serve at one write.

    Raises `Overtaken` if what serves has changed since the job's target was read, as the comparison is then void.
    """
    cluster, index = job.cluster, job.target.name
    result, model = candidate.result, candidate.model
    what = "Trained on" if model else "Refreshed with"
    detail = f"{what} {candidate.usual.searches:,} searches, from {result.log}. {result.reason}".strip()

    target = with_own_deployment(cluster, _unchanged(job, job.target))
    before = target.saved.deployment if target.saved else Deployment(name=index)
    upload = next_upload(candidate.clicks, before.tables[-1] if before.tables else None, candidate.served)
    version = _described(upload, job, candidate)
    _drop_unpromoted(cluster, target, [one.id for one in before.waiting if one.usual])
    try:
        if model:
            _deploy(job, before, model, candidate.usual)
        backfill_error = _keep_up_neighbours(job, before)

        saved = _load_clicks(job, _unchanged(job, target).require_whole(), version, upload)
        deployment = keyed_by(cluster, target, saved.deployment, job.config.id_field)
        if model:
            deployment = _with_new_model(deployment, model, version, detail)
            serving = serve(cluster, replace(target, saved=saved), deployment, progress=job.progress)
        else:
            event = Event(action="refreshed", model=before.serving.name if before.serving else None, detail=detail)
            serving = switch(cluster, deployment.with_table(version).noting(event), saved)
    except DssmError as error:
        with contextlib.suppress(DssmError):  # The first failure is the one to report.
            _withdraw(job, model, was_overtaken=isinstance(error, Overtaken))
        raise

    registry.sweep(cluster)
    uploaded = Uploaded(len(upload.new.pairs.rows), len(upload.new.content), version.pairs)
    return replace(
        result, promoted=True, reason=detail, retired=serving.retired, backfill_error=backfill_error, uploaded=uploaded
    )


@contextlib.contextmanager
def recording_bad_input(cluster: Cluster, index: str) -> Iterator[None]:
    """Records a missing or unreadable log as a refusal too, since nobody may read a scheduled job's errors."""
    try:
        yield
    except InvalidInput as error:
        with contextlib.suppress(DssmError):
            record_refusal(cluster, index, str(error))
        raise


def record_refusal(cluster: Cluster, index: str, reason: str) -> None:
    """Puts a refusal into the deployment's history, where `status` and the metrics find it."""
    target = locate_to_change(cluster, index)
    saved = target.saved
    if saved and not target.lacks_own_deployment(cluster):
        serving = saved.deployment.serving
        event = Event(action="refused", model=serving.name if serving else None, detail=reason)
        with contextlib.suppress(Overtaken):
            roll_out(cluster, saved.deployment.noting(event), saved)


def _described(upload: Upload, job: Job, candidate: Candidate) -> TableVersion:
    counted = candidate.clicks
    return TableVersion(
        id=version_id(counted.keying, upload.parts),
        keying=counted.keying,
        parts=tuple(upload.parts),
        pairs=len(counted.whole.pairs.rows),
        context=job.config.context,
        as_of=counted.as_of,
        log=candidate.result.log,
        usual=candidate.usual,
        most_clicked=tuple(counted.table("").most_clicked(KEYS_CHECKED)),
        trained=candidate.model.manifest.id if candidate.model else None,
    )


def _deploy(job: Job, before: Deployment, model: Bundle, usual: UsualTraffic) -> None:
    """It stores the model's vectors too, if the index has the serving one's."""
    stored_fields = mapped_fields(job.cluster, job.target.indexes)
    deployed = deploy(job.cluster, model.path, job.target.name, usual=usual, progress=job.progress)
    serving_field = before.serving.vector_field if before.serving else None
    if deployed.mode == "plugin" and serving_field in stored_fields - {deployed.vector_field}:
        backfill(job.cluster, job.target.name, progress=job.progress)


def _load_clicks(job: Job, saved: Saved, version: TableVersion, upload: Upload) -> Saved:
    """Returns once every node has the version, which no search reads yet."""
    cluster = job.cluster
    saved = roll_out(cluster, saved.deployment.but(uploading=[part.id for part in upload.parts]), saved)
    registry.upload_part(cluster, upload.new, job.progress)
    saved = roll_out(cluster, saved.deployment.but(uploading=(), next_table=version), saved)
    backend_for(cluster, saved.deployment.mode).load_clicks(version)
    return saved


def _with_new_model(deployment: Deployment, bundle: Bundle, version: TableVersion, detail: str) -> Deployment:
    if bundle.manifest.id not in deployment.ids:
        raise overtaken(deployment.name)
    model = deployment.model(bundle.manifest.id).but(weight=bundle.manifest.weight, usual=version.usual)
    promoted = deployment.enabling(model, deployment.ranking).with_table(version)
    if promoted.is_for_tenants and not deployment.is_for_tenants:  # No rollback may bring shared clicks back.
        promoted = promoted.with_no_past()
    return promoted.noting(Event(action="promoted", model=model.name, detail=detail))


def _keep_up_neighbours(job: Job, before: Deployment) -> str | None:
    """No write reaches client mode's k-NN index by itself. Returns why the backfill failed, if it did."""
    if before.mode != "script":
        return None
    if not (before.knn or before.ranking.adds_documents or neighbour_index.existing(job.cluster, before)):
        return None
    try:
        obstacle = backfill(job.cluster, job.target.name, progress=job.progress).not_filled
    except DssmError as error:
        return str(error)
    return None if obstacle == NO_KNN else obstacle


def _unchanged(job: Job, earlier: Target) -> Target:
    def ranking_of(target: Target) -> object:
        deployment = target.saved.deployment if target.saved else Deployment(name="")
        return deployment.steps, deployment.enabled, deployment.tables, deployment.is_testing

    target = locate_to_change(job.cluster, earlier.name)
    if ranking_of(target) != ranking_of(earlier):
        raise overtaken(earlier.name)
    return target


def _withdraw(job: Job, model: Bundle | None, *, was_overtaken: bool) -> None:
    """Takes back what a failed run has uploaded. Another run that is under way may be using the very same."""
    target = locate_to_change(job.cluster, job.target.name)
    if target.saved:
        deployment = target.saved.deployment
        is_under_way = bool(deployment.uploading or deployment.next_table)
        if is_under_way and not was_overtaken:
            saved = roll_out(job.cluster, deployment.but(uploading=(), next_table=None), target.saved)
            target = replace(target, saved=saved)
        if model and not (is_under_way and was_overtaken):
            _drop_unpromoted(job.cluster, target, [model.manifest.id])
    registry.sweep(job.cluster)


def _drop_unpromoted(cluster: Cluster, target: Target, ids: Collection[str]) -> None:
    """A run that failed or was killed may have deployed its model. Left there, it would fill the nodes' heap."""
    if not target.saved:
        return
    deployment = target.saved.deployment
    leftovers = [model.id for model in deployment.waiting if model.id in ids]
    for id in leftovers:
        deployment = deployment.without(id)
    if leftovers:
        follow_models(cluster, roll_out(cluster, deployment, target.saved).deployment)
