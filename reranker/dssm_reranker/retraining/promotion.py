"""Changes the cluster for a retraining. Searches switch at the last write, so a run may be killed at any other."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.progress import Progress
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.backend import NO_KNN
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment.parts import Event, UsualTraffic
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import overtaken
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import mapped_fields
from dssm_reranker.errors import DssmError, InvalidInput, Overtaken
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import serve
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.rollout import follow_models, roll_out


@dataclass(frozen=True)
class Promoted:
    """What else happened when a model was made to serve."""

    retired: tuple[str, ...]
    backfill_error: str | None


def promote(
    cluster: Cluster,
    target: Target,
    candidate: Bundle,
    *,
    weight: float,
    usual: UsualTraffic,
    detail: str,
    progress: Progress,
) -> Promoted:
    """Deploys a model, stores its vectors if the index has the serving one's, and makes it serve.

    Raises `Overtaken` if what serves has changed since `target` was read, as the comparison is then void.
    """
    before = target.saved.deployment if target.saved else Deployment(name=target.name)
    manifest = candidate.manifest
    target = _unchanged(cluster, target.name, before)
    _drop_unpromoted(cluster, target, [model.id for model in before.waiting if model.usual])
    stored_fields = mapped_fields(cluster, target.indexes)
    try:
        deployed = deploy(cluster, candidate.path, target.name, usual=usual, progress=progress)
        serving_field = before.serving.vector_field if before.serving else None
        backfill_error = None
        if deployed.mode == "script":
            has_neighbours = before.knn or before.ranking.adds_documents or neighbour_index.existing(cluster, before)
            backfill_error = _keep_up_neighbours(cluster, target.name, progress) if has_neighbours else None
        elif serving_field in stored_fields and manifest.vector_field != serving_field:
            backfill(cluster, target.name, progress=progress)
        target = _unchanged(cluster, target.name, before)
        deployment = target.require_whole().deployment
        if manifest.id not in deployment.ids:
            raise overtaken(target.name)
        model = deployment.model(manifest.id).but(weight=weight, usual=usual)
        event = Event(action="promoted", model=model.name, detail=detail)
        deployment = deployment.enabling(model, deployment.ranking).noting(event)
        serving = serve(cluster, target, deployment, progress=progress)
        return Promoted(serving.retired, backfill_error)
    except DssmError:
        with contextlib.suppress(DssmError):  # The first failure is the one to report.
            _drop_unpromoted(cluster, locate_to_change(cluster, target.name), [manifest.id])
        raise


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
    saved = locate_to_change(cluster, index).saved
    if saved:
        serving = saved.deployment.serving
        event = Event(action="refused", model=serving.name if serving else None, detail=reason)
        with contextlib.suppress(Overtaken):
            roll_out(cluster, saved.deployment.noting(event), saved)


def _keep_up_neighbours(cluster: Cluster, index: str, progress: Progress) -> str | None:
    """No write reaches the k-NN index by itself. Returns why the backfill failed, if it did."""
    try:
        obstacle = backfill(cluster, index, progress=progress).not_filled
    except DssmError as error:
        return str(error)
    return None if obstacle == NO_KNN else obstacle


def _unchanged(cluster: Cluster, index: str, before: Deployment) -> Target:
    target = locate_to_change(cluster, index)
    now = target.saved.deployment if target.saved else Deployment(name=index)
    is_testing = now.experiment and not now.holdout
    if is_testing or (now.steps, now.enabled) != (before.steps, before.enabled):
        raise overtaken(index)
    return target


def _drop_unpromoted(cluster: Cluster, target: Target, ids: Collection[str]) -> None:
    """A run that failed or was killed may have deployed its model. Left there, it would fill the nodes' heap."""
    if not target.saved:
        return
    deployment = target.saved.deployment
    leftovers = [model.id for model in deployment.waiting if model.id in ids]
    for id in leftovers:
        deployment = deployment.without(id)
    if leftovers:
        follow_models(cluster, roll_out(cluster, deployment, target.saved))
