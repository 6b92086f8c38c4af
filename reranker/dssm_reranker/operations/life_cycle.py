"""Switches which model serves, and how."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import ValidationError

from dssm_encoder.errors import first_problem
from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.selection import backend_for, in_best_mode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import joined
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Action, Change, DeployedModel, Event, Mode, Ranking
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.undoing import latest_change, rolling_back
from dssm_reranker.errors import Busy, DssmError, EngineError, InvalidInput, NotPermitted, NotReady
from dssm_reranker.operations import overrides
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.rollout import follow_models, roll_out
from dssm_reranker.operations.status import lost_clicks
from dssm_reranker.query.template import QueryTemplate

_CLEARING = {"pin": {}, "bury": {}, "window": 0}
_OF_THE_CLICKS = ("tables", "undone_until")


@dataclass(frozen=True)
class Serving:
    """Says how searches are ranked now. With no model, they are ranked by plain BM25."""

    indexes: tuple[str, ...]
    model: str | None
    weight: float | None
    ranking: Ranking
    stopped_experiment: str | None
    mode: Mode
    name: str | None = None
    """The model's."""
    retired: tuple[str, ...] = ()
    """The names of the old models that have just been removed."""
    clicks: Period | None = None
    """The dates of the clicks that the model ranks by."""
    undone: Change | None = None
    """What a rollback has just undone."""
    held: bool = False
    """Whether a rollback keeps the clicks as they are."""

    @classmethod
    def of(cls, deployment: Deployment, before: Deployment) -> Self:
        """Describes a deployment just after a change from `before`."""
        serving = deployment.serving
        stopped = None if deployment.experiment else before.experiment
        return cls(
            indexes=deployment.indexes,
            model=serving.id if serving else None,
            weight=serving.weight if serving else None,
            ranking=deployment.ranking_in_effect,
            stopped_experiment=stopped.name if stopped else None,
            mode=deployment.mode,
            name=serving.name if serving else None,
            retired=tuple(model.name for model in before.models if model.id not in deployment.ids),
            clicks=deployment.as_refreshed(serving).log if serving else None,
            held=bool(deployment.undone_until),
        )


def enable(
    cluster: Cluster,
    index: str,
    *,
    model: str | None = None,
    weight: float | None = None,
    window: int | None = None,
    every_match: bool | None = None,
    pin: Mapping[str, Any] | None = None,
    bury: Mapping[str, Any] | None = None,
    expand: bool | None = None,
    rescue: bool | None = None,
    force: bool = False,
    progress: Progress = SILENT,
) -> Serving:
    """Starts reranking the index's searches. A setting that is left out keeps its value; an empty filter clears one.

    Without `force`, it refuses a model that can't rank the index, or whose query.json would not be reranked. A
    deployment in client mode moves to the plugin, if every node now has that.
    """
    target = locate_to_change(cluster, index)
    saved = target.require_whole()
    deployment = saved.deployment
    settings = _given_settings(window=window, every_match=every_match, pin=pin, bury=bury, expand=expand, rescue=rescue)
    changes_settings = bool(settings) or weight is not None
    chosen = deployment.model(model) if model else deployment.next_to_enable(changes_settings=changes_settings)
    release = deployment.release if deployment.release and deployment.release.model == chosen.id else None
    if changes_settings and deployment.steps and not model:  # Those are meant for what serves.
        release = None
    if release:
        chosen = chosen.but(weight=release.weight)
    if not force and weight is None:
        _check_is_of_use(chosen, deployment.serving)
    try:
        if weight is not None:
            chosen = chosen.but(weight=weight)
        if release:
            deployment = deployment.releasing(release, chosen, release.ranking.but(**settings))
        else:
            deployment = deployment.enabling(chosen, deployment.ranking.but(**settings))
    except ValidationError as error:
        raise InvalidInput(f"A setting is out of range ({first_problem(error)}).") from error

    for name in ("pin", "bury"):
        if query := getattr(deployment.ranking, name) if release else settings.get(name):
            _check_filter(cluster, target, name, query)
    if release and not force and (lost := lost_clicks(cluster, target, deployment, chosen)):
        raise NotReady(f"{lost} To enable it anyway, add `force=True`.")
    return serve(cluster, target, _noted(deployment, saved, "enabled"), force=force, progress=progress)


def serve(
    cluster: Cluster, target: Target, deployment: Deployment, *, force: bool = False, progress: Progress
) -> Serving:
    """Switches to a deployment that has just enabled a model, once that is loaded."""
    deployment = in_best_mode(cluster, deployment)
    model = deployment.named_or_serving(None)
    if not force:
        check_ready(cluster, target, deployment, model)
    table = deployment.table_of(model)
    deployment = overrides.keyed_by(cluster, target, deployment, table.keying.id_field if table else model.id_field)
    saved = published(cluster, target.require())
    backend = backend_for(cluster, deployment.mode)
    backend.load(saved, model, progress)
    if table and table not in saved.deployment.tables[-1:] and deployment.mode == saved.deployment.mode:
        saved = roll_out(cluster, saved.deployment.but(next_table=table), saved, sets_clicks=True)
        backend.load_clicks(table)
    return switch(cluster, deployment, saved)


def disable(cluster: Cluster, index: str) -> Serving:
    """Goes back to BM25's own scores, for an experiment's clients too."""
    saved = locate_to_change(cluster, index).require()
    return switch(cluster, _noted(saved.deployment.disabling(), saved, "disabled"), saved)


