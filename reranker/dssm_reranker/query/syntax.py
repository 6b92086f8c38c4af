"""The syntax of `query_string` and `simple_query_string`. QuerySyntax.java is the twin of `words_in`."""

import re

from dssm_encoder.text.word_hashing import MAX_CHARACTERS

_TERM = re.compile(
    r"(?P<not>[-!]|NOT +)?\+?(?:(?P<field>[^ :()\"\\]++):)?"
    r"(?P<text>\"[^\"]*+\"|\([^()]*+\)|[\[{][^\]}]*+[\]}]|[^ ()\"^~]++)(?:[\^~][0-9.]*+)*+"
)
_OPERATORS = {"AND", "OR", "&&", "||", "|", "+"}
_RESERVED = re.compile(r"[-+=&|!(){}\[\]^\"~*?:\\/]|\b(?:AND|OR|NOT)\b")


def words_in(query: str, *, fields: bool) -> str:
    """The words, without operators, exclusions and filters. If all terms name a field, the first is the words.

    Only `query_string` has `fields`.

    >>> words_in("blue AND mug^2 -tin brand:acme", fields=True)
    'blue mug'
    """
    free, fielded = [], []
    for term in _TERM.finditer(query[:MAX_CHARACTERS]):
        text = term["text"]
        if term["not"] is None and text not in _OPERATORS:
            words = words_in(text[1:-1], fields=fields) if text.startswith("(") else text
            if term["field"] is None:
                free.append(words)
            elif fields:
                fielded.append(words)
            else:
                free.append(f"{term['field']} {words}")
    return fielded[0] if fielded and not free else " ".join(free)


def escaped(words: str) -> str:
    r"""`words` as `query_string` must be given them, to take nothing in them for syntax.

    >>> print(escaped('12" pan OR pot'))
    12\" pan \OR pot
    """
    return _RESERVED.sub(r"\\\g<0>", re.sub("[<>]", " ", words))  # Those two can't be escaped.
