"""Compares a candidate with what serves, on the latest clicks and on earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dssm_reranker.clicks.position_bias import PositionBias
from dssm_reranker.evaluation.difference import Difference, Sample
from dssm_reranker.retraining.days import Click
from dssm_reranker.retraining.scoreboard import Orders, Scoreboard

_LEAST_KEPT = 0.85
"""Of the serving model's score on earlier clicks. Tastes drift, so some of that is rightly given up."""
_MOST_CORRECTION = 10


@dataclass(frozen=True)
class Comparison:
    """The mean reciprocal rank of some clicks' documents, under each ranking."""

    clicks: int
    bm25: float
    serving: float
    candidate: float
    change: Difference
    """From the serving model to the candidate."""
    gain: Difference
    """From BM25 to the candidate."""


@dataclass(frozen=True)
class Gate:
    """Holds what a candidate has to beat."""

    board: Scoreboard
    served: Orders
    bias: PositionBias

    def on_latest(self, candidate: Orders, clicks: Sequence[Click]) -> Comparison | None:
        """Compares by traffic. Users click what is shown first, which would favour the serving order for ever.

        So a click counts for more, the less often its position is looked at.
        """
        weights = [click.stands_for * self._correction(click) for click in clicks]
        return self._compare(candidate, clicks, weights)

    def on_earlier(self, candidate: Orders, clicks: Sequence[Click]) -> Comparison | None:
        """Compares with each query counted once, so that a launch which takes over a few busy ones gets through."""
        return self._compare(candidate, clicks, [self._correction(click) for click in clicks])

    def _correction(self, click: Click) -> float:
        propensities = self.bias.propensities
        position = min(click.position or 1, len(propensities))
        return min(1 / propensities[position - 1], _MOST_CORRECTION)

    def _compare(self, candidate: Orders, clicks: Sequence[Click], weights: Sequence[float]) -> Comparison | None:
        if not clicks:
            return None
        sample = Sample.weighted(np.array(weights, np.float64))
        bm25, before, after = (
            self.board.scores(orders, clicks) for orders in (self.board.bm25, self.served, candidate)
        )
        return Comparison(
            clicks=len(clicks),
            bm25=sample.mean(bm25),
            serving=sample.mean(before),
            candidate=sample.mean(after),
            change=Difference.between(before, after, sample),
            gain=Difference.between(bm25, after, sample),
        )


def objection(latest: Comparison | None, earlier: Comparison | None) -> str | None:
    """Says why the candidate must not serve, if it mustn't."""
    if latest and latest.gain.mean < 0:
        return f"On the latest clicks the new model scores {latest.candidate:.3f}, below BM25's {latest.bm25:.3f}."
    if latest and latest.change.high < 0:
        return (
            f"On the latest clicks the new model scores {latest.candidate:.2f}, below the serving {latest.serving:.2f}."
        )
    if earlier and earlier.change.high < 0 and earlier.candidate < _LEAST_KEPT * earlier.serving:
        return (
            f"On earlier clicks the new model scores {earlier.candidate:.2f}, far below the serving "
            f"{earlier.serving:.2f}. The new clicks contradict the old ones."
        )
    return None
