"""Which indexes belong to which deployment. Deployments.java is its twin.

A deployment lists the aliases and patterns that it was given, and the UUIDs of the indexes that were named. So it
follows an alias that moves, and a clone or a restored copy is no part of it. One for a filtered alias serves only the
searches through that alias, so an index may have several.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, read_indexes
from dssm_reranker.deployment import format_1
from dssm_reranker.deployment.parts import Members
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.vector_mapping import read_marks
from dssm_reranker.errors import EngineError

Expand = Callable[[str], Sequence[Index]]
"""Gives the indexes that a comma-separated expression stands for now."""
AliasFilters = Mapping[tuple[str, str], str]
"""By the names of an alias and of an index behind it."""


def assign(
    cluster: Cluster, indexes: Sequence[Index], deployments: Sequence[Deployment], expand: Expand | None = None
) -> list[Index]:
    """Returns `indexes`, each with the name of the deployment of the whole index filled in.

    A deployment that names an index comes before one whose alias or pattern covers it. Without `expand`, the cluster
    is asked what each expression stands for.
    """
    expand = expand or expand_by_asking(cluster)
    in_order = sorted(
        (one for one in deployments if not one.members.is_filtered), key=lambda deployment: deployment.name
    )
    strongest_first = (functools.partial(_named, cluster), _marked_by_format_1, _covered)
    owners: dict[str, str] = {}
    for claim in strongest_first:
        for deployment in in_order:
            unclaimed = [index for index in indexes if index.name not in owners]
            if not unclaimed:
                break
            for index in claim(deployment, unclaimed, expand):
                owners[index.name] = deployment.name
    return [replace(index, deployment=owners.get(index.name)) for index in indexes]


def through_aliases(
    indexes: Sequence[Index], target: str, deployments: Iterable[Deployment], expand: Expand, filters: AliasFilters
) -> list[Index]:
    """Gives each index that `target` reaches by one alias alone the deployment of that alias, and its filter."""
    of_alias = {one.members.expressions[0]: one.name for one in deployments if one.members.is_filtered}
    parts = [part for part in dict.fromkeys(target.split(",")) if part and not part.startswith("-")]
    if not filters and of_alias.keys().isdisjoint(parts):
        return list(indexes)

    reached = {part: _reached_by([part], expand) for part in parts}
    routed = []
    for index in indexes:
        match [part for part in parts if index.name in reached[part]]:
            case [alias]:
                deployment = of_alias.get(alias, index.deployment)
                routed.append(replace(index, deployment=deployment, alias_filter=filters.get((alias, index.name))))
            case _:
                routed.append(index)
    return routed


def members_of(cluster: Cluster, deployment: Deployment, others: Sequence[Deployment]) -> list[Index]:
    """Finds a deployment's indexes as of now, less those that one of the `others` has a better claim to."""
    expand = expand_by_asking(cluster)
    named_indexes = ",".join(deployment.members.uuids)
    reached = _reached_by([*deployment.members.expressions, named_indexes], expand)
    candidates = [reached[name] for name in sorted(reached)]
    if deployment.members.is_filtered:
        return [replace(index, deployment=deployment.name) for index in candidates]
    assigned = assign(cluster, candidates, [deployment, *others], expand)
    return [index for index in assigned if index.deployment == deployment.name]


def extended(cluster: Cluster, members: Members, target: str, indexes: Sequence[Index]) -> Members:
    """Returns `members` with what `target` names added. `indexes` are those behind `target`."""
    expressions = members.expressions
    added = _aliases_and_patterns(target, indexes)
    if added is not None:
        expressions = tuple(dict.fromkeys((*expressions, added)))
    covered = _reached_by(expressions, expand_by_asking(cluster))
    named = {index.name: index.uuid for index in indexes if index.name not in covered}
    return members.but(expressions=expressions, uuids=members.uuids | named)


def _aliases_and_patterns(target: str, indexes: Sequence[Index]) -> str | None:
    """Keeps the parts of `target` that can stand for other indexes later. Returns None if they would only exclude."""
    index_names = {index.name for index in indexes}
    parts = []
    for part in target.split(","):
        # Date math names one index for good, as its own name does.
        names_one_index = part in index_names or part.startswith("<")
        if not names_one_index:
            parts.append("*" if part == "_all" else part)
    if all(part.startswith("-") for part in parts):
        return None
    return ",".join(parts)


def _named(cluster: Cluster, deployment: Deployment, indexes: Sequence[Index], expand: Expand) -> list[Index]:
    """Claims the very indexes that were named, and any that took such a name and was built with the managed mapping.

    A rebuilt index gets that mapping from the deployment's component template.
    """
    uuids = deployment.members.uuids
    originals = [index for index in indexes if index.uuid in uuids.values()]
    if len(originals) == len(indexes):
        return originals
    under_those_names = _reached_by([",".join(uuids)], expand)
    successors = [index for index in indexes if index.name in under_those_names and index not in originals]
    marks = read_marks(cluster, successors)
    return originals + [index for index in successors if deployment.mark in marks[index.name].values()]


def _marked_by_format_1(deployment: Deployment, indexes: Sequence[Index], _: Expand) -> list[Index]:
    if deployment.format != 1:
        return []
    return [index for index in indexes if format_1.deployment_of(index) == deployment.name]


def _covered(deployment: Deployment, indexes: Sequence[Index], expand: Expand) -> list[Index]:
    covered = _reached_by(deployment.members.expressions, expand)
    return [index for index in indexes if index.name in covered]


def _reached_by(expressions: Iterable[str], expand: Expand) -> dict[str, Index]:
    reached = {}
    for expression in expressions:
        for index in expand(expression):
            reached[index.name] = index
    return reached


def expand_by_asking(cluster: Cluster) -> Expand:
    """Makes an `Expand` that asks the cluster once for each expression."""

    @functools.cache
    def expand(expression: str) -> list[Index]:
        if not expression:
            return []
        try:
            return read_indexes(cluster, expression, ignore_unavailable=True)
        except EngineError as error:
            if error.status == 403:  # They are another team's indexes.
                return []
            raise

    return expand
