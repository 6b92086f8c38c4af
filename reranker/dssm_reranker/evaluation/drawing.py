"""Draws the weightiest of too many items, and enough of the others to stand for them all."""

import numpy as np
from numpy.typing import NDArray


def priority_sample(weights: NDArray[np.float64], most: int, seed: int) -> NDArray[np.float64]:
    """Gives how many items each one stands for: 0 if it isn't drawn, and 1 if it was sure to be.

    This is the priority sampling of Duffield, Lund and Thorup (2007), under which a weighted sum stays unbiased.

    >>> priority_sample(np.array([90.0, 1, 1, 1, 1, 1]), 3, seed=0).round(1).tolist()
    [1.0, 0.0, 0.0, 0.0, 1.4, 1.4]
    """
    priorities = weights / (1 - np.random.default_rng(seed).random(len(weights)))
    threshold = np.sort(priorities)[-most - 1] if len(weights) > most else 0
    stands_for = np.maximum(1, threshold / np.maximum(weights, 1e-9))
    return np.where(priorities > threshold, stands_for, 0)
