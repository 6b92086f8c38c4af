"""Which models some indexes have, which one serves, and how. A change makes a new record; nothing here does I/O."""

import hashlib
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from dssm_encoder.formats.manifest import Manifest
from dssm_encoder.scoring.rule import DEFAULT_WINDOW, MAX_WEIGHT, MAX_WINDOW
from dssm_reranker.cluster.indexes import FINAL_PIPELINE, SEARCH_PIPELINE
from dssm_reranker.errors import DssmError
from dssm_reranker.experiments.definition import Experiment

FORMAT = 2
_STEPS_KEPT = 20
_MAX_MARK = 50
"""The most characters that an engine takes in a field's `meta`."""

Mode = Literal["plugin", "script"]
"""What encodes and rescores: the plugin; or Python, and a stored script."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: object) -> Self:
        """A copy with `changes`, which are validated."""
        return self.model_validate(dict(self) | changes)


class DeployedModel(Record):
    id: str
    vector_field: str
    fields: tuple[str, ...]
    dimensions: int
    weight: Annotated[float, Field(ge=0, le=MAX_WEIGHT)]
    """The bundle's, until `enable` is given another."""
    trained_weight: float
    rolled_back: bool = False

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        shared = manifest.model_dump(include={"id", "vector_field", "fields", "dimensions", "weight"})
        return cls(**shared, trained_weight=manifest.weight)


class Ranking(Record):
    """The settings that hold for whichever model serves."""

    window: Annotated[int, Field(ge=1, le=MAX_WINDOW)] = DEFAULT_WINDOW
    every_match: bool = False
    pin: dict[str, Any] | None = None
    bury: dict[str, Any] | None = None
    rescue: bool = False
    """Whether a search that finds nothing gets the nearest documents. Only in script mode."""


class Step(Record):
    """What one `enable` brought about, and a `rollback` of the next returns to."""

    model: str
    weight: float
    ranking: Ranking


class Members(Record):
    """What was deployed to. membership.py tells which indexes that means."""

    expressions: tuple[str, ...] = ()
    """Aliases and patterns, as `--index` takes them."""
    uuids: dict[str, str] = {}
    """Of the indexes that were given by their own names."""


