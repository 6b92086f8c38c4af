"""What a client or gateway knows of the cluster at one moment."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dssm_encoder.clicks.table import ClickTable
from dssm_encoder.encoder import Encoder
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, every_index, read_alias_filters
from dssm_reranker.deployment import membership
from dssm_reranker.deployment.record import Deployment


@dataclass
class Snapshot:
    """All that is needed to rank a search without asking the cluster.

    It has no indexes while every deployment is the plugin's.
    """

    deployments: Mapping[str, Deployment] = field(default_factory=dict)
    encoders: Mapping[str, Encoder] = field(default_factory=dict)
    names: Mapping[str, Sequence[Index]] = field(default_factory=dict)
    """What each index, alias and data stream stands for."""
    hidden: frozenset[str] = frozenset()
    """The indexes that no wildcard matches."""
    tables: Mapping[str, ClickTable] = field(default_factory=dict)
    """The version of each click table that serves, by its id."""
    alias_filters: membership.AliasFilters = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A deployment of format 1 serves again once a command has migrated it.
        self.scripted = {name: one for name, one in self.deployments.items() if one.mode == "script" and one.format > 1}
        self.resolve = functools.lru_cache(maxsize=1000)(self._resolve)

    @property
    def all_plugin(self) -> bool:
        """Whether there are deployments, and the plugin serves them all."""
        return bool(self.deployments) and all(map(self.is_the_plugins, self.deployments))

    def is_the_plugins(self, name: str | None) -> bool:
        """Tells whether the plugin serves the deployment of this name."""
        return name is not None and name in self.deployments and self.deployments[name].mode == "plugin"

    def deployment_of(self, index: Index) -> Deployment | None:
        """Returns the index's deployment, or None if it has none or the plugin serves it."""
        return self.scripted.get(index.deployment or "")

    def _resolve(self, target: str) -> Sequence[Index]:
        deployments = self.deployments.values()
        return membership.through_aliases(self.expand(target), target, deployments, self.expand, self.alias_filters)

    def expand(self, expression: str) -> Sequence[Index]:
        """Finds the indexes of a search's target as the engine does, but for date math."""
        found: dict[str, Index] = {}
        for part in (expression or "*").split(","):
            name_or_pattern = "*" if part == "_all" else part.removeprefix("-")
            excludes = part.startswith("-")
            for name in self._names_matching(name_or_pattern):
                for index in self.names.get(name, ()):
                    if excludes:
                        found.pop(index.name, None)
                    else:
                        found[index.name] = index
        return list(found.values())

    def _names_matching(self, name_or_pattern: str) -> list[str]:
        if "*" not in name_or_pattern:
            return [name_or_pattern]
        # Each piece is matched once, as early as it can be, so no pattern takes long.
        first, *middle, last = map(re.escape, name_or_pattern.split("*"))
        pattern = re.compile(first + "".join(f"(?>.*?{piece})" for piece in middle) + f".*{last}")
        return [name for name in self.names if name not in self.hidden and pattern.fullmatch(name)]


def with_indexes(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Adds to a snapshot what each name in the cluster stands for, and each index's deployment."""
    indexes = every_index(cluster)
    listed = cluster.request("GET", "_resolve", "index", "*", expand_wildcards="open,hidden")
    behind = {index["name"]: [index["name"]] for index in listed["indices"]}
    behind |= {stream["name"]: stream["backing_indices"] for stream in listed["data_streams"]}
    behind |= {alias["name"]: alias["indices"] for alias in listed["aliases"]}
    hidden = frozenset(index["name"] for index in listed["indices"] if "hidden" in index["attributes"])

    # Membership is worked out from these names, so that it takes no further request for each alias and pattern.
    unassigned = replace(snapshot, names=_indexes_by_name(behind, indexes), hidden=hidden)

    def expand(expression: str) -> Sequence[Index]:
        return unassigned.expand(expression) if expression else ()

    assigned = membership.assign(cluster, indexes, list(snapshot.deployments.values()), expand)
    has_contexts = any(table.keying.context_field for one in snapshot.scripted.values() for table in one.tables[-1:])
    filters = read_alias_filters(cluster, "*") if has_contexts else {}
    return replace(unassigned, names=_indexes_by_name(behind, assigned), alias_filters=filters)


def _indexes_by_name(behind: Mapping[str, Sequence[str]], indexes: Sequence[Index]) -> dict[str, list[Index]]:
    known = {index.name: index for index in indexes}
    by_name = {}
    for name, members in behind.items():
        by_name[name] = [known[member] for member in members if member in known]
    return by_name
