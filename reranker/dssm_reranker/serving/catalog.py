"""Follows the cluster's deployments in the background, so that no search waits to learn how it is ranked."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.script import score_script
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, read_indexes
from dssm_reranker.deployment import format_1, registry, store
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.vector_mapping import read_marks
from dssm_reranker.errors import DssmError
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.snapshot import Snapshot, with_indexes

POLL_SECONDS = 1.0
OWN_SECONDS = 20
"""How long a catalog waits for one of its own reads."""
_WORKERS = 16
_POLLS_BEFORE_RELOADING = 15
"""How long a model that has failed to load is left alone, since each try downloads it."""


@dataclass(frozen=True)
class Destination:
    """Where the writes to a name go. A document can't be read through an alias of several indexes."""

    deployment: Deployment
    index: str
    routing: str | None


class _LoadFailure(NamedTuple):
    polls_left: int
    problem: str


class Catalog:
    """Keeps a snapshot of the cluster up to date, with the models that it names.

    A model is loaded before any search is ranked by it. While the cluster can't be read, the last snapshot holds.
    """

    def __init__(self, connect: Callable[[], Cluster]) -> None:
        self.snapshot = Snapshot()
        self.problems: list[str] = []
        self._connect = connect
        self._failures: dict[str, _LoadFailure] = {}
        self._begin()

    def _begin(self) -> None:
        """Makes all that a forked child can't share with its parent: sockets, locks and threads."""
        self._cluster = self._connect()
        self._refreshing = threading.Lock()
        self._closed = threading.Event()
        self.counts = Counts()
        self.workers = ThreadPoolExecutor(_WORKERS, "dssm-worker")

    def follow(self) -> Self:
        """Polls the cluster until `close`, in this process and in those that it forks."""
        _restart_after_forks()
        threading.Thread(target=self._poll, name="dssm-catalog", daemon=True).start()
        _following.add(self)
        return self

    def close(self) -> None:
        """Stops polling. The last snapshot stays in use."""
        self._closed.set()
        _following.discard(self)

    def refresh(self) -> None:
        """Takes a new snapshot now. Raises if the cluster can't be read."""
        with self._refreshing:
            cluster = self._cluster
            stored = store.read_all(cluster)
            deployments = {name: saved.deployment for name, saved in stored.items()}
            lacks_records = any(saved.version is None for saved in stored.values())
            if lacks_records:  # A deployment of format 1 is only there.
                last_seen = self.snapshot.deployments.items()
                deployments = {name: one for name, one in last_seen if one.format == 1} | deployments
            snapshot = Snapshot(deployments)
            if snapshot.scripted:
                snapshot = replace(with_indexes(cluster, snapshot), engine=cluster.engine)
            models = [model for deployment in snapshot.scripted.values() for model in deployment.models]
            self.snapshot = replace(snapshot, encoders=self._load({model.id for model in models}))

            problems = [failure.problem for failure in self._failures.values()]
            for script in sorted(set(map(score_script.script_id, score_script.missing(cluster, models)))):
                problems.append(f"The stored script {script} is gone. Run `repair()`.")
            if lacks_records:
                problems.append(f"The index {store.INDEX} can't be read.")
            self.problems = problems

    def try_refresh(self) -> None:
        """Takes a new snapshot if it can, and otherwise notes the problem."""
        try:
            self.refresh()
        except Exception as error:  # Whatever it is, searches go on, and so does this thread.
            self.problems = [f"The deployments can't be read. {error}"]
            if not self._closed.is_set():
                self.counts.warn("The deployments can't be read, so searches are ranked as they last were", error)

    def destination(self, name: str) -> Destination | None:
        """Finds where the writes to an index or alias go. Returns None if they get no vectors.

        It asks the engine, since a vector that reached an index without its mapping could fail the write.
        """
        snapshot = self.snapshot
        last_seen = snapshot.names.get(name)
        indexes = last_seen or ()
        known_to_be_outside = last_seen is not None and not any(map(snapshot.deployment_of, indexes))
        if known_to_be_outside and self._storing(snapshot, indexes) is None:
            return None
        write_index = name
        routing = None
        try:
            indexes = read_indexes(self._cluster, name)
            if len(indexes) > 1:
                for member, listed in self._cluster.find("_alias", name).items():
                    alias = listed["aliases"].get(name, {})
                    if alias.get("is_write_index"):
                        write_index = member
                        routing = alias.get("index_routing")
                        indexes = [index for index in indexes if index.name == member]
        except DssmError as error:
            self.counts.warn("An index's settings can't be read, so its writes go by those last seen", error)
        deployment = self._storing(snapshot, indexes)
        return Destination(deployment, write_index, routing) if deployment else None

    def _storing(self, snapshot: Snapshot, indexes: Sequence[Index]) -> Deployment | None:
        """Finds the deployment whose mark each of the indexes has in its mapping. It asks once for each snapshot."""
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
        """Returns the encoders of those models that can be had. It downloads only those that are new."""
        encoders = {id: encoder for id, encoder in self.snapshot.encoders.items() if id in ids}
        self._failures = {
            id: _LoadFailure(failure.polls_left - 1, failure.problem)
            for id, failure in self._failures.items()
            if failure.polls_left and id in ids
        }
        for id in ids - encoders.keys() - self._failures.keys():
            try:
                encoders[id] = registry.load(self._cluster, id)
            except (DssmError, OSError) as error:
                self._failures[id] = _LoadFailure(_POLLS_BEFORE_RELOADING, f"Model {id} is not loaded. {error}")
                self.counts.warn("A model is not loaded, so searches keep BM25's order", error)
        return encoders


def _marking(cluster: Cluster, snapshot: Snapshot, indexes: Sequence[Index]) -> Deployment | None:
    if not indexes:
        return None
    for deployment in snapshot.scripted.values():
        if deployment.format == 1 and all(format_1.deployment_of(index) == deployment.name for index in indexes):
            return deployment
    marks_of_each = read_marks(cluster, indexes).values()
    for deployment in snapshot.scripted.values():
        if all(deployment.mark in marks.values() for marks in marks_of_each):
            return deployment
    return None


_following: weakref.WeakSet[Catalog] = weakref.WeakSet()


@functools.cache
def _restart_after_forks() -> None:
    """The cache makes this happen once, since a handler can't be taken back."""
    os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    for catalog in list(_following):
        catalog._begin()
        catalog.follow()
