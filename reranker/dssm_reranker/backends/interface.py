"""What the operations need of whatever encodes and rescores."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from dssm_encoder.progress import Progress
from dssm_reranker.backends.activity import Activity
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.table_version import TableVersion
from dssm_reranker.deployment.target import Target


@dataclass(frozen=True)
class Health:
    """Says whether a backend can rerank now, and what is wrong if it can't."""

    problems: list[str]
    unusable: Collection[str] = ()
    """The models by which no search can be reranked now."""
    nodes: int = 0
    """How many nodes encode and rescore."""
    loaded_on_nodes: dict[str, int] = field(default_factory=dict)
    activity: Activity | None = None
    notes: Sequence[str] = ()
    """What works, but does less than its settings say."""


class VectorCounts(NamedTuple):
    """How many of a model's vectors are stored. The missing and the stale are counted only when verifying."""

    stored: int
    missing: int | None = None
    stale: int | None = None


@dataclass(frozen=True)
class Ranker(ABC):
    """Asks for one deployed model in a search, whether or not it is enabled. Each backend has its own kind."""

    model: str
    weight: float
    every_match: bool
    expand: bool

    @abstractmethod
    def reranked(self, bodies: Sequence[Json], options: Sequence[Json]) -> list[Json]:
        """Returns some searches as this model ranks them. `options` are those that each had in `ext.dssm`."""


class Backend(Protocol):
    """Does all that differs between the ways of reranking: by the plugin, or in the client."""

    def check_cluster(self) -> None:
        """Raises if the cluster lacks what this backend runs on."""

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        """Raises if the model can't be deployed to them."""

    def fitted_to(self, indexes: Sequence[Index], deployment: Deployment) -> Deployment:
        """Returns the deployment with whatever this backend needs to know of its indexes."""

    def instructions(self, deployment: Deployment) -> Json:
        """Returns what the nodes are told, beside the published record."""

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        """Returns once the model is ready to serve, or raises. No search is ranked differently for it."""

    def load_clicks(self, version: TableVersion) -> None:
        """Does the same for the next version of a click table, once that is published."""

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        """Readies a model for an operation's own searches.

        Raises wherever they would quietly give BM25 under the model's name.
        """

    def health(self, target: Target, deployment: Deployment) -> Health:
        """Finds out which models can rerank now, and why any other can't."""

    def count_vectors(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, *, verify: bool
    ) -> VectorCounts:
        """Counts the vectors that a backfill has stored. `verify` compares each with its document's text."""
