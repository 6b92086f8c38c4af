"""Counts users' searches for each deployment and model. Traffic.java is its twin."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from dssm_reranker.cluster.connection import Json

BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


@dataclass
class Traffic:
    """The searches of one deployment, under one model."""

    outcomes: Counter[str] = field(default_factory=Counter)
    """`reranked`, or the reason for a skip."""
    unseen: int = 0
    """Reranked searches for a query of which the model remembers no click."""
    empty: int = 0
    seconds: float = 0
    buckets: Counter[int] = field(default_factory=Counter)
    """How many took up to each of `BUCKET_SECONDS`, and longer than the one before, by its position."""

    def answered(self, seconds: float, *, found_nothing: bool) -> None:
        """Counts one answer."""
        self.buckets[bisect.bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.seconds += seconds
        self.empty += found_nothing


TrafficByModel = dict[tuple[str, str], Traffic]
"""By a deployment's name, and a model's id or `bm25`."""


def traffic_of_nodes(stats: Iterable[Json]) -> TrafficByModel:
    """Adds up what the plugin has counted on each node."""
    totals: TrafficByModel = defaultdict(Traffic)
    for node in stats:
        for counted in node.get("traffic", ()):
            total = totals[counted["deployment"], counted["model"]]
            total.outcomes.update(counted["outcomes"])
            total.unseen += counted["unseen"]
            total.empty += counted["empty"]
            total.seconds += counted["seconds"]
            total.buckets.update(dict(enumerate(counted["buckets"])))
    return totals
