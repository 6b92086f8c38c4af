"""What a client or gateway remembers between searches. Each cache is bounded, and safe for any thread."""

import itertools
import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from dssm_reranker.backends.client.steps import Steps

RECENT_SECONDS = 2.0
"""How long a pre-query's result is used again."""
TRUSTED_SECONDS = 10.0
"""How long a user is taken to see the same fields as at the last check."""
_DOCUMENTS = 100_000
_USERS = 10_000
_RECENT_HITS = 50_000

_Value = TypeVar("_Value")
_view_numbers = itertools.count()


class Bounded(Generic[_Value]):
    """Keeps the values that were used most lately: those of a total weight of `size` at least, and twice that at most.

    >>> cache = Bounded(2)
    >>> for key in "abcde":
    ...     cache.put(key, key.upper())
    >>> cache.get_all("aed")
    [None, 'E', 'D']
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._weight = 0
        self._young: dict[Hashable, _Value] = {}
        self._old: dict[Hashable, _Value] = {}

    def get(self, key: Hashable) -> _Value | None:
        value = self._young.get(key)
        if value is None:
            value = self._old.get(key)
            if value is not None:
                self.put(key, value)
        return value

    def get_all(self, keys: Sequence[Hashable]) -> list[_Value | None]:
        values = list(map(self._young.get, keys))
        return values if all(values) else list(map(self.get, keys))

    def put(self, key: Hashable, value: _Value, weight: int = 1) -> None:
        if self._weight >= self._size:
            self._old, self._young, self._weight = self._young, {}, 0
        self._weight += weight
        self._young[key] = value

    def peek(self, key: Hashable) -> _Value | None:
        """Gets a value without keeping it any longer for that."""
        return self._young.get(key) or self._old.get(key)


class Document(NamedTuple):
    """One version of a document, as one user sees it."""

    id: str
    key: str
    """What the clicks know it by."""
    vector: bytes
    """In the form that an index would store."""
    numbers: bytes
    """A float32 for each of the model's numeric fields."""
    read_at: float


@dataclass(slots=True)
class View:
    """Stands for one user in the cache's keys. It gets a new number if that user's role turns out to have changed."""

    number: int
    checked_at: float = -math.inf

    @property
    def is_trusted(self) -> bool:
        return time.monotonic() - self.checked_at < TRUSTED_SECONDS

    def check(self, earlier: Sequence[Document | None], latest: Sequence[Document]) -> None:
        """Compares documents with the same versions as they were cached, which differ only if the role has changed.

        Only one that was read by the last check can vouch for all the rest. If none comes, the rest are forgotten.
        """
        now = time.monotonic()
        pairs = [(before, after) for before, after in zip(earlier, latest, strict=True) if before]
        has_changed = any(before._replace(read_at=after.read_at) != after for before, after in pairs)
        is_vouched_for = any(before.read_at <= self.checked_at for before, _ in pairs)
        is_overdue = now - self.checked_at >= 2 * TRUSTED_SECONDS
        if has_changed or (is_overdue and not is_vouched_for):
            self.number = next(_view_numbers)
        if has_changed or is_vouched_for or is_overdue:
            self.checked_at = now


class Caches:
    """Holds documents by who has read them, vectors by their text, and the latest pre-queries."""

    def __init__(self) -> None:
        self.documents: Bounded[Document] = Bounded(_DOCUMENTS)
        self.vectors: Bounded[bytes] = Bounded(_DOCUMENTS)
        """All users share these, since only someone who has just read a text can look its vector up."""
        self._views: Bounded[View] = Bounded(_USERS)
        self._recent: Bounded[tuple[float, Any]] = Bounded(_RECENT_HITS)

    def view_of(self, user: Hashable) -> View:
        view = self._views.get(user)
        if view is None:
            view = View(next(_view_numbers))
            self._views.put(user, view)
        return view

    def recent(self, key: Hashable, find: Callable[[], Steps[_Value]], weight: int) -> Steps[_Value]:
        """Gives what `find` gave for this key a moment ago, or else runs it. `weight` is its most hits."""
        recent = self._recent
        now = time.monotonic()
        found_at, value = recent.peek(key) or (now - RECENT_SECONDS, None)
        if now - found_at >= RECENT_SECONDS:
            value = yield from find()
            recent.put(key, (now, value), weight)
        return value  # type: ignore[return-value]

    def forget_recent(self) -> None:
        """For a caller who has asked to see their own writes."""
        self._recent = Bounded(_RECENT_HITS)
