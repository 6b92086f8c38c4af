"""Applies an operator's override to a search, as one more rule. EngineSearch.java is its twin."""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.keys import having_keys
from dssm_reranker.deployment.parts import Override

FIRST_SCORE = 1e31
"""Above any reranked score, and with room left for a user-defined rescorer."""


def overridden(query: Json, override: Override, id_field: str | None, indexes: Sequence[Index]) -> Json:
    """Wraps a query, so that the first documents score most and the last ones 0. What matches doesn't change."""

    def only(keys: Sequence[str]) -> Json:
        in_its_indexes = {"terms": {"_index": [index.name for index in indexes]}}
        return {"bool": {"filter": [having_keys(id_field, keys), in_its_indexes]}}

    if override.last:
        query = {"boosting": {"positive": query, "negative": only(override.last), "negative_boost": 0}}
    lifts = []
    for steps, key in enumerate(reversed(override.first), 1):
        lifts.append({"constant_score": {"filter": only([key]), "boost": steps * FIRST_SCORE}})
    return {"bool": {"must": query, "should": lifts}} if lifts else query
