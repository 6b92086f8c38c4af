"""What a rollback makes of a deployment's record. Nothing here does I/O."""

from dssm_reranker.deployment.parts import Change, Displaced, Ranking, Step
from dssm_reranker.deployment.record import REFRESHES_KEPT, Deployment, counting_refreshes
from dssm_reranker.errors import NotReady


def latest_change(deployment: Deployment) -> Change:
    """Says what a rollback undoes, unless it is told otherwise. A watcher's refresh has only some seconds' clicks."""
    if deployment.is_testing:
        return "experiment"
    if (
        deployment.steps
        and deployment.steps[-1].refreshes
        and _can_undo_refresh(deployment)
        and not deployment.refreshing.watcher
    ):
        return "refresh"
    return "settings" if len(deployment.steps) > 1 and deployment.history[-2] == deployment.history[-1] else "training"


def rolling_back(deployment: Deployment, change: Change) -> Deployment:
    """Undoes the latest change of one kind. It never switches reranking on."""
    if change == "refresh":
        return _without_refresh(deployment)
    if change == "experiment" and deployment.experiment:
        tried = {arm.model for arm in deployment.experiment.arms}
        rejected = [model.but(rolled_back=True) for model in deployment.waiting if model.id in tried]
        return deployment.replacing(*rejected).stopping()

    if not deployment.holdout:
        deployment.check_no_experiment()
    if not deployment.steps:
        raise NotReady("There is nothing to roll back: no model is enabled, and searches use plain BM25.")
    *earlier, undone = deployment.steps
    if change != "training":
        return _back_to(deployment, earlier)
    left = deployment.model(undone.model)
    served_log = deployment.as_refreshed(left).log  # The next training waits from its end.
    marked = deployment.replacing(left.but(rolled_back=True, weight=left.trained_weight, log=served_log))
    return _back_to(marked, [step for step in earlier if step.model != left.id])


def _back_to(deployment: Deployment, earlier: list[Step]) -> Deployment:
    for step in reversed(deployment.steps):
        if step.displaced and step not in earlier:
            deployment = _restoring(deployment, step.displaced)
    if not earlier:
        return deployment.disabling().but(steps=(), ranking=Ranking())

    restored = earlier[-1]
    later_refreshes = sum(step.refreshes for step in deployment.steps) - sum(step.refreshes for step in earlier)
    steps = counting_refreshes(earlier, later_refreshes)
    model = deployment.model(restored.model).but(weight=restored.weight)
    return deployment.replacing(model).but(steps=steps, ranking=restored.ranking).with_holdout_following()


def _can_undo_refresh(deployment: Deployment) -> bool:
    has_earlier_clicks = len(deployment.tables) > 1 or all(model.has_clicks for model in deployment.current)
    return bool(deployment.tables) and has_earlier_clicks


def _without_refresh(deployment: Deployment) -> Deployment:
    if not _can_undo_refresh(deployment):
        raise NotReady(f"There is no refresh to roll back. Only the last {REFRESHES_KEPT} can be undone.")
    return _without_latest_table(deployment).but(steps=counting_refreshes(deployment.steps, -1))


def _without_latest_table(deployment: Deployment) -> Deployment:
    *earlier, undone = deployment.tables
    ends = filter(None, [deployment.undone_until, undone.log.last if undone.log else undone.made])
    return deployment.but(tables=earlier, undone_until=max(ends))


def _restoring(deployment: Deployment, displaced: Displaced) -> Deployment:
    """The clicks stay if they have been refreshed here since, or if the earlier ones are gone."""
    has_its_clicks = any(table.id == displaced.by_table for table in deployment.tables[-1:])
    has_earlier_clicks = len(deployment.tables) > 1 or not displaced.had_table
    tables = deployment.tables[:-1] if has_its_clicks and has_earlier_clicks else deployment.tables
    return deployment.but(overrides=displaced.overrides, id_field=displaced.id_field, tables=tables)
