"""The syntax of `query_string` and `simple_query_string`. QuerySyntax.java is its twin, but for `escaped`."""

import re
from collections.abc import Iterator

from dssm_encoder.text.word_hashing import MAX_CHARACTERS

_TERM = re.compile(
    r"""
    (?P<excluded> [-!] | NOT\ + )?
    \+?
    (?: (?P<field> [^ :()"\\]++ ) : )?
    (?P<text>
        "[^"]*+"                # a phrase
      | \( (?: [^()]++ | \( [^()]*+ \) )*+ \)    # a group, which may hold groups
      | [\[{] [^\]}]*+ [\]}]    # a range
      | [^ ()"^~]++             # a word
    )
    (?: [\^~] [0-9.]*+ )*+      # boosts and fuzziness
    """,
    re.VERBOSE,
)
_OPERATORS = {"AND", "OR", "&&", "||", "|", "+"}
_RESERVED = re.compile(r"[-+=&|!(){}\[\]^\"~*?:\\/]|\b(?:AND|OR|NOT)\b")
_UNESCAPABLE = re.compile("[<>]")
_ESCAPED = re.compile(r"\\.")
_SYNTAX = re.compile(r'["()\[\]{}:<>=~^*?/|&!+\\]|(?<!\S)(-|(AND|OR|NOT)(?!\S))', re.ASCII)


def texts_by_field(query: str, *, fields: bool) -> dict[str, str]:
    """Reduces a query string to the words that it seeks in each field, without operators and exclusions.

    Words that name no field are under "". Only `query_string` has `fields`.

    >>> texts_by_field("blue AND mug^2 -tin brand:acme", fields=True)
    {'': 'blue mug', 'brand': 'acme'}
    """
    words: dict[str, list[str]] = {}
    for field, word in _terms(_head(query), "", fields):
        words.setdefault(field, []).append(word)
    return {field: " ".join(found) for field, found in words.items()}


def _terms(query: str, outer_field: str, fields: bool) -> Iterator[tuple[str, str]]:
    for term in _TERM.finditer(query):
        text = term["text"]
        if term["excluded"] or text in _OPERATORS:
            continue
        field = outer_field
        if term["field"] and fields:
            field = term["field"]
        elif term["field"]:
            yield field, term["field"]
        if text.startswith("("):
            yield from _terms(text[1:-1], field, fields)
        else:
            yield field, text


def has_syntax(query: str) -> bool:
    """Tell whether a query string may be more than words.

    >>> has_syntax("t-shirt"), has_syntax("shirt -blue")
    (False, True)
    """
    return bool(_SYNTAX.search(_ESCAPED.sub("_", query)))


def escaped(text: str) -> str:
    r"""Escape text, so that `query_string` takes nothing in it for syntax. `<` and `>` can't be, and become spaces.

    >>> print(escaped('12" pan OR pot'))
    12\" pan \OR pot
    """
    return _RESERVED.sub(r"\\\g<0>", _UNESCAPABLE.sub(" ", text))


def _head(query: str) -> str:
    """The part of a query string that is read. It is counted in UTF-16 units, as the plugin counts it."""
    units = query[:MAX_CHARACTERS].encode("utf-16-le", "surrogatepass")
    return units[: 2 * MAX_CHARACTERS].decode("utf-16-le", "surrogatepass")
