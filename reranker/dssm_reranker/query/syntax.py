"""The syntax of `query_string` and `simple_query_string`. QuerySyntax.java is its twin, but for `escaped`."""

import re

from dssm_encoder.text.word_hashing import MAX_CHARACTERS

_TERM = re.compile(
    r"""
    (?P<excluded> [-!] | NOT\ + )?
    \+?
    (?: (?P<field> [^ :()"\\]++ ) : )?
    (?P<text>
        "[^"]*+"                # a phrase
      | \( [^()]*+ \)           # a group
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


def without_syntax(query: str, *, fields: bool) -> str:
    """Reduce a query string to its query text, without operators, exclusions and filters.

    Only `query_string` has `fields`. If all terms name a field, the first is the query text.

    >>> without_syntax("blue AND mug^2 -tin brand:acme", fields=True)
    'blue mug'
    """
    free = []
    fielded = []
    for term in _TERM.finditer(_head(query)):
        text = term["text"]
        if term["excluded"] or text in _OPERATORS:
            continue
        if text.startswith("("):
            text = without_syntax(text[1:-1], fields=fields)
        if term["field"] is None:
            free.append(text)
        elif fields:
            fielded.append(text)
        else:
            free.append(f"{term['field']} {text}")
    return fielded[0] if fielded and not free else " ".join(free)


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
