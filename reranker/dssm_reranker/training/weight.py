"""Chooses the mixing weight, and how much of the labels to keep, from what each choice gains on dev."""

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
"""For a teacher whose gain dev shows, but can't be sure of."""
_MOST_FROM_CLICKS = 2.5
"""A little under the weight that the loss trains for."""
_FEWEST_NEW = 20
_FEWEST_WINS = 6
"""Fewer can be luck, however alike they are: this is where a sign test starts to pass."""

Evidence = Literal["sure", "unsure", "hurts_new", "none"]
"""What dev showed: a sure gain; no sure gain; one, but only at new documents' cost; or there was no dev."""


@dataclass(frozen=True)
class Choice:
    label_share: float
    weight: float
    evidence: Evidence


@dataclass(frozen=True)
class ValidationResult:
    choice: Choice
    metrics: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """On dev: of `bm25`, and of `reranked`."""
    gain: Difference | None = None
    """In nDCG@10 on dev: at the chosen weight or, where that is 0, at the best one that was tried."""
    segments: Mapping[str, Segment] = field(default_factory=dict)
    """Of all held-out queries, those that seek `known` documents and those that seek `new` ones."""


@dataclass(frozen=True)
class ValidationScores:
    """nDCG@10 of each query that was kept out of training."""

    bm25: PerQuery
    reranked: Mapping[float, Mapping[float, PerQuery]]
    """By label share, then by weight."""
    dev: NDArray[np.bool_]
    """The queries that stand for the traffic."""
    new: NDArray[np.bool_]
    """The queries that seek new documents, in dev or not."""

    def gain(self, share: float, weight: float, among: NDArray[np.bool_]) -> Difference:
        return Difference.between(self.bm25[among], (self.reranked[share][weight] if weight else self.bm25)[among])

    def balanced_gain(self, share: float, weight: float) -> Difference:
        """Known and new documents count the same, however many queries seek each."""
        seeking = np.where(self.new, self.new.mean(), 1 - self.new.mean())
        return Difference.between(self.bm25 / (2 * seeking), self.reranked[share][weight] / (2 * seeking))

    def hurts_new(self, share: float, weight: float) -> bool:
        """Any loss counts. Among a handful of queries, where one is as likely as not, only a sure loss does."""
        if not self.new.any():
            return False
        gain = self.gain(share, weight, self.new)
        return (gain.mean if self.new.sum() >= _FEWEST_NEW else gain.high) < 0

    def choose(self, fallback: Choice | None, *, from_clicks: bool, held_out: bool) -> Choice:
        """The surest gain on dev that spares new documents; else `fallback`, if it loses nothing; else weight 0.

        Where dev was `held_out`, its share of new documents says nothing of the traffic's, so the two are balanced.
        """
        balanced = held_out and min(self.new.sum(), (~self.new).sum()) >= _FEWEST_NEW
        best: dict[Choice, float] = {}
        refused = False
        for share, by_weight in self.reranked.items():
            gains = {w: self.balanced_gain(share, w) if balanced else self.gain(share, w, self.dev) for w in by_weight}
            harmless = {weight: gain for weight, gain in gains.items() if not self.hurts_new(share, weight)}
            if weight := choose_weight(harmless, from_clicks=from_clicks):
                best[Choice(share, weight, "sure")] = harmless[weight].low
            refused |= choose_weight(gains, from_clicks=from_clicks) > 0
        if best:
            return max(best, key=best.__getitem__)
        if fallback:
            share, weight = fallback.label_share, fallback.weight
            if self.gain(share, weight, self.dev).mean >= 0 and not self.hurts_new(share, weight):
                return fallback
        return Choice(max(self.reranked), 0.0, "hurts_new" if refused else "unsure")


def choose_weight(gains: Mapping[float, Difference], *, from_clicks: bool = False) -> float:
    """The weight whose gain is surest: the best lower end of the 95% interval, or 0 if none is above 0.

    A larger weight changes more rankings and so widens the interval. With few labels, this shrinks it toward 0.

    Clicks can't be trusted to place the peak. They show no gain from below the page, which favours a small weight, and
    a bias that is overcorrected favours a huge one. So they get the largest usual weight that they can't tell from it.
    """
    allowed = {w: gain for w, gain in gains.items() if w <= _MOST_FROM_CLICKS or not from_clicks}
    sure = {w: gain for w, gain in allowed.items() if gain.low > 0 and gain.wins >= _FEWEST_WINS}
    if not sure:
        return 0.0
    surest = max(sure, key=lambda weight: sure[weight].low)
    return max(w for w, gain in sure.items() if gain.mean >= sure[surest].low) if from_clicks else surest
