"""Adds the stored script to a search, where there is no plugin. Reranker.java is its twin."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.script import score_script
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.record import Ranking
from dssm_reranker.query.shape import check_shape
from dssm_reranker.query.skip import listed, skip_if
from dssm_reranker.query.text import find_query_text


@dataclass(frozen=True, slots=True)
class Scoring:
    """Says how the hits of some indexes are scored. With no encoder, they are scored by BM25."""

    indexes: Sequence[Index]
    encoder: Encoder | None
    weight: float
    ranking: Ranking
    awaits_model: bool = False
    """Whether it has no encoder only because its model is not loaded."""

    @property
    def has_model(self) -> bool:
        """Whether a model is meant to score these hits."""
        return self.encoder is not None or self.awaits_model

    @property
    def neutral_factor(self) -> float:
        """What the model multiplies a document's score by, if the document has the neutral cosine."""
        return math.exp(self.weight * (1 + self.encoder.manifest.neutral)) if self.encoder else 1.0


def rescored(body: Json, scorings: Sequence[Scoring], query_text: str | None, from_url: Mapping[str, Any] = {}) -> Json:
    """Returns a copy of a search's `body` that is reranked, or raises `Skip`.

    Without a `query_text`, that is found in the query. `from_url` has the parts of the search that its URL gives.
    """
    whole = {**body, **from_url}
    with_model = [scoring for scoring in scorings if scoring.has_model]
    every_match = all(scoring.ranking.every_match for scoring in with_model)
    # A request's own rescorers must run first, and leave it no sort or collapse to get around.
    if body.get("rescore") or "query" in from_url:
        every_match = False
    check_shape(whole, every_match=every_match)
    skip_if(any(scoring.awaits_model for scoring in scorings), "model_not_ready")

    # A neutral document gets the same factor in every index, or the largest weight would bury the others' hits.
    largest = max(scoring.neutral_factor for scoring in scorings)
    functions = []
    for scoring in scorings:
        level = largest / scoring.neutral_factor
        functions += _functions(scoring, whole["query"], query_text, level, among_others=len(scorings) > 1)
    skip_if(not any(scoring.weight for scoring in with_model), "zero_weight")
    factor = {"functions": functions, "score_mode": "first"}

    if every_match:
        matches = body["query"]
        if "min_score" in body:  # It goes on applying to BM25, so that the same documents match.
            matches = {"function_score": {"query": matches, "min_score": body["min_score"]}}
        return body | {"query": {"function_score": {"query": matches, **factor}}}

    window = max(scoring.ranking.window for scoring in with_model)
    for scoring in scorings:
        for index in scoring.indexes:
            if index.max_window < window:
                window = index.max_window
    rescore_query = {"rescore_query": {"function_score": factor}, "score_mode": "multiply"}
    rescorer = {"window_size": window, "query": rescore_query}
    return body | {"rescore": [*listed(body.get("rescore")), rescorer]}


def _functions(scoring: Scoring, query: Json, query_text: str | None, level: float, among_others: bool) -> list[Json]:
    """Builds the functions of a `function_score`. The first whose filter matches a document gives its factor."""
    in_its_indexes: list[object] = []
    if among_others:
        in_its_indexes.append({"terms": {"_index": [index.name for index in scoring.indexes]}})
    encoder = scoring.encoder
    if not encoder:
        return [_only_for(in_its_indexes, {"weight": level})]

    manifest = encoder.manifest
    if query_text is None:
        query_text = find_query_text(query, manifest.fields)
    [vector] = encoder.encode_queries([query_text])
    skip_if(not vector.any(), "no_features")
    if not scoring.weight:
        return [_only_for(in_its_indexes, {"weight": level})]

    functions = []
    if scoring.ranking.pin:
        highest_factor = level * math.exp(2 * scoring.weight)
        functions.append(_only_for([*in_its_indexes, scoring.ranking.pin], {"weight": highest_factor}))
    if scoring.ranking.bury:
        functions.append(_only_for([*in_its_indexes, scoring.ranking.bury], {"weight": level}))
    script = score_script.function(manifest.vector_field, vector, manifest.neutral, scoring.weight, level)
    functions.append(_only_for(in_its_indexes, script))
    return functions


def _only_for(filters: list[object], function: Json) -> Json:
    return function | {"filter": {"bool": {"filter": filters}}} if filters else function
