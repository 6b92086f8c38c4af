"""Keeps vectors from giving away text that a role withholds. A vector's signature tells which trigrams its text has."""

import logging
from collections.abc import Iterable, Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.engine import ElasticsearchEngine
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.cluster.mappings import read_mappings, walk_mapping
from dssm_reranker.cluster.roles import Permission, names_for, read_permissions
from dssm_reranker.errors import DssmError, NotPermitted, WouldHarm

_log = logging.getLogger("dssm")
_TYPES_WITH_TERMS = ("text", "keyword", "match_only_text", "search_as_you_type")


def check_roles_hide_neighbours(
    cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str], neighbours: str, *, was_checked: bool
) -> None:
    """Raises `WouldHarm` if a role withholds documents or text in the indexes, but may read their k-NN index.

    Unless the roles `was_checked` for an earlier k-NN index, it also raises if they can't be read.
    """
    try:
        permissions = read_permissions(cluster)
    except NotPermitted as error:
        if was_checked:
            return
        raise WouldHarm(
            "your user may not read the cluster's roles, to check that none could read vectors of text that it hides. "
            "Have an administrator run the first `backfill()`"
        ) from error
    readers = {one.role for one in permissions if one.may_read and one.covers(neighbours)}
    restricted = [one for one in permissions if one.role in readers and one.is_restricted]
    names = names_for(cluster, indexes) if restricted else set()
    parts = [part for field in fields for part in _parts_of(field, _mapped_leaves(cluster, indexes))] if names else []
    for permission in restricted:
        withholds = permission.hides_documents or any(map(permission.withholds_part_of, parts))
        if withholds and any(map(permission.covers, names)):
            raise WouldHarm(
                f"the role {permission.role!r} hides part of {joined(indexes)}, but could read {neighbours}, whose "
                "vectors give that text away. Narrow the role's index patterns"
            )


def check_masks_can_be_noticed(cluster: Cluster, indexes: Sequence[Index], fields: Sequence[str]) -> None:
    """Raises `WouldHarm` if a role masks one of these fields where it isn't indexed.

    The plugin notices a mask by the terms that it takes away. Without any, it would rank by the unmasked text.
    """
    if isinstance(cluster.engine, ElasticsearchEngine):  # It has no masks.
        return
    unindexed: set[str] = set()
    for mapping in read_mappings(cluster, indexes).values():
        leaves = _leaves_of(mapping)
        for field in fields:
            parts = _parts_of(field, leaves)
            unindexed.update(part for part in parts if not _has_terms(leaves.get(part, {})))
    if not unindexed:
        return
    risk = f"No role may mask {' or '.join(sorted(unindexed))}, or scores give that text away."
    for rule in _covering_permissions(cluster, indexes, risk):
        for field in sorted(unindexed):
            if rule.masks(field):
                raise WouldHarm(
                    f"The role {rule.role!r} masks {field!r}, which is not indexed as text, so scores would give that "
                    "text away. Hide the field in that role instead, or train with other `fields`."
                )


def _has_terms(field: Json) -> bool:
    return field.get("type") in _TYPES_WITH_TERMS and field.get("index") is not False


def _covering_permissions(cluster: Cluster, indexes: Sequence[Index], risk: str) -> list[Permission]:
    """If the roles can't be read, it only warns of the `risk`: on many clusters, an index's operator never can."""
    try:
        permissions = [permission for permission in read_permissions(cluster) if permission.is_restricted]
        names = names_for(cluster, indexes) if permissions else set()
    except DssmError as error:
        cause = "this user may not read them" if isinstance(error, NotPermitted) else str(error).rstrip(".")
        _log.warning("The cluster's roles were not checked: %s. %s", cause, risk)
        return []
    return [permission for permission in permissions if any(map(permission.covers, names))]


def _parts_of(field: str, leaves: Iterable[str]) -> list[str]:
    """A model reads all that is inside an object."""
    return [leaf for leaf in leaves if leaf.startswith(f"{field}.")] or [field]


def _mapped_leaves(cluster: Cluster, indexes: Sequence[Index]) -> list[str]:
    leaves: set[str] = set()
    for mapping in read_mappings(cluster, indexes).values():
        leaves.update(_leaves_of(mapping))
    return sorted(leaves)


def _leaves_of(mapping: Json) -> dict[str, Json]:
    return {path: field for path, field in walk_mapping(mapping) if "properties" not in field}
