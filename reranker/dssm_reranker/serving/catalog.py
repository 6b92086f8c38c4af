"""Follows the cluster's deployments in the background, so that no search waits to learn how it is ranked."""

import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

from dssm_encoder.clicks.part import Part
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.caches import Caches
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import registry, store
from dssm_reranker.errors import DssmError
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.snapshot import Snapshot, with_indexes

POLL_SECONDS = 1.0
OWN_SECONDS = 20
"""How long a catalog waits for one of its own reads."""
_INDEXES_SECONDS = 5.0
"""How often the indexes and aliases are listed again, while there are searches."""
_WORKERS = 16
_REFRESHES_BEFORE_RELOADING = 2
"""How long a model that has failed to load is left alone, since each try downloads it."""

_T = TypeVar("_T")


class _LoadFailure(NamedTuple):
    refreshes_left: int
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
        self._parts: dict[str, Part] = {}
        self._watcher = store.Watcher()
        self._refreshed_at = -math.inf
        self._has_searches = False
        self.caches = Caches()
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
            self._has_searches = False
            self._refreshed_at = time.monotonic()
            stored = store.read_all(cluster)
            deployments = {name: saved.deployment for name, saved in stored.items()}
            lacks_records = any(saved.version is None for saved in stored.values())

            snapshot = Snapshot(deployments)
            if snapshot.scripted:
                snapshot = with_indexes(cluster, snapshot)
            self.snapshot = self._with_models(snapshot)

            problems = [failure.problem for failure in self._failures.values()]
            if lacks_records:
                problems.append(f"The index {store.INDEX} can't be read.")
            self.problems = problems

    def try_refresh(self) -> None:
        """Takes a new snapshot if one is due and can be had, and otherwise notes the problem.

        While no search comes and nothing changes, that takes one request.
        """
        try:
            has_changed = self._watcher.sees_change(self._cluster)
            is_old = time.monotonic() - self._refreshed_at >= _INDEXES_SECONDS
            if has_changed or (is_old and (self._has_searches or self.problems)):
                self.refresh()
        except Exception as error:  # Whatever it is, searches go on, and so does this thread.
            self._watcher = store.Watcher()
            self.problems = [f"The deployments can't be read. {error}"]
            if not self._closed.is_set():
                self.counts.warn("The deployments can't be read, so searches are ranked as they last were", error)

    def note_search(self) -> None:
        """Has the indexes listed again when that is due, since an alias may have moved."""
        self._has_searches = True

    def note_request(self, path: str, *, refreshes: bool) -> None:
        """A caller who has an index refreshed expects the next search to show the latest writes."""
        if refreshes or path.endswith("/_refresh"):
            self.caches.forget_recent()

    def nearest(self, index: str, query: EncodedQuery) -> Sequence[str]:
        """Searches a k-NN index, with the catalog's own credentials. If that fails, the query has no neighbours."""
        try:
            return neighbour_index.nearest(self._cluster, index, query)
        except DssmError as error:
            self.counts.add("neighbour_errors")
            self.counts.warn("A search's neighbours could not be found", error)
            return []

    def _poll(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            self.try_refresh()

    def _with_models(self, snapshot: Snapshot) -> Snapshot:
        """Adds the models and click tables that can be had. It downloads only those that are new."""
        deployments = snapshot.scripted.values()
        models = {id: functools.partial(registry.load, self._cluster, id) for one in deployments for id in one.ids}
        versions = [version for one in deployments for version in one.tables[-1:]]
        used_parts = {part.id for version in versions for part in version.parts}
        self._parts = {id: part for id, part in self._parts.items() if id in used_parts}
        tables = {one.id: functools.partial(registry.read_table, self._cluster, one, self._parts) for one in versions}

        self._failures = {
            id: _LoadFailure(failure.refreshes_left - 1, failure.problem)
            for id, failure in self._failures.items()
            if failure.refreshes_left and (id in models or id in tables)
        }
        encoders = self._load("Model", models, self.snapshot.encoders)
        return replace(snapshot, encoders=encoders, tables=self._load("Click table", tables, self.snapshot.tables))

    def _load(self, kind: str, wanted: Mapping[str, Callable[[], _T]], at_hand: Mapping[str, _T]) -> dict[str, _T]:
        loaded = {id: one for id, one in at_hand.items() if id in wanted}
        for id in wanted.keys() - loaded.keys() - self._failures.keys():
            try:
                loaded[id] = wanted[id]()
            except (DssmError, OSError) as error:
                self._failures[id] = _LoadFailure(_REFRESHES_BEFORE_RELOADING, f"{kind} {id} is not loaded. {error}")
                self.counts.warn(f"A {kind.lower()} is not loaded, so searches keep BM25's order", error)
        return loaded


_following: weakref.WeakSet[Catalog] = weakref.WeakSet()


@functools.cache
def _restart_after_forks() -> None:
    """The cache makes this happen once, since a handler can't be taken back."""
    os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    for catalog in list(_following):
        catalog._begin()
        catalog.follow()
