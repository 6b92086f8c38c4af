"""Each architecture's shape, and how long it trains."""

from dataclasses import dataclass, replace
from typing import Literal

from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.text.word_hashing import Featuriser, Input

Loss = Literal["softmax", "bayes-risk"]


@dataclass(frozen=True)
class Recipe:
    """Says how an architecture's towers are built and trained."""

    architecture: Architecture
    featuriser: Featuriser
    widths: tuple[int, ...]
    """Of the table, then of the convolution or the LSTM, then of each further layer."""
    epochs: int
    negatives: int
    """How many of each query's BM25 candidates a step draws."""
    tied: bool = True
    """Whether queries and documents keep one tower when they learn from labels."""

    @property
    def reads_words(self) -> bool:
        """Whether the towers read word by word, so that the words' order matters."""
        return self.architecture in ("cdssm", "lstm")

    def with_input(self, input: Input) -> "Recipe":
        """Give the same recipe another way to turn a word into features."""
        if input == "trigrams":
            return self
        # A prime, because CRC32 is linear: modulo a power of two, words that share one random row would share all.
        return replace(self, featuriser=Featuriser(rows=_WORD_ROWS[input], words=False, input=input))


_WORD_ROWS = {"words": 65_521, "projection": 32_749}
_TRIGRAMS = Featuriser(rows=32_768, words=False)

RECIPES: dict[Architecture, Recipe] = {
    "bag": Recipe("bag", Featuriser(rows=131_072, words=True), (128,), epochs=6, negatives=12),
    "dssm": Recipe("dssm", _TRIGRAMS, (300, 300, 128), epochs=4, negatives=12, tied=False),
    "cdssm": Recipe("cdssm", _TRIGRAMS, (128, 300, 128), epochs=3, negatives=4),
    "lstm": Recipe("lstm", _TRIGRAMS, (128, 128), epochs=3, negatives=4),
}
