"""Turns a merit into a text score that has BM25's spread and size. Spread.java and Curve.java are its twins.

    text score = scale * (bm25 * exp(weight * merit)) ^ (1 / gamma)

That keeps the order of bm25 * exp(weight * merit), and lets a team's rules mean about what they meant under BM25.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field

from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.scoring.rule import ScoringRule
from dssm_encoder.scoring.signals import SIGNALS

PINNED = 1e30
"""An engine's own pins score above this, and stay as they are."""
_CLICKS_LEAD = 0.56
"""The most that a query's clicks add to the logarithm of a text score. So a boost of 2 can overtake them."""
_USUAL_SLOPE = 0.65
_USUAL_BEST_SCORE = 10.0
_USUAL_BEST_NUMBER = 0.5


class Curve(NamedTuple):
    """Gives the text scores of one search. For several at once, each field is a column with a row for each."""

    weight: ArrayLike
    gamma: ArrayLike
    scale: ArrayLike

    def score(self, bm25: ArrayLike, merit: ArrayLike) -> NDArray[np.float64]:
        """Combines BM25 scores and merits.

        >>> Curve(weight=1, gamma=2, scale=3).score([4, 4], [0, np.log(25)]).round(3).tolist()
        [6.0, 30.0]
        """
        original = np.asarray(bm25, np.float64)
        raised = original * np.exp(np.multiply(self.weight, merit, dtype=np.float64))
        scores = np.multiply(self.scale, raised ** np.divide(1, self.gamma))
        return np.where(original < PINNED, scores, original)


class Spread(BaseModel):
    """Holds what is typical of a model's best hits, apart from a query's own clicks."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    slope: Annotated[float, Field(ge=0)]
    """How fast their gaps outgrow BM25's as the weight rises."""
    best_merit: Annotated[float, Field(ge=0)]
    """That of the first hit."""
    best_score: Annotated[float, Field(gt=0)]
    """What BM25 gives the first hit of a query of one word."""

    @classmethod
    def estimated(cls, rule: ScoringRule, expansion: Expansion) -> Self:
        """Works out a spread from the coefficients, for a model whose training measured none."""
        usual_best = {name: signal.usual_best for name, signal in SIGNALS.items()}
        slope = best_merit = 0.0
        for name, coefficient in rule.coefficients.items():
            best = usual_best.get(name, _USUAL_BEST_NUMBER)
            if best is not None:
                slope += _USUAL_SLOPE * coefficient
                best_merit += best * coefficient
        best_score = _USUAL_BEST_SCORE if expansion == Expansion() else expansion.score
        return cls(slope=slope, best_merit=best_merit, best_score=best_score)

    def curve(self, weight: ArrayLike, click_merit: ArrayLike, words: ArrayLike) -> Curve:
        """Gives a query's curve. `click_merit` is what clicks add to the merit of its most clicked document.

        A query's clicks open far wider gaps than the other signals do, so one gamma can't suit all queries.
        """
        gamma = np.hypot(1, np.multiply(weight, self.slope)) + np.multiply(weight, click_merit) / _CLICKS_LEAD
        best_score = self.best_score * np.sqrt(words)
        best_lift = np.multiply(weight, np.add(self.best_merit, click_merit))
        return Curve(weight, gamma, best_score ** (1 - 1 / gamma) * np.exp(-best_lift / gamma))