def rollback(cluster: Cluster, index: str, change: Literal["training", "refresh"] | None = None) -> Serving:
    """Undoes the latest change, or the latest training or refresh.

    Only `enable(model=...)` brings back a model that was rolled back. After the rollback of a refresh, the clicks
    stay as they are until `lift_rollback`, or until new towers are promoted.
    """
    saved = locate_to_change(cluster, index).require()
    undone = change or latest_change(saved.deployment)
    deployment = _noted(rolling_back(saved.deployment, undone), saved, "rolled back", f"Undid the {undone}.")
    return replace(switch(cluster, deployment, saved), undone=undone)


def lift_rollback(cluster: Cluster, index: str) -> Serving:
    """Lets the clicks be refreshed again. Nothing changes for searches until they are."""
    saved = locate_to_change(cluster, index).require()
    if not saved.deployment.undone_until:
        raise NotReady(
            "No rollback holds the clicks. To bring back a model that was rolled back, name it: `enable(model=ID)`"
        )
    return switch(cluster, _noted(saved.deployment.but(undone_until=None), saved, "lifted"), saved)


def repair(cluster: Cluster, index: str, progress: Progress = SILENT) -> Serving:
    """Puts back whatever the cluster has lost of a deployment, or migrates it. No model or setting changes.

    A deployment in client mode then moves to the plugin, if every node now has that.
    """
    target = locate_to_change(cluster, index, strict=True)
    saved = target.require()
    deployment = saved.deployment
    saved = roll_out(cluster, deployment.but(uploading=(), next_table=None), saved)
    follow_models(cluster, saved.deployment)
    if deployment.mode == "script":
        saved = _moved_to_plugin(cluster, target, saved, progress)
    return Serving.of(saved.deployment, deployment)


def switch(cluster: Cluster, deployment: Deployment, over: Saved) -> Serving:
    """Rolls out `deployment` in place of `over`, and says how searches are then ranked."""
    sets_clicks = any(getattr(deployment, key) != getattr(over.deployment, key) for key in _OF_THE_CLICKS)
    saved = roll_out(cluster, deployment, over, sets_clicks=sets_clicks)
    if over.deployment.stored - deployment.stored:
        with contextlib.suppress(DssmError):  # Searches have switched, and the next deploy tries this again.
            follow_models(cluster, saved.deployment)
    return Serving.of(saved.deployment, before=over.deployment)


def published(cluster: Cluster, saved: Saved) -> Saved:
    """Publishes a deployment of which only the record is left, since nodes load only a published one's models."""
    return roll_out(cluster, saved.deployment, saved) if saved.unpublished else saved


def check_ready(cluster: Cluster, target: Target, deployment: Deployment, model: DeployedModel) -> None:
    """Raises if the model's own query.json would not be ranked as asked, or the backend can't rank the index."""
    query = registry.read_manifest(cluster, model.id).query
    if query:
        template = QueryTemplate(query, f"The query.json of model {model.id}")
        template.check_rerankable(model.fields)
        if deployment.ranking.adds_documents and not template.can_widen(model.fields, model.place.layout):
            raise InvalidInput(
                f"{template.name} could gain no documents. It must have no min_score, and seek the user's words in "
                f"{model.fields[0]!r}, with no query_string syntax around them. Or add `force=True`."
            )
    backend_for(cluster, deployment.mode).check_indexes(target.indexes, deployment, model)


def _moved_to_plugin(cluster: Cluster, target: Target, saved: Saved, progress: Progress) -> Saved:
    """Moves a deployment if it can, once the nodes have loaded its models. An experiment may be serving any of them."""
    deployment = in_best_mode(cluster, saved.deployment)
    if deployment.mode != "plugin":
        return saved
    backend = backend_for(cluster, deployment.mode)
    for model in deployment.models:
        backend.check_indexes(target.indexes, deployment, model)
        backend.load(saved, model, progress)
    saved = roll_out(cluster, deployment, saved)
    follow_models(cluster, saved.deployment)
    return saved


def _noted(deployment: Deployment, before: Saved, action: Action, detail: str = "") -> Deployment:
    """Adds a change to the history, with the model that it leaves serving."""
    if deployment == before.deployment:
        return deployment
    model = deployment.serving.name if deployment.serving else None
    return deployment.noting(Event(action=action, model=model, detail=detail))


def _check_is_of_use(model: DeployedModel, serving: DeployedModel | None) -> None:
    if serving and serving.weight and not model.weight:
        raise NotReady(
            f"Model {model.id} is no use: it has weight 0, and ranks as BM25 does. {serving.id} goes on serving. "
            f"To drop the new one, run `remove(model={model.id})`. To try it anyway, give `weight`."
        )


def _given_settings(**settings: object) -> dict[str, Any]:
    """Drops the settings that were left out, and turns an empty filter or a window of 0 into None, which clears it."""
    given = {name: value for name, value in settings.items() if value is not None}
    return {name: None if value == _CLEARING.get(name) else value for name, value in given.items()}


def _check_filter(cluster: Cluster, target: Target, name: str, query: Mapping[str, Any]) -> None:
    if _looks_up(query):
        raise InvalidInput(
            f"The {name} filter looks up another document, which a shard can't do. List the values in it."
        )
    try:
        cluster.plain_search(joined(target.indexes), {"query": query, "size": 0})
    except (Busy, NotPermitted):
        raise  # The filter may well be right.
    except EngineError as error:
        raise InvalidInput(
            f'The {name} filter must be a query, such as {{"term": {{"sale": true}}}}. {error}'
        ) from error


def _looks_up(query: object) -> bool:
    if isinstance(query, Mapping):
        names_a_document = "index" in query and "id" in query
        return names_a_document or any(map(_looks_up, query.values()))
    return isinstance(query, list) and any(map(_looks_up, query))
