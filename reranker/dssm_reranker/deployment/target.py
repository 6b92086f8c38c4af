"""What an operation's `index` names: some indexes, and their deployment."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, Selection, read_alias_filters, resolve
from dssm_reranker.deployment import membership, store
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.vector_mapping import fields_of
from dssm_reranker.errors import InvalidInput, NotDeployed, NotPermitted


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
        expand = membership.expand_by_asking(cluster)
        indexes = membership.assign(cluster, indexes, deployments, expand)
        has_contexts = any(table.keying.context_field for one in deployments for table in one.tables[-1:])
        filters = _filters_of(cluster, name, indexes) if has_contexts else {}
        indexes = membership.through_aliases(indexes, name, deployments, expand, filters)
        owners = sorted({index.deployment for index in indexes if index.deployment})
        if len(owners) > 1:
            raise InvalidInput(
                f"{name!r} spans indexes that were deployed to separately, as {' and '.join(map(repr, owners))}. "
                "Give `index` one of those at a time."
            )
        return cls(name, indexes, saved_by_name[owners[0]] if owners else None)

    def lacks_own_deployment(self, cluster: Cluster) -> bool:
        """Tells whether this is a filtered alias that has yet to get a deployment of its own."""
        if self.saved and self.saved.deployment.name == name_for(self.name):
            return False
        return any(alias == self.name for alias, _ in _filters_of(cluster, self.name, self.indexes))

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


def fields_of_others(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index]) -> set[str]:
    """Lists the vector fields of the deployments that share one of these indexes with this one, by filtered aliases."""
    names = {index.name for index in indexes}
    fields: set[str] = set()
    for saved in store.read_all(cluster).values():
        other = saved.deployment
        may_share = other.name != deployment.name and (other.members.is_filtered or deployment.members.is_filtered)
        if may_share and not fields_of(other) <= fields and any(one.name in names for one in members(cluster, other)):
            fields |= fields_of(other)
    return fields


def _filters_of(cluster: Cluster, target: str, indexes: Sequence[Index]) -> membership.AliasFilters:
    names_only_indexes = {index.name for index in indexes}.issuperset(target.split(","))
    try:
        return {} if names_only_indexes else read_alias_filters(cluster, target)
    except NotPermitted as error:
        raise NotPermitted(
            f"Whether {target!r} has a filter can't be read. Give your role indices:admin/aliases/get on it.", 403
        ) from error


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
