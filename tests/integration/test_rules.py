"""A team's own boosts, demotions, pins and rescorers keep their force under reranking."""

import pytest

from support import CATALOGUE, Shop, ids, match, ndjson, ranking

pytestmark = pytest.mark.modes("plugin", "script")
TEXT = match("blue very cup")
BRANDS = {"terms": {"brand": ["brand0", "brand1", "brand2"]}}
ALL = {"size": 180, "ext": {"dssm": {"window": 200}}}


def is_of_the_brands(id):
    return CATALOGUE[id]["brand"] in BRANDS["terms"]["brand"]


def times(weight, query=TEXT):
    return {"function_score": {"query": query, "functions": [{"filter": BRANDS, "weight": weight}]}}


RULES = {
    "a demotion": {"query": times(0.53)},
    "a boost": {"query": times(2.1)},
    "boosting": {"query": {"boosting": {"positive": TEXT, "negative": BRANDS, "negative_boost": 0.21}}},
    "an added score": {
        "query": {"bool": {"must": TEXT, "should": {"constant_score": {"filter": BRANDS, "boost": 0.71}}}}
    },
    "inside a boosted clause": {"query": {"bool": {"must": times(0.53), "boost": 7}}},
    "a rescorer": {
        "query": TEXT,
        "rescore": {
            "window_size": 200,
            "query": {"rescore_query": {"constant_score": {"filter": BRANDS, "boost": 0.71}}},
        },
    },
}


@pytest.mark.parametrize("body", RULES.values(), ids=RULES)
def test_each_rank_keeps_a_hit_that_the_rule_treats_the_same_and_peers_take_the_models_order(live, body):
    before, after = ranking(live.bm25(size=180, **body)), ranking(live.search(**body, **ALL))
    assert [is_of_the_brands(id) for id, _ in after] == [is_of_the_brands(id) for id, _ in before]
    assert [score for _, score in after] == pytest.approx([score for _, score in before], rel=0.005)
    by_model = dict(ranking(live.search(query=TEXT, **ALL)))
    for wanted in (True, False):
        of_peers = [by_model[id] for id, _ in after if is_of_the_brands(id) == wanted]
        assert of_peers == pytest.approx(sorted(of_peers, reverse=True), rel=1e-4)
    assert after != before


def test_a_multi_search_that_asks_only_for_sources_gets_the_same_order(live):
    body = {"query": times(0.53), "_source": "sku"}
    lean = live.request("POST", "_msearch", body=ndjson({}, body), filter_path="responses.hits.hits._source")
    sources = [{"_source": hit["_source"]} for hit in live.search(**body)["hits"]["hits"]]
    assert lean == {"responses": [{"hits": {"hits": sources}}]}


def test_pages_join_up_across_the_end_of_the_window(live):
    request = {"query": times(0.53), "sort": ["_score", "sku"], "ext": {"dssm": {"window": 25}}}
    pages = [id for start in range(0, 180, 20) for id in ids(live.search(size=20, **request, **{"from": start}))]
    assert pages == ids(live.search(size=180, **request))
    assert sorted(pages) == sorted(ids(live.bm25(size=180, query=TEXT)))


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


def test_a_score_that_would_overflow_stays_a_number(live):
    query = {"multi_match": match()["multi_match"] | {"boost": 1e37}}
    assert ranking(live.search(query=query))[0][1] == pytest.approx(3.4028e38, rel=1e-4)


def test_an_order_by_a_field_stays(live):
    query = {"function_score": {"query": match(), "field_value_factor": {"field": "price"}, "boost_mode": "replace"}}
    assert ranking(live.search(query=query, size=60)) == ranking(live.bm25(query=query, size=60))


def test_a_factor_from_a_field_multiplies_text_scores_that_the_model_has_dealt_out_anew(live):
    query = {"function_score": {"query": TEXT, "field_value_factor": {"field": "price", "modifier": "log2p"}}}
    plain = dict(ranking(live.bm25(query=TEXT, size=180)))
    factors = {id: score / plain[id] for id, score in ranking(live.bm25(query=query, size=180))}
    dealt = {id: score / factors[id] for id, score in ranking(live.search(query=query, **ALL))}
    assert sorted(dealt.values()) == pytest.approx(sorted(plain.values()), rel=0.02)
    assert max(dealt, key=dealt.get) == ids(live.search(query=TEXT, **ALL))[0]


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


def test_the_same_documents_clear_a_least_score(live):
    scores = sorted({score for _, score in ranking(live.bm25(query=times(0.53), size=180))})
    middle = len(scores) // 2
    request = {"query": times(0.53), "min_score": (scores[middle] + scores[middle + 1]) / 2, "size": 180}
    assert sorted(ids(live.search(**request))) == sorted(ids(live.bm25(**request)))
    assert ids(live.search(**request)) != ids(live.bm25(**request))


def test_a_boosted_index_keeps_its_ranks(new_shop, model):
    first, second = new_shop().go_live(model), new_shop().go_live(model)
    both = Shop(first.cluster, f"{first.name},{second.name}")
    request = {"query": TEXT, "indices_boost": [{second.name: 1.3}], "size": 50}
    after, before = (response["hits"]["hits"] for response in (both.search(**request), both.bm25(**request)))
    assert [hit["_index"] for hit in after] == [hit["_index"] for hit in before]
    assert "mug" in after[0]["_source"]["title"]


def test_explain_adds_up(live):
    for hit in live.search(query=times(0.53), explain=True)["hits"]["hits"]:
        assert hit["_explanation"]["value"] == pytest.approx(hit["_score"], rel=1e-5)


def test_an_added_document_is_demoted_like_any_other(learnt):
    def scores(query):
        return dict(ranking(learnt.search(query=query, ext={"dssm": {"expand": True}})))

    plain, demoted = scores(times(1, match("mw3"))), scores(times(0.1, match("mw3")))
    assert is_of_the_brands("p100")
    assert (demoted["p100"], demoted["p7"]) == pytest.approx((plain["p100"] / 10, plain["p7"]))
