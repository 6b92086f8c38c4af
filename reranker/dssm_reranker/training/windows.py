"""Finds each query's window, which is the top of the team's whole query, and what the rules do to each hit there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import Clause, listed, unnamed
from dssm_reranker.query.hybrid import is_hybrid, text_lists
from dssm_reranker.query.place import TextPlace
from dssm_reranker.query.processors import FOR_A_MODEL, pipeline_suits_only
from dssm_reranker.query.rules import Rules
from dssm_reranker.query.skip import Skip
from dssm_reranker.query.text import QueryText, find_query_text

_NOT_FOR_SCORES = ("sort", "collapse")


class WindowHit(NamedTuple):
    """A hit and its text score. For any other text score, the team's query gives it about `times * that + plus`."""

    id: str
    score: float
    times: float = 1
    plus: float = 0


def find_windows(
    runner: QueryRunner, fields: Sequence[str], texts: Sequence[str], depth: int, step: str, *, with_rules: bool
) -> dict[str, list[WindowHit]]:
    """Gives each query text its best `depth` hits. Without `with_rules`, they have only their text scores.

    The engine itself shows what the rules do: it scores the hits again with the text clause's score doubled.
    """
    place = runner.template.place()
    bodies = {text: _by_score(_text_list(runner, text, fields, place), depth) for text in texts}
    found = dict(zip(texts, runner.search(list(bodies.values()), None, depth, step), strict=True))
    windows = {text: [WindowHit(hit.id, hit.score) for hit in hits] for text, hits in found.items()}
    ruled: dict[str, Rules] = {}
    for text, body in bodies.items():
        try:
            rules = Rules.of(Clause(body["query"]), find_query_text(Clause(body["query"]), fields, place))
        except Skip:
            continue
        if found[text] and (rules.exist or body.get("rescore") or body.get("indices_boost")):
            ruled[text] = rules

    def scores(searches: Mapping[str, Json]) -> dict[str, dict[str, float]]:
        among = [_among(search, [hit.document for hit in found[text]]) for text, search in searches.items()]
        answers = runner.search(among, None, depth, f"{step}, for their rules") if among else []
        return {text: {hit.id: hit.score for hit in hits} for text, hits in zip(searches, answers, strict=True)}

    alone = scores({text: _text_alone(bodies[text], rules) for text, rules in ruled.items()})
    doubled = scores({text: _text_doubled(bodies[text], rules) for text, rules in ruled.items() if with_rules})
    for text, text_scores in alone.items():
        windows[text] = [
            _fitted(id, text_scores.get(id, 0), total, doubled.get(text, {}).get(id, total))
            for id, total, _ in found[text]
        ]
    return windows


def _text_list(runner: QueryRunner, text: str, fields: Sequence[str], place: TextPlace) -> Json:
    """Builds the search whose hits the model reranks. Of a hybrid one, that is the first list that seeks the text."""
    body = runner.body(text)
    if runner.has_pipeline and pipeline_suits_only(body):
        ext = {key: value for key, value in body.get("ext", {}).items() if key not in FOR_A_MODEL}
        body |= {"search_pipeline": {}, "ext": ext}
    if not is_hybrid(body):
        return body
    try:
        query_text = find_query_text(Clause(body["query"]), fields, place)
    except Skip:
        query_text = QueryText(text)
    first = next(iter(text_lists(body, query_text).values()), body)
    return {key: value for key, value in first.items() if key != "knn"}


def _fitted(id: str, text_score: float, total: float, total_if_doubled: float) -> WindowHit:
    times = (total_if_doubled - total) / text_score if text_score else 0
    return WindowHit(id, text_score, times, total - times * text_score)


def _by_score(body: Json, depth: int) -> Json:
    """A rescorer reaches every hit, so that it treats each the same in all of these searches."""
    search = {key: value for key, value in body.items() if key not in _NOT_FOR_SCORES}
    rescorers = [dict(rescorer, window_size=depth) for rescorer in listed(body.get("rescore"))]  # type: ignore[call-overload]
    return search | {"rescore": rescorers} if rescorers else search


def _text_alone(body: Json, rules: Rules) -> Json:
    search = {key: value for key, value in body.items() if key not in ("rescore", "indices_boost")}
    return search | {"query": rules.text_alone.json}


def _text_doubled(body: Json, rules: Rules) -> Json:
    return body | {"query": rules.put_back(Clause({"function_score": {"query": rules.text.json, "weight": 2}})).json}


def _among(search: Json, ids: Sequence[str]) -> Json:
    query = {"bool": {"must": unnamed(search["query"]), "filter": {"ids": {"values": ids}}}}
    return {key: value for key, value in search.items() if key != "min_score"} | {"query": query}
