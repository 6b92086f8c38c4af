"""Follows the cluster's deployments in the background, so that no search waits to learn how it is ranked."""

import functools
import os
import re
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Self

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import DssmError
from dssm_reranker import deployment_store, format_1, membership, registry, score_script
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment import Deployment
from dssm_reranker.engine import Engine
from dssm_reranker.indexes import Index, every_index, read_indexes
from dssm_reranker.serving.counts import Counts
from dssm_reranker.vector_mapping import read_marks

POLL_SECONDS = 1.0
_WORKERS = 16
_POLLS_BEFORE_RELOADING = 15
"""After a model has failed to load, since each try downloads it."""


@dataclass(frozen=True)
class Destination:
    """Where the writes to a name go. A document can't be read through an alias of several indexes."""

    deployment: Deployment
    index: str
    routing: str | None


@dataclass
class Snapshot:
    """The cluster at one moment. It has no indexes while every deployment is the plugin's."""

    deployments: Mapping[str, Deployment] = field(default_factory=dict)
    encoders: Mapping[str, Encoder] = field(default_factory=dict)
    names: Mapping[str, Sequence[Index]] = field(default_factory=dict)
    """What each index, alias and data stream stands for."""
    hidden: frozenset[str] = frozenset()
    engine: Engine | None = None

    def __post_init__(self) -> None:
        self.scripted = {name: one for name, one in self.deployments.items() if one.mode == "script"}
        self.storing: dict[tuple[str, ...], Deployment | None] = {}
        """For the UUIDs behind a name that was written to, the deployment whose vectors all of them store."""
        self.resolve = functools.lru_cache(maxsize=1000)(self._resolve)

    @property
    def all_plugin(self) -> bool:
        return bool(self.deployments) and not self.scripted

    def deployment_of(self, index: Index) -> Deployment | None:
        """None too if the plugin serves it."""
        return self.scripted.get(index.deployment or "")

    def _resolve(self, expression: str) -> Sequence[Index]:
        """As the engine reads a search's target, but for date math."""
        found: dict[str, Index] = {}
        for part in (expression or "*").split(","):
            name = "*" if part == "_all" else part.removeprefix("-")
            names = [name]
            if "*" in name:
                # Each piece is matched once, as early as it can be, so no pattern takes long.
                first, *middle, last = map(re.escape, name.split("*"))
                pattern = re.compile(first + "".join(f"(?>.*?{piece})" for piece in middle) + f".*{last}")
                names = [other for other in self.names if other not in self.hidden and pattern.fullmatch(other)]
            matched = {index.name: index for other in names for index in self.names.get(other, ())}
            found = {n: i for n, i in found.items() if n not in matched} if part.startswith("-") else found | matched
        return list(found.values())


