"""Parses `query_string` and `simple_query_string` into terms. The plugin has Lucene's own parsers do that."""

import functools
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

MAX_CHARACTERS = 32_000
MAX_GROUPS = 200
"""Past either limit a query string is not read, since parsers go as deep as it does."""

Kind = Literal["word", "wildcard", "fuzzy", "phrase", "filter"]
"""A filter is an exclusion, a range, a regular expression or the like."""
Joint = Literal["", "and", "or"]

_PHRASE = r'"(?:\\.|[^"\\])*+"'
_RESERVED = r"[-+=&|!(){}\[\]^\"~*?:\\/]"
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_READ_OTHERWISE_BY_LUQUM = re.compile(
    rf"""\\. | (?P<phrase> {_PHRASE} ) | (?P<literal> ' | [-+!<>] (?=\s) | \b TO (?=~) ) | (?P<NOT> ! )
    | (?P<AND> (?<![^\s)"]) && (?![^\s("]) ) | (?P<OR> (?<![^\s)"]) \|\| (?![^\s("]) )""",
    re.VERBOSE | re.DOTALL,
)
_SIMPLE_TOKEN = re.compile(
    rf"""(?P<joint> [+|] ) | (?P<close> \) ) | (?P<minuses> -*+ ) (?: (?P<open> \( )
    | (?: (?P<phrase> {_PHRASE} ) | (?P<word> (?: \\. | [^\s"|+()\\~] )++ ) ) (?P<fuzzy> ~ [^\s"|+()]*+ )? )?""",
    re.VERBOSE | re.DOTALL,
)
_one_parser = threading.Lock()


class Term(NamedTuple):
    """A word or a phrase of a query string, without its syntax."""

    text: str = ""
    kind: Kind = "filter"
    field: str = ""
    """Empty if it names none."""
    boost: float = 1
    joint: Joint = ""
    """The operator before it. A `+` counts as `and`."""


def escaped(text: str) -> str:
    r"""Escape text, so that `query_string` takes nothing in it for syntax. `<` and `>` can't be, and become spaces.

    >>> print(escaped('12" pan OR pot'))
    12\" pan \OR pot
    """
    return re.sub(rf"{_RESERVED}|\b(?:AND|OR|NOT)\b", r"\\\g<0>", re.sub("[<>]", " ", text))


@functools.lru_cache(64)  # A search asks several times.
def terms_of(query: str, *, escape: bool = False) -> Sequence[Term]:
    """Parses a `query_string`, under its option `escape`. One that is not valid has no terms."""
    # Here, since building its parser takes longer than most commands need.
    from luqum.exceptions import ParseError
    from luqum.parser import parser

    if escape:
        query = re.sub(_RESERVED, r"\\\g<0>", query)
    if _is_too_large(query):
        return []
    try:
        with _one_parser:
            tree = parser.parse(_READ_OTHERWISE_BY_LUQUM.sub(_respelt, query))
    except (ParseError, ArithmeticError, TypeError, ValueError):  # The others are for a boost that is no number.
        return []
    return list(_terms_under(tree, Term(kind="word")))


def simple_terms_of(query: str, *, negates: bool = True) -> list[Term]:
    """Parses a `simple_query_string`, which luqum can't. `negates` says whether its `flags` allow exclusions."""
    terms: list[Term] = []
    excluded_groups = [False]
    joint: Joint = ""
    for token in () if _is_too_large(query) else _SIMPLE_TOKEN.finditer(query):
        minuses = token["minuses"] or ""
        is_excluded = excluded_groups[-1] or (negates and len(minuses) % 2 == 1)
        if token["joint"]:
            joint = "and" if token["joint"] == "+" else "or"
        elif token["open"]:
            excluded_groups.append(is_excluded)
        elif token["close"]:
            excluded_groups = excluded_groups[:-1] or [False]
        elif token["phrase"] or token["word"]:
            written = token["phrase"] or ("" if negates else minuses) + token["word"]
            is_prefix = _ESCAPE.sub("_", written)[1:].endswith("*")
            kind: Kind = "fuzzy" if token["fuzzy"] else "wildcard" if is_prefix else "word"
            term = _term(written, Term(kind=kind, joint=joint if terms else ""))
            terms.append(Term(joint=joint) if is_excluded else term)
            joint = ""
    return terms


def _is_too_large(query: str) -> bool:
    return len(query) > MAX_CHARACTERS or query.count("(") > MAX_GROUPS


def _respelt(token: re.Match[str]) -> str:
    if token.lastgroup in ("AND", "OR", "NOT"):
        return f" {token.lastgroup} "
    return {"phrase": f" {token[0]}", "literal": f"\\{token[0]}"}.get(token.lastgroup or "", token[0])


def _terms_under(node: Any, around: Term) -> Iterator[Term]:
    """`around` has what the enclosing nodes say of this one's first term."""
    match type(node).__name__:
        case "Word" | "Phrase" if around.field != "_exists_":
            has_wildcard = not {"*", "?"}.isdisjoint(_ESCAPE.sub("", node.value))
            yield _term(node.value, around._replace(kind="wildcard") if has_wildcard else around)
        case "AndOperation" | "OrOperation" | "UnknownOperation":
            yield from _terms_under(node.children[0], around)
            for later in node.children[1:]:
                yield from _terms_under(later, around._replace(joint=node.op.lower()))
        case "Group" | "FieldGroup" | "Proximity":
            yield from _terms_under(node.children[0], around)
        case "SearchField":
            yield from _terms_under(node.expr, around._replace(field=_ESCAPE.sub(r"\1", node.name)))
        case "Boost":
            yield from _terms_under(node.expr, around._replace(boost=around.boost * float(node.force)))
        case "Fuzzy":
            yield from _terms_under(node.term, around._replace(kind="fuzzy"))
        case "Plus":
            yield from _terms_under(node.a, around._replace(joint="and"))
        case _:
            yield Term()


def _term(written: str, around: Term) -> Term:
    text = _ESCAPE.sub(r"\1", written)
    if written.startswith('"'):
        return around._replace(text=text[1:-1], kind="phrase")
    text = text.strip("*") if around.kind == "wildcard" else text
    return around._replace(text=text) if text else Term()
