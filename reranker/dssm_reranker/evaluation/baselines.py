"""What a team could do with the same clicks and no model. A model that doesn't beat these isn't worth running."""

import math
from collections.abc import Sequence

from dssm_encoder.formats.click_memory import ClickMemory

POPULARITY = "popularity"
SIGNALS_BOOSTING = "signals boosting"
_POPULARITY_POWER = 0.3

Scored = Sequence[tuple[str, float]]
"""Each hit's id, and its BM25 score."""


def by_popularity(hits: Scored, memory: ClickMemory) -> list[str]:
    """Orders hits by BM25 * (1 + the document's clicks) ** 0.3."""
    boosted = {}
    for id, bm25 in hits:
        log_clicks = memory.popularity(id) * memory.popularity_span
        boosted[id] = bm25 * math.exp(_POPULARITY_POWER * log_clicks)
    return sorted(boosted, key=lambda id: -boosted[id])


def by_signals(query_text: str, hits: Scored, memory: ClickMemory, *, adding: bool) -> list[str]:
    """Puts the query's own clicked documents first, and orders the rest by popularity.

    With `adding`, that includes clicked documents which BM25 missed.
    """
    popular_first = by_popularity(hits, memory)
    clicked = [id for id in memory.clicked(query_text) if adding or id in popular_first]
    return list(dict.fromkeys(clicked + popular_first))
