"""Reranks one search where there is no plugin: a pre-query, and then the team's search with the new scores.

Reranker.java is its twin.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client.overriding import overridden
from dssm_reranker.backends.client.reading import Reader
from dssm_reranker.backends.client.scored_search import with_scores
from dssm_reranker.backends.client.scoring import Caller, Scoring
from dssm_reranker.backends.client.steps import Steps
from dssm_reranker.backends.client.window import PreQuery, scored_window
from dssm_reranker.cluster.connection import Json
from dssm_reranker.deployment.parts import Override
from dssm_reranker.query.clause import Clause
from dssm_reranker.query.hybrid import text_lists, with_lists
from dssm_reranker.query.processors import with_rerank_text
from dssm_reranker.query.rules import Rules
from dssm_reranker.query.shape import check_shape, page_end
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.query.text import QueryText, find_query_text


def reranked(
    body: Json,
    scorings: Sequence[Scoring],
    caller: Caller,
    words: str | None,
    from_url: Mapping[str, Any] = {},
    on_query: Callable[[EncodedQuery], None] = lambda query: None,
) -> Steps[Json]:
    """Returns a reranked copy of a search's `body`. It raises any `Skip` before its first step.

    Without `words`, the query text is found in the query. `from_url` has the parts of the search that its URL gives.
    `on_query` is shown what each model makes of the text.
    """
    whole = {**body, **from_url}
    check_shape(whole)
    skip_if(any(scoring.awaits_model for scoring in scorings), "model_not_ready")
    with_model = [(scoring, scoring.encoder) for scoring in scorings if scoring.encoder]
    first, first_encoder = with_model[0]
    query_text = _query_text(body["query"], first_encoder.manifest.fields, first, words)
    for scoring, encoder in with_model:
        query = scoring.query(encoder, query_text.text)
        skip_if(not query.vector.any(), "no_features")
        on_query(query)
    skip_if(not any(scoring.weight for scoring, _ in with_model), "zero_weight")

    search = _with_overrides(with_rerank_text(body), scorings, query_text.text)
    lists = text_lists(search, query_text)
    skip_if(not lists, "no_words")
    end = None if caller.has_pipeline or caller.avoids_pipeline else page_end(whole)
    scored = {}
    for position, text_list in lists.items():
        scored[position] = yield from _scored(text_list, query_text, scorings, caller, end)
    return with_lists(search, scored)


def _scored(
    search: Json, query_text: QueryText, scorings: Sequence[Scoring], caller: Caller, end: int | None
) -> Steps[Json]:
    """Finds the window of a search with one list, and writes its new scores into a copy."""
    rules = Rules.of(Clause(search["query"]), query_text)
    size = _window_size(scorings, collapses=bool(search.get("collapse")))
    pre_query = PreQuery.of(search, rules, scorings, size, is_direct=not caller.has_pipeline)
    models = [
        (one.encoder.manifest.id, one.clicks.id, one.context, one.weight, one.ranking.pin, one.ranking.bury)
        for one in scorings
        if one.encoder
    ]
    asked = [pre_query.body, query_text.text, models, bool(search.get("knn")), caller.has_pipeline]
    key = caller.user, caller.scope, msgspec.json.encode(asked)
    window = yield from caller.caches.recent(
        key, lambda: scored_window(pre_query, Reader(caller, scorings), scorings, query_text.text), size
    )
    names_indexes = sum(len(scoring.indexes) for scoring in scorings) > 1
    return with_scores(search, rules, window, end, names_indexes=names_indexes)


def _query_text(query: Json, fields: Sequence[str], scoring: Scoring, words: str | None) -> QueryText:
    """Given `words` are the query text. The query still shows which of its clauses seek it."""
    try:
        found = find_query_text(Clause(query), fields, scoring.place)
    except Skip:
        if words is None:
            raise
        return QueryText(words)
    return found if words is None else found._replace(text=words)


def _with_overrides(body: Json, scorings: Sequence[Scoring], query_text: str) -> Json:
    for scoring in scorings:
        override = scoring.overrides.get(Override.key(query_text)) if scoring.overrides else None
        if override:
            body = body | {"query": overridden(body["query"], override, scoring.id_field, scoring.indexes)}
    return body


def _window_size(scorings: Sequence[Scoring], *, collapses: bool) -> int:
    windows = [
        one.ranking.reach("script", one.encoder.manifest.window, collapses=collapses) for one in scorings if one.encoder
    ]
    return min(max(filter(None, windows)), *(index.max_hits for scoring in scorings for index in scoring.indexes))
