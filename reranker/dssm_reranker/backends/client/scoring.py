"""How the hits of one search are to be scored, and for whom."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client.caches import Caches
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import Override, Ranking
from dssm_reranker.query.place import UNKNOWN, TextPlace

Nearest = Callable[[EncodedQuery], Sequence[str]]
"""Proposes the ids of a query's neighbours. It may block."""


@dataclass(frozen=True, slots=True)
class Scoring:
    """Says how the hits of some indexes are scored. With no encoder, they are scored by BM25."""

    indexes: Sequence[Index]
    encoder: Encoder | None
    weight: float
    ranking: Ranking
    place: TextPlace = UNKNOWN
    awaits_model: bool = False
    """Whether it has no encoder only because its model is not loaded."""
    overrides: Mapping[str, Override] = field(default_factory=dict)
    key_field: str | None = None
    nearest: Nearest | None = None

    @property
    def has_model(self) -> bool:
        """Whether a model is meant to score these hits."""
        return self.encoder is not None or self.awaits_model


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sends a search, and where to. Nothing that was read for one user is used for another."""

    caches: Caches
    user: Hashable = None
    scope: Hashable = None
    """The search's target, and whatever else in its URL decides what it finds."""
    has_pipeline: bool = False
