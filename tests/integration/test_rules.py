"""The model scores the text clause, and the team's boosts, demotions, pins and rescorers do the rest."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generated_rules import BRANDS, RULE, TEXT, queries, ruled_shop, times
from support import CATALOGUE, Shop, ids, match, ndjson, ranking

pytestmark = pytest.mark.modes("plugin", "script")
ALL = {"size": 180, "ext": {"dssm": {"window": 200}}}
SMALL_WINDOW = {"ext": {"dssm": {"window": 25}}}
ORDERS = st.sampled_from([{}, {"sort": ["_score", "sku"]}])
"""The plugin reranks the first after the query, and the second inside it."""


def for_generated(*strategies):
    """Runs a property of a shop, which Hypothesis can't take from a fixture itself."""

    def test_of(check):
        def test(ruled):
            settings(max_examples=20)(given(st.tuples(*strategies))(lambda drawn: check(ruled, *drawn)))()

        test.__name__ = check.__name__
        return test

    return test_of


@pytest.fixture
def ruled(cluster, learnt_model):
    return _ruled(cluster, learnt_model.path)


_ruled = functools.cache(ruled_shop)


def is_of_the_brands(id):
    return CATALOGUE[id]["brand"] in BRANDS["terms"]["brand"]


@for_generated(queries(), ORDERS)
def test_pages_join_up_across_the_end_of_the_window(shop, query, order):
    request = {"query": query, **order, **SMALL_WINDOW}
    pages = [id for start in range(0, 60, 10) for id in ids(shop.search(size=10, **request, **{"from": start}))]
    assert pages == ids(shop.search(size=60, **request))


@for_generated(queries(), ORDERS)
def test_the_window_is_the_top_of_the_whole_query_and_the_rest_keeps_its_order_below(shop, query, order):
    before = ranking(shop.bm25(query=query, size=180))
    after = ids(shop.search(query=query, size=180, **order, **SMALL_WINDOW))
    assert set(after[:25]) == {id for id, _ in before[:25]}
    outside = [dict(before)[id] for id in after[25:]]
    assert outside == pytest.approx(sorted(outside, reverse=True), rel=1e-4)


@for_generated(queries(), ORDERS)
def test_the_hits_totals_highlights_inner_hits_and_named_queries_are_the_teams_own(shop, query, order):
    def shown(response):
        parts = ("highlight", "inner_hits")
        hits = response["hits"]["hits"]
        own = {hit["_id"]: [sorted(hit.get("matched_queries", ())), *map(hit.get, parts)] for hit in hits}
        return response["hits"]["total"], response["aggregations"], own

    facets = {"brands": {"terms": {"field": "brand"}}}
    request = {"query": query, "size": 180, "highlight": {"fields": {"title": {}}}, "aggs": facets, **order}
    with shop.counting() as counts:
        assert shown(shop.search(**request, **SMALL_WINDOW)) == shown(shop.bm25(**request))
    assert counts == {"reranked": 1}


@for_generated(queries(), ORDERS, st.floats(0.1, 0.9))
def test_the_same_documents_clear_a_least_score(shop, query, order, share):
    scores = sorted({round(score, 3) for _, score in ranking(shop.bm25(query=query, size=180))})
    least = scores[int(share * len(scores))] + 0.0007 if scores else 1
    request = {"query": query, "min_score": least, "size": 180, **order}
    assert sorted(ids(shop.search(**request, **SMALL_WINDOW))) == sorted(ids(shop.bm25(**request)))


@for_generated(queries(), ORDERS, st.integers(0, 179))
def test_a_stronger_boost_never_lowers_a_document_and_a_strong_one_puts_it_first(shop, query, order, position):
    matches = [id for id, score in ranking(shop.bm25(query=query, size=180)) if score > 0]
    if matches:
        id = matches[position % len(matches)]
        boosted = [times(weight, query, {"ids": {"values": [id]}}) for weight in (0.5, 1, 1.3, 3, 1e6)]
        ranks = [ids(shop.search(query=one, size=180, **order, **SMALL_WINDOW)).index(id) for one in boosted]
        assert ranks == sorted(ranks, reverse=True)
        assert ranks[-1] == 0


