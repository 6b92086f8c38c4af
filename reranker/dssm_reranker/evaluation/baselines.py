"""What a team could do with the same clicks and no model. A model that doesn't beat these isn't worth running."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.clicks.table import Clicks
from dssm_reranker.evaluation.comparison import Rankings

POPULARITY = "popularity"
SIGNALS_BOOSTING = "signals boosting"
_POPULARITY_POWER = 0.3
_LEAST_SIGNALS = (0, 0.3, 0.5)
"""Stray clicks give most of a busy query's first page some signal, so the hack may do better without the weakest."""


def by_popularity(bm25: Mapping[str, float], clicks: Clicks) -> list[str]:
    """Orders the keys of some hits by BM25 * (1 + the document's clicks) ** 0.3."""
    keys = list(bm25)
    log_clicks = clicks.popularity(hashes_of(keys), None) * clicks.popularity_span(None)
    boosted = np.array(list(bm25.values())) * np.exp(_POPULARITY_POWER * log_clicks)
    return [keys[position] for position in np.argsort(-boosted, kind="stable")]


def by_signals(
    clicked: Sequence[Mapping[str, float]], orders: Sequence[Rankings], *, adding: bool
) -> Iterator[Rankings]:
    """Yields each way to put a query's own clicked documents ahead of its other hits, which are in one of the `orders`.

    A team would tune the hack, so the best of these stands for it. With `adding`, it brings in those that BM25 missed.
    """
    for order, least in product(orders, _LEAST_SIGNALS):
        rankings = []
        for signals, hits in zip(clicked, order, strict=True):
            first = [key for key, signal in signals.items() if signal >= least and (adding or key in hits)]
            rankings.append(list(dict.fromkeys([*first, *hits])))
        yield rankings
