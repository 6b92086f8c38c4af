"""Adds the stored script to a search, where there is no plugin. Reranker.java is its twin."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.script import score_script
from dssm_reranker.backends.script.in_query import Surveys, in_query
from dssm_reranker.backends.script.overriding import Overriding
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import Override, Ranking
from dssm_reranker.query.clause import Clause
from dssm_reranker.query.place import UNKNOWN, TextPlace
from dssm_reranker.query.rules import Rules
from dssm_reranker.query.shape import check_shape, is_hybrid, takes_rescorer
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.query.text import QueryText, find_query_text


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


def reranked(
    body: Json,
    scorings: Sequence[Scoring],
    words: str | None,
    from_url: Mapping[str, Any] = {},
    on_query: Callable[[EncodedQuery], None] = lambda query: None,
) -> Surveys:
    """Returns a reranked copy of a search's `body`, after any surveys that it takes. Raises `Skip` before those.

    Without `words`, the query text is found in the query. `from_url` has the parts of the search that its URL gives.
    `on_query` is shown what each model makes of the text.
    """
    whole = {**body, **from_url}
    with_model = [scoring for scoring in scorings if scoring.has_model]
    check_shape(whole)
    skip_if(any(scoring.awaits_model for scoring in scorings), "model_not_ready")
    query_text = _query_text(whole, with_model[0], words)
    factor = _factor(scorings, query_text.text, on_query)
    skip_if(not any(scoring.weight for scoring in with_model), "zero_weight")

    rules = Rules.of(whole, query_text)
    needs_query = rules.exist or not takes_rescorer(whole)
    skip_if(needs_query and is_hybrid(whole), "hybrid")
    # A query in the URL takes the place of the body's, so nothing can be put into it.
    can_change_query = "query" not in from_url and not is_hybrid(whole)
    skip_if(needs_query and not can_change_query, "sort")
    every_match = can_change_query and not rules.exist and all(scoring.ranking.every_match for scoring in with_model)
    collapses = bool(whole.get("collapse"))
    window = max(
        scoring.ranking.window_for(scoring.encoder.manifest.window, collapses=collapses)
        for scoring in with_model
        if scoring.encoder
    )
    indexes = [index for scoring in scorings for index in scoring.indexes]
    # An override's scores would carry a document over the search's own bar, or under it.
    takes_overrides = can_change_query and body.get("min_score") is None
    overridings = _overridings(with_model, query_text.text) if takes_overrides else []
    exemptions = [function for overriding in overridings for function in overriding.exemptions]

    if every_match:
        changed = _on_every_match(body, factor)
    elif needs_query:
        changed = yield from in_query(body, rules, factor, min(window, *(index.max_hits for index in indexes)))
    else:
        exempting = factor | {"functions": exemptions + factor["functions"]}
        changed = _with_rescorer(body, exempting, min(window, *(index.max_window for index in indexes)))
    for overriding in overridings:
        changed = changed | {"query": overriding.around(changed["query"])}
    if can_change_query and whole.get("explain") in (True, "true", ""):
        return changed | {"query": _showing_parts(changed["query"], factor["functions"])}
    return changed


def _overridings(scorings: Sequence[Scoring], query_text: str) -> list[Overriding]:
    key = Override.key(query_text)
    return [Overriding(scoring.overrides[key], scoring.indexes) for scoring in scorings if key in scoring.overrides]


def _query_text(body: Json, scoring: Scoring, words: str | None) -> QueryText:
    """Given `words` are the query text. The query still shows which of its clauses seek it."""
    fields = scoring.encoder.manifest.fields if scoring.encoder else ()
    try:
        found = find_query_text(Clause(body["query"]), fields, scoring.place)
    except Skip:
        if words is None:
            raise
        return QueryText(words)
    return found if words is None else found._replace(text=words)


def _factor(scorings: Sequence[Scoring], query_text: str, on_query: Callable[[EncodedQuery], None]) -> Json:
    """A neutral document gets the same factor in every index, or the largest weight would bury the others' hits."""
    largest = max(scoring.neutral_factor for scoring in scorings)
    functions = []
    for scoring in scorings:
        level = largest / scoring.neutral_factor
        encoded = scoring.encoder.encode_search(query_text) if scoring.encoder else None
        if encoded:
            on_query(encoded)
        functions += _functions(scoring, encoded, level, among_others=len(scorings) > 1)
    return {"functions": functions, "score_mode": "first"}


def _on_every_match(body: Json, factor: Json) -> Json:
    matches = body["query"]
    if "min_score" in body:  # It goes on applying to BM25, so that the same documents match.
        matches = {"function_score": {"query": matches, "min_score": body["min_score"]}}
    return body | {"query": {"function_score": {"query": matches, **factor}}}


def _with_rescorer(body: Json, factor: Json, window: int) -> Json:
    rescore_query = {"rescore_query": {"function_score": factor}, "score_mode": "multiply"}
    return body | {"rescore": [{"window_size": window, "query": rescore_query}]}


def _functions(scoring: Scoring, encoded: EncodedQuery | None, level: float, among_others: bool) -> list[Json]:
    """Builds the functions of a `function_score`. The first whose filter matches a document gives its factor."""
    in_its_indexes: list[object] = []
    if among_others:
        in_its_indexes.append({"terms": {"_index": [index.name for index in scoring.indexes]}})
    encoder = scoring.encoder
    if not encoder or not encoded:
        return [_only_for(in_its_indexes, {"weight": level})]

    manifest = encoder.manifest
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
