"""Which models some indexes have, which one serves, and how. A change makes a new record; nothing here does I/O."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from dssm_encoder.errors import DssmError
from dssm_encoder.manifest import Manifest
from dssm_encoder.scoring import MAX_WEIGHT
from dssm_reranker.experiment import Experiment

FORMAT = 1
DEFAULT_WINDOW = 100
MAX_WINDOW = 10_000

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
    rolled_back: bool = False

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls.model_validate(manifest, from_attributes=True)


class Ranking(Record):
    """The settings that hold for whichever model serves."""

    window: Annotated[int, Field(ge=1, le=MAX_WINDOW)] = DEFAULT_WINDOW
    every_match: bool = False
    pin: dict[str, Any] | None = None
    bury: dict[str, Any] | None = None
    rescue: bool = False
    """Whether a search that finds nothing gets the nearest documents. Only in script mode."""


class Deployment(Record):
    format: int = FORMAT
    name: str
    mode: Mode = "plugin"
    knn: bool = False
    """Whether each vector is also in a field of the engine's own k-NN type. Only in script mode."""
    models: tuple[DeployedModel, ...] = ()
    history: tuple[str, ...] = ()
    """The models that were enabled and not rolled back, the latest last."""
    enabled: bool = False
    ranking: Ranking = Ranking()
    experiments: tuple[Experiment, ...] = ()
    """The latest last. Only that one can be running."""
    indexes: tuple[str, ...] = ()
    """Its indexes at the last change. A rebuilt index joins by its settings alone, so there may be more."""
    own_final_pipeline: str | None = None
    own_search_pipeline: str | None = None
    """The team's pipelines, as a rebuilt index should get them."""
    unfinished: str | None = None
    """The command that wrote this record, until the cluster agrees with it."""
    retired: tuple[str, ...] = ()
    """Models that are still to be deleted from the registry."""

    @property
    def ids(self) -> list[str]:
        return [model.id for model in self.models]

    @property
    def scripted(self) -> bool:
        return self.mode == "script"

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

    def enabling(self, model: DeployedModel) -> Self:
        self._check_no_experiment()
        history = (*(id for id in self.history if id != model.id), model.id)
        return self._replacing(model.but(rolled_back=False)).but(history=history, enabled=True)

    def rolling_back(self) -> Self:
        """Undoes the latest change, which may be the start of an experiment. Before the first model came BM25."""
        if self.experiment:
            tried = {arm.model for arm in self.experiment.arms}
            return self._replacing(*(m.but(rolled_back=True) for m in self.waiting if m.id in tried)).stopping()
        if not self.history:
            raise DssmError("There is nothing to roll back: no model is enabled, and searches use plain BM25.")
        *earlier, latest = self.history
        return self._replacing(self.model(latest).but(rolled_back=True)).but(history=earlier, enabled=bool(earlier))

    def without(self, id: str) -> Self:
        if self.experiment and any(arm.model == id for arm in self.experiment.arms):
            self._check_no_experiment()
        if self.serving and self.serving.id == id:
            raise DssmError(f"Model {id} is serving. First run dssm disable, dssm rollback, or enable another.")
        return self.but(
            models=[model for model in self.models if model.id != id],
            history=[other for other in self.history if other != id],
            retired=(*self.retired, id),
        )

    def _check_no_experiment(self) -> None:
        if self.experiment:
            raise DssmError(f"The experiment {self.experiment.name!r} is running. First run dssm ab stop.")

    def _replacing(self, *models: DeployedModel) -> Self:
        changed = {model.id: model for model in models}
        return self.but(models=[changed.get(model.id, model) for model in self.models])
