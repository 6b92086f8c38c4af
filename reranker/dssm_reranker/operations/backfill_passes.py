"""Takes a rewriter through indexes, a page at a time on each of several threads, until nothing is left to write."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from dssm_encoder.progress import Progress
from dssm_reranker.backends.rewriting import Outcome, Rewriter
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import BUSY, Cluster, back_off
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import SIZE, Page
from dssm_reranker.errors import DssmError, EngineError, Unavailable

_MAX_REFUSED = 1000
_MAY_PASS = {*BUSY, 500}
"""The engine says 500 when a node leaves in the middle of a request."""


@dataclass(frozen=True)
class Throttle:
    slices: int
    rate: float | None
    """Documents a second, over all slices."""

    @property
    def batch(self) -> int:
        """Pauses come between batches, so small ones keep a low rate even."""
        return min(SIZE, max(1, int(self.rate / self.slices))) if self.rate else SIZE


@dataclass
class Passes:
    cluster: Cluster
    rewriter: Rewriter
    throttle: Throttle
    progress: Progress
    skipped: dict[str, str]
    """It adds each index that is blocked on the way, with the reason."""
    written: int = 0
    conflicts: int = 0
    _refused: dict[str, str] = field(default_factory=dict)
    _next_turn: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _stopping: threading.Event = field(default_factory=threading.Event)

    def until_done(self, indexes: Sequence[Index]) -> int:
        """Returns how many documents still need writing at the end."""
        done = any(self._pass(indexes) == 0 for _ in range(self.rewriter.max_passes))
        if self._refused:
            id, cause = next(iter(self._refused.items()))
            raise DssmError(
                f"The engine refused to write {len(self._refused):,} documents back, and they are unchanged. "
                f"For {id!r} it said: {cause}. Mend those documents, and run this again."
            )
        writable = [index for index in indexes if index.name not in self.skipped]
        return 0 if done or not writable else self.rewriter.count(writable)

    def _pass(self, indexes: Sequence[Index]) -> int:
        """Goes through the indexes once. Returns how many documents it tried to write."""
        before = self.written + self.conflicts
        total, seen = counting.count(self.cluster, indexes, counting.EVERYTHING), 0
        running: set[Future[int]] = set()
        pages = self._pages(indexes)
        with ThreadPoolExecutor(self.throttle.slices) as pool:
            try:
                while (page := next(pages, None)) or running:
                    if page:
                        running.add(pool.submit(self._rewrite, page))
                    # One page waits its turn, so that no slice is idle while the next is sought.
                    if not page or len(running) > self.throttle.slices:
                        ended, running = wait(running, return_when=FIRST_COMPLETED)
                        seen += sum(future.result() for future in ended)
                        if self.written + self.conflicts > before:
                            self.progress.advance("Backfilling", min(seen, total), total)
            except BaseException:
                self._stopping.set()
                raise
        counting.refresh(self.cluster, indexes)
        return self.written + self.conflicts - before

    def _pages(self, indexes: Sequence[Index]) -> Iterator[Page]:
        for index in indexes:
            for page in self._pages_of(index):
                if index.name in self.skipped or len(self._refused) >= _MAX_REFUSED:
                    break
                yield page

    def _pages_of(self, index: Index) -> Iterator[Page]:
        """After a failure it starts again, and soon passes the documents that are done."""
        for _ in back_off():
            try:
                yield from self.rewriter.pages(index)
                return
            except (EngineError, Unavailable) as error:
                cause = _transient(error)
        raise _gave_up(cause)

    def _rewrite(self, page: Page) -> int:
        """Returns the page's size."""
        for _ in back_off():
            try:
                cause = self._try_to_rewrite(page)
            except (EngineError, Unavailable) as error:
                if isinstance(error, EngineError) and error.blocked:
                    self.skipped[page.index.name] = str(error).rstrip(".")
                    return page.documents
                cause = _transient(error)
            if cause is None or self._stopping.is_set():
                return page.documents
            counting.refresh(self.cluster, [page.index])  # Or what was written would be tried again.
        raise _gave_up(str(cause))

    def _try_to_rewrite(self, page: Page) -> str | None:
        """Returns why it must be tried again, if it must."""
        if self._stopping.is_set():
            return None
        for outcome in self.rewriter.rewrite(page, self.throttle.batch):
            if self._stopping.wait(self._record(outcome)):
                return None
            if outcome.transient_failure:
                return outcome.transient_failure
        return None

    def _record(self, outcome: Outcome) -> float:
        """Returns the seconds to wait, to keep to the rate."""
        with self._lock:
            self.written += outcome.written
            self.conflicts += outcome.conflicts
            self._refused |= outcome.refused
            if not self.throttle.rate:
                return 0
            now = time.monotonic()
            # A second's credit covers the time that the batch itself took.
            self._next_turn = max(self._next_turn or now, now - 1) + outcome.written / self.throttle.rate
            return self._next_turn - now


def _transient(error: EngineError | Unavailable) -> str:
    """Raises an error that would come again."""
    if isinstance(error, EngineError) and error.status not in _MAY_PASS:
        raise error
    return str(error).rstrip(".")


def _gave_up(cause: str) -> DssmError:
    return DssmError(f"The backfill gave up: {cause}. Run it again to resume.")
