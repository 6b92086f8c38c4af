"""Says when two texts are the same query: in judgments, in logs, in overrides, and in what a model was trained on."""

import unicodedata


def query_key(text: str) -> str:
    """Gives the form in which queries are compared. Letter case, spacing and Unicode's composition don't matter.

    >>> query_key(" Blue  CUP")
    'blue cup'
    """
    return " ".join(unicodedata.normalize("NFC", text).lower().split())
