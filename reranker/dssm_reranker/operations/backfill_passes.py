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
from dssm_reranker.errors import EngineError, Unavailable

_MAX_REFUSED = 1000
_TRANSIENT_STATUSES = {*BUSY, 500}
"""The engine says 500 when a node leaves in the middle of a request."""


@dataclass(frozen=True)
class Throttle:
    """Limits how hard a backfill works the cluster."""

    slices: int
    rate: float | None
    """Documents a second, over all slices."""

    @property
    def batch(self) -> int:
        """How many documents one write takes. Pauses come between batches, so small ones keep a low rate even."""
        if not self.rate:
            return SIZE
        one_second_of_a_slice = int(self.rate / self.slices)
        return min(SIZE, max(1, one_second_of_a_slice))


@dataclass
class Passes:
    """Runs one backfill: it shares the pages among slices, retries transient failures, and keeps the counts."""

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
        """Repeats passes until one has nothing to write, or no more are allowed. Returns how many documents are left.

        Raises `EngineError` if the engine refused some documents, and `Unavailable` if a transient failure lasts.
        """
        done = False
        for _ in range(self.rewriter.max_passes):
            done = self._pass(indexes) == 0
            if done:
                break
        if self._refused:
            id, cause = next(iter(self._refused.items()))
            raise EngineError(
                f"The engine refused to write {len(self._refused):,} documents back, and they are unchanged. "
                f"For {id!r} it said: {cause}. Repair those documents, and run this again.",
                status=400,
            )
        writable = [index for index in indexes if index.name not in self.skipped]
        return 0 if done or not writable else self.rewriter.count(writable)

    def _pass(self, indexes: Sequence[Index]) -> int:
        """Goes through the indexes once. Returns how many documents it tried to write."""
        tried_before = self._tried
        total = counting.count(self.cluster, indexes, counting.EVERYTHING)
        seen = 0
        with ThreadPoolExecutor(self.throttle.slices) as pool:
            try:
                for documents in self._rewrite_in_slices(pool, self._pages(indexes)):
                    seen += documents
                    if self._tried > tried_before:
                        self.progress.advance("Backfilling", min(seen, total), total)
            except BaseException:
                self._stopping.set()
                raise
        counting.refresh(self.cluster, indexes)
        return self._tried - tried_before

    @property
    def _tried(self) -> int:
        return self.written + self.conflicts

    def _rewrite_in_slices(self, pool: ThreadPoolExecutor, pages: Iterator[Page]) -> Iterator[int]:
        """Whenever some pages are done, it yields how many documents they had."""
        running: set[Future[int]] = set()
        for page in pages:
            running.add(pool.submit(self._rewrite, page))
            # One page waits its turn, so that no slice is idle while the next is sought.
            if len(running) > self.throttle.slices:
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                yield sum(future.result() for future in ended)
        while running:
            ended, running = wait(running, return_when=FIRST_COMPLETED)
            yield sum(future.result() for future in ended)

    def _pages(self, indexes: Sequence[Index]) -> Iterator[Page]:
        for index in indexes:
            for page in self._pages_of(index):
                if index.name in self.skipped or len(self._refused) >= _MAX_REFUSED:
                    break
                yield page

    def _pages_of(self, index: Index) -> Iterator[Page]:
        """Yields an index's pages. After a failure it starts again, and soon passes the documents that are done."""
        for _ in back_off():
            try:
                yield from self.rewriter.pages(index)
                return
            except (EngineError, Unavailable) as error:
                cause = _transient(error)
        raise _gave_up(cause)

    def _rewrite(self, page: Page) -> int:
        """Rewrites one page, and tries again after a transient failure. Returns the page's size."""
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
        """Makes one attempt at a page. Returns why it must be tried again, if it must."""
        if self._stopping.is_set():
            return None
        for outcome in self.rewriter.rewrite(page, self.throttle.batch):
            pause = self._record(outcome)
            if self._stopping.wait(pause):
                return None
            if outcome.transient_failure:
                return outcome.transient_failure
        return None

    def _record(self, outcome: Outcome) -> float:
        """Counts a batch, and returns the seconds to wait to keep to the rate."""
        with self._lock:
            self.written += outcome.written
            self.conflicts += outcome.conflicts
            self._refused |= outcome.refused
            if not self.throttle.rate:
                return 0
            now = time.monotonic()
            # A second's credit covers the time that the batch itself took.
            start = max(self._next_turn or now, now - 1)
            self._next_turn = start + outcome.written / self.throttle.rate
            return self._next_turn - now


def _transient(error: EngineError | Unavailable) -> str:
    """Returns the cause of a transient failure. It raises any other error, which would only come again."""
    if isinstance(error, EngineError) and error.status not in _TRANSIENT_STATUSES:
        raise error
    return str(error).rstrip(".")


def _gave_up(cause: str) -> Unavailable:
    return Unavailable(f"The backfill gave up: {cause}. Run it again to resume.")
