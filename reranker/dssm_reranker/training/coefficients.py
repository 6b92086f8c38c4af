"""Fits each signal's strength: a softmax over a query's hits should pick the relevant ones.

The defaults are the centre of a normal prior, so the fit leaves them only as far as the labels justify.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from dssm_encoder.arrays import Floats
from dssm_reranker.training.defaults import DEVIATIONS, OTHER_DEVIATION, Strengths

_SHARPNESS = (0.3, 50)
"""The bounds of what the softmax multiplies a log score by. The rule can't drop BM25, so the fit may not either."""
_USUAL_SHARPNESS = 2.0
_MIN_SUPPORT = 2.0
"""The log-likelihood that a signal with no default must add. A useless one does by chance about one time in forty."""

_Doubles = NDArray[np.float64]


class Feature(NamedTuple):
    """One signal's value for each hit."""

    values: Floats
    may_count_against: bool = False
    """Whether its strength may be negative."""


class Fit(NamedTuple):
    """Some strengths, and how badly they suit the labels and the defaults."""

    loss: float
    strengths: dict[str, float]


def fit_strengths(bm25: Floats, chosen: Floats, features: Mapping[str, Feature], defaults: Strengths) -> Fit:
    """Finds what each signal should add to the logarithm of BM25's score.

    The arrays are [texts, depth]. `bm25` is -inf past a text's hits, and `chosen` says how many observations chose each
    hit. A signal with no default is left out if it adds too little.
    """
    posterior = _Posterior(bm25, chosen, features, defaults)
    kept = [name for name in features if name in defaults or posterior.varies(name)]
    best = posterior.fit(kept)
    while optional := [name for name in kept if name not in defaults]:
        without = {name: posterior.fit([other for other in kept if other != name]) for name in optional}
        weakest = min(optional, key=lambda name: without[name].loss)
        if without[weakest].loss - best.loss >= _MIN_SUPPORT:
            break
        kept.remove(weakest)
        best = without[weakest]
    return best


class _Posterior:
    """How well some signals, beside BM25, tell the relevant hits from the others."""

    def __init__(self, bm25: Floats, chosen: Floats, features: Mapping[str, Feature], defaults: Strengths) -> None:
        is_hit = np.isfinite(bm25) & chosen.any(axis=1, keepdims=True)
        self._lengths = is_hit.sum(axis=1)[is_hit.any(axis=1)]
        """How many hits each text has. The arrays hold those of one text after another."""
        self._starts = self._lengths.cumsum() - self._lengths
        self._chosen = chosen[is_hit]
        self._log_bm25 = np.log(np.maximum(bm25[is_hit], np.float32(1e-6)))
        self._features = {name: feature.values[is_hit] for name, feature in features.items()}
        self._lowest = {name: None if feature.may_count_against else 0 for name, feature in features.items()}
        self._defaults = defaults

    def varies(self, name: str) -> bool:
        """Tells whether a signal differs between any hits."""
        values = self._features[name]
        return bool(values.size and np.ptp(values) > 0)

    def _deviation(self, name: str) -> float:
        return DEVIATIONS.get(name) or abs(self._defaults.get(name, 0)) or OTHER_DEVIATION

    def _over_each_text(self, reduction: np.ufunc, values: Floats) -> Floats:
        """Gives each hit the sum or the maximum over its text's hits."""
        return np.repeat(reduction.reduceat(values, self._starts), self._lengths)

    def fit(self, names: list[str]) -> Fit:
        """Finds the likeliest strengths of these signals."""
        columns = np.stack([self._log_bm25, *(self._features[name] for name in names)])
        observations = self._over_each_text(np.add, self._chosen)
        centres = np.array([self._defaults.get(name, 0) for name in names])
        deviations = np.array([self._deviation(name) for name in names])

        def loss_and_gradient(parameters: _Doubles) -> tuple[float, _Doubles]:
            sharpness, strengths = parameters[0], parameters[1:]
            with_bm25 = np.r_[1, strengths]
            logits = (sharpness * with_bm25).astype(np.float32) @ columns
            logits -= self._over_each_text(np.maximum, logits)
            odds = np.exp(logits)
            totals = self._over_each_text(np.add, odds)
            log_chances = logits - np.log(totals)
            slopes = columns @ (observations * odds / totals - self._chosen)
            distances = (strengths - centres) / deviations
            loss = distances @ distances / 2 - (self._chosen * log_chances).sum(dtype=np.float64)
            return float(loss), np.r_[slopes @ with_bm25, sharpness * slopes[1:] + distances / deviations]

        start = np.r_[_USUAL_SHARPNESS, centres]
        bounds = [_SHARPNESS, *((self._lowest[name], None) for name in names)]
        best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
        return Fit(float(best.fun), dict(zip(names, best.x[1:].tolist(), strict=True)))
