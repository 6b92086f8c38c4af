"""The scoring rule, which gives a document its merit. ScoringRule.java is its twin.

A document's merit is the sum of its signals, each times a coefficient. No part is below 0, and the sum is bounded.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

Floats = NDArray[np.float32]

MAX_WEIGHT = 10.0
MAX_MERIT = 6.0
"""At the largest weight, this still leaves a float32 room for BM25's score."""
MAX_NUMERIC_FIELDS = 8
DEFAULT_WINDOW = 100
"""How many of each shard's best hits are reranked, unless training finds that fewer will do."""
MAX_WINDOW = 10_000

_Coefficient = Annotated[float, Field(ge=0, le=MAX_MERIT)]
_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Signals:
    """Holds what is known of some hits, in arrays of one shape. Every signal but the cosine runs from 0 to 1."""

    cosine: Floats
    coverage: Floats
    """The share of the query's letter trigrams that the document has."""
    clicks: Floats
    """How strongly users chose the document for this very query."""
    popularity: Floats
    """How often users chose it for any query."""
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    """The value of each numeric field, as the document has it. NaN if it has none."""
    exact: Floats | None = None
    """1 if the query is the document's whole title, and has no clicks of its own. None stands for all 0."""


class NumericField(BaseModel):
    """Makes a signal of one of the documents' own numbers, such as a rating or a count of sales."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str
    coefficient: _Coefficient
    worst: float
    """The `signed_log` at which the signal is 0. It is above `best` if smaller values are better."""
    best: float
    """The `signed_log` at which the signal is 1."""
    neutral: _Share
    """The signal of a document that has no value."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.worst == self.best:
            raise ValueError("worst and best must differ")
        return self

    def signal(self, values: Floats) -> Floats:
        """Places the field's values between 0 and 1."""
        placed = np.clip((signed_log(values) - self.worst) / (self.best - self.worst), 0, 1)
        return np.where(np.isnan(values), self.neutral, placed).astype(np.float32)


class ScoringRule(BaseModel):
    """Gives each signal its coefficient. The default is the rule of a bundle of format 1 or 2: the cosine alone."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    cosine: _Coefficient = 1
    coverage: _Coefficient = 0
    clicks: _Coefficient = 0
    popularity: _Coefficient = 0
    exact: _Coefficient = 0
    numeric: Annotated[tuple[NumericField, ...], Field(max_length=MAX_NUMERIC_FIELDS)] = ()
    neutral_coverage: _Share = 0
    """The coverage of a document that has no vector."""

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.largest_merit > MAX_MERIT * (1 + 1e-6):
            raise ValueError(f"a merit could exceed {MAX_MERIT:g}")
        return self

    @property
    def coefficients(self) -> dict[str, float]:
        """Each signal's coefficient, by the name that it is shown under."""
        named = {name: getattr(self, name) for name in ("cosine", "coverage", "clicks", "popularity", "exact")}
        return named | {numeric_signal(numeric.name): numeric.coefficient for numeric in self.numeric}

    @property
    def largest_merit(self) -> float:
        """The merit of a document that is best in every signal, which a pinned one gets."""
        # The cosine spans 2, and the others 1. No query has both clicks and an exact match.
        return self.cosine + sum(self.coefficients.values()) - min(self.clicks, self.exact)

    def values(self, signals: Signals) -> dict[str, Floats]:
        """Lists what each coefficient multiplies."""
        values = {
            "cosine": 1 + signals.cosine,
            "coverage": signals.coverage,
            "clicks": signals.clicks,
            "popularity": signals.popularity,
            "exact": np.zeros_like(signals.cosine) if signals.exact is None else signals.exact,
        }
        for numeric in self.numeric:
            values[numeric_signal(numeric.name)] = numeric.signal(signals.numbers[numeric.name])
        return values

    def merit(self, signals: Signals) -> Floats:
        """Adds up the signals, each times its coefficient."""
        values = self.values(signals)
        merit = np.zeros_like(signals.cosine, np.float32)
        for name, coefficient in self.coefficients.items():
            if coefficient:
                merit += coefficient * values[name]
        return merit


COSINE_ALONE = ScoringRule()


def numeric_signal(field_name: str) -> str:
    """Names the signal of a numeric field, so that a field such as `clicks` is told from the signal of that name."""
    return f"field {field_name}"


def signed_log(values: Floats) -> NDArray[np.float64]:
    """Compresses numbers of any size and sign, so that a few huge ones don't flatten the rest."""
    return np.asarray(np.sign(values) * np.log1p(np.abs(values), dtype=np.float64))
