"""Gives each value of a list a row of its own, as when one event names several results."""

from collections.abc import Collection

from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.data.tables import Table


def spread_lists(db: Database, table: Table, as_text: Collection[str], with_commas: Collection[str] = ()) -> set[str]:
    """Rewrites `table` with a row for each place in its lists, and returns the columns that had lists.

    The lists of one row are read side by side, and its other values are repeated. `place` counts from 1.
    Even in a CSV file, the columns `as_text` may hold lists in brackets, and those `with_commas` bare ones.
    """
    lists = {}
    for column in table.headers:
        if column in with_commas:
            lists[column] = _as_list_sql(column, f"string_split({column}, ',')")
        elif column in table.lists or (column in as_text and _has_brackets(db, table, column)):
            lists[column] = _as_list_sql(column, "NULL")
    if not lists:
        return set()

    as_lists = ", ".join(f"{values} AS {column}_list" for column, values in lists.items())
    longest = f"greatest(1, {', '.join(f'len({column}_list)' for column in lists)})"
    values = [f"if({name}_list IS NULL, {name}, nullif(trim({name}_list[nth]), '')) AS {name}" for name in lists]
    db.execute(f"""
        CREATE OR REPLACE TABLE {table.name} AS
        SELECT * EXCLUDE (nth, {", ".join(f"{column}_list" for column in lists)})
            REPLACE ({", ".join(values)}, nth AS place)
        FROM (SELECT *, unnest(generate_series(1, {longest})) AS nth FROM (SELECT *, {as_lists} FROM {table.name}))
    """)
    return set(lists)


def join_words(db: Database, table: Table, column: str) -> None:
    """Makes one text of each list in a column. PostgreSQL writes one as {blue,cup}."""
    in_brackets = f"to_json(try_cast('[' || {column}[2:-2] || ']' AS VARCHAR[]))::VARCHAR"
    is_in_braces = rf"regexp_full_match({column}, '\{{[^{{}}:]*\}}')"
    db.execute(f"UPDATE {table.name} SET {column} = coalesce({in_brackets}, {column}) WHERE {is_in_braces}")
    words = f"nullif(array_to_string({_as_list_sql(column, f'[{column}]')}, ' '), '')"
    db.execute(f"UPDATE {table.name} SET {column} = {words} WHERE starts_with({column}, '[')")


def _has_brackets(db: Database, table: Table, column: str) -> bool:
    return count_rows(db, f"(FROM {table.name} WHERE starts_with({column}, '[') LIMIT 1)") > 0


def _as_list_sql(column: str, otherwise: str) -> str:
    # The second form is how pandas writes a list.
    return f"""CASE
        WHEN starts_with({column}, '[') AND json_valid({column}) THEN json_extract_string({column}, '$[*]')
        WHEN starts_with({column}, '[''') THEN try_cast({column} AS VARCHAR[])
        ELSE {otherwise}
    END"""
