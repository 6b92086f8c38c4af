"""Fits each signal's coefficient: a softmax over a query's hits should pick the relevant ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from dssm_encoder.arrays import Floats
from dssm_reranker.evaluation.difference import Sample
from dssm_reranker.training.candidates import Candidates

_MIN_BM25_POWER = 0.3
"""The rule can't drop BM25, so the fit may not either."""
_PRIOR_DEVIATION = 10.0
_MIN_SUPPORT = 2.0
"""The log-likelihood that a signal must add. A useless one does that by chance about one time in forty."""

_Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Feature:
    """One signal's value for each hit."""

    values: Floats
    may_count_against: bool = False
    """Whether its coefficient may be negative."""


def fit_coefficients(candidates: Candidates, features: Mapping[str, Feature], sample: Sample) -> dict[str, float]:
    """Finds what each signal should add to the logarithm of BM25's score. One that adds too little is left out."""
    likelihood = _Likelihood(candidates, features, sample)
    kept = [name for name in features if likelihood.varies(name)]
    loss, coefficients = likelihood.fit(kept)
    while kept:
        without = {name: likelihood.fit([other for other in kept if other != name]) for name in kept}
        weakest = min(kept, key=lambda name: without[name][0])
        if without[weakest][0] - loss >= _MIN_SUPPORT:
            break
        kept.remove(weakest)
        loss, coefficients = without[weakest]
    return coefficients


class _Likelihood:
    """How well some signals, beside BM25, tell the relevant hits from the others."""

    def __init__(self, candidates: Candidates, features: Mapping[str, Feature], sample: Sample) -> None:
        totals = candidates.grades.sum(axis=1)
        sample = sample.among(totals > 0)
        scale = sample.effective_size / sample.weights.sum() if sample.size else 0
        shares = candidates.grades * (scale * sample.weights / np.maximum(totals, 1e-9))[:, None]
        targets = np.zeros(candidates.bm25.shape, np.float32)
        np.add.at(targets, candidates.rows, shares)

        rows = targets.any(axis=1)
        self._targets = targets[rows]
        """[texts, depth]: how many observations chose each hit."""
        self._is_hit = candidates.is_hit[rows]
        self._log_bm25 = np.log(np.maximum(candidates.bm25[rows], np.float32(1e-6)))
        self._features = {name: feature.values[rows] for name, feature in features.items()}
        self._lowest = {name: None if feature.may_count_against else 0 for name, feature in features.items()}

    def varies(self, name: str) -> bool:
        """Tells whether a signal differs between any hits."""
        values = self._features[name][self._is_hit]
        return bool(values.size and np.ptp(values) > 0)

    def fit(self, names: list[str]) -> tuple[float, dict[str, float]]:
        """Returns the least negative log-likelihood with these signals, and their coefficients there."""
        stacked = np.stack([self._log_bm25, *(self._features[name] for name in names)])
        columns = stacked.reshape(len(stacked), -1)
        observations = self._targets.sum(axis=1, keepdims=True)

        def loss_and_gradient(parameters: _Doubles) -> tuple[float, _Doubles]:
            logits = (parameters.astype(np.float32) @ columns).reshape(self._targets.shape)
            log_chances = scipy.special.log_softmax(np.where(self._is_hit, logits, np.float32(-1e4)), axis=1)
            excess = observations * np.exp(log_chances) - self._targets
            prior_gradient = parameters / _PRIOR_DEVIATION**2
            loss = prior_gradient @ parameters / 2 - (self._targets * log_chances).sum(dtype=np.float64)
            return float(loss), columns @ excess.ravel() + prior_gradient

        bounds = [(_MIN_BM25_POWER, None), *((self._lowest[name], None) for name in names)]
        best = scipy.optimize.minimize(
            loss_and_gradient, np.ones(len(stacked)), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6
        )
        bm25_power, *others = best.x.tolist()
        return float(best.fun), {name: value / bm25_power for name, value in zip(names, others, strict=True)}
