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
        """What the model multiplies a document's score by, if nothing is known of the document."""
        if not self.encoder:
            return 1.0
        manifest = self.encoder.manifest
        return math.exp(self.weight * manifest.rule.neutral_merit(manifest.neutral))


def check_rerankable(body: Json, scorings: Sequence[Scoring], from_url: Mapping[str, Any]) -> bool:
    """Raises `Skip` unless a search has a shape that can be reranked. Returns whether that is on every match."""
    every_match = all(scoring.ranking.every_match for scoring in scorings if scoring.has_model)
    # A request's own rescorers must run first, and leave it no sort or collapse to get around.
    if body.get("rescore") or "query" in from_url:
        every_match = False
    check_shape({**body, **from_url}, every_match=every_match)
    return every_match


def rescored(body: Json, scorings: Sequence[Scoring], query_text: str | None, from_url: Mapping[str, Any] = {}) -> Json:
    """Returns a copy of a search's `body` that is reranked, or raises `Skip`.

    Without a `query_text`, that is found in the query. `from_url` has the parts of the search that its URL gives.
    """
    whole = {**body, **from_url}
    with_model = [scoring for scoring in scorings if scoring.has_model]
    every_match = check_rerankable(body, scorings, from_url)
    skip_if(any(scoring.awaits_model for scoring in scorings), "model_not_ready")

    # A neutral document gets the same factor in every index, or the largest weight would bury the others' hits.
    largest = max(scoring.neutral_factor for scoring in scorings)
    functions = []
    for scoring in scorings:
        level = largest / scoring.neutral_factor
        functions += _functions(scoring, whole["query"], query_text, level, among_others=len(scorings) > 1)
    skip_if(not any(scoring.weight for scoring in with_model), "zero_weight")
    factor = {"functions": functions, "score_mode": "first"}
    if whole.get("explain") in (True, "true", "") and "query" not in from_url:
        body = body | {"query": _showing_parts(body["query"], functions)}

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
    encoded = encoder.encode_search(query_text)
    skip_if(not encoded.vector.any(), "no_features")
    if not scoring.weight:
        return [_only_for(in_its_indexes, {"weight": level})]

    functions = []
    if scoring.ranking.pin:
        highest_factor = level * math.exp(scoring.weight * manifest.rule.largest_merit)
        functions.append(_only_for([*in_its_indexes, scoring.ranking.pin], {"weight": highest_factor}))
    if scoring.ranking.bury:
        functions.append(_only_for([*in_its_indexes, scoring.ranking.bury], {"weight": level}))
    script = score_script.function(encoder, encoded, scoring.weight, level)
    functions.append(_only_for(in_its_indexes, script))
    return functions


def _showing_parts(query: Json, functions: Sequence[Json]) -> Json:
    """Adds each model's own script to a query, for no score. Only as a query can a script explain itself."""
    showing = []
    for function in functions:
        script = function.get("script_score", {}).get("script")
        if script and script["id"] != score_script.SHARED_ID:
            documents = function.get("filter", {"match_all": {}})
            explaining = {"script_score": {"query": documents, "script": script}}
            showing.append({"function_score": {"query": explaining, "weight": 0}})
    return {"bool": {"must": query, "should": showing}} if showing else query


def _only_for(filters: list[object], function: Json) -> Json:
    return function | {"filter": {"bool": {"filter": filters}}} if filters else function
