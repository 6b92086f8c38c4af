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
from dssm_reranker.query.text import find_words


@dataclass(frozen=True, slots=True)
class Scoring:
    """How the hits of some indexes are scored. With no encoder, by BM25."""

    indexes: Sequence[Index]
    encoder: Encoder | None
    weight: float
    ranking: Ranking

    @property
    def neutral_factor(self) -> float:
        return math.exp(self.weight * (1 + self.encoder.manifest.neutral)) if self.encoder else 1.0


def rescored(body: Json, scorings: Sequence[Scoring], words: str | None, from_url: Mapping[str, Any] = {}) -> Json:
    """A copy of `body` that is reranked. Raises `Skip`. `from_url` has the parts of the search that its URL gives."""
    whole, models = {**body, **from_url}, [scoring for scoring in scorings if scoring.encoder]
    # A request's own rescorers must run first, and leave it no sort or collapse to get around.
    every_match = all(s.ranking.every_match for s in models) and not body.get("rescore") and "query" not in from_url
    check_shape(whole, every_match=every_match)
    # A neutral document gets the same factor in every index, or the largest weight would bury the others' hits.
    largest = max(scoring.neutral_factor for scoring in scorings)
    functions = [
        function
        for scoring in scorings
        for function in _functions(scoring, whole["query"], words, largest / scoring.neutral_factor, len(scorings) > 1)
    ]
    skip_if(not any(scoring.weight for scoring in models), "zero_weight")
    factor = {"functions": functions, "score_mode": "first"}
    if every_match:
        matches = body["query"]
        if "min_score" in body:  # It goes on applying to BM25, so that the same documents match.
            matches = {"function_score": {"query": matches, "min_score": body["min_score"]}}
        return body | {"query": {"function_score": {"query": matches, **factor}}}
    window = min(
        max(scoring.ranking.window for scoring in models),
        *(index.max_window for scoring in scorings for index in scoring.indexes),
    )
    ours = {"window_size": window, "query": {"rescore_query": {"function_score": factor}, "score_mode": "multiply"}}
    return body | {"rescore": [*listed(body.get("rescore")), ours]}


def _functions(scoring: Scoring, query: Json, words: str | None, level: float, among_others: bool) -> list[Json]:
    """The first whose filter matches a document gives its factor."""
    cases: list[tuple[Json | None, Json]] = [(None, {"weight": level})]
    if (encoder := scoring.encoder) and scoring.weight:
        manifest, ranking = encoder.manifest, scoring.ranking
        [vector] = encoder.encode_queries([find_words(query, manifest.fields) if words is None else words])
        skip_if(not vector.any(), "no_features")
        fixed = ((ranking.pin, level * math.exp(2 * scoring.weight)), (ranking.bury, level))
        cases = [(filter, {"weight": factor}) for filter, factor in fixed if filter]
        script = score_script.function(manifest.vector_field, vector, manifest.neutral, scoring.weight, level)
        cases.append((None, script))
    here = [{"terms": {"_index": [index.name for index in scoring.indexes]}}] if among_others else []
    return [
        function | {"filter": {"bool": {"filter": filters}}} if (filters := [*here, *listed(filter)]) else function
        for filter, function in cases
    ]
