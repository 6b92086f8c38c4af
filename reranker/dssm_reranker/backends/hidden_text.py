"""Keeps vectors from giving away text that a role withholds. A vector's signature tells which trigrams its text has."""

import logging
from collections.abc import Iterable, Sequence

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.engine import ElasticsearchEngine
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.cluster.mappings import walk_mapping
from dssm_reranker.cluster.roles import FieldRule, names_for, read_field_rules
from dssm_reranker.deployment.embedding import KNN, VECTORS
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.vector_mapping import read_mappings
from dssm_reranker.errors import DssmError, NotPermitted, WouldHarm

_log = logging.getLogger("dssm")
_TYPES_WITH_TERMS = ("text", "keyword", "match_only_text", "search_as_you_type")


def check_roles_hide_vectors(cluster: Cluster, indexes: Sequence[Index], deployment: Deployment) -> None:
    """Raises `WouldHarm` if a role hides or masks a model's text in the indexes, but may read that model's vectors.

    Without the plugin, only a role can keep a user from reading them.
    """
    if not deployment.models:
        return
    risk = (
        f"A role that hides or masks a model's field in {joined(indexes)} must hide {VECTORS}.* too, or the stored "
        "vectors give that text away."
    )
    covering = _covering_rules(cluster, indexes, risk)
    leaves = _mapped_leaves(cluster, indexes) if covering else []
    leaks = []
    for rule in covering:
        field = _field_given_away(rule, deployment, leaves)
        if field:
            leaks.append(
                f"the role {rule.role!r} hides or masks {field!r}, but could read the stored vectors, which give that "
                f"text away, so {_repair(cluster, rule)}"
            )
    if leaks:
        raise WouldHarm("; ".join(leaks))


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
    for rule in _covering_rules(cluster, indexes, risk):
        for field in sorted(unindexed):
            if rule.masks(field):
                raise WouldHarm(
                    f"The role {rule.role!r} masks {field!r}, which is not indexed as text, so scores would give that "
                    "text away. Hide the field in that role instead, or train with other `fields`."
                )


def _has_terms(field: Json) -> bool:
    return field.get("type") in _TYPES_WITH_TERMS and field.get("index") is not False


def _covering_rules(cluster: Cluster, indexes: Sequence[Index], risk: str) -> list[FieldRule]:
    """If the roles can't be read, it only warns of the `risk`: on many clusters, an index's operator never can."""
    try:
        rules = read_field_rules(cluster)
        names = names_for(cluster, indexes) if rules else set()
    except DssmError as error:
        cause = "this user may not read them" if isinstance(error, NotPermitted) else str(error).rstrip(".")
        _log.warning("The cluster's roles were not checked: %s. %s", cause, risk)
        return []
    return [rule for rule in rules if any(map(rule.covers, names))]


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


def _field_given_away(rule: FieldRule, deployment: Deployment, leaves: Sequence[str]) -> str | None:
    for model in deployment.models:
        shows_knn_field = deployment.knn and rule.shows(model.vector_field + KNN)
        if not (rule.shows(model.vector_field) or shows_knn_field):
            continue
        for field in model.fields:
            for part in _parts_of(field, leaves):
                if rule.withholds_part_of(part):
                    return part
    return None


def _repair(cluster: Cluster, rule: FieldRule) -> str:
    if isinstance(cluster.engine, ElasticsearchEngine):
        if "*" in rule.granted:
            return f'add "{VECTORS}.*" to its field_security.except'
        return f"take what matches {VECTORS}.* out of its field_security.grant"
    if list(rule.granted) == ["*"]:
        return f'add "~{VECTORS}.*" to its fls'
    return f"take what matches {VECTORS}.* out of its fls"
