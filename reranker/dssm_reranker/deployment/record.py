"""Which models some indexes have, which one serves, and how. A change makes a new record; nothing here does I/O."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any, Self

from pydantic import Field, model_validator

from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_reranker.deployment import format_1, upkeep
from dssm_reranker.deployment.parts import (
    DeployedModel,
    Displaced,
    Event,
    Members,
    Mode,
    Override,
    Ranking,
    Record,
    Step,
)
from dssm_reranker.deployment.release import Release
from dssm_reranker.deployment.table_version import TableVersion
from dssm_reranker.deployment.upkeep import Refreshing, Training
from dssm_reranker.errors import InvalidInput, NotDeployed, NotReady
from dssm_reranker.experiments.definition import Experiment

FORMAT = 3
_STEPS_KEPT = 20
_EVENTS_KEPT = 50
_OLD_MODELS_KEPT = 2
"""Each takes room on every node's heap, and lets `rollback` go one model further."""
REFRESHES_KEPT = 2
_OF_REFRESHES = ("tables", "next_table", "undone_until", "uploading_clicks", "refreshing")
_MAX_MARK = 50
"""The most characters that an engine takes in a field's `meta`."""


class Deployment(Record):
    """The whole state of reranking on some indexes: their models, what serves, and the history that led there."""

    format: int = FORMAT
    """1 until it is migrated. Its indexes are then known by their final pipeline, and not by `members`."""
    name: str
    mode: Mode = "plugin"
    knn: bool = False
    """Whether it insists on a k-NN index, and so on client mode."""
    key_field: str | None = None
    """In client mode, a keyword field in which no two documents have the same value."""
    members: Members = Members()
    indexes: tuple[str, ...] = ()
    """The names of its members at the last change."""
    models: tuple[DeployedModel, ...] = ()
    steps: tuple[Step, ...] = ()
    """The steps that were not rolled back, the latest last."""
    enabled: bool = False
    ranking: Ranking = Ranking()
    experiments: tuple[Experiment, ...] = ()
    """The latest last. Only that one can be running."""
    user_settings: dict[str, str] = Field(default_factory=dict)
    """User-defined pipelines, which the component template of a format 1 deployment gave to each rebuilt index."""
    tables: tuple[TableVersion, ...] = ()
    """The versions of its click table, the one that serves last."""
    next_table: TableVersion | None = None
    """A version that is being loaded, and serves no search yet."""
    undone_until: datetime | None = None
    """The end of the logs behind the last version that was rolled back. While it is set, the clicks are held."""
    uploading: tuple[str, ...] = ()
    """What a command is putting into the registry, so that no sweep takes it. The next upload takes its place."""
    uploading_clicks: tuple[str, ...] = ()
    """The same for a refresh."""
    refreshing: Refreshing = Refreshing()
    training: Training = Training()
    models_named: int = 0
    """How many names have been given out."""
    events: tuple[Event, ...] = ()
    """The latest last."""
    overrides: dict[str, Override] = Field(default_factory=dict)
    """By each query's key."""
    id_field: str | None = None
    """The field whose values the overrides name."""
    release: Release | None = None
    """An export that was deployed, and waits for its model to be enabled."""

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_format(cls, record: Any) -> Any:
        if record.get("format") == 2:  # Its models go on reading their own clicks, until the first refresh.
            return record | upkeep.from_format_2(record) | {"format": FORMAT}
        if "history" not in record:
            return record
        named = [{**model, "name": f"v{number}"} for number, model in enumerate(record["models"], 1)]
        return format_1.with_current_keys(record | {"models": named, "models_named": len(named)})

    @property
    def ids(self) -> list[str]:
        """The id of each model."""
        return [model.id for model in self.models]

    @property
    def history(self) -> list[str]:
        """The model of each step."""
        return [step.model for step in self.steps]

    @property
    def mark(self) -> str:
        """The text that stands for this deployment in an index's mapping."""
        if len(self.name) <= _MAX_MARK:
            return self.name
        return hashlib.sha256(self.name.encode()).hexdigest()[:_MAX_MARK]

    @property
    def component_template(self) -> str:
        """The name of the component template that gives a rebuilt index the mapping of its vectors."""
        return f"dssm-{self.name}"

    def arm_pipeline(self, arm: str) -> str:
        """Gives the `search_pipeline` by which a search asks to be served by one arm. No pipeline has that name."""
        return f"dssm-{self.name}@{arm}"

    @property
    def serving(self) -> DeployedModel | None:
        """The model that reranks searches outside an experiment, or None if they get BM25."""
        return self.model(self.history[-1]) if self.enabled else None

    @property
    def ranking_in_effect(self) -> Ranking:
        """The settings, with the window that the serving model gets."""
        return self.ranking.but(window=self.ranking.window_for(self.serving.window if self.serving else DEFAULT_WINDOW))

    @property
    def experiment(self) -> Experiment | None:
        """The experiment that is running, if one is."""
        return next((experiment for experiment in self.experiments if experiment.stopped is None), None)

    @property
    def holdout(self) -> Experiment | None:
        """The running experiment, if it is a standing holdout."""
        return self.experiment if self.experiment and self.experiment.holdout else None

    @property
    def is_testing(self) -> bool:
        """Whether an experiment is running whose arms must keep their models."""
        return bool(self.experiment and not self.holdout)

    @property
    def is_refused(self) -> bool:
        """Whether the last retraining was refused, or failed."""
        return bool(self.refreshing.flaw or self.training.flaw)

    @property
    def waiting(self) -> list[DeployedModel]:
        """The models that were never enabled."""
        return [model for model in self.models if model.id not in self.history and not model.rolled_back]

    @property
    def current(self) -> list[DeployedModel]:
        """The model that was enabled last, and the new ones."""
        return [model for model in self.models if model in self.waiting or model.id in self.history[-1:]]

    @property
    def stored(self) -> set[str]:
        """What it needs of the registry: its models, and the parts of its click tables."""
        versions = filter(None, (*self.tables, self.next_table))
        return {
            *self.ids,
            *self.uploading,
            *self.uploading_clicks,
            *(self.release.part_ids if self.release else ()),
            *(part.id for version in versions for part in version.parts),
        }

    @property
    def is_for_tenants(self) -> bool:
        """Whether no context's clicks may reach another."""
        return any(not table.keying.is_shared for table in self.tables[-1:])

    def table_of(self, model: DeployedModel) -> TableVersion | None:
        """Gives the version that a model reads. One that came with later clicks of its own reads those."""
        return next((one for one in self.tables[-1:] if not model.has_clicks or model.id in one.replaces), None)

    def as_refreshed(self, model: DeployedModel) -> DeployedModel:
        """Describes a model with the dates of the clicks that it reads."""
        table = self.table_of(model)
        if table is None:
            return model
        return model.but(log=table.log, refreshed=table.made)

    def model(self, id_or_name: str) -> DeployedModel:
        """Looks up a model. Raises `InvalidInput` if it isn't deployed here."""
        for model in self.models:
            if id_or_name in (model.id, model.name):
                return model
        choices = ", ".join(f"{model.id} ({model.name})" for model in self.models) or "none"
        raise InvalidInput(f"No model {id_or_name!r} is deployed here. Give `model` one of: {choices}.")

    def only(self, candidates: list[DeployedModel]) -> DeployedModel:
        """Picks the one model that a call without `model` can mean. Raises unless there is exactly one candidate."""
        if not self.models:
            raise NotDeployed("No model is deployed here. Run `deploy(model)` first.")
        if len(candidates) != 1:
            choices = ", ".join(f"{model.id} ({self.state_of(model)})" for model in self.models)
            raise InvalidInput(f"Say which model, with `model`: {choices}.")
        return candidates[0]

    def named_or_serving(self, id: str | None) -> DeployedModel:
        """Picks the model with this id; with none, the one that was enabled last, or else the only new one."""
        id = id or next(reversed(self.history), None)
        return self.model(id) if id else self.only(self.waiting or list(self.models[-1:]))

    def state_of(self, model: DeployedModel) -> str:
        """Says where a model is in its life: new, serving, disabled, previous, or rolled back."""
        if model.id not in self.history:
            return "rolled back" if model.rolled_back else "new"
        if model.id != self.history[-1]:
            return "previous"
        return "serving" if self.enabled else "disabled"

    def next_to_enable(self, *, changes_settings: bool) -> DeployedModel:
        """Picks an export that waits, or a new model, or else the one enabled last. Never one that was rolled back."""
        latest = [self.model(id) for id in self.history[-1:]]
        new = [self.model(self.release.model)] if self.release else self.waiting
        could_mean_either = changes_settings or not self.enabled
        if could_mean_either:
            return self.only(new + [model for model in latest if model not in new])
        return self.only(new or latest)

    def with_model(self, model: DeployedModel) -> Self:
        """Adds a model. If it is there already, only the place of its query text is renewed."""
        if model.id in self.ids:
            return self.replacing(self.model(model.id).but(place=model.place))
        number = self.models_named + 1
        return self.but(models=(*self.models, model.but(name=f"v{number}")), models_named=number)

    def with_table(self, version: TableVersion) -> Self:
        """Makes a version of the click table the one that every model reads."""
        # No rollback may bring shared clicks back to tenants.
        earlier = [table for table in self.tables if version.keying.is_shared or not table.keying.is_shared]
        tables = (*earlier[-REFRESHES_KEPT:], version.but(replaces=self.ids))
        steps = counting_refreshes(self.steps, 1)
        return self.but(tables=tables, steps=steps, next_table=None, undone_until=None)

    def with_no_past(self) -> Self:
        """Keeps only the latest step, with its model and its clicks."""
        return self.but(models=[self.model(self.history[-1])], steps=self.steps[-1:], tables=self.tables[-1:])

    def copied_for(self, name: str, members: Members) -> Self:
        """Makes another deployment that ranks as this one does. Raises `NotReady` during an experiment."""
        self.check_no_experiment()
        return self.but(
            name=name,
            members=members,
            refreshing=Refreshing(),
            training=Training(),
            tables=[table.but(learner="", log=None) for table in self.tables],
            experiments=(),
            events=(),
            release=None,
        )

    def noting(self, *events: Event) -> Self:
        """Adds to the history. Of refreshes that follow each other, it keeps the last."""
        history = sorted({*self.events, *events}, key=lambda event: event.time)
        kept = [one for one, later in zip_longest(history, history[1:]) if not (later and _are_refreshes(one, later))]
        return self.but(events=kept[-_EVENTS_KEPT:])

    def with_clicks_of(self, other: "Deployment") -> Self:
        """Takes all that refreshes change from another copy."""
        same_steps = [step.but(refreshes=0) for step in self.steps] == [step.but(refreshes=0) for step in other.steps]
        changes = {name: getattr(other, name) for name in _OF_REFRESHES} | (
            {"steps": other.steps} if same_steps else {}
        )
        return self.but(**changes).noting(
            *(event for event in other.events if event.action in ("refreshed", "refused"))
        )

    def starting(self, experiment: Experiment) -> Self:
        """Starts an experiment. Raises if one is running, or if its name has been used."""
        self.check_no_experiment()
        if any(other.name == experiment.name for other in self.experiments):
            raise InvalidInput(f"There has been an experiment {experiment.name!r} already. Give `name` a new one.")
        return self.but(experiments=(*self.experiments, experiment))

    def stopping(self) -> Self:
        """Stops the running experiment, if there is one."""
        running = self.experiment
        if running is None:
            return self
        stopped = running.model_copy(update={"stopped": datetime.now(UTC)})
        return self.but(experiments=(*self.experiments[:-1], stopped))

    def disabling(self) -> Self:
        """Switches reranking off, and stops any experiment."""
        return self.stopping().but(enabled=False)

    def enabling(self, model: DeployedModel, ranking: Ranking) -> Self:
        """Makes a model serve, as a step that can be rolled back, and retires the oldest.

        Raises `NotReady` during an experiment, other than a holdout.
        """
        if not self.holdout:
            self.check_no_experiment()
        step = Step(model=model.id, weight=model.weight, ranking=ranking)
        repeats_last_step = any(last.but(refreshes=0, displaced=None) == step for last in self.steps[-1:])
        steps = self.steps if repeats_last_step else (*self.steps, step)
        deployment = self.replacing(model.but(rolled_back=False))
        deployment = deployment.but(steps=_worth_keeping(steps), ranking=ranking, enabled=True)
        return deployment.with_holdout_following()._without_old_models()

    def releasing(self, release: Release, model: DeployedModel, ranking: Ranking) -> Self:
        """Enables an exported model with its clicks and overrides, as one step."""
        by_table = release.table.id if release.table else None
        displaced = Displaced(
            overrides=self.overrides, id_field=self.id_field, had_table=bool(self.tables), by_table=by_table
        )
        enabled = self.enabling(model, ranking)
        earlier = enabled.steps if enabled.steps == self.steps else enabled.steps[:-1]
        last = enabled.steps[-1].but(refreshes=0, displaced=displaced)
        steps = [*earlier, last]
        if release.table:
            enabled = enabled.with_table(release.table).but(undone_until=self.undone_until)
        released = enabled.but(steps=steps, overrides=release.overrides, id_field=release.id_field, release=None)
        return released.with_no_past() if released.is_for_tenants and not self.is_for_tenants else released

    def without(self, id: str) -> Self:
        """Retires a model. Raises `NotReady` if it is serving, or is an arm of the running experiment."""
        if self.experiment and any(arm.model == id for arm in self.experiment.arms):
            self.check_no_experiment()
        if self.serving and self.serving.id == id:
            raise NotReady(f"Model {id} is serving. First run `disable()`, `rollback()`, or enable another.")
        return self.but(
            models=[model for model in self.models if model.id != id],
            steps=[step for step in self.steps if step.model != id],
            release=None if self.release and self.release.model == id else self.release,
        )

    def with_holdout_following(self) -> Self:
        """Has a holdout's reranked arm get the model that serves."""
        if not self.holdout or not self.serving:
            return self
        reranked, *others = self.holdout.arms
        following = reranked.model_copy(update={"model": self.serving.id, "weight": self.serving.weight})
        holdout = self.holdout.model_copy(update={"arms": (following, *others)})
        return self.but(experiments=(*self.experiments[:-1], holdout))

    def _without_old_models(self) -> Self:
        """Those that served most recently stay. A new model is old once a later one serves."""
        serving_at = self.ids.index(self.history[-1])
        passed_over = [model.id for model in self.models[:serving_at] if model in self.waiting]
        rolled_back = [model.id for model in self.models if model.rolled_back]
        best_first = dict.fromkeys(reversed([*rolled_back, *passed_over, *self.history]))
        deployment = self
        for id in list(best_first)[1 + _OLD_MODELS_KEPT :]:
            deployment = deployment.without(id)
        return deployment

    def check_no_experiment(self) -> None:
        """Raises `NotReady` if one is running."""
        if self.experiment:
            raise NotReady(f"The experiment {self.experiment.name!r} is running. First run `stop_experiment()`.")

    def replacing(self, *models: DeployedModel) -> Self:
        """Puts some models in the place of those with the same ids."""
        changed = {model.id: model for model in models}
        return self.but(models=[changed.get(model.id, model) for model in self.models])


def _are_refreshes(*events: Event) -> bool:
    return all(event.action == "refreshed" for event in events)


def counting_refreshes(steps: Sequence[Step], more: int) -> list[Step]:
    """Adds to the last step's count of refreshes."""
    return [*steps[:-1], *(last.but(refreshes=max(last.refreshes + more, 0)) for last in steps[-1:])]


def _worth_keeping(steps: tuple[Step, ...]) -> list[Step]:
    """Keeps the most recent steps, and each model's latest one however old it is."""
    first_recent = len(steps) - _STEPS_KEPT
    latest_of_model = {step.model: position for position, step in enumerate(steps)}
    return [
        step
        for position, step in enumerate(steps)
        if position >= first_recent or position == latest_of_model[step.model]
    ]
