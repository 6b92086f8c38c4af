"""What an operation's `index` names: some indexes, and their deployment."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, Selection, resolve
from dssm_reranker.deployment import membership, store
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.errors import InvalidInput, NotDeployed


@dataclass(frozen=True)
class Target(Selection):
    """The indexes that an operation works on, and their deployment if they have one."""

    saved: Saved | None

    @classmethod
    def to_read(cls, cluster: Cluster, name: str) -> Self:
        """Finds the indexes without their deployment, which a user who may only read the documents can't see."""
        return cls(name, resolve(cluster, name), None)

    @classmethod
    def find(cls, cluster: Cluster, name: str) -> Self:
        """Finds the indexes and their deployment. Raises `InvalidInput` if they belong to several."""
        indexes = resolve(cluster, name)
        saved_by_name = store.read_all(cluster)
        deployments = [saved.deployment for saved in saved_by_name.values()]
        indexes = membership.assign(cluster, indexes, deployments)
        owners = sorted({index.deployment for index in indexes if index.deployment})
        if len(owners) > 1:
            raise InvalidInput(
                f"{name!r} spans indexes that were deployed to separately, as {' and '.join(map(repr, owners))}. "
                "Give `index` one of those at a time."
            )
        return cls(name, indexes, saved_by_name[owners[0]] if owners else None)

    def require(self) -> Saved:
        """Returns the deployment, or raises `NotDeployed`."""
        if self.saved is None:
            raise NotDeployed(f"No model is deployed to {self.name!r}. Run: `deploy(model)`")
        return self.saved

    def require_whole(self) -> Saved:
        """Returns the deployment, or raises `NotDeployed` unless every one of the indexes is part of it."""
        saved = self.require()
        outside = [index.name for index in self.indexes if not index.deployment]
        if outside:
            raise NotDeployed(
                f"{self.name!r} includes indexes with no model: {', '.join(outside)}. Run: `deploy(model)`"
            )
        return saved


def members(cluster: Cluster, deployment: Deployment) -> list[Index]:
    """Finds all of a deployment's indexes, as of now."""
    others = [saved.deployment for name, saved in store.read_all(cluster).items() if name != deployment.name]
    return membership.members_of(cluster, deployment, others)


def name_for(target: str) -> str:
    """Names a new deployment. The name is safe within a template's name, and differs for each target.

    >>> name_for("shop"), name_for("shop-*")
    ('shop', 'shop-2a9b65')
    """
    safe = re.sub(r"[^a-z0-9._-]+", "-", target).strip("-")
    safe = safe[:100].strip("-")
    if safe == target:
        return safe
    digest = hashlib.sha256(target.encode()).hexdigest()
    return f"{safe}-{digest[:6]}"
