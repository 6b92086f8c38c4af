"""Starts, reads, stops and plans online experiments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from dssm_encoder.errors import first_problem
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.selection import backend_for
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.clicks.logs.reading import read_logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import temporary_database
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.deployment.parts import Mode
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import InvalidInput, NotReady
from dssm_reranker.experiments.analysis import Report, analyse
from dssm_reranker.experiments.definition import BM25, Arm, Experiment, Metric
from dssm_reranker.experiments.outcomes import busiest_queries, read_days, read_outcomes, read_traffic
from dssm_reranker.experiments.sample_size import Traffic
from dssm_reranker.operations.life_cycle import Serving, check_ready, published, switch
from dssm_reranker.operations.locating import locate, locate_to_change
from dssm_reranker.operations.rollout import roll_out
from dssm_reranker.operations.side_by_side import arms_side_by_side
from dssm_reranker.reports.pages import check_page_path, write_experiment_page

DEFAULT_CLIENTS = 10_000
_LARGEST_HOLDOUT = 50
_EXAMPLES = 3
_ARM = re.compile(r"(?:(?P<name>[^=]+)=)?(?P<ranker>\w+)(?::(?P<share>\d+)%?)?")


@dataclass(frozen=True)
class Started:
    """The experiment that is now running, and how a search can ask for one of its arms."""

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
    holdout: int | None = None,
    clients: int = DEFAULT_CLIENTS,
    force: bool = False,
    progress: Progress = SILENT,
) -> Started:
    """Starts an online experiment. Starting the running one again changes nothing.

    Each of `arms` is `[NAME=]RANKER[:SHARE]`, where RANKER is bm25 or a model's id. The first is the control. With
    none, what serves now is compared with the new model. With `holdout`, that percentage of the clients gets BM25, and
    the rest whichever model serves.
    """
    if holdout is not None and (arms or interleave or not 1 <= holdout <= _LARGEST_HOLDOUT):
        raise InvalidInput(f"Give `holdout` a percentage from 1 to {_LARGEST_HOLDOUT}, and no `arms` or `interleave`.")
    target = locate_to_change(cluster, index)
    saved = target.require_whole()
    deployment = saved.deployment
    running = deployment.experiment
    try:
        experiment = Experiment(
            name=name or _default_name(deployment),
            arms=_arms(deployment, _holdout_arms(deployment, holdout) if holdout else arms or _usual_arms(deployment)),
            holdout=bool(holdout),
            metric=metric,
            interleaved=interleave,
            clients=clients,
            started=running.started if running else datetime.now(UTC),
        )
    except ValidationError as error:
        raise InvalidInput(f"The experiment is not valid ({first_problem(error)}).") from error
    if experiment != running:
        deployment = deployment.starting(experiment)
    saved = published(cluster, saved)
    models = [deployment.model(arm.model) for arm in experiment.arms if arm.model]
    for model in models:
        if not force:
            check_ready(cluster, target, deployment, model)
        backend_for(cluster, deployment.mode).load(saved, model, progress)
    roll_out(cluster, deployment, saved)
    pipelines = {arm.name: deployment.arm_pipeline(arm.name) for arm in experiment.arms}
    can_name_a_pipeline = cluster.engine.has_search_pipelines or deployment.mode == "script"
    return Started(experiment, pipelines if can_name_a_pipeline else {}, deployment.mode)


def stop(cluster: Cluster, index: str) -> Serving:
    """Stops the experiment, so that every client gets what served before it. Its definition is kept, for `report`."""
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
    """Analyses the latest experiment from the logs, unless it is given another's `name`."""
    check_page_path(html)
    check_not_inputs([html], logs.files)
    target = locate(cluster, index)
    experiments = target.require().deployment.experiments
    if not experiments:
        raise NotReady(f"{index!r} has had no experiment. Run: `start_experiment()`")
    names = [experiment.name for experiment in experiments]
    if name and name not in names:
        raise InvalidInput(f"{index!r} has had no experiment {name!r}. Give `name` one of: {', '.join(names)}.")
    position = names.index(name or names[-1])
    experiment = experiments[position]
    previous_stopped = experiments[position - 1].stopped if position else None
    with temporary_database() as db:
        read_logs(db, logs, cluster, ("client_id",), progress)
        outcomes, left_out = read_outcomes(db, experiment, previous_stopped, progress)
        result = replace(analyse(experiment, outcomes, left_out), by_day=read_days(db, experiment))
        queries = busiest_queries(db, _EXAMPLES)
    if html:
        write_experiment_page(html, result, arms_side_by_side(cluster, target, experiment, queries, progress))
    return result


def measure_traffic(cluster: Cluster, logs: Logs, metric: Metric, progress: Progress = SILENT) -> Traffic:
    """Measures from the logs what is needed to work out an experiment's sample size."""
    with temporary_database() as db:
        read_logs(db, replace(logs, with_revenue=metric == "revenue"), cluster, ("client_id",), progress)
        return read_traffic(db, metric)


def _default_name(deployment: Deployment) -> str:
    if deployment.experiment:
        return deployment.experiment.name
    stem = deployment.name.strip("._-")[:80]
    number = len(deployment.experiments) + 1
    return f"{stem}-{datetime.now(UTC):%Y%m%d}-{number}"


def _holdout_arms(deployment: Deployment, percentage: int) -> list[str]:
    """The model comes first, so that a search with no client id gets it."""
    if not deployment.serving:
        raise NotReady("A holdout measures the model that serves, and none does. Run `enable()` first.")
    return [f"reranked={deployment.serving.id}:{100 - percentage}", f"{BM25}:{percentage}"]


def _usual_arms(deployment: Deployment) -> list[str]:
    serving = deployment.serving
    if serving and not deployment.waiting:
        return [serving.id, BM25]
    candidates = deployment.waiting or deployment.current
    if len(candidates) != 1:
        raise InvalidInput(f"Say what to compare, with `arms` for each of two or more: {_choices(deployment)}.")
    control = serving.id if serving else BM25
    return [control, candidates[0].id]


def _arms(deployment: Deployment, given: Sequence[str]) -> tuple[Arm, ...]:
    attempts = [_ARM.fullmatch(arm.strip().lower()) for arm in given]
    matches = [match for match in attempts if match]
    with_share = [match for match in matches if match["share"] is not None]
    is_readable = len(matches) == len(given)
    all_or_none_have_shares = len(with_share) in (0, len(matches))
    if len(given) < 2 or not is_readable or not all_or_none_have_shares:
        raise InvalidInput(
            'Give two arms or more, each with a whole share or all with none: `arms=["bm25:90", "MODEL:10"]`'
        )
    return tuple(_arm(deployment, match) for match in matches)


def _arm(deployment: Deployment, match: re.Match[str]) -> Arm:
    ranker = match["ranker"]
    name = match["name"] or ranker
    share = int(match["share"] or 1)
    if ranker == BM25:
        return Arm(name=name, model=None, weight=None, share=share)
    if all(ranker not in (model.id, model.name) for model in deployment.models):
        raise InvalidInput(f"An arm is one of {_choices(deployment)}, not {ranker!r}. Write it as bm25:50.")
    model = deployment.model(ranker)
    label = f"model {model.name}" if name == ranker else None
    return Arm(name=name, model=model.id, weight=model.weight, share=share, label=label)


def _choices(deployment: Deployment) -> str:
    return ", ".join([BM25, *deployment.ids])
