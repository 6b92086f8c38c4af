"""Makes new towers serve. Searches switch at the last write, so a run may be killed at any other."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import replace

from dssm_encoder.formats.bundle import Bundle
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.backend import NO_KNN
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Event
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import overtaken
from dssm_reranker.deployment.upkeep import Training
from dssm_reranker.deployment.vector_mapping import mapped_fields
from dssm_reranker.errors import DssmError, Overtaken
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy, with_own_deployment
from dssm_reranker.operations.life_cycle import lift_rollback, serve
from dssm_reranker.operations.rollout import follow_models, roll_out
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.result import Retrained
from dssm_reranker.retraining.schedule import may_leak
from dssm_reranker.retraining.towers import Candidate


def promote(job: Job, candidate: Candidate, before: Deployment, refresh: Callable[[], Retrained]) -> Retrained:
    """Uploads a model, and makes it serve. The first one, or one that ends a rollback, needs a `refresh` too.

    Raises `Overtaken` if what serves has changed since `before`, as the comparison is then void.
    """
    result, id = candidate.result, candidate.model.manifest.id
    _check_unchanged(job, before)
    with_own_deployment(job.cluster, job.locate()[0])
    _, own = job.locate()
    _drop_unpromoted(job, [model.id for model in own.waiting if model.is_retrained and model.id != id])
    try:
        _deploy(job, own, candidate.model)
        result = replace(result, backfill_error=keep_up_neighbours(job, own))
        if not before.serving:
            refreshed = refresh()
            result = replace(result, uploaded=refreshed.uploaded)

        _check_unchanged(job, own)
        target, deployment = job.locate()
        detail = f"Trained on {result.clicks:,} clicks, from {result.log}."
        serving = serve(job.cluster, target, _with_model(job, deployment, candidate, detail), progress=job.progress)
    except DssmError as error:
        if not isinstance(error, Overtaken):  # Another run may be promoting the very same.
            with contextlib.suppress(DssmError):  # The first failure is the one to report.
                _drop_unpromoted(job, [id])
        raise
    if serving.held:
        lift_rollback(job.cluster, job.config.index)
        result = replace(result, uploaded=refresh().uploaded)
    return replace(result, promoted=True, reason=detail, retired=serving.retired)


def keep_up_neighbours(job: Job, deployment: Deployment) -> str | None:
    """No write reaches client mode's k-NN index by itself. Returns why the backfill failed, if it did."""
    if deployment.mode != "script":
        return None
    if not (deployment.knn or deployment.ranking.adds_documents or neighbour_index.existing(job.cluster, deployment)):
        return None
    try:
        obstacle = backfill(job.cluster, job.config.index, progress=job.progress).not_filled
    except DssmError as error:
        return str(error)
    return None if obstacle == NO_KNN else obstacle


def _deploy(job: Job, before: Deployment, model: Bundle) -> None:
    """It stores the model's vectors too, if the index has the serving one's."""
    stored_fields = mapped_fields(job.cluster, job.locate()[0].indexes)
    deployed = deploy(job.cluster, model.path, job.config.index, is_retrained=True, progress=job.progress)
    serving_field = before.serving.vector_field if before.serving else None
    if deployed.mode == "plugin" and serving_field in stored_fields - {deployed.vector_field}:
        backfill(job.cluster, job.config.index, progress=job.progress)


def _with_model(job: Job, deployment: Deployment, candidate: Candidate, detail: str) -> Deployment:
    manifest = candidate.model.manifest
    if manifest.id not in deployment.ids:
        raise overtaken(deployment.name)
    model = deployment.model(manifest.id).but(weight=manifest.weight, log=manifest.log or candidate.result.log)
    promoted = deployment.enabling(model, deployment.ranking)
    if any(may_leak(job.config, registry.read_manifest(job.cluster, id)) for id in promoted.ids):
        promoted = promoted.with_no_past()  # No rollback may bring shared clicks back.
    training = Training(
        numeric_fields=job.config.numeric_fields, excluded=job.config.excluded, calibration=candidate.ledger.calibration
    )
    return promoted.but(training=training).noting(Event(action="promoted", model=model.name, detail=detail))


def _check_unchanged(job: Job, earlier: Deployment) -> None:
    def ranking_of(deployment: Deployment) -> object:
        steps = [step.but(refreshes=0) for step in deployment.steps]
        return steps, deployment.enabled, deployment.is_testing, deployment.undone_until

    if ranking_of(job.locate()[1]) != ranking_of(earlier):
        raise overtaken(job.config.index)


def _drop_unpromoted(job: Job, ids: Collection[str]) -> None:
    """A run that failed or was killed may have deployed its model. Left there, it would fill the nodes' heap."""
    target, deployment = job.locate()
    leftovers = [model.id for model in deployment.waiting if model.id in ids]
    for id in leftovers:
        deployment = deployment.without(id)
    if leftovers:
        follow_models(job.cluster, roll_out(job.cluster, deployment, target.saved).deployment)
