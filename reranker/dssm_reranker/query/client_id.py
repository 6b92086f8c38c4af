"""Reads the id by which a search is put in an experiment's arm. RerankOptions.java and Router.java are its twins."""

from decimal import Decimal

_NOT_BLANK_TO_JAVA = frozenset("\x85\xa0\u2007\u202f")
"""Python takes these for white space, and Java doesn't."""


def client_id_text(client_id: object) -> str | None:
    """Give the text that is hashed for a client id, or None if the id is missing or blank.

    A number is spelt as Java spells it, so that a client keeps its arm when a cluster changes modes.

    >>> client_id_text(7), client_id_text(12345678.0), client_id_text(" ")
    ('7', '1.2345678E7', None)
    """
    if client_id is None:
        return None
    text = _as_java_spells(client_id) if isinstance(client_id, float) else str(client_id)
    is_blank = not text.strip() and _NOT_BLANK_TO_JAVA.isdisjoint(text)
    return None if is_blank else text


def _as_java_spells(number: float) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    shortest = Decimal(repr(number)).normalize()
    mantissa, _, exponent = f"{shortest:E}".partition("E")
    if "." not in mantissa:
        mantissa += ".0"
    return f"{mantissa}E{exponent.removeprefix('+')}"
