"""Tidies a log's table in the database, so that each row names one result."""

from collections.abc import Sequence

from dssm_reranker.clicks.logs.actions import Actions, action_key_sql
from dssm_reranker.clicks.logs.urls import UrlPattern, without_host_sql
from dssm_reranker.data.database import Database, count_rows, delete_rows, sql_string
from dssm_reranker.data.headers import header_key
from dssm_reranker.data.lists import spread_lists
from dssm_reranker.data.parsers import TOTAL_LABELS
from dssm_reranker.data.tables import Table

_PLURAL_HEADERS = ("objectids", "positions")
_IS_A_GUEST = "as_client(client_id) IS NULL OR client_id IN ('0', '-1', '(not set)')"
"""Many sites give one user id to all who have not signed in."""


def spread_results(db: Database, table: Table) -> set[str]:
    """Gives each result in a list its own row. Returns the columns that had lists."""
    plural = [role for role, header in table.headers.items() if header_key(header) in _PLURAL_HEADERS]
    return spread_lists(db, table, as_text=("doc_id", "position"), with_commas=("hits", *plural))


def fill_from(db: Database, table: Table, role: str, other_column: str) -> None:
    """Gives the rows that have no value for `role` that of another column."""
    has_none = _IS_A_GUEST if role == "client_id" else f"{role} IS NULL"
    db.execute(f"UPDATE {table.name} SET {role} = {other_column} WHERE {other_column} IS NOT NULL AND ({has_none})")


def restore_whole_ids(db: Database, table: Table) -> None:
    """Undoes what pandas does to a column of numbers that has a gap, where it writes the id 7 as 7.0."""
    others = rf"FROM {table.name} WHERE NOT regexp_full_match(doc_id, '\d+\.0')"
    if not count_rows(db, f"({others} LIMIT 1)"):
        db.execute(f"UPDATE {table.name} SET doc_id = split_part(doc_id, '.', 1)")


def split_targets(db: Database, table: Table, actions: Actions) -> None:
    """Where one column is both `query` and `doc_id`, it is the first in a search, and the second in any other event."""
    is_search = actions.is_of_kind_sql(action_key_sql("action"), "search")
    db.execute(f"UPDATE {table.name} SET query = if({is_search}, query, NULL), doc_id = if({is_search}, NULL, doc_id)")


def take_ids_from_urls(db: Database, table: Table, pattern: UrlPattern) -> None:
    """Where `doc_id` is a URL, it becomes the id in that. A page that is no document's has none."""
    path = without_host_sql("doc_id")
    id = f"if({pattern.matches_sql(path)}, {pattern.value_sql(path, 'id')}, NULL)"
    db.execute(f"UPDATE {table.name} SET doc_id = {id} WHERE starts_with({path}, '/')")


def drop_totals(db: Database, table: Table) -> None:
    """Deletes the rows of a report that sum the others."""
    labels = ("", *TOTAL_LABELS)
    is_a_total = f"lower(coalesce(query, '')) IN {labels} AND lower(coalesce(doc_id, '')) IN {labels}"
    delete_rows(db, table.name, is_a_total)


def drop_placeholders(db: Database, table: Table, placeholders: Sequence[str], *, keep_rows: bool) -> int:
    """Drops the rows that have a placeholder for their query text or document, and returns how many there were.

    With `keep_rows`, only that value is dropped. GA4 has such a document in a search's own event, for one.
    """
    listed = ", ".join(map(sql_string, placeholders))
    # The test of the length spares most values the slower one.
    lengths = ", ".join(str(len(placeholder)) for placeholder in placeholders)
    is_placeholder = {role: f"strlen({role}) IN ({lengths}) AND lower({role}) IN ({listed})" for role in table.headers}
    lacks_a_value = " OR ".join(is_placeholder.get(role, "false") for role in ("query", "doc_id"))
    rows = count_rows(db, f"{table.name} WHERE {lacks_a_value}")
    if rows and not keep_rows:
        delete_rows(db, table.name, lacks_a_value)
    for role, condition in is_placeholder.items():
        db.execute(f"UPDATE {table.name} SET {role} = NULL WHERE {condition}")
    return rows


def number_matomo_pages(db: Database, table: Table) -> None:
    """Fills in the `page` of the actions in Matomo's visits. A page view, which Matomo calls `action`, ends one."""
    page_views_so_far = """
        count(*) FILTER (action = 'action')
        OVER (PARTITION BY row ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    """
    db.execute(f"""
        CREATE OR REPLACE TABLE {table.name} AS
        SELECT * REPLACE (
            concat(row, ':', {page_views_so_far}) AS page, if(action = 'action', 'page_view', action) AS action
        )
        FROM {table.name} ORDER BY row, place
    """)
