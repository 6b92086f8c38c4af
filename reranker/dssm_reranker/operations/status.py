"""What is deployed to an index, whether it works, and what the plugin has been doing."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from dssm_encoder.formats.manifest import Period
from dssm_reranker.backends import outcomes
from dssm_reranker.backends.activity import Activity
from dssm_reranker.backends.interface import Health
from dssm_reranker.backends.preflight import check_id_field
from dssm_reranker.backends.selection import backend_for, in_best_mode
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.cluster.indexes import Selection, joined
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel, Event, Mode, Ranking
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.table_version import KEYS_CHECKED, TableVersion
from dssm_reranker.deployment.target import Target, fields_of_others, members
from dssm_reranker.deployment.upkeep import HELD
from dssm_reranker.deployment.vector_mapping import fields_of, mapped_fields
from dssm_reranker.errors import DssmError
from dssm_reranker.experiments.definition import Experiment
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.migration import has_old_settings

_OLD_FIELD = "Without the plugin nothing uses the field dssm. CHANGELOG.md says how to drop it."
_RELEASE_WAITS = "An export has been deployed. Its clicks, overrides and settings serve from the next `enable()`."
_STALE_DAYS = 15
"""By then, a weekly retraining has failed twice."""
_STALE_DAYS_IF_WATCHED = 2
"""A log may arrive only once a day."""
_BURSTS_SHOWN_DAYS = 2


@dataclass(frozen=True)
class ModelStatus:
    """The state of one deployed model, and of its stored vectors."""

    id: str
    state: str
    """new, serving, disabled, previous, or rolled back."""
    weight: float
    fields: tuple[str, ...]
    vector_field: str
    loaded_on_nodes: int
    vectors: int
    """How many are stored: in the index itself or, in client mode, in a k-NN index."""
    missing: int | None
    stale: int | None
    """These two are counted only when verifying."""
    name: str
    trained: datetime | None
    refreshed: datetime | None
    log: Period | None
    """The dates of the clicks that it has learnt from."""


@dataclass(frozen=True)
class TableStatus:
    """The version of the click table that serves."""

    id: str
    pairs: int
    bytes: int
    deltas: int
    id_field: str | None
    context_field: str | None
    is_shared: bool


@dataclass(frozen=True)
class Status:
    """What is deployed to some indexes, what their searches get, and what is wrong."""

    indexes: list[str]
    documents: int
    serving: str | None
    """The model that searches really get."""
    ranking: Ranking | None
    experiment: Experiment | None
    models: list[ModelStatus]
    retired_vectors: int
    """Documents that still hold a vector which nothing uses."""
    component_template: str | None
    nodes: int
    activity: Activity | None
    problems: list[str]
    mode: Mode | None
    """None where only some nodes have the plugin, and nothing is deployed."""
    history: tuple[Event, ...]
    overrides: int
    """How many queries have one."""
    notes: list[str]
    """What works, but does less than its settings say, or is left over."""
    clicks: TableStatus | None = None
    """None while each model reads only its own clicks."""
    held: bool = False
    """Whether a rollback keeps the clicks as they are."""


def status(cluster: Cluster, index: str, *, verify: bool = False) -> Status:
    """Says what searches get, and what is wrong. `verify` also compares each stored vector with its text."""
    target = locate(cluster, index)
    deployment = target.saved.deployment if target.saved else Deployment(name="")
    mode: Mode | None
    try:
        mode = deployment.mode if target.saved else in_best_mode(cluster, deployment).mode
        health = backend_for(cluster, mode).health(target, deployment)
    except DssmError as error:
        if target.saved:
            raise
        mode, health = None, Health([str(error)])
    if verify:
        counting.refresh(cluster, target.indexes)
    serving = deployment.serving
    retired_vectors = _count_retired(cluster, target, deployment)
    return Status(
        indexes=[index.name for index in target.indexes],
        documents=counting.count(cluster, target.indexes, counting.EVERYTHING),
        serving=serving.id if serving and serving.id not in health.unusable else None,
        ranking=deployment.ranking_in_effect if target.saved else None,
        experiment=deployment.experiment,
        models=[_model(cluster, target, deployment, model, health, verify) for model in deployment.models],
        retired_vectors=retired_vectors,
        component_template=deployment.component_template if target.saved else None,
        nodes=health.nodes,
        activity=health.activity,
        problems=list(dict.fromkeys([*_problems(cluster, target, verify), *health.problems])),
        mode=mode,
        history=deployment.events,
        overrides=len(deployment.overrides),
        notes=[
            *health.notes,
            *([HELD] if deployment.undone_until else []),
            *([_RELEASE_WAITS] if deployment.release else []),
            *_bursts(deployment),
            *([_OLD_FIELD] if retired_vectors and mode == "script" else []),
        ],
        held=bool(deployment.undone_until),
        clicks=_table(deployment.tables[-1]) if deployment.tables else None,
    )


def lost_clicks(cluster: Cluster, target: Target, deployment: Deployment, model: DeployedModel) -> str | None:
    """Says so if the index no longer has most of the keys that a model's clicks are kept under."""
    table = deployment.table_of(model)
    if table:
        id_field, keys = table.keying.id_field, list(table.most_clicked)
    else:
        id_field, keys = model.id_field, registry.read_clicks(cluster, deployment, model).most_clicked(KEYS_CHECKED)

    check_id_field(cluster, target.indexes, id_field)
    # The target may be only a part of what was deployed to, such as one filtered alias.
    indexes = members(cluster, deployment) or target.indexes
    found = read_texts(cluster, Selection(joined(indexes), indexes, id_field=id_field), keys, ())
    if 2 * len(found) >= len(keys):
        return None

    missing = next(key for key in keys if key not in found)
    remedy = f"Put those values back into {id_field!r}, or give" if id_field else "If it was rebuilt with new ids, give"
    return (
        f"Only {len(found)} of the {len(keys)} most clicked documents are in {target.name!r}, so their clicks are "
        f"lost: none has the {id_field or '_id'} {missing!r}. {remedy} the key id_field of dssm.toml a field that has "
        "the log's ids, and run: `retrain()`"
    )