class Deployment(Record):
    format: int = FORMAT
    """1 until it is migrated. Its indexes are then known by their final pipeline, and not by `members`."""
    name: str
    mode: Mode = "plugin"
    knn: bool = False
    """Whether each vector is also in a field of the engine's own k-NN type. Only in script mode."""
    members: Members = Members()
    indexes: tuple[str, ...] = ()
    """The names of its members at the last change."""
    models: tuple[DeployedModel, ...] = ()
    steps: tuple[Step, ...] = ()
    """Those that were not rolled back, the latest last."""
    enabled: bool = False
    ranking: Ranking = Ranking()
    experiments: tuple[Experiment, ...] = ()
    """The latest last. Only that one can be running."""
    user_settings: dict[str, str] = {}
    """The team's pipelines, which the component template of a format 1 deployment gave to each rebuilt index."""
    retired: tuple[str, ...] = ()
    """Models that are still to be deleted from the registry."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, record: Any) -> Any:
        if "history" not in record:
            return record
        models = [model | {"trained_weight": model["weight"]} for model in record["models"]]
        weights = {model["id"]: model["weight"] for model in models}
        steps = [{"model": id, "weight": weights[id], "ranking": record["ranking"]} for id in record["history"]]
        pipelines = {FINAL_PIPELINE: record["own_final_pipeline"], SEARCH_PIPELINE: record["own_search_pipeline"]}
        user_settings = {setting: pipeline for setting, pipeline in pipelines.items() if pipeline}
        return record | {"models": models, "steps": steps, "user_settings": user_settings}

    @property
    def ids(self) -> list[str]:
        return [model.id for model in self.models]

    @property
    def history(self) -> list[str]:
        """The model of each step."""
        return [step.model for step in self.steps]

    @property
    def mark(self) -> str:
        """Stands for it in an index's mapping."""
        return self.name if len(self.name) <= _MAX_MARK else hashlib.sha256(self.name.encode()).hexdigest()[:_MAX_MARK]

    @property
    def component_template(self) -> str:
        """The one that gives a rebuilt index the mapping of its vectors."""
        return f"dssm-{self.name}"

    def arm_pipeline(self, arm: str) -> str:
        """What a search gives as its `search_pipeline`, to be served by one arm. No pipeline has that name."""
        return f"dssm-{self.name}@{arm}"

    @property
    def serving(self) -> DeployedModel | None:
        return self.model(self.history[-1]) if self.enabled else None

    @property
    def experiment(self) -> Experiment | None:
        return next((one for one in self.experiments if one.stopped is None), None)

    @property
    def waiting(self) -> list[DeployedModel]:
        """The models that were never enabled."""
        return [model for model in self.models if model.id not in self.history and not model.rolled_back]

    def model(self, id: str) -> DeployedModel:
        if id not in self.ids:
            raise DssmError(f"No model {id!r} is deployed here. Give --model one of: {', '.join(self.ids) or 'none'}.")
        return self.models[self.ids.index(id)]

    def only(self, candidates: list[DeployedModel]) -> DeployedModel:
        """The one model that a command without `--model` can mean."""
        if not self.models:
            raise DssmError("No model is deployed here. Run dssm deploy first.")
        if len(candidates) != 1:
            choices = ", ".join(f"{model.id} ({self.state_of(model)})" for model in self.models)
            raise DssmError(f"Say which model, with --model: {choices}.")
        return candidates[0]

    def state_of(self, model: DeployedModel) -> str:
        if model.id in self.history:
            return "previous" if model.id != self.history[-1] else "serving" if self.enabled else "disabled"
        return "rolled back" if model.rolled_back else "new"

    def next_to_enable(self, *, changes_settings: bool) -> DeployedModel:
        """The new model, or else the one enabled last. Never one that was rolled back."""
        latest = [self.model(id) for id in self.history[-1:]]
        either = changes_settings or not self.enabled
        return self.only(self.waiting + latest if either else self.waiting or latest)

    def with_model(self, model: DeployedModel) -> Self:
        models = (*self.models, model) if model.id not in self.ids else self.models
        return self.but(models=models, retired=[id for id in self.retired if id != model.id])

    def starting(self, experiment: Experiment) -> Self:
        self._check_no_experiment()
        if any(other.name == experiment.name for other in self.experiments):
            raise DssmError(f"There has been an experiment {experiment.name!r} already. Give --name a new one.")
        return self.but(experiments=(*self.experiments, experiment))

    def stopping(self) -> Self:
        if (running := self.experiment) is None:
            return self
        return self.but(experiments=(*self.experiments[:-1], running.model_copy(update={"stopped": datetime.now(UTC)})))

    def disabling(self) -> Self:
        return self.stopping().but(enabled=False)

    def enabling(self, model: DeployedModel, ranking: Ranking) -> Self:
        self._check_no_experiment()
        step = Step(model=model.id, weight=model.weight, ranking=ranking)
        steps = self.steps if self.steps[-1:] == (step,) else (*self.steps, step)
        latest_of_each = {step.model: at for at, step in enumerate(steps)}.values()
        kept = [step for at, step in enumerate(steps) if at >= len(steps) - _STEPS_KEPT or at in latest_of_each]
        return self._replacing(model.but(rolled_back=False)).but(steps=kept, ranking=ranking, enabled=True)

    def rolling_back(self) -> Self:
        """Undoes the latest `enable`, or the start of an experiment. It never switches reranking on."""
        if self.experiment:
            tried = {arm.model for arm in self.experiment.arms}
            return self._replacing(*(m.but(rolled_back=True) for m in self.waiting if m.id in tried)).stopping()
        if not self.steps:
            raise DssmError("There is nothing to roll back: no model is enabled, and searches use plain BM25.")
        *earlier, undone = self.steps
        deployment = self
        if not earlier or earlier[-1].model != undone.model:
            left = self.model(undone.model)
            deployment = self._replacing(left.but(rolled_back=True, weight=left.trained_weight))
            earlier = [step for step in earlier if step.model != left.id]
        if not earlier:
            return deployment.but(steps=(), ranking=Ranking(), enabled=False)
        restored = earlier[-1]
        model = self.model(restored.model).but(weight=restored.weight)
        return deployment._replacing(model).but(steps=earlier, ranking=restored.ranking)

    def without(self, id: str) -> Self:
        if self.experiment and any(arm.model == id for arm in self.experiment.arms):
            self._check_no_experiment()
        if self.serving and self.serving.id == id:
            raise DssmError(f"Model {id} is serving. First run dssm disable, dssm rollback, or enable another.")
        return self.but(
            models=[model for model in self.models if model.id != id],
            steps=[step for step in self.steps if step.model != id],
            retired=(*self.retired, id),
        )

    def _check_no_experiment(self) -> None:
        if self.experiment:
            raise DssmError(f"The experiment {self.experiment.name!r} is running. First run dssm ab stop.")

    def _replacing(self, *models: DeployedModel) -> Self:
        changed = {model.id: model for model in models}
        return self.but(models=[changed.get(model.id, model) for model in self.models])
