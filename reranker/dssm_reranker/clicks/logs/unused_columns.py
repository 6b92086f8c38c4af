"""Tells whether a column with no role could say which of a table's rows were clicked."""

import re
from collections.abc import Mapping, Sequence

from dssm_reranker.clicks.logs.names import FALSE
from dssm_reranker.clicks.logs.row_kinds import ADVICE
from dssm_reranker.data.database import Database
from dssm_reranker.data.headers import header_words
from dssm_reranker.data.places import File
from dssm_reranker.data.tables import Layout, copy_table, list_headers
from dssm_reranker.errors import InvalidInput

_SUBJECTS = {
    *("product", "item", "doc", "document", "title", "description", "brand", "category", "price", "currency", "sku"),
    *("color", "colour", "size", "stock", "seller", "vendor", "author", "department", "discount", "image"),
    *("user", "customer", "visitor", "client", "account", "session", "request", "search", "query", "segment"),
    *("ip", "geo", "country", "region", "city", "market", "language", "lang", "locale", "timezone", "gender", "age"),
    *("device", "mobile", "browser", "os", "platform", "app", "screen", "site", "store", "shop", "tenant", "host"),
    *("domain", "environment", "env", "index", "page", "url", "path", "referrer", "referer", "sort", "filter"),
    *("filters", "utm", "campaign", "source", "medium", "channel", "ab", "bucket", "cohort", "latency", "results"),
    *("hits", "note", "notes", "comment", "timestamp", "date", "hour", "day", "weekday", "week", "month", "year"),
    *("created", "row", "unnamed", "id", "uuid", "version"),
}
"""What a header may be about, if it describes a result, a user or a search, and not what the user did."""
_QUALIFIERS = {
    *("type", "name", "code", "number", "num", "no", "group", "test", "address", "order", "by", "in", "is", "at"),
    *("total", "ms", "usd", "eur", "gbp", "list", "unit"),
}
"""Words that may go with a subject, as in `device_type`."""
_OTHER_DESCRIPTIONS = ("event id", "results count", "result count", "operating system")

_WHAT_WAS_DONE = "[ck]lic|select|tap|open|chose|pick|view|visited|land|dest|target|next|impress|show|seen|display|ctr"
_OF_THE_CLICK_ITSELF = re.compile(r"click(ed)? (id|at|time|timestamp|ts|date)")
_METRIC = re.compile(r"\b(users|sessions|visits|visitors|events|count|items)\b")
_NOTHING = ("", "-", "null", "none", "nan", "na", "n/a", "(not set)", *FALSE)
_MAX_KINDS_OF_EVENT = 10


def check_no_column_tells_of_clicks(
    db: Database, layout: Layout, columns: Mapping[str, Sequence[str]], unused: Sequence[str]
) -> None:
    """Raises `InvalidInput` if rows are to be taken for clicks, though an `unused` column may say otherwise.

    `columns` has each role's headers. A column is cleared by its header, or else by its values.
    """
    in_doubt = {f"unused{number}": header for number, header in enumerate(unused) if not _only_describes(header)}
    if not in_doubt:
        return
    table = copy_table(db, layout, {**in_doubt, "doc_id": next(iter(columns["doc_id"]), None)})
    may_be_totals = not (columns["query_id"] or columns["client_id"])
    suspects = [
        header
        for column, header in in_doubt.items()
        if _names_what_was_done(header) or not _values_say_nothing(db, table.name, column, may_be_totals)
    ]
    db.execute(f"DROP TABLE {table.name}")
    if suspects:
        raise InvalidInput(
            f"{layout.source.path} has no column clicked, clicks or action, and these could say what was clicked: "
            f"{list_headers(suspects)}. {ADVICE}"
        )


def check_no_column_counts_events(path: File, unused: Sequence[str]) -> None:
    """Raises `InvalidInput` if each row is to be taken for one event, though an `unused` column may sum up many."""
    suspects = [header for header in unused if _METRIC.search(header_words(header)) and not _only_describes(header)]
    if suspects:
        raise InvalidInput(
            f"{path} seems to be a report, in which these could say how often each event happened: "
            f'{list_headers(suspects)}. Name the one that does, as in `headers={{"count": "HEADER"}}`, or remove them.'
        )


def _only_describes(header: str) -> bool:
    words = header_words(header)
    subjects = set(words.split()) - _QUALIFIERS
    return words in _OTHER_DESCRIPTIONS or (bool(subjects) and subjects <= _SUBJECTS)


def _names_what_was_done(header: str) -> bool:
    name = header_words(header)
    return re.search(_WHAT_WAS_DONE, name) is not None and not _OF_THE_CLICK_ITSELF.fullmatch(name)


def _values_say_nothing(db: Database, table: str, column: str, may_be_totals: bool) -> bool:
    """Tells whether a column's values can be neither a flag, a count, a kind of event nor the clicked result."""
    number = "try_cast(replace(value, ',', '.') AS DOUBLE)"
    [(distinct, top_share, marks_some_rows, is_whole, names_a_deed)] = db.execute(f"""
        SELECT count(*), max(rows) / sum(rows),
            bool_or(lower(value) IN {_NOTHING} OR {number} <= 0 OR value IN (SELECT doc_id FROM {table})),
            bool_and(regexp_full_match(value, '[0-9]{{1,8}}([.,]0+)?|[0-9]{{1,3}}([^0-9][0-9]{{3}})+')),
            bool_or(regexp_matches(lower(value), '{_WHAT_WAS_DONE}'))
        FROM (SELECT coalesce({column}, '') AS value, count(*) AS rows FROM {table} GROUP BY value)
    """).fetchall()
    if marks_some_rows or (is_whole and may_be_totals):
        return False
    if distinct <= 1:
        return not names_a_deed
    # Most results get no click, so a value that stood for none would be on most rows.
    return bool(distinct > _MAX_KINDS_OF_EVENT and top_share <= 0.5)