def _table(version: TableVersion) -> TableStatus:
    size = sum(part.size for part in version.parts)
    return TableStatus(version.id, version.pairs, size, len(version.parts) - 1, **dict(version.keying))


def _model(
    cluster: Cluster, target: Target, deployment: Deployment, model: DeployedModel, health: Health, verify: bool
) -> ModelStatus:
    backend = backend_for(cluster, deployment.mode)
    with_clicks = deployment.as_refreshed(model)
    counts = backend.count_vectors(target.indexes, deployment, model, verify=verify and model.id not in health.unusable)
    return ModelStatus(
        id=model.id,
        state=deployment.state_of(model),
        weight=model.weight,
        fields=model.fields,
        vector_field=model.vector_field,
        loaded_on_nodes=health.loaded_on_nodes.get(model.id, 0),
        vectors=counts.stored,
        missing=counts.missing,
        stale=counts.stale,
        name=model.name,
        trained=model.trained,
        refreshed=with_clicks.refreshed,
        log=with_clicks.log,
    )


def _count_retired(cluster: Cluster, target: Target, deployment: Deployment) -> int:
    retired_fields = mapped_fields(cluster, target.indexes)
    if deployment.mode == "plugin":
        retired_fields -= fields_of(deployment) | fields_of_others(cluster, deployment, target.indexes)
    if not retired_fields:
        return 0
    has_any = {"bool": {"should": [counting.has(field) for field in retired_fields]}}
    return counting.count(cluster, target.indexes, has_any)


def _problems(cluster: Cluster, target: Target, verify: bool) -> Iterator[str]:
    remedy = "`repair()`" if target.saved else "`remove_all()`"
    for index in target.indexes:
        if has_old_settings(cluster, index):
            yield (
                f"{index.name!r} has pipeline settings from an earlier release. Lift any read-only block, and run: "
                f"{remedy}"
            )
        if target.saved and not index.deployment:
            yield f"{index.name!r} has no model. Run: `deploy(model)`"
    if target.saved is None:
        return
    if target.saved.unpublished:
        yield "The deployment is missing from the cluster state. Run: `repair()`"
    yield from _retraining_problems(target.saved.deployment)
    if target.saved.deployment.serving:
        yield from outcomes.problems(cluster, target.indexes, target.saved.deployment.serving.id)
        yield from _click_problems(cluster, target, target.saved.deployment, target.saved.deployment.serving, verify)
    for model in target.saved.deployment.ids:
        try:
            if verify:
                registry.load(cluster, model)
            else:
                registry.read_manifest(cluster, model)
        except DssmError as error:
            yield str(error)


def _click_problems(
    cluster: Cluster, target: Target, deployment: Deployment, serving: DeployedModel, verify: bool
) -> Iterator[str]:
    try:
        yield from filter(None, [lost_clicks(cluster, target, deployment, serving)])
        if verify:
            registry.read_clicks(cluster, deployment, serving)
    except DssmError as error:
        yield str(error)


def _retraining_problems(deployment: Deployment) -> Iterator[str]:
    serving = deployment.serving and deployment.as_refreshed(deployment.serving)
    refreshing = deployment.refreshing
    if refreshing.flaw:
        yield f"The last retraining was refused, so the clicks are frozen. {refreshing.flaw}"
    if deployment.training.flaw:
        yield f"The last training failed or was refused. {deployment.training.flaw}"
    if not serving:
        return

    made = serving.refreshed if deployment.tables else serving.is_retrained and (serving.refreshed or serving.trained)
    if refreshing.watched_at and not refreshing.is_watched:
        yield (
            f"The clicks are stale: no watcher has run since {refreshing.watched_at:%Y-%m-%d %H:%M} UTC. "
            "Start one again, or go back to a schedule with: `retrain()`"
        )
    elif made and (datetime.now(UTC) - made).days >= (_STALE_DAYS_IF_WATCHED if refreshing.watched_at else _STALE_DAYS):
        cause = HELD if deployment.undone_until else "Check that `retrain()` gets new logs."
        yield f"The clicks are stale: none has been learnt since {made.date()}. {cause}"


def _bursts(deployment: Deployment) -> list[str]:
    ends = [table.log.last.date() for table in deployment.tables[-1:] if table.log]
    latest = [one for one in deployment.refreshing.bursts for end in ends if (end - one.day).days < _BURSTS_SHOWN_DAYS]
    return [f"{burst} They are not counted." for burst in latest]
