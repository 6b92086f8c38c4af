"""How the hits of one search are to be scored, and for whom."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from dssm_encoder.clicks.table import NO_CLICKS, Clicks
from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client.caches import Caches
from dssm_reranker.backends.client.steps import Lookup
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import Override, Ranking
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.query.clause import MALFORMED, Clause
from dssm_reranker.query.context import context_of
from dssm_reranker.query.hybrid import is_hybrid
from dssm_reranker.query.place import UNKNOWN, TextPlace
from dssm_reranker.query.processors import WITH_A_TOTAL, pipeline_suits_only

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
    clicks: Clicks = NO_CLICKS
    id_field: str | None = None
    """The field whose values the overrides name."""
    context: str | None = None

    @classmethod
    def of(
        cls,
        deployment: Deployment,
        indexes: Sequence[Index],
        encoder: Encoder,
        clicks: Clicks,
        nearest: Nearest | None = None,
    ) -> Self:
        """Scores by a model and its clicks, under a deployment's settings. The model needn't be deployed."""
        manifest = encoder.manifest
        deployed = next((model for model in deployment.models if model.id == manifest.id), None)
        return cls(
            indexes,
            encoder,
            deployed.weight if deployed else manifest.weight,
            deployment.ranking,
            place=deployed.place if deployed else UNKNOWN,
            overrides=deployment.overrides,
            key_field=deployment.key_field,
            nearest=nearest,
            clicks=clicks,
            id_field=deployment.id_field,
        )

    def for_search(self, body: Json, context: object) -> Self:
        """Gives it one search's context, and drops the overrides if they can fix no place there.

        An override's scores would carry a document over a `min_score`, or under it. In a hybrid search they would
        flatten the rest of the text's list.
        """
        drops_overrides = self.overrides and (body.get("min_score") is not None or is_hybrid(body))
        return (replace(self, overrides={}) if drops_overrides else self)._in_context(body, context)

    def _in_context(self, body: Json, context: object) -> Self:
        """The context is the one that is named, or else what the search or its alias filters on."""
        field = self.clicks.keying.context_field
        if context is not None:
            return replace(self, context=str(context))
        if field is None:
            return self

        filters = [body.get("query"), body.get("post_filter"), json.loads(self.indexes[0].alias_filter or "null")]
        try:
            return replace(self, context=context_of(map(Clause, filters), field))
        except MALFORMED:  # The engine will say what is wrong with it.
            return self

    def query(self, encoder: Encoder, text: str) -> EncodedQuery:
        """Encodes a query text, with its clicks in this context."""
        return encoder.encode_search(text, self.clicks, self.context)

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
    """Whether a pre-query runs through the search's pipeline, which may filter it."""
    avoids_pipeline: bool = False
    """Whether the search has a pipeline that no lookup may run."""

    def with_pipeline(self, body: Json) -> Self:
        """Gives the caller of a search that runs through a pipeline."""
        avoids = pipeline_suits_only(body)
        return replace(self, has_pipeline=not avoids, avoids_pipeline=avoids)

    def body_of(self, lookup: Lookup, search: Json) -> Json:
        """Gives a lookup any pipeline that the search's body has. An empty one takes the place of a default."""
        if self.avoids_pipeline or (self.has_pipeline and lookup.skips_pipeline):
            return lookup.body | {"search_pipeline": {}}
        if not self.has_pipeline:
            return lookup.body
        named = {"search_pipeline": search["search_pipeline"]} if "search_pipeline" in search else {}
        return lookup.body | WITH_A_TOTAL | named
