"""What one client or gateway has done, under the names that the plugin's stats use."""

import contextlib
import copy
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from dssm_reranker.backends.traffic import Traffic, TrafficByModel

_QUIET_SECONDS = 60
_log = logging.getLogger("dssm")


class Counts:
    """Counts events and logs warnings, from any thread."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._traffic: TrafficByModel = defaultdict(Traffic)
        self._warned: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, name: str, count: int = 1) -> None:
        """Adds to one counter."""
        with self._lock:
            self._counts[name] += count

    def skip(self, reason: str) -> None:
        """Counts a search that kept BM25's order."""
        self.add(f"skipped.{reason}")

    @contextlib.contextmanager
    def traffic(self, deployment: str, model: str) -> Iterator[Traffic]:
        """Gives the counts of one deployment and model, to add to."""
        with self._lock:
            yield self._traffic[deployment, model]

    def all_traffic(self) -> TrafficByModel:
        """Returns a copy of the counts of every deployment and model."""
        with self._lock:
            return copy.deepcopy(self._traffic)

    def warn(self, message: str, cause: object) -> None:
        """Logs each fixed `message` about once a minute at most, however heavy the traffic."""
        now = time.monotonic()
        if message not in self._warned or now - self._warned[message] > _QUIET_SECONDS:
            self._warned[message] = now
            _log.warning("%s: %s", message, cause)

    def snapshot(self) -> Counter[str]:
        """Returns a copy of the counters that are above 0."""
        with self._lock:
            return +self._counts