@for_generated(queries(), ORDERS)
def test_explain_gives_the_score_of_each_hit_in_the_window(shop, query, order):
    for hit in shop.search(query=query, explain=True, track_scores=True, **order)["hits"]["hits"]:
        assert hit["_explanation"]["value"] == pytest.approx(hit["_score"], rel=1e-4)


def test_a_rule_multiplies_or_adds_to_the_same_text_score(live):
    text = dict(ranking(live.search(query=TEXT, **ALL)))
    halved = {id: score * (0.5 if is_of_the_brands(id) else 1) for id, score in text.items()}
    assert dict(ranking(live.search(query=times(0.5), **ALL))) == pytest.approx(halved, rel=1e-5)
    raised = {id: score + (0.71 if is_of_the_brands(id) else 0) for id, score in text.items()}
    bonus = {"constant_score": {"filter": BRANDS, "boost": 0.71}}
    assert dict(ranking(live.search(query={"bool": {"must": TEXT, "should": bonus}}, **ALL))) == pytest.approx(raised)
    rescorer = {"window_size": 200, "query": {"rescore_query": bonus}}
    assert dict(ranking(live.search(query=TEXT, rescore=rescorer, **ALL))) == pytest.approx(raised, rel=1e-5)


def test_a_rule_between_the_clauses_of_the_text_keeps_its_force(live):
    def twice(first):
        return dict(ranking(live.search(query={"bool": {"should": [first, TEXT]}}, **ALL)))

    expected = {id: score * (2 if is_of_the_brands(id) else 1) for id, score in twice(TEXT).items()}
    assert twice(times(3)) == pytest.approx(expected, rel=1e-5)


def test_a_tiny_boost_changes_next_to_nothing(learnt):
    assert ids(learnt.search(query=times(1.001, match())))[:3] == ids(learnt.search())[:3] != ids(learnt.bm25())[:3]


def test_a_strong_promotion_of_the_weakest_match_leads(learnt):
    weakest = ids(learnt.bm25(query=TEXT, size=180))[-1]
    assert ids(learnt.search(query=times(1000, TEXT, {"ids": {"values": [weakest]}}), **SMALL_WINDOW))[0] == weakest


def test_under_a_sort_the_window_has_only_hits_of_a_should_that_is_required(live):
    query = {"bool": {"must": match(), "should": {"term": {"brand": "brand0"}}, "minimum_should_match": 1}}
    request = {"query": query, "sort": ["_score", "sku"], "size": 60}
    matches = len(ids(live.bm25(**request)))
    assert ids(live.search(**request, ext={"dssm": {"window": matches}})) == ids(live.search(**request | ALL))
    assert ids(live.search(**request)) != ids(live.bm25(**request))


@pytest.mark.parametrize("order", [{}, {"sort": ["_score", "sku"]}])
def test_the_window_has_only_hits_of_the_alias_and_the_post_filter(shop, model, order):
    shop.go_live(model)
    alias = {"index": shop.name, "alias": f"{shop.name}-some", "filter": BRANDS}
    shop.cluster.request("POST", "_aliases", body={"actions": [{"add": alias}]})
    cheap = {"range": {"price": {"lt": 500}}}
    request = {"ext": {"dssm": {"window": 10}}, **order}
    filtered = shop.search(query={"bool": {"must": match(), "filter": [BRANDS, cheap]}}, **request)
    assert ranking(Shop(shop.cluster, alias["alias"]).search(post_filter=cheap, **request)) == ranking(filtered)


def test_a_multi_search_that_asks_only_for_sources_gets_the_same_order(live):
    body = {"query": times(0.53), "_source": "sku"}
    lean = live.request("POST", "_msearch", body=ndjson({}, body), filter_path="responses.hits.hits._source")
    sources = [{"_source": hit["_source"]} for hit in live.search(**body)["hits"]["hits"]]
    assert lean == {"responses": [{"hits": {"hits": sources}}]}


