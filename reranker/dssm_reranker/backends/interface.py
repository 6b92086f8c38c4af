"""What the operations need of whatever encodes and rescores."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dssm_encoder.progress import Progress
from dssm_reranker.backends.activity import Activity
from dssm_reranker.backends.rewriting import Rewriter
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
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


@dataclass(frozen=True)
class Ranker(ABC):
    """Asks for one deployed model in a search, whether or not it is enabled. Each backend has its own kind."""

    model: str
    weight: float
    every_match: bool
    expand: bool

    @property
    def can_expand(self) -> bool:
        """Whether expansion could be enabled on these indexes."""
        return True

    @abstractmethod
    def reranked(self, body: Json, options: Json) -> Json:
        """Returns the search as this model ranks it. `options` are those that it had in `ext.dssm`."""


class Backend(Protocol):
    """Does all that differs between the ways of reranking: by the plugin, or by a stored script."""

    def check_cluster(self) -> None:
        """Raises if the cluster lacks what this backend runs on."""

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        """Raises if the model can't be deployed to them."""

    def install(self, deployment: Deployment, indexes: Sequence[Index]) -> None:
        """Puts in place whatever the deployment needs before it is published. It can be repeated."""

    def instructions(self, deployment: Deployment) -> Json:
        """Returns what the nodes are told, beside the published record."""

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        """Returns once the model is ready to serve, or raises. No search is ranked differently for it."""

    def check_can_serve(self, target: Target, deployment: Deployment, model: DeployedModel) -> None:
        """Raises if the deployment, as it would be, can't rank the indexes by this model."""

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        """Readies a model for an operation's own searches.

        Raises wherever they would quietly give BM25 under the model's name.
        """

    def health(self, target: Target, deployment: Deployment) -> Health:
        """Finds out which models can rerank now, and why any other can't."""

    def count_outdated(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, among: Json
    ) -> int:
        """Counts the documents that match `among`, and whose stored vector is missing or stale."""

    def rewriter(
        self, indexes: Sequence[Index], deployment: Deployment, retired: Sequence[str], rerun_final_pipeline: bool
    ) -> Rewriter:
        """Makes the rewriter for a backfill, which also drops the `retired` fields.

        Raises `WouldHarm` for what only this backend can't do safely.
        """
