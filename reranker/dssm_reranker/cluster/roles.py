"""Reads the roles that keep documents or fields from their users, on either engine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.engine import ElasticsearchEngine
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.errors import EngineError

_NO_SUCH_ROUTE = (400, 404, 405)
_NOT_READING = ("indices:admin/", "indices:monitor/", "indices:data/write/", "monitor", "view_index_metadata")
_PER_USER = re.compile(r"\$\{.*?\}")
_ONLY_IN_LUCENE = re.compile(r"[~&@#<\"]")
"""Operators of Elasticsearch's regular expressions, which Python would take for letters."""


@dataclass(frozen=True)
class Permission:
    """What one role may do in some indexes. Each sequence holds patterns."""

    role: str
    indexes: Sequence[str]
    granted: Sequence[str]
    excepted: Sequence[str]
    masked: Sequence[str]
    hides_documents: bool
    actions: Sequence[str]

    @property
    def is_restricted(self) -> bool:
        """Whether it hides or masks anything."""
        return bool(self.hides_documents or self.excepted or self.masked or list(self.granted) != ["*"])

    @property
    def may_read(self) -> bool:
        """Whether it may let a user read documents. A group of actions that isn't known here is taken to."""
        return not all(action.startswith(_NOT_READING) for action in self.actions)

    def covers(self, name: str) -> bool:
        """Tells whether it applies to an index, alias or data stream, for any user."""
        return _may_match(self.indexes, name)

    def withholds_part_of(self, field: str) -> bool:
        """Tells whether the field, or an object around it, is hidden or masked."""
        paths = _with_parents(field)
        is_granted = any(_matches(self.granted, path) for path in paths)
        is_excepted = any(_may_match(self.excepted, path) for path in paths)
        return not is_granted or is_excepted or self.masks(field)

    def masks(self, field: str) -> bool:
        """Tells whether the field, or an object around it, is masked."""
        return any(_may_match(self.masked, path) for path in _with_parents(field))


def read_permissions(cluster: Cluster) -> list[Permission]:
    """Reads the index permissions of every role. A cluster without security has none.

    Raises `NotPermitted` if this user may not read roles.
    """
    is_elasticsearch = isinstance(cluster.engine, ElasticsearchEngine)
    path = ("_security", "role") if is_elasticsearch else ("_plugins", "_security", "api", "roles")
    try:
        roles = cluster.request("GET", *path)
    except EngineError as error:
        if error.status in _NO_SUCH_ROUTE:
            return []
        raise
    rules_of = _elasticsearch_rules if is_elasticsearch else _opensearch_rules
    return [rule for name in sorted(roles) for rule in rules_of(name, roles[name])]


def names_for(cluster: Cluster, indexes: Sequence[Index]) -> set[str]:
    """Lists every name by which a role can cover the indexes: their own, their aliases' and their data streams'."""
    names = set()
    for index in cluster.request("GET", "_resolve", "index", joined(indexes))["indices"]:
        names.update([index["name"], *index.get("aliases", ())])
        if "data_stream" in index:
            names.add(index["data_stream"])
    return names


def _opensearch_rules(name: str, role: Json) -> Iterator[Permission]:
    for permission in role.get("index_permissions", ()):
        fields = permission.get("fls") or ()
        excepted = [field[1:] for field in fields if field.startswith(("~", "!"))]
        # Beside an exception, the fields that are listed count for nothing.
        granted = fields if fields and not excepted else ["*"]
        masked = [field.partition("::")[0] for field in permission.get("masked_fields") or ()]
        patterns = permission.get("index_patterns", ())
        actions = permission.get("allowed_actions", ())
        yield Permission(name, patterns, granted, excepted, masked, bool(permission.get("dls")), actions)


def _elasticsearch_rules(name: str, role: Json) -> Iterator[Permission]:
    for permission in role.get("indices", ()):
        fields = permission.get("field_security") or {"grant": ["*"]}
        granted, excepted = fields.get("grant") or (), fields.get("except") or ()
        hides_documents = bool(permission.get("query"))
        yield Permission(name, permission["names"], granted, excepted, (), hides_documents, permission["privileges"])


def _with_parents(field: str) -> list[str]:
    keys = field.split(".")
    return [".".join(keys[:length]) for length in range(1, len(keys) + 1)]


def _matches(patterns: Sequence[str], name: str) -> bool:
    return any(_match(pattern, name) for pattern in patterns)


def _may_match(patterns: Sequence[str], name: str) -> bool:
    return any(_match(pattern, name) is not False for pattern in patterns)


def _match(pattern: str, name: str) -> bool | None:
    """Matches a pattern of wildcards, or a regular expression between slashes. Gives None if there is no telling.

    >>> _match("sh?p-*", "shop-1"), _match("/shop-[0-9]+/", "shop-a"), _match("${user.name}-*", "ann-1")
    (True, False, True)
    >>> _match("/~(logs.*)/", "shop")
    """
    pattern = _PER_USER.sub("*", pattern)
    is_regular_expression = len(pattern) > 1 and pattern.startswith("/") and pattern.endswith("/")
    if not is_regular_expression:
        return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name))
    if _ONLY_IN_LUCENE.search(pattern):
        return None
    try:
        return bool(re.fullmatch(pattern[1:-1], name))
    except re.error:
        return None
