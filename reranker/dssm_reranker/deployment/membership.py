"""Which indexes belong to which deployment. Deployments.java is its twin.

A deployment lists the aliases and patterns that it was given, and the UUIDs of the indexes that were named. So it
follows an alias that moves, and a clone or a restored copy is no part of it.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, read_indexes
from dssm_reranker.deployment import format_1
from dssm_reranker.deployment.record import Deployment, Members
from dssm_reranker.deployment.vector_mapping import read_marks
from dssm_reranker.errors import EngineError

Expand = Callable[[str], Sequence[Index]]
"""Gives the indexes that a comma-separated expression stands for now."""


def assign(
    cluster: Cluster, indexes: Sequence[Index], deployments: Sequence[Deployment], expand: Expand | None = None
) -> list[Index]:
    """`indexes`, each with its deployment. One that names an index comes before one whose alias or pattern has it."""
    expand = expand or _asking(cluster)
    in_order = sorted(deployments, key=lambda deployment: deployment.name)
    owners: dict[str, str] = {}
    for claim in (functools.partial(_named, cluster), _marked_by_format_1, _covered):
        for deployment in in_order:
            unclaimed = [index for index in indexes if index.name not in owners]
            if unclaimed:
                owners |= {index.name: deployment.name for index in claim(deployment, unclaimed, expand)}
    return [replace(index, deployment=owners.get(index.name)) for index in indexes]


def members_of(cluster: Cluster, deployment: Deployment, others: Sequence[Deployment]) -> list[Index]:
    """Its indexes as of now, less those that one of the `others` has a better claim to."""
    expand = _asking(cluster)
    expressions = [*deployment.members.expressions, ",".join(deployment.members.uuids)]
    reached = {index.name: index for expression in expressions for index in expand(expression)}
    candidates = [reached[name] for name in sorted(reached)]
    assigned = assign(cluster, candidates, [deployment, *others], expand)
    return [index for index in assigned if index.deployment == deployment.name]


def extended(cluster: Cluster, members: Members, target: str, indexes: Sequence[Index]) -> Members:
    """`members`, and what `target` names. `indexes` are those behind it."""
    own_names = {index.name for index in indexes}
    # Date math names one index for good, as its own name does.
    parts = ["*" if part == "_all" else part for part in target.split(",") if part not in own_names]
    lasting = [part for part in parts if not part.startswith("<")]
    expressions = members.expressions
    if any(not part.startswith("-") for part in lasting):
        expressions = tuple(dict.fromkeys((*expressions, ",".join(lasting))))
    expand = _asking(cluster)
    covered = {index.name for expression in expressions for index in expand(expression)}
    named = {index.name: index.uuid for index in indexes if index.name not in covered}
    return Members(expressions=expressions, uuids=members.uuids | named)


def _named(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index], expand: Expand) -> list[Index]:
    """The very indexes that were named; and any that took such a name, and was built with our component template."""
    uuids = deployment.members.uuids
    same = [index for index in indexes if index.uuid in uuids.values()]
    if len(same) == len(indexes):
        return same
    under_those_names = {index.name for index in expand(",".join(uuids))}
    successors = [index for index in indexes if index.name in under_those_names and index not in same]
    marks = read_marks(cluster, successors)
    return same + [index for index in successors if deployment.mark in marks[index.name].values()]


def _marked_by_format_1(deployment: Deployment, indexes: Sequence[Index], _: Expand) -> list[Index]:
    return [index for index in indexes if deployment.format == 1 and format_1.deployment_of(index) == deployment.name]


def _covered(deployment: Deployment, indexes: Sequence[Index], expand: Expand) -> list[Index]:
    covered = {index.name for expression in deployment.members.expressions for index in expand(expression)}
    return [index for index in indexes if index.name in covered]


def _asking(cluster: Cluster) -> Expand:
    @functools.cache
    def expand(expression: str) -> list[Index]:
        try:
            return read_indexes(cluster, expression, ignore_unavailable=True) if expression else []
        except EngineError as error:
            if error.status == 403:  # Another team's indexes.
                return []
            raise

    return expand
