"""Starts, reads, stops and plans online experiments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from dssm_encoder.errors import DssmError, first_problem
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.selection import backend_for
from dssm_reranker.clicks.logs.reading import Logs, read_logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import temporary_database
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.deployment.record import Deployment, Mode
from dssm_reranker.experiments.analysis import Report, analyse
from dssm_reranker.experiments.definition import BM25, Arm, Experiment, Metric
from dssm_reranker.experiments.outcomes import read_outcomes, read_traffic
from dssm_reranker.experiments.sample_size import Traffic
from dssm_reranker.operations.life_cycle import Serving, check_ready, published, switch
from dssm_reranker.operations.locating import locate, locate_to_change
from dssm_reranker.operations.rollout import roll_out
from dssm_reranker.reports.pages import check_page_path, write_experiment_page

DEFAULT_CLIENTS = 10_000


@dataclass(frozen=True)
class Started:
    experiment: Experiment
    pipelines: dict[str, str]
    """The search pipeline that serves each arm, whoever the client is."""
    mode: Mode


def start(
    cluster: Cluster,
    index: str,
    arms: Sequence[str] = (),
    *,
    name: str | None = None,
    metric: Metric = "ctr",
    interleave: bool = False,
    clients: int = DEFAULT_CLIENTS,
    force: bool = False,
    progress: Progress = SILENT,
) -> Started:
    """Each of `arms` is `[NAME=]RANKER[:SHARE]`, where RANKER is bm25 or a model's id. The first is the control.

    With none, what serves now meets the new model.
    """
    target = locate_to_change(cluster, index)
    saved = target.require_whole()
    deployment, running = saved.deployment, saved.deployment.experiment
    try:
        experiment = Experiment(
            name=name
            or (
                running.name
                if running
                else f"{deployment.name.strip('._')[:80]}-{datetime.now(UTC):%Y%m%d}-{len(deployment.experiments) + 1}"
            ),
            arms=_arms(deployment, arms or _usual_arms(deployment)),
            metric=metric,
            interleaved=interleave,
            clients=clients,
            started=running.started if running else datetime.now(UTC),
        )
    except ValidationError as error:
        raise DssmError(f"The experiment is not valid ({first_problem(error)}).") from error
    deployment = deployment if experiment == running else deployment.starting(experiment)
    saved = published(cluster, saved)
    for model in [deployment.model(arm.model) for arm in experiment.arms if arm.model]:
        if not force:
            check_ready(cluster, target, deployment, model)
        backend_for(cluster, deployment.mode).load(saved, model, progress)
    roll_out(cluster, deployment, saved)
    pipelines = {arm.name: deployment.arm_pipeline(arm.name) for arm in experiment.arms}
    return Started(experiment, pipelines, deployment.mode)


def stop(cluster: Cluster, index: str) -> Serving:
    """Every client gets what served before the experiment. Its definition is kept, for `report`."""
    saved = locate_to_change(cluster, index).require()
    return switch(cluster, saved.deployment.stopping(), saved)


def report(
    cluster: Cluster,
    index: str,
    logs: Logs,
    *,
    name: str | None = None,
    html: Path | None = None,
    progress: Progress = SILENT,
) -> Report:
    """On the latest experiment, unless given another's `name`."""
    check_page_path(html)
    check_not_inputs([html], logs.files)
    experiments = locate(cluster, index).require().deployment.experiments
    if not experiments:
        raise DssmError(f"{index!r} has had no experiment. Run: dssm ab start --index {index}")
    names = [experiment.name for experiment in experiments]
    if name and name not in names:
        raise DssmError(f"{index!r} has had no experiment {name!r}. Give --name one of: {', '.join(names)}.")
    at = names.index(name or names[-1])
    with temporary_database() as db:
        read_logs(db, logs, cluster, ("client_id",), progress)
        outcomes, left_out = read_outcomes(db, experiments[at], experiments[at - 1].stopped if at else None, progress)
    result = analyse(experiments[at], outcomes, left_out)
    if html:
        write_experiment_page(html, result)
    return result


def measure_traffic(cluster: Cluster, logs: Logs, metric: Metric, progress: Progress = SILENT) -> Traffic:
    with temporary_database() as db:
        read_logs(db, logs, cluster, ("client_id",), progress)
        return read_traffic(db, metric)


def _usual_arms(deployment: Deployment) -> list[str]:
    others = [model for model in deployment.models if model != deployment.serving and not model.rolled_back]
    if deployment.serving and not others:
        return [deployment.serving.id, BM25]
    if len(candidates := deployment.waiting or others) != 1:
        raise DssmError(
            f"Say what to compare, with --arm for each of two or more: {', '.join([BM25, *deployment.ids])}."
        )
    return [deployment.serving.id if deployment.serving else BM25, candidates[0].id]


def _arms(deployment: Deployment, given: Sequence[str]) -> tuple[Arm, ...]:
    parts = [re.fullmatch(r"(?:([^=]+)=)?(\w+)(?::(\d+)%?)?", arm.strip().lower()) for arm in given]
    matches = [match for match in parts if match]
    if len(matches) < max(len(given), 2) or len({match[3] is None for match in matches}) > 1:
        raise DssmError("Give two arms or more, each with a whole share or all with none: --arm bm25:90 --arm MODEL:10")
    arms = []
    for name, ranker, share in (match.groups() for match in matches):
        if ranker != BM25 and ranker not in deployment.ids:
            raise DssmError(
                f"An arm is one of {', '.join([BM25, *deployment.ids])}, not {ranker!r}. Write it as bm25:50."
            )
        model = None if ranker == BM25 else deployment.model(ranker)
        weight = model.weight if model else None
        arms.append(Arm(name=name or ranker, model=model.id if model else None, weight=weight, share=int(share or 1)))
    return tuple(arms)
