"""What `--index` names: some indexes, and their deployment."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, Selection, resolve
from dssm_reranker.deployment import membership, store
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.errors import DssmError


@dataclass(frozen=True)
class Target(Selection):
    saved: Saved | None

    @classmethod
    def to_read(cls, cluster: Cluster, name: str) -> Self:
        """Without its deployment, which a user who may only read the documents can't see."""
        return cls(name, resolve(cluster, name), None)

    @classmethod
    def find(cls, cluster: Cluster, name: str) -> Self:
        indexes = resolve(cluster, name)
        saved = store.read_all(cluster)
        indexes = membership.assign(cluster, indexes, [one.deployment for one in saved.values()])
        names = sorted({index.deployment for index in indexes if index.deployment})
        if len(names) > 1:
            raise DssmError(
                f"{name!r} spans indexes that were deployed to separately, as {' and '.join(map(repr, names))}. "
                "Give --index one of those at a time."
            )
        return cls(name, indexes, saved[names[0]] if names else None)

    def require(self) -> Saved:
        if self.saved is None:
            raise DssmError(f"No model is deployed to {self.name!r}. Run: dssm deploy MODEL --index {self.name}")
        return self.saved

    def require_whole(self) -> Saved:
        """As `require`, and every one of the indexes must be part of the deployment."""
        saved = self.require()
        if outside := [index.name for index in self.indexes if not index.deployment]:
            raise DssmError(
                f"{self.name!r} includes indexes with no model: {', '.join(outside)}. "
                f"Run: dssm deploy MODEL --index {self.name}"
            )
        return saved


def members(cluster: Cluster, deployment: Deployment) -> list[Index]:
    """All of a deployment's indexes, as of now."""
    saved = store.read_all(cluster)
    others = [one.deployment for name, one in saved.items() if name != deployment.name]
    return membership.members_of(cluster, deployment, others)


def name_for(target: str) -> str:
    """The name of a new deployment. It is safe in a template's name, and differs for each target.

    >>> name_for("shop"), name_for("shop-*")
    ('shop', 'shop-2a9b65')
    """
    safe = re.sub(r"[^a-z0-9._-]+", "-", target).strip("-")[:100].strip("-")
    return safe if safe == target else f"{safe}-{hashlib.sha256(target.encode()).hexdigest()[:6]}"
