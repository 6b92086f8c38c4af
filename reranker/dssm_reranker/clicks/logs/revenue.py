"""Reads a column of amounts of money."""

from dataclasses import replace

from dssm_reranker.data.database import Database
from dssm_reranker.data.numbers import number_sql, thousands_separator
from dssm_reranker.data.tables import Table, check_values

_NOTHING = r"(?i)|\p{Pd}|#?n/?a|nan|nil|none|null|\\N|undefined|\(not set\)"
_WITHOUT_CURRENCY = r"regexp_replace(revenue, '^(-?)\p{Sc}\pZ*|\pZ*\p{Sc}$', '\1')"


def revenue_sql(db: Database, table: Table) -> str:
    """Returns the SQL for the amount in a table's column `revenue`. A placeholder for nothing is 0, and so is a refund.

    Raises `InvalidInput` for any other value that is not a number, since to skip it could change a verdict.
    """
    amounts = replace(table, name=f"(SELECT row, {_WITHOUT_CURRENCY} AS revenue FROM {table.name})")
    number = number_sql(_WITHOUT_CURRENCY, thousands_separator(db, amounts, "revenue"))
    is_nothing = f"regexp_full_match({_WITHOUT_CURRENCY}, '{_NOTHING}')"
    amount = f"CASE WHEN revenue IS NULL OR {is_nothing} THEN 0 ELSE {number} END"
    is_wrong = f"NOT coalesce(isfinite({amount}), false)"
    check_values(db, table, "revenue", is_wrong, "an amount such as 1234.50, or nothing")
    return f"greatest({amount}, 0)"
