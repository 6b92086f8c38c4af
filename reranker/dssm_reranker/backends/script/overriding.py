"""Applies an operator's override to a search. EngineSearch.java is its twin."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import Override

FIRST_SCORE = 1e31
"""Above any reranked score, and with room left for a user-defined rescorer."""


@dataclass(frozen=True)
class Overriding:
    """Changes only scores, so a document that the query doesn't match stays out."""

    override: Override
    indexes: Sequence[Index]

    def around(self, query: Json) -> Json:
        """Wraps a query, so that the first documents score most and the last ones 0."""
        if self.override.last:
            query = {"boosting": {"positive": query, "negative": self._only(self.override.last), "negative_boost": 0}}
        lifts = []
        for steps, id in enumerate(reversed(self.override.first), 1):
            lifts.append({"constant_score": {"filter": self._only([id]), "boost": steps * FIRST_SCORE}})
        return {"bool": {"must": query, "should": lifts}} if lifts else query

    @property
    def exemptions(self) -> list[Json]:
        """The function that keeps the rescorer from reordering the first documents, if there are any."""
        return [{"filter": self._only(self.override.first), "weight": 1}] if self.override.first else []

    def _only(self, ids: Sequence[str]) -> Json:
        in_its_indexes = {"terms": {"_index": [index.name for index in self.indexes]}}
        return {"bool": {"filter": [{"ids": {"values": list(ids)}}, in_its_indexes]}}