class Catalog:
    """A model is loaded before any search is ranked by it. While the cluster can't be read, the last snapshot holds."""

    def __init__(self, connect: Callable[[], Cluster]) -> None:
        self.snapshot, self._connect = Snapshot(), connect
        self.problems: list[str] = []
        self._failed: dict[str, tuple[int, str]] = {}
        self._begin()

    def _begin(self) -> None:
        """All that a forked child can't share with its parent: sockets, locks and threads."""
        self._cluster, self._refreshing, self._closed = self._connect(), threading.Lock(), threading.Event()
        self.counts, self.workers = Counts(), ThreadPoolExecutor(_WORKERS, "dssm-worker")

    def follow(self) -> Self:
        """Until `close`, in this process and in those that it forks."""
        threading.Thread(target=self._poll, name="dssm-catalog", daemon=True).start()
        _following.add(self)
        return self

    def close(self) -> None:
        self._closed.set()
        _following.discard(self)

    def refresh(self) -> None:
        with self._refreshing:
            cluster = self._cluster
            stored = deployment_store.read_all(cluster)
            deployments = {name: saved.deployment for name, saved in stored.items()}
            lacks_records = any(saved.version is None for saved in stored.values())
            if lacks_records:  # A deployment of format 1 is only there.
                last_seen = self.snapshot.deployments.items()
                deployments = {name: one for name, one in last_seen if one.format == 1} | deployments
            snapshot = Snapshot(deployments)
            if snapshot.scripted:
                snapshot = replace(_with_indexes(cluster, snapshot), engine=cluster.engine)
            encoders = self._load({id for one in snapshot.scripted.values() for id in one.ids})
            self.snapshot = replace(snapshot, encoders=encoders)
            gone = [f"The stored script {score_script.ID} is gone. Run dssm repair."]
            whole = not snapshot.scripted or score_script.is_stored(cluster)
            self.problems = [problem for _, problem in self._failed.values()] + ([] if whole else gone)
            if lacks_records:
                self.problems.append(f"The index {deployment_store.INDEX} can't be read.")

    def try_refresh(self) -> None:
        try:
            self.refresh()
        except Exception as error:  # Whatever it is, searches go on, and so does this thread.
            self.problems = [f"The deployments can't be read. {error}"]
            if not self._closed.is_set():
                self.counts.warn("The deployments can't be read, so searches are ranked as they last were", error)

    def destination(self, name: str) -> Destination | None:
        """Asks the engine, since a vector that reached an index without its mapping could fail the write."""
        snapshot = self.snapshot
        indexes = snapshot.names.get(name)
        known_to_be_outside = indexes is not None and not any(map(snapshot.deployment_of, indexes))
        if known_to_be_outside and self._storing(snapshot, indexes or ()) is None:
            return None
        index, routing = name, None
        try:
            if len(indexes := read_indexes(self._cluster, name)) > 1:
                for member, listed in self._cluster.find("_alias", name).items():
                    if (alias := listed["aliases"].get(name, {})).get("is_write_index"):
                        index, routing = member, alias.get("index_routing")
                        indexes = [one for one in indexes if one.name == member]
        except DssmError as error:
            self.counts.warn("An index's settings can't be read, so its writes go by those last seen", error)
        deployment = self._storing(snapshot, indexes or ())
        return Destination(deployment, index, routing) if deployment else None

    def _storing(self, snapshot: Snapshot, indexes: Sequence[Index]) -> Deployment | None:
        """The deployment whose mark each of the indexes has in its mapping. It is asked once for each snapshot."""
        key = tuple(index.uuid for index in indexes)
        if key not in snapshot.storing:
            try:
                snapshot.storing[key] = _marking(self._cluster, snapshot, indexes)
            except DssmError as error:
                self.counts.warn("An index's mapping can't be read, so its writes get no vectors", error)
                snapshot.storing[key] = None
        return snapshot.storing[key]

    def _poll(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            self.try_refresh()

    def _load(self, ids: set[str]) -> dict[str, Encoder]:
        encoders = {id: encoder for id, encoder in self.snapshot.encoders.items() if id in ids}
        self._failed = {id: (left - 1, why) for id, (left, why) in self._failed.items() if left and id in ids}
        for id in ids - encoders.keys() - self._failed.keys():
            try:
                encoders[id] = registry.load(self._cluster, id)
            except (DssmError, OSError) as error:
                self._failed[id] = _POLLS_BEFORE_RELOADING, f"Model {id} is not loaded. {error}"
                self.counts.warn("A model is not loaded, so searches keep BM25's order", error)
        return encoders


def _marking(cluster: Cluster, snapshot: Snapshot, indexes: Sequence[Index]) -> Deployment | None:
    if not indexes:
        return None
    for deployment in snapshot.scripted.values():
        if deployment.format == 1 and all(format_1.deployment_of(index) == deployment.name for index in indexes):
            return deployment
    marks = read_marks(cluster, indexes).values()
    for deployment in snapshot.scripted.values():
        if all(deployment.mark in own.values() for own in marks):
            return deployment
    return None


def _with_indexes(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Adds what each name stands for, and each index's deployment."""
    indexes = every_index(cluster)
    listed = cluster.request("GET", "_resolve", "index", "*", expand_wildcards="open,hidden")
    behind = {index["name"]: [index["name"]] for index in listed["indices"]}
    behind |= {stream["name"]: stream["backing_indices"] for stream in listed["data_streams"]}
    behind |= {alias["name"]: alias["indices"] for alias in listed["aliases"]}
    hidden = frozenset(index["name"] for index in listed["indices"] if "hidden" in index["attributes"])

    def having(indexes: Sequence[Index]) -> Snapshot:
        known = {index.name: index for index in indexes}
        names = {name: [known[one] for one in members if one in known] for name, members in behind.items()}
        return replace(snapshot, names=names, hidden=hidden)

    unassigned = having(indexes)

    def expand(expression: str) -> Sequence[Index]:
        return unassigned.resolve(expression) if expression else ()

    return having(membership.assign(cluster, indexes, list(snapshot.deployments.values()), expand))


_following: weakref.WeakSet[Catalog] = weakref.WeakSet()


def _after_fork() -> None:
    for catalog in list(_following):
        catalog._begin()
        catalog.follow()


os.register_at_fork(after_in_child=_after_fork)
