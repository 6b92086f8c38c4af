"""What a team could do with the same clicks and no model. A model that doesn't beat these isn't worth running."""

from collections.abc import Iterable, Mapping

import numpy as np

from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.clicks.table import Clicks

POPULARITY = "popularity"
SIGNALS_BOOSTING = "signals boosting"
_POPULARITY_POWER = 0.3


def by_popularity(bm25: Mapping[str, float], clicks: Clicks) -> list[str]:
    """Orders the keys of some hits by BM25 * (1 + the document's clicks) ** 0.3."""
    keys = list(bm25)
    log_clicks = clicks.popularity(hashes_of(keys), None) * clicks.popularity_span(None)
    boosted = np.array(list(bm25.values())) * np.exp(_POPULARITY_POWER * log_clicks)
    return [keys[position] for position in np.argsort(-boosted, kind="stable")]


def by_signals(clicked: Iterable[str], popular_first: list[str], *, adding: bool) -> list[str]:
    """Puts a query's own clicked documents ahead of its other hits. With `adding`, even those that BM25 missed."""
    first = [key for key in clicked if adding or key in popular_first]
    return list(dict.fromkeys(first + popular_first))
