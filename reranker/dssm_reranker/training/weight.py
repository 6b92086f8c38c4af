"""Chooses a model's weight, and how much of the labels to keep, from what each choice gains on dev."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dssm_reranker.evaluation.comparison import Segment
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PerQuery

WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0)
LABEL_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
CAUTIOUS_WEIGHT = 0.5
"""For a teacher whose gain on dev is not significant."""
_MOST_FROM_CLICKS = 2.5
"""A little under the weight that the loss trains for."""
_FEWEST_NEW = 20
_FEWEST_WINS = 6
"""Fewer can be luck, however alike they are: this is where a sign test starts to pass."""

Evidence = Literal["sure", "unsure", "hurts_new", "none"]
"""What dev showed: a significant gain; none; one, but only at new documents' cost; or there was no dev."""


@dataclass(frozen=True)
class Choice:
    """Gives a model its weight and label share, and says how well dev supports them."""

    label_share: float
    """How much of what the labels taught is kept, from 0 to 1."""
    weight: float
    evidence: Evidence


@dataclass(frozen=True)
class ValidationResult:
    """Reports what was chosen, and how it did on the queries that were kept out of training."""

    choice: Choice
    metrics: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """On dev: of `bm25`, and of `reranked`."""
    gain: Difference | None = None
    """In nDCG@10 on dev: at the chosen weight or, where that is 0, at the best one that was tried."""
    segments: Mapping[str, Segment] = field(default_factory=dict)
    """Of all held-out queries, those that seek `known` documents and those that seek `new` ones."""


@dataclass(frozen=True)
class ValidationScores:
    """Holds the nDCG@10 of each query that was kept out of training, under each possible choice."""

    bm25: PerQuery
    reranked: Mapping[float, Mapping[float, PerQuery]]
    """By label share, then by weight."""
    dev: NDArray[np.bool_]
    """The queries that stand for the traffic."""
    new: NDArray[np.bool_]
    """The cold-start queries, which seek new documents, in dev or not."""

    def gain(self, share: float, weight: float, among: NDArray[np.bool_]) -> Difference:
        """Measure the gain over BM25 at a label share and weight, `among` the marked queries."""
        reranked = self.reranked[share][weight] if weight else self.bm25
        return Difference.between(self.bm25[among], reranked[among])

    def balanced_gain(self, share: float, weight: float) -> Difference:
        """Measure the gain so that known and new documents count the same, however many queries seek each."""
        new_fraction = self.new.mean()
        own_fraction = np.where(self.new, new_fraction, 1 - new_fraction)
        divisors = 2 * own_fraction
        return Difference.between(self.bm25 / divisors, self.reranked[share][weight] / divisors)

    def best_dev_gain(self) -> Difference:
        """Find the gain on dev that has the highest mean, over every label share and weight."""
        gains = []
        for share, by_weight in self.reranked.items():
            gains += [self.gain(share, weight, self.dev) for weight in by_weight]
        return max(gains, key=lambda gain: gain.mean)

    def hurts_new(self, share: float, weight: float) -> bool:
        """Tell whether the cold-start queries lose at a label share and weight.

        Any loss counts. Among a handful of queries, where one is as likely as not, only a significant loss does.
        """
        if not self.new.any():
            return False
        gain = self.gain(share, weight, self.new)
        if self.new.sum() >= _FEWEST_NEW:
            return gain.mean < 0
        return gain.high < 0

    def choose(self, fallback: Choice | None, *, from_clicks: bool, held_out: bool) -> Choice:
        """Choose the label share and weight whose significant gain has the highest lower bound, sparing new documents.

        If there is none, it is `fallback`, so long as that loses nothing; or else weight 0.

        Where dev was `held_out`, its share of new documents says nothing of the traffic's, so the two are balanced.
        """
        smaller_group = min(self.new.sum(), (~self.new).sum())
        balanced = held_out and bool(smaller_group >= _FEWEST_NEW)
        lower_bounds: dict[Choice, float] = {}
        any_significant = False
        for share in self.reranked:
            gains = self._gains_by_weight(share, balanced=balanced)
            if choose_weight(gains, from_clicks=from_clicks):
                any_significant = True
            harmless = {weight: gain for weight, gain in gains.items() if not self.hurts_new(share, weight)}
            weight = choose_weight(harmless, from_clicks=from_clicks)
            if weight:
                lower_bounds[Choice(share, weight, "sure")] = harmless[weight].low
        if lower_bounds:
            return max(lower_bounds, key=lambda choice: lower_bounds[choice])
        if fallback and self._loses_nothing(fallback):
            return fallback
        return Choice(max(self.reranked), 0.0, "hurts_new" if any_significant else "unsure")

    def _gains_by_weight(self, share: float, *, balanced: bool) -> dict[float, Difference]:
        weights = self.reranked[share]
        if balanced:
            return {weight: self.balanced_gain(share, weight) for weight in weights}
        return {weight: self.gain(share, weight, self.dev) for weight in weights}

    def _loses_nothing(self, choice: Choice) -> bool:
        gain = self.gain(choice.label_share, choice.weight, self.dev)
        return gain.mean >= 0 and not self.hurts_new(choice.label_share, choice.weight)


def choose_weight(gains: Mapping[float, Difference], *, from_clicks: bool = False) -> float:
    """Choose the weight whose gain has the highest lower bound of its 95% interval, or 0 if none is significant.

    A larger weight changes more rankings and so widens the interval. With few labels, this shrinks it toward 0.

    Clicks can't be trusted to place the peak. They show no gain from below the page, which favours a small weight, and
    a bias that is overcorrected favours a huge one. So they get the largest usual weight that they can't tell from it.
    """
    if from_clicks:
        gains = {weight: gain for weight, gain in gains.items() if weight <= _MOST_FROM_CLICKS}
    significant = {weight: gain for weight, gain in gains.items() if _is_significant(gain)}
    if not significant:
        return 0.0
    best = max(significant, key=lambda weight: significant[weight].low)
    if not from_clicks:
        return best
    highest_lower_bound = significant[best].low
    return max(weight for weight, gain in significant.items() if gain.mean >= highest_lower_bound)


def _is_significant(gain: Difference) -> bool:
    return gain.low > 0 and gain.wins >= _FEWEST_WINS
