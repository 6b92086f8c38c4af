"""Reads a column of times, however they are spelt. One with no zone is in UTC."""

from typing import Literal

from dssm_reranker.clicks.logs.events import count
from dssm_reranker.data.tables import Database
from dssm_reranker.errors import DssmError

DateOrder = Literal["day-first", "month-first"]

_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z")
_PLAIN_DATES = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_YEAR_FIRST = "%Y %m %d"
_NUMERIC_DATES = {"day-first": ("%d %m %y", "%d %m %Y"), "month-first": ("%m %d %y", "%m %d %Y")}

STANDARD_TIME = r"""CASE
    WHEN regexp_matches(timestamp, '^\d{4}[-/]') THEN try(make_timestamp(epoch_us(timestamp::TIMESTAMPTZ)))
    WHEN regexp_full_match(timestamp, '\d{8}|(19|20)\d{12}') THEN try_strptime(timestamp, ['%Y%m%d', '%Y%m%d%H%M%S'])
    WHEN regexp_full_match(timestamp, '\d{5}([.,]\d+)?')  -- A spreadsheet's days since 1899.
        THEN make_timestamp(((replace(timestamp, ',', '.')::DOUBLE - 25569) * 86400e3)::BIGINT * 1000)
    WHEN regexp_full_match(timestamp, '\d{9,19}([.]\d+)?')  -- Seconds since 1970, or thousandths of them, and so on.
        THEN make_timestamp((timestamp::DOUBLE * 1000 ** (2 - (len(split_part(timestamp, '.', 1)) - 9) // 3))::BIGINT)
END"""
"""SQL for the time in the column `timestamp`, where it is in ISO 8601 or a number."""


def time_of(db: Database, table: str, origin: object, order: DateOrder | None) -> str:
    """SQL for the time in the column `timestamp` of `table`. It is NULL for what is no time."""
    unusual = f"{table} WHERE timestamp IS NOT NULL AND ({STANDARD_TIME}) IS NULL"
    if not count(db, f"(FROM {unusual} LIMIT 1)"):
        return STANDARD_TIME
    if order is None:
        day_first, month_first = _spelt("day-first"), _spelt("month-first")
        [(by_day, by_month, example)] = db.execute(
            f"SELECT count({day_first}), count({month_first}), "
            f"min(timestamp) FILTER ({day_first} <> {month_first} AND NOT regexp_matches(timestamp, '^\\d+[.]')) "
            f"FROM (SELECT DISTINCT timestamp FROM {unusual})"
        ).fetchall()
        if by_day == by_month and example:
            raise DssmError(
                f"{origin} has dates like {example!r}, which can be read two ways. "
                "Add --dates day-first or --dates month-first."
            )
        order = "day-first" if by_day >= by_month else "month-first"  # With dots, the day is first everywhere.
    return f"coalesce({STANDARD_TIME}, {_spelt(order)})"


def _spelt(order: DateOrder) -> str:
    formats = [date + clock for date in (*_NUMERIC_DATES[order], *_PLAIN_DATES, _YEAR_FIRST) for clock in _CLOCKS]
    bare = r"regexp_replace(timestamp, '(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |,| @| (GMT|UTC)$', '', 'g')"
    spaced = rf"regexp_replace({bare}, '^(\w+)[-./] ?(\w+)[-./] ?(\d+)T?', '\1 \2 \3')"
    return f"make_timestamp(epoch_us(try_strptime({spaced}, {formats})))"
