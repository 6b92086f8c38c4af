"""Keeps users' text from being run as a formula when a spreadsheet opens a file that we wrote."""

import re

from dssm_reranker.data.database import sql_string

_FORMULA = r"'*(?:[=@]|[+-].*[^\w .-])"
"""The start of what a spreadsheet would run, or of that behind apostrophes."""


def escape_formula(value: str) -> str:
    """Puts an apostrophe before a value that a spreadsheet would run.

    >>> escape_formula("=cmd()"), escape_formula("-5")
    ("'=cmd()", '-5')
    """
    if re.match(_FORMULA, value, re.ASCII):
        return "'" + value
    return value


def escape_formula_sql(column: str) -> str:
    """Returns the SQL that does to a column what `escape_formula` does to a value."""
    pattern = sql_string("^" + _FORMULA)
    return f"if(regexp_matches({column}, {pattern}), chr(39) || {column}, {column})"


def unescape_formula_sql(column: str) -> str:
    """Returns the SQL that takes that apostrophe off again."""
    pattern = sql_string("^'" + _FORMULA)
    return f"if(regexp_matches({column}, {pattern}), {column}[2:], {column})"
