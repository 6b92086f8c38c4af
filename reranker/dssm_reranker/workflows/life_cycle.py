"""Switches which model serves, and retires models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import DssmError, first_problem
from dssm_reranker import registry
from dssm_reranker.cluster import Cluster, EngineError
from dssm_reranker.deployment import DeployedModel, Deployment, Mode, Ranking
from dssm_reranker.deployment_store import Target, locate
from dssm_reranker.indexes import joined
from dssm_reranker.indexing import coverage, preflight, wiring
from dssm_reranker.indexing.rollout import roll_out, tear_down
from dssm_reranker.nodes import in_best_mode
from dssm_reranker.search.query_template import QueryTemplate
from dssm_reranker.search.rescue import MAX_SCANNED, Rescue
from dssm_reranker.search.skip import Skip

MIN_COVERAGE = 0.95


@dataclass(frozen=True)
class Serving:
    """How searches are ranked now. With no model, by plain BM25."""

    indexes: tuple[str, ...]
    model: str | None
    weight: float | None
    ranking: Ranking
    stopped_experiment: str | None
    mode: Mode

    @classmethod
    def of(cls, deployment: Deployment, before: Deployment) -> Self:
        model, weight = (deployment.serving.id, deployment.serving.weight) if deployment.serving else (None, None)
        stopped = before.experiment.name if before.experiment else None
        return cls(deployment.indexes, model, weight, deployment.ranking, stopped, deployment.mode)


@dataclass(frozen=True)
class Removed:
    indexes: tuple[str, ...]
    models: tuple[str, ...]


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
    rescue: bool | None = None,
    force: bool = False,
) -> Serving:
    """Rerank the index's searches. A setting that is left out keeps its value; an empty filter clears one.

    Without `force`, it refuses a model that lacks vectors, or whose query.json would not be reranked. A deployment in
    script mode moves to the plugin, if every node now has that.
    """
    target = locate(cluster, index)
    saved = target.require_whole()
    deployment = saved.deployment
    given = {"window": window, "every_match": every_match, "pin": pin, "bury": bury, "rescue": rescue}
    settings = {name: None if value == {} else value for name, value in given.items() if value is not None}
    changes_settings = bool(settings) or weight is not None
    chosen = deployment.model(model) if model else deployment.next_to_enable(changes_settings=changes_settings)
    try:
        chosen = chosen if weight is None else chosen.but(weight=weight)
        deployment = deployment.enabling(chosen).but(ranking=deployment.ranking.but(**settings))
    except ValidationError as error:
        raise DssmError(f"A setting is out of range ({first_problem(error)}).") from error
    moved = in_best_mode(cluster, deployment)
    if moved.scripted:
        encoder = registry.load(cluster, chosen.id)  # No node will say that it is damaged.
        if rescue and not force:
            _check_rescue(cluster, target, moved, encoder)
    elif deployment.scripted:
        preflight.check_search_pipelines(target.indexes)
    for name, query in {"pin": pin, "bury": bury}.items():
        if query:
            _check_filter(cluster, target, name, query)
    if not force:
        check_ready(cluster, target, moved, chosen)
    return Serving.of(roll_out(cluster, "enable", moved, saved, loading=chosen.id), saved.deployment)


def disable(cluster: Cluster, index: str) -> Serving:
    """Back to BM25's own scores, for an experiment's clients too. Writes still get vectors."""
    saved = locate(cluster, index).require()
    return Serving.of(
        roll_out(cluster, "disable", saved.deployment.stopping().but(enabled=False), saved), saved.deployment
    )


def rollback(cluster: Cluster, index: str) -> Serving:
    """Back to the model before, or to BM25. Only `enable(model=...)` brings back the one that is left."""
    saved = locate(cluster, index).require()
    deployment = saved.deployment
    resumed = deployment.unfinished == "rollback"
    return Serving.of(
        roll_out(cluster, "rollback", deployment if resumed else deployment.rolling_back(), saved), deployment
    )


def remove(cluster: Cluster, index: str, *, model: str | None = None) -> Removed:
    """Retire a model that isn't serving. Its vectors go in the next backfill."""
    saved = locate(cluster, index).require()
    deployment = saved.deployment
    resumed = deployment.unfinished == "remove" and model in (None, *deployment.retired)
    if not resumed:
        idle = [other for other in deployment.models if other != deployment.serving] or list(deployment.models)
        deployment = deployment.without((deployment.model(model) if model else deployment.only(idle)).id)
    return Removed(roll_out(cluster, "remove", deployment, saved).indexes, deployment.retired)


def remove_all(cluster: Cluster, index: str) -> Removed:
    """Retire every model, and give the indexes their own settings and pipelines back."""
    target = locate(cluster, index)
    if target.saved is None:
        # The record may be lost while the index still runs our pipeline.
        if name := next((index.deployment for index in target.indexes if index.deployment), None):
            wiring.dismantle(cluster, Deployment(name=name))
        return Removed(tuple(index.name for index in target.indexes if index.deployment), ())
    return Removed(tuple(tear_down(cluster, target.saved)), tuple(target.saved.deployment.ids))


def check_ready(cluster: Cluster, target: Target, deployment: Deployment, model: DeployedModel) -> None:
    """Raises if the model's own query.json would not be reranked, or too few documents have its vector."""
    if query := registry.read_manifest(cluster, model.id).query:
        template = QueryTemplate(query, f"The query.json of model {model.id}")
        template.check_rerankable(model.fields, every_match=deployment.ranking.every_match)
    coverage.refresh(cluster, target.indexes)
    done = coverage.count(cluster, target.indexes, coverage.has(model.vector_field))
    if done >= MIN_COVERAGE * coverage.count(cluster, target.indexes, coverage.EVERYTHING):
        return
    total = done + coverage.missing(cluster, target.indexes, deployment, model)
    if done < MIN_COVERAGE * total:
        raise DssmError(
            f"Only {done:,} of {total:,} documents in {target.name!r} have vectors of model {model.id}, and "
            f"{MIN_COVERAGE:.0%} must. Run: dssm backfill --index {target.name} (or add --force)"
        )


def _check_rescue(cluster: Cluster, target: Target, deployment: Deployment, encoder: Encoder) -> None:
    manifest = encoder.manifest
    try:
        if manifest.query:
            Rescue.of(QueryTemplate(manifest.query).fill("words"), encoder, None)
    except Skip:
        raise DssmError(
            f"The query.json of model {manifest.id} would not be rescued. It must have no min_score, and seek the "
            f"user's words in {manifest.fields[0]!r}, with no query_string syntax around them. Or add --force."
        ) from None
    documents = coverage.count(cluster, target.indexes, coverage.EVERYTHING)
    if documents > MAX_SCANNED and not deployment.knn:
        raise DssmError(
            f"With no k-NN field a rescue reads every vector, and {target.name!r} has {documents:,}, where "
            f"{MAX_SCANNED:,} is the limit. Run dssm deploy with --knn, and then dssm backfill."
        )


def _check_filter(cluster: Cluster, target: Target, name: str, query: Mapping[str, Any]) -> None:
    if _looks_up(query):
        raise DssmError(f"The {name} filter looks up another document, which a shard can't do. List the values in it.")
    try:
        cluster.plain_search(joined(target.indexes), {"query": query, "size": 0})
    except EngineError as error:
        raise DssmError(f'The {name} filter must be a query, such as {{"term": {{"sale": true}}}}. {error}') from error


def _looks_up(query: object) -> bool:
    if isinstance(query, Mapping):
        return {"index", "id"} <= query.keys() or any(map(_looks_up, query.values()))
    return isinstance(query, list) and any(map(_looks_up, query))
