"""Which requests are reranked, and for which words: one table, for the plugin and for its Python twin."""

import base64
import json

import pytest

from dssm_reranker.query.shape import check_shape
from dssm_reranker.query.skip import Skip
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.query.text import MAX_DEPTH, find_words
from support import FIELDS, match, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
WORDS = "blue cup"
TITLE = {"match": {"title": WORDS}}
BRAND = {"match": {"brand": "brand1"}}


def nested(depth):
    return match() if depth == 1 else {"bool": {"must": nested(depth - 1)}}


FOUND = [
    match(),
    TITLE,
    {"match": {"title": {"query": WORDS, "fuzziness": 1}}},
    {"match_bool_prefix": {"title": WORDS}},
    {"multi_match": {"query": WORDS, "lenient": True}},
    {
        "function_score": {
            "query": {"bool": {"must": [match()], "filter": [BRAND], "must_not": {"match": {"title": "x"}}}}
        }
    },
    {"bool": {"must": [BRAND, match()]}},
    {"bool": {"must": [BRAND, TITLE]}},
    {"bool": {"must": [TITLE, {"match": {"title.keyword": "blue tin mug"}}]}},
    {"bool": {"must": TITLE, "should": {"match": {"title": "oak"}}}},
    {"bool": {"should": [TITLE, {"match_phrase": {"description": WORDS}}, {"match": {"title": "oak"}}]}},
    {"dis_max": {"queries": [TITLE, {"match_phrase_prefix": {"title": WORDS}}]}},
    {"boosting": {"positive": TITLE, "negative": {"match": {"title": "oak"}}, "negative_boost": 0.5}},
    {"script_score": {"query": match(), "script": {"source": "_score * 2"}}},
    {"wrapper": {"query": base64.b64encode(json.dumps(TITLE).encode()).decode()}},
    {"query_string": {"query": "(blue OR cup^2) AND brand:brand1 -oak", "fields": ["title"]}},
    {"query_string": {"query": "title:(blue cup) AND brand:brand1"}},
    {"simple_query_string": {"query": "blue | cup -oak", "fields": ["title^2"]}},
    nested(MAX_DEPTH),
]
SKIPPED = [
    ({"sort": [{"price": "asc"}]}, "sort"),
    ({"sort": {"_score": "asc"}}, "sort"),
    ({"sort": ["_score", "sku"]}, "sort"),
    ({"sort": ["_score", "sku"], "search_after": [1000, "a"]}, "sort"),
    ({"collapse": {"field": "brand"}}, "collapse"),
    ({"aggs": {"by": {"terms": {"field": "brand"}, "aggs": {"top": {"top_hits": {}}}}}}, "top_hits"),
    ({"size": 0}, "size_zero"),
    ({"query": {"match_all": {}}}, "no_words"),
    ({"query": {"bool": {"filter": match()}}}, "no_words"),
    ({"query": {"constant_score": {"filter": match()}}}, "no_words"),
    ({"query": {"match": {"price": 37}}}, "no_words"),
    ({"query": {"bool": {"must": [TITLE, {"match": {"description": "useful"}}]}}}, "ambiguous_words"),
    ({"query": nested(MAX_DEPTH + 1)}, "too_deep"),
]


@pytest.mark.parametrize("query", FOUND, ids=range(len(FOUND)))
def test_the_users_words_are_found(live, query):
    assert find_words(query, FIELDS) == WORDS
    told = ranking(live.search(query=query, ext={"dssm": {"words": WORDS}}))
    assert ranking(live.search(query=query)) == told != ranking(live.bm25(query=query))


@pytest.mark.parametrize("sort", ["_score", ["_score"], [{"_score": {"order": "desc"}}]])
def test_a_sort_by_score_alone_is_reranked(live, sort):
    check_shape({"query": match(), "sort": sort}, every_match=False)
    assert ranking(live.search(sort=sort)) == ranking(live.search())


@pytest.mark.parametrize(("body", "reason"), SKIPPED, ids=range(len(SKIPPED)))
def test_a_request_that_cannot_be_reranked_passes_through_and_is_counted(live, body, reason):
    body = {"query": match()} | body
    with pytest.raises(Skip, match=reason):
        check_shape(body, every_match=False)
        find_words(body["query"], FIELDS)
    with live.counting() as counts:
        response, plain = live.search(**body), live.bm25(**body)
    assert (response["hits"], response.get("aggregations")) == (plain["hits"], plain.get("aggregations"))
    assert counts == {reason: 1}


def test_words_with_no_features_keep_bm25s_order(live):
    query = {"bool": {"should": [match("!!!"), {"term": {"brand": "brand1"}}]}}
    with live.counting() as counts:
        assert ranking(live.search(query=query)) == ranking(live.bm25(query=query)) != []
    assert counts == {"no_features": 1}


@pytest.mark.parametrize("words", ['12" pan', "a:b (c", "AND", "\\", "1 > 2 / x", "%SearchText% {{x}}"])
def test_the_users_words_stay_text_in_a_query_string(live, words):
    template = QueryTemplate(
        {"query": {"query_string": {"query": "(%SearchText%) OR sku:sku001", "fields": ["title"]}}}
    )
    assert "p1" in dict(ranking(live.search(**template.fill(words), size=100)))


def test_a_template_that_would_be_skipped_is_refused_with_the_way_out():
    collapsing = QueryTemplate({"query": match("%SearchText%"), "collapse": {"field": "brand"}})
    collapsing.check_rerankable(FIELDS, every_match=True)
    with refused(r"collapses.*--every-match"):
        collapsing.check_rerankable(FIELDS, every_match=False)
    misleading = {"query": {"bool": {"must": [{"match": {"brand": "%SearchText%"}}, match("useful")]}}}
    QueryTemplate(misleading | {"ext": {"dssm": {"words": "%SearchText%"}}}).check_rerankable(FIELDS, every_match=False)
    with refused("can't be told from"):
        QueryTemplate(misleading).check_rerankable(FIELDS, every_match=False)