@pytest.mark.parametrize("boosts", [(10000, 9000, 8000), (3e38, 2e38, 1e38)])
def test_pins_stay_in_the_teams_order_and_the_rest_is_reranked(live, boosts):
    pinned = ["p1", "p170", "p9"]
    pins = [
        {"constant_score": {"filter": {"ids": {"values": [id]}}, "boost": boost}}
        for id, boost in zip(pinned, boosts, strict=True)
    ]
    found = ranking(live.search(query={"bool": {"should": [match(), {"match": {"title": "blue cup"}}, *pins]}}))
    assert [id for id, _ in found[:3]] == pinned
    assert [score for _, score in found[:3]] == pytest.approx(boosts, rel=0.01)
    assert "mug" in CATALOGUE[found[3][0]]["title"]


def test_a_score_that_would_overflow_stays_as_it_is(live):
    query = {"multi_match": match()["multi_match"] | {"boost": 1e37}}
    assert ranking(live.search(query=query))[0][1] == pytest.approx(ranking(live.bm25(query=query))[0][1], rel=1e-4)


def test_an_order_by_a_field_stays(live):
    query = {"function_score": {"query": match(), "field_value_factor": {"field": "price"}, "boost_mode": "replace"}}
    assert ranking(live.search(query=query, size=60)) == ranking(live.bm25(query=query, size=60))


@pytest.mark.parametrize("rescore_weight", [1, -50])
def test_under_a_weight_near_0_the_teams_rescorer_gives_what_it_gave(new_shop, model, rescore_weight):
    documents = {
        id: source | {"description": "very " + "fine " * (number * 7 % 39)}
        for number, (id, source) in enumerate(list(CATALOGUE.items())[:39])
    }
    shop = new_shop(documents=documents).go_live(model, weight=0.0001)
    decay = {"function_score": {"gauss": {"price": {"origin": 0, "scale": 300}}}}
    mode = "multiply" if rescore_weight > 0 else "total"
    rescorer = {
        "window_size": 20,
        "query": {"rescore_query": decay, "score_mode": mode, "rescore_query_weight": rescore_weight},
    }
    request = {"query": match("very"), "rescore": rescorer, "size": 30}
    with shop.counting() as counts:
        assert ids(shop.search(**request)) == ids(shop.bm25(**request))
    assert counts == {"reranked": 1}


def test_a_boosted_index_has_its_text_scores_multiplied(new_shop, model):
    first, second = new_shop().go_live(model), new_shop().go_live(model)
    both = Shop(first.cluster, f"{first.name},{second.name}")

    def scores(**request):
        hits = both.search(query=TEXT, size=360, ext={"dssm": {"window": 400}}, **request)["hits"]["hits"]
        return {(hit["_index"], hit["_id"]): hit["_score"] for hit in hits}

    expected = {key: score * (1.3 if key[0] == second.name else 1) for key, score in scores().items()}
    assert scores(indices_boost=[{second.name: 1.3}]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", [name for name in RULE if name != "a least score of its own"])
def test_under_any_rule_the_clicked_document_leads_a_query_that_only_clicks_answer(ruled, name):
    nobody = {"term": {"brand": "none"}}
    query = {"bool": {"must": RULE[name](match("mw3"), nobody, 1.5), "filter": {"ids": {"values": ["p100", "p7"]}}}}
    assert ids(ruled.search(query=query, ext={"dssm": {"expand": True}})) == ["p100", "p7"]


def test_an_added_document_is_demoted_like_any_other(learnt):
    def scores(query):
        return dict(ranking(learnt.search(query=query, ext={"dssm": {"expand": True}})))

    plain, demoted = scores(times(1, match("mw3"))), scores(times(0.1, match("mw3")))
    assert is_of_the_brands("p100")
    assert (demoted["p100"], demoted["p7"]) == pytest.approx((plain["p100"] / 10, plain["p7"]))
