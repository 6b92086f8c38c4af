"""All that a model makes of one query text. EncodedQuery.java is its twin."""

import re
from dataclasses import dataclass

from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.signature import Probes

_LEAST_SHARE = 0.05
"""Of a query's clicks. Users stray, so a document with fewer is not clearly wanted."""
_WITH_A_DIGIT = re.compile(r"[!-~]*[0-9][!-~]*")
_SEQUEL = re.compile(r"[A-Za-z]+[0-9]")
_LONGEST_CODE = 64
_BLANKS = "".join(map(chr, range(ord(" ") + 1)))
"""What Java's `trim` takes off."""


@dataclass(frozen=True, slots=True)
class EncodedQuery:
    """Holds the query's side of each signal, which is worked out once for all of its hits."""

    text: str
    vector: Floats
    probes: Probes
    """What its coverage is read by. It is empty if the model's vectors have no signatures."""
    clicked: dict[str, float]
    """The documents that were chosen for it, best first, each with its signal."""
    min_cosine: float
    """How near its neighbours are, at least."""
    base_score: float
    """What a document that expansion adds starts from."""
    words: int
    title_key: int
    """The key of a title with the same words."""
    is_left_to_bm25: bool
    """Whether it is a code that nobody has clicked for, of which the model knows nothing."""

    @property
    def wanted(self) -> list[str]:
        """The clicked documents that expansion adds. A signal is the root of a document's clicks."""
        total = sum(signal**2 for signal in self.clicked.values())
        return [id for id, signal in self.clicked.items() if signal**2 >= _LEAST_SHARE * total]


def is_code(text: str) -> bool:
    """Tells whether a query looks like a SKU or a part number.

    >>> [is_code(text) for text in ("WH-1000XM5", " 4711 ", "mw3", "size 42", "mug")]
    [True, True, False, False, False]
    """
    token = text.strip(_BLANKS)
    return len(token) <= _LONGEST_CODE and bool(_WITH_A_DIGIT.fullmatch(token)) and not _SEQUEL.fullmatch(token)
