"""Times as users write them, in a file or a flag. One with no zone is in UTC, and a date stands for its midnight."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from dssm_encoder.formats.manifest import Period
from dssm_reranker.errors import InvalidInput

Time = str | date


def time_of(given: Time) -> datetime:
    """Reads a time. Raises `InvalidInput` unless it is in ISO's form.

    >>> str(time_of("2026-03-01T10:00+02:00"))
    '2026-03-01 08:00:00+00:00'
    """
    try:
        time = datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise InvalidInput(f"{given!r} is not a time. Write it as 2026-03-01 or as 2026-03-01T10:00.") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def range_of(pair: Sequence[Time]) -> Period:
    """Reads a start and an end. The end itself is outside the range."""
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InvalidInput(
            'A range of time needs a start and an end: exclude = [["2026-03-01T10:00", "2026-03-02"]] in a file, '
            "and 2026-03-01T10:00/2026-03-02 in a flag."
        )
    first, last = map(time_of, pair)
    if first >= last:
        raise InvalidInput(f"The range from {pair[0]} to {pair[1]} is empty. To take in a whole day, end at the next.")
    return Period(first=first, last=last)


def within_ranges_sql(ranges: Sequence[Period]) -> str:
    """Returns the SQL condition that the column `time` is in one of some ranges."""
    bounds = [(one.first.timestamp(), one.last.timestamp()) for one in ranges]
    return " OR ".join(f"(epoch(time) >= {start} AND epoch(time) < {end})" for start, end in bounds)


def seconds_outside(ranges: Sequence[Period], start: datetime, end: datetime) -> float:
    """Measures how much of the time from `start` to `end` is in none of some ranges."""
    seconds = 0.0
    for one in sorted(ranges, key=lambda one: one.first):
        seconds += max((min(one.first, end) - start).total_seconds(), 0)
        start = max(start, one.last)
    return seconds + max((end - start).total_seconds(), 0)
