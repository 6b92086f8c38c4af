"""The concrete indexes behind a name, and those of their settings that matter here."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.errors import NoSuchIndex

FINAL_PIPELINE = "index.final_pipeline"
SEARCH_PIPELINE = "index.search.default_pipeline"
_WRITE_BLOCKS = ("index.blocks.write", "index.blocks.read_only", "index.blocks.read_only_allow_delete")
_FOLLOWS_A_LEADER = ("index.plugins.replication.follower.leader_index", "index.xpack.ccr.following_index")
_SETTINGS = (
    "index.uuid",
    "index.provided_name",
    "index.resize.source.name",
    "index.number_of_*",
    "index.max_res*_window",
    FINAL_PIPELINE,
    SEARCH_PIPELINE,
    *_WRITE_BLOCKS,
    *_FOLLOWS_A_LEADER,
)


@dataclass(frozen=True)
class Index:
    """One concrete index, with the settings that matter to reranking it and to writing to it."""

    name: str
    uuid: str
    shards: int
    replicas: int
    final_pipeline: str | None
    search_pipeline: str | None
    max_window: int
    """The largest window that a rescorer may have."""
    max_hits: int
    """The most hits that one search may return."""
    write_block: str | None
    """The setting by which it takes no writes."""
    copied_from: str | None
    """The index that it was cloned or restored from."""
    deployment: str | None = None
    """The name of its deployment, which is known only after `membership.assign`."""
    alias_filter: str | None = None
    """As JSON, that of the alias through which it is searched. It is read only where it may give a context."""

    @property
    def is_frozen(self) -> bool:
        """Whether its write block also keeps its mapping and settings from being changed."""
        return self.write_block not in (None, "index.blocks.write")


@dataclass(frozen=True)
class Selection:
    """A name, alias, pattern or list, and the indexes behind it."""

    name: str
    indexes: list[Index]
    id_field: str | None = field(default=None, kw_only=True)
    """With one, its documents are named by their keys, and not by their `_id`s."""

    def keyed_by(self, id_field: str | None) -> Self:
        """Gives the same indexes, with their documents named by another field."""
        return replace(self, id_field=id_field)

    @property
    def max_hits(self) -> int:
        """The most hits that one search of them all may return."""
        return min(index.max_hits for index in self.indexes)


def resolve(cluster: Cluster, target: str) -> list[Index]:
    """Finds the open indexes that a name, alias, pattern or comma-separated list stands for.

    Raises `NoSuchIndex` if there are none.
    """
    cluster.check_supported()
    indexes = read_indexes(cluster, target) if target.strip() else []
    if not indexes:
        raise NoSuchIndex(f"{cluster.address} has no index or alias {target!r}. List them with GET _cat/indices.")
    return indexes


def every_index(cluster: Cluster) -> list[Index]:
    """Lists all of the cluster's indexes, including the closed and the hidden."""
    return read_indexes(cluster, "_all", expand_wildcards="all")


def joined(indexes: Sequence[Index]) -> str:
    """Joins the names of the indexes, as the path of a request takes them."""
    return ",".join(index.name for index in indexes)


def read_indexes(cluster: Cluster, target: str, **params: object) -> list[Index]:
    """Reads the indexes that `target` stands for, in order of name. There may be none."""
    options = {"flat_settings": True, "expand_wildcards": "open", **params}
    found = cluster.find(target, "_settings", ",".join(_SETTINGS), **options)
    return [_index(name, found[name]["settings"]) for name in sorted(found)]


def read_alias_filters(cluster: Cluster, aliases: str) -> dict[tuple[str, str], str]:
    """Reads the filter of each of these aliases that has one, as JSON, by the names of the alias and its index."""
    filters = {}
    for index, listed in cluster.find(aliases, "_alias", ignore_unavailable=True).items():
        for alias, options in listed["aliases"].items():
            if "filter" in options:
                filters[alias, index] = json.dumps(options["filter"])
    return filters


def read_settings(cluster: Cluster, indexes: Sequence[Index], names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Reads, for each index, its own value of each of those settings or else the engine's default, in lower case."""
    path = (joined(indexes), "_settings", ",".join(names))
    found = cluster.request("GET", *path, flat_settings=True, include_defaults=True)
    settings = {}
    for index in indexes:
        listed = found.get(index.name, {})
        values = listed.get("defaults", {}) | listed.get("settings", {})
        settings[index.name] = {key: str(value).lower() for key, value in values.items()}
    return settings


def _index(name: str, settings: Json) -> Index:
    max_hits = int(settings.get("index.max_result_window", 10_000))
    return Index(
        name=name,
        uuid=settings["index.uuid"],
        shards=int(settings["index.number_of_shards"]),
        replicas=int(settings.get("index.number_of_replicas", 0)),
        final_pipeline=_pipeline(settings.get(FINAL_PIPELINE)),
        search_pipeline=_pipeline(settings.get(SEARCH_PIPELINE)),
        max_window=int(settings.get("index.max_rescore_window", max_hits)),
        max_hits=max_hits,
        write_block=_write_block(settings),
        copied_from=_copied_from(name, settings),
    )


def _pipeline(setting: str | None) -> str | None:
    return None if setting in (None, "", "_none") else setting


def _write_block(settings: Json) -> str | None:
    for setting in (*_WRITE_BLOCKS, *_FOLLOWS_A_LEADER):
        if settings.get(setting) not in (None, "", "false"):
            return setting
    return None


def _copied_from(name: str, settings: Json) -> str | None:
    origin: str | None = settings.get("index.resize.source.name") or settings.get("index.provided_name")
    is_date_math = str(origin).startswith("<")
    return None if origin == name or is_date_math else origin
