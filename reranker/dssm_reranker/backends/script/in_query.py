"""Reranks a window inside the query, where sorts, collapsing and the team's rules see the new scores.

A query can't know its own best hits, so a *survey* finds them first. Window.java and WindowQuery.java are its twins.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import Clause
from dssm_reranker.query.rules import Rules

Surveys = Generator[Json, list[Json], Json]
"""Yields the body of each survey, is given its hits, and returns the body of the reranked search."""

_CONDITION = "dssm_condition_"
_SCOPE_KEYS = ("post_filter", "runtime_mappings", "derived", "timeout", "terminate_after")
_STEP = 1 + 2**-18
"""Sets equal text scores apart, so that they keep the model's order. It is a few times a float's precision."""
# A model score that the survey saw gets its own text score, and any other one a score in between.
_DEAL = """
List from = params.model_scores;
List to = params.text_scores;
int above = 0;
int end = from.size();
while (above < end) {
  int middle = (above + end) >>> 1;
  if ((double) from[middle] <= _score) { above = middle + 1; } else { end = middle; }
}
int below = above == 0 ? 0 : above - 1;
double low = from[below];
double dealt = to[below];
if (above == 0 || above == from.size()) {
  dealt *= Math.pow(_score / low, 0.0001);
} else {
  dealt += ((double) to[above] - dealt) * (_score - low) / ((double) from[above] - low);
}
return _score > 0 ? dealt / _score : 1;
"""


def in_query(body: Json, rules: Rules, factor: Json, window: int) -> Surveys:
    """Reranks the `window` hits whose text scores best. `factor` has the model's functions, for a `function_score`."""
    text = rules.text
    best = yield _survey(body, text.alone(), rules, window)
    best = [hit for hit in best if hit["_score"]]
    if not best:
        return body
    in_window = _matching(best)
    functions = [_only_in(in_window, function) for function in factor["functions"]]
    raised = {"function_score": factor | {"query": text.clause.json, "functions": functions}}
    if not rules.exist:
        return body | {"query": raised}

    by_model = {"function_score": factor | {"query": {"bool": {"must": text.alone(), "filter": in_window}}}}
    model_hits = yield _survey(body, by_model, rules, window) | {"stored_fields": "_none_"}
    model_scores = _by_peers(model_hits)
    dealing = [_dealing(hits, model_scores[peers]) for peers, hits in _by_peers(best).items()]
    dealt: Json = {"function_score": {"query": raised, "functions": dealing, "score_mode": "first"}}
    if text.is_boosted:  # A `function_score` would see the boost in its scores, and the survey didn't.
        dealt = {"script_score": {"query": dealt, "script": {"source": "_score"}}}
    return body | {"query": text.put_back(Clause(dealt)).json}


def _survey(body: Json, query: Json, rules: Rules, window: int) -> Json:
    """Each hit says in its `matched_queries` which of the rules' conditions it meets."""
    named = [
        {"bool": {"filter": condition.json, "_name": f"{_CONDITION}{number}"}}
        for number, condition in enumerate(rules.conditions)
    ]
    survey = {key: body[key] for key in _SCOPE_KEYS if key in body}
    if not rules.exist and "min_score" in body:
        survey["min_score"] = body["min_score"]
    survey["query"] = {"bool": {"must": query, "should": named}} if named else query
    return dict(_without_inner_hits(survey), size=window, track_total_hits=False, _source=False)


def _by_peers(hits: Sequence[Json]) -> dict[frozenset[str], list[Json]]:
    groups = defaultdict(list)
    for hit in hits:
        conditions = frozenset(name for name in hit.get("matched_queries", ()) if name.startswith(_CONDITION))
        groups[conditions].append(hit)
    return groups


def _dealing(by_text: Sequence[Json], by_model: Sequence[Json]) -> Json:
    """Builds the function that gives the model's best peer the best of the peers' text scores, and so on down."""
    text_scores: list[float] = []
    for hit in reversed(by_text):
        just_above_the_last = text_scores[-1] * _STEP if text_scores else 0
        text_scores.append(max(float(hit["_score"]), just_above_the_last))  # The gateway reads a Decimal.
    # A write between the two surveys can change how many there are.
    model_scores = [float(hit["_score"]) for hit in reversed(by_model)] or text_scores
    shared = min(len(text_scores), len(model_scores))
    params = {"text_scores": text_scores[-shared:], "model_scores": [_just_below(s) for s in model_scores[-shared:]]}
    return {"filter": _matching(by_text), "script_score": {"script": {"source": _DEAL, "params": params}}}


def _matching(hits: Sequence[Json]) -> Json:
    """Two indexes may have the same id."""
    ids = defaultdict(list)
    for hit in hits:
        ids[hit["_index"]].append(hit["_id"])
    each = [{"bool": {"filter": [{"term": {"_index": index}}, {"ids": {"values": ids[index]}}]}} for index in ids]
    return {"bool": {"should": each}}


def _just_below(score: float) -> float:
    """A score is rounded on its way through JSON, and must not come back above its hit's."""
    return score * (1 - 2**-22)


def _only_in(window: Json, function: Json) -> Json:
    filters = [window, function["filter"]] if "filter" in function else [window]
    return function | {"filter": {"bool": {"filter": filters}}}


def _without_inner_hits(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_inner_hits(item) for key, item in value.items() if key != "inner_hits"}
    return [_without_inner_hits(item) for item in value] if isinstance(value, list) else value
