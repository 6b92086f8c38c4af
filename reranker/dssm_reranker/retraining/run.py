"""Runs one retraining: screens the logs, makes a candidate, holds it against what serves, and promotes it or not."""

import hashlib
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.preflight import check_id_field
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import Overtaken
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.retraining.config import Config
from dssm_reranker.retraining.first_training import train_first
from dssm_reranker.retraining.job import Job, can_refresh
from dssm_reranker.retraining.promotion import promote, record_refusal
from dssm_reranker.retraining.renewal import renew
from dssm_reranker.retraining.result import Candidate, Retrained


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
            target = locate_to_change(cluster, config.index).keyed_by(config.id_field)
            check_id_field(cluster, target.indexes, config.id_field)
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
    # A connection that was made from a client has no address of its own.
    hosts = sorted(one.host + one.url_prefix for one in cluster.client.transport.connection_pool.connections)
    name = hashlib.sha256(f"{os.getuid()} {hosts} {index}".encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"dssm-retrain-{name}.lock"), timeout=0)


def _run(job: Job, full: bool | None, force: bool) -> Retrained:
    is_first = job.target.saved is None or job.target.lacks_own_deployment(job.cluster)
    deployment = Deployment(name="") if is_first else job.target.require().deployment
    serving = _model_to_beat(job, deployment)
    if serving:
        outcome = renew(job, deployment, deployment.as_refreshed(serving), full=full, force=force)
    elif deployment.steps or any(model.rolled_back for model in deployment.models):
        outcome = Retrained(reason="Reranking was switched off, and stays so until you run `enable()`.")
    else:
        outcome = train_first(job, force=force)
    return promote(job, outcome) if isinstance(outcome, Candidate) else outcome


def _model_to_beat(job: Job, deployment: Deployment) -> DeployedModel | None:
    """Picks the model that serves or, during an experiment, one of the arms' that new clicks would change."""
    if not (deployment.experiment and deployment.is_testing):
        return deployment.serving
    arms = [deployment.model(arm.model) for arm in deployment.experiment.arms if arm.model]
    with_clicks = (model for model in arms if can_refresh(registry.read_manifest(job.cluster, model.id)))
    return next(with_clicks, arms[0] if arms else deployment.serving)
