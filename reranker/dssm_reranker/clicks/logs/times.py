"""Reads a column of times, however they are spelt. One with no zone is in UTC."""

from itertools import product
from typing import Literal

from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput

DateOrder = Literal["day-first", "month-first"]
"""How to read a date such as 01/02/2026."""

_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z")
_PLAIN_DATES = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_YEAR_FIRST = "%Y %m %d"
_NUMERIC_DATES = {"day-first": ("%d %m %y", "%d %m %Y"), "month-first": ("%m %d %y", "%m %d %Y")}

_STANDARD_TIME = r"""CASE
    WHEN timestamp LIKE '__/___/____:%'
        THEN make_timestamp(epoch_us(try_strptime(timestamp, ['%d/%b/%Y:%H:%M:%S %z', '%d/%b/%Y:%H:%M:%S.%f %z'])))
    WHEN timestamp LIKE '[%]' THEN make_timestamp(epoch_us(try_strptime(timestamp, '[%d/%b/%Y:%H:%M:%S %z]')))
    WHEN regexp_matches(timestamp, '^\d{4}[-/]') THEN try(make_timestamp(epoch_us(timestamp::TIMESTAMPTZ)))
    WHEN regexp_full_match(timestamp, '(\d{8}|(19|20)\d{12})([.]0+)?')
        THEN try_strptime(split_part(timestamp, '.', 1), ['%Y%m%d', '%Y%m%d%H%M%S'])
    WHEN regexp_full_match(timestamp, '\d{5}([.,]\d+)?')  -- A spreadsheet's days since 1899.
        THEN make_timestamp(((replace(timestamp, ',', '.')::DOUBLE - 25569) * 86400e3)::BIGINT * 1000)
    WHEN regexp_full_match(timestamp, '\d{9,19}([.]\d+)?')  -- Seconds since 1970, or thousandths of them, and so on.
        THEN make_timestamp((timestamp::DOUBLE * 1000 ** (2 - (len(split_part(timestamp, '.', 1)) - 9) // 3))::BIGINT)
END"""
"""SQL for the time in the column `timestamp`, where it is a web server's, in ISO 8601, or a number."""


def time_sql(db: Database, table: str, path: File, order: DateOrder | None) -> str:
    """Returns the SQL for the time in the column `timestamp` of `table`. It gives NULL for what is no time.

    With no `order`, the dates themselves must show it. Raises `InvalidInput` if they can be read both ways.
    """
    nonstandard = f"{table} WHERE timestamp IS NOT NULL AND ({_STANDARD_TIME}) IS NULL"
    if not count_rows(db, f"(FROM {nonstandard} LIMIT 1)"):
        return _STANDARD_TIME
    if order is None:
        order = _infer_order(db, nonstandard, path)
    return f"coalesce({_STANDARD_TIME}, {_local_time_sql(order)})"


def _infer_order(db: Database, rows: str, path: File) -> DateOrder:
    """Returns the order in which more of the dates can be read."""
    day_first = _local_time_sql("day-first")
    month_first = _local_time_sql("month-first")
    # With dots, the day is first everywhere, so such a date is not ambiguous.
    is_ambiguous = rf"{day_first} <> {month_first} AND NOT regexp_matches(timestamp, '^\d+[.]')"
    [(read_day_first, read_month_first, ambiguous_date)] = db.execute(f"""
        SELECT count({day_first}), count({month_first}), min(timestamp) FILTER ({is_ambiguous})
        FROM (SELECT DISTINCT timestamp FROM {rows})
    """).fetchall()
    if read_day_first == read_month_first and ambiguous_date:
        raise InvalidInput(
            f"{path} has dates like {ambiguous_date!r}, which can be read two ways. "
            'Add `dates="day-first"` or `dates="month-first"`.'
        )
    return "day-first" if read_day_first >= read_month_first else "month-first"


def _local_time_sql(order: DateOrder) -> str:
    """Returns the SQL for a time that is written in a locale's way, such as 31/05/2026 14:30 or May 31, 2026."""
    dates = (*_NUMERIC_DATES[order], *_PLAIN_DATES, _YEAR_FIRST)
    formats = [date + clock for date, clock in product(dates, _CLOCKS)]
    # Dropping the weekday and punctuation, and spacing the date's parts, leaves far fewer formats to try.
    bare = r"regexp_replace(timestamp, '(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |,| @| (GMT|UTC)$', '', 'g')"
    spaced = rf"regexp_replace({bare}, '^(\w+)[-./] ?(\w+)[-./] ?(\d+)T?', '\1 \2 \3')"
    return f"make_timestamp(epoch_us(try_strptime({spaced}, {formats})))"
