"""What a search gets from a real node."""

import base64
import math

import numpy as np
import pytest

from dssm_encoder import Encoder
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.life_cycle import disable
from support import (
    CATALOGUE,
    FIELDS,
    PROPERTIES,
    Shop,
    expected_factors,
    factors_of,
    ids,
    match,
    ndjson,
    ranking,
    refused,
)

pytestmark = pytest.mark.modes("plugin", "script")
EVERY_MATCH = {"dssm": {"every_match": True}}


def test_scores_follow_the_rule_with_onnx_runtimes_cosines(live, model):
    encoder, bm25 = Encoder(model.path), dict(ranking(live.bm25(size=100)))
    reranked = ranking(live.search(size=100))
    cosines = encoder.encode_documents([CATALOGUE[id] for id, _ in reranked]) @ encoder.encode_queries(["blue cup"])[0]
    # The spread that is estimated for the cosine alone, at a weight of 2 and for two words.
    gamma, best = math.hypot(1, 2 * 0.65), 10 * math.sqrt(2)
    implied = [(gamma * math.log(score / best) - math.log(bm25[id] / best)) / 2 + 1.7 - 1 for id, score in reranked]
    np.testing.assert_allclose(implied, cosines, atol=0.005)  # The stored vector is int8.
    assert len(reranked) == 60
    assert all("mug" in CATALOGUE[id]["title"] for id, _ in reranked[:6])


@pytest.mark.parametrize("window", [48, 7])
def test_pages_joined_equal_one_long_request(live, window):
    request = {"query": match("blue red cup"), "ext": {"dssm": {"window": window}}}
    pages = [hit for start in range(0, 108, 12) for hit in ranking(live.search(size=12, **request, **{"from": start}))]
    assert pages == ranking(live.search(size=108, **request))
    assert len(set(pages)) == 108


def test_a_models_own_window_holds_unless_one_is_set_or_the_search_needs_room(new_shop, make_model, tmp_path):
    from dssm_encoder.training.export import export

    shop = new_shop().go_live(export(make_model()[1], tmp_path, fields=FIELDS, weight=2, neutral=0.1, window=30))

    def reranked(**request):
        request |= {"query": match("blue red cup"), "size": 200}
        before, after = ids(shop.bm25(**request)), ids(shop.search(**request))
        moved = max(rank for rank in range(len(before)) if before[rank] != after[rank])
        return math.ceil(moved / 10) * 10

    assert (shop.enable().ranking.window, reranked()) == (30, 30)
    assert reranked(collapse={"field": "sku"}) >= 100
    assert (shop.enable(window=40).ranking.window, reranked()) == (40, 40)
    assert (shop.enable(window=0).ranking.window, reranked()) == (30, 30)
    assert (shop.enable(pin={"term": {"sku": "sku000"}}).ranking.window, reranked()) == (100, 100)


def test_a_score_does_not_depend_on_the_page_size(live):
    assert ranking(live.search(size=5)) == ranking(live.search(size=50))[:5]


def test_with_negative_cosines_the_window_stays_above_the_tail_and_explain_adds_up(new_shop, model):
    encoder = Encoder(model.path)
    cosines = encoder.encode_documents(list(CATALOGUE.values())) @ encoder.encode_queries(["blue cup"])[0]
    shop = new_shop(
        documents={id: CATALOGUE[id] for id, cosine in zip(CATALOGUE, cosines, strict=True) if cosine < -0.02}
    )
    request = {"query": match("useful"), "size": 12, "explain": True}
    hits = shop.go_live(model).search(**request, ext={"dssm": {"words": "blue cup", "window": 8}})["hits"]["hits"]
    bm25 = ranking(shop.bm25(**request))
    assert {hit["_id"] for hit in hits[:8]} == {id for id, _ in bm25[:8]}
    assert [hit["_id"] for hit in hits[8:]] == [id for id, _ in bm25[8:]] != []
    assert hits[7]["_score"] > hits[8]["_score"]
    for hit in hits[:8]:
        assert hit["_score"] == pytest.approx(hit["_explanation"]["value"])
        if not shop.scripted:
            before, factor, gamma, scale = hit["_explanation"]["details"]
            assert 1 < factor["value"] < math.exp(model.manifest.weight)
            raised = before["value"] * factor["value"]
            assert hit["_score"] == pytest.approx(scale["value"] * raised ** (1 / gamma["value"]), rel=1e-5)
            weight, merit = factor["details"]
            [cosine] = merit["details"][0]["details"]
            assert factor["value"] == pytest.approx(math.exp(weight["value"] * (1 + cosine["value"])), rel=1e-5)


def test_every_match_gives_the_windows_scores_and_explains_them(live):
    response = live.search(size=60, explain=True, ext=EVERY_MATCH)
    assert dict(ranking(response)) == pytest.approx(dict(ranking(live.search(size=60))))
    assert all(hit["_explanation"]["value"] == pytest.approx(hit["_score"]) for hit in response["hits"]["hits"])


@pytest.mark.parametrize("ext", [{}, EVERY_MATCH])
def test_reranking_changes_neither_what_matches_nor_aggregations(live, ext):
    scores = sorted(score for _, score in ranking(live.bm25(query=match("blue very"), size=200)))
    request = {
        "query": match("blue very"),
        "size": 200,
        "min_score": scores[len(scores) * 3 // 4] - 1e-4,
        "post_filter": {"range": {"price": {"gte": 200}}},
        "aggs": {"brands": {"terms": {"field": "brand"}}},
    }
    plain, reranked = live.bm25(**request), live.search(**request, ext=ext)
    assert sorted(ids(plain)) == sorted(ids(reranked)) != []
    assert ranking(plain) != ranking(reranked)
    assert plain["aggregations"] == reranked["aggregations"]


def test_a_scroll_and_a_request_with_no_body_are_as_without_the_plugin(live):
    with live.counting() as counts:
        assert ranking(live.search({"scroll": "5s"})) == ranking(live.bm25())
        assert len(ids(live.request("GET", "_search"))) == 10
        assert live.request("POST", "_count", body={"query": match()})["count"] == 60
    assert counts == {"scroll": 1, "no_words": 1} | ({} if live.scripted else {"size_zero": 1})


@pytest.mark.needs("the reindex module")
def test_reindex_and_update_by_query_are_as_without_the_plugin(new_shop, model):
    shop, copy = new_shop().go_live(model), new_shop(documents={}, mappings={"dynamic": "strict"})
    body = {"source": {"index": shop.name, "query": match()}, "dest": {"index": copy.name}}
    assert shop.cluster.request("POST", "_reindex", body=body, refresh=True)["created"] == 60
    assert copy.get("p0") == CATALOGUE["p0"]
    body = {"query": match(), "script": "ctx._source.title += ' new'"}
    assert shop.request("POST", "_update_by_query", body=body, refresh=True)["updated"] == 60
    changed = {id: CATALOGUE[id] | {"title": CATALOGUE[id]["title"] + " new"} for id in ids(shop.bm25(size=60))}
    assert shop.factors() == expected_factors(model, changed)
    assert shop.scripted or shop.verify() == [(len(CATALOGUE), 0, 0)]
    assert shop.request("POST", "_delete_by_query", body={"query": match()})["deleted"] == 60


def test_other_routes_to_a_search_are_reranked_too(live):
    expected = ranking(live.search())
    assert ranking(live.request("POST", "_msearch", body=ndjson({}, {"query": match()}))["responses"][0]) == expected
    assert "mug" in CATALOGUE[ids(live.request("GET", "_search", q="blue cup"))[0]]["title"]
    assert "mug" in CATALOGUE[ids(live.search({"search_type": "dfs_query_then_fetch"}, profile=True))[0]]["title"]


@pytest.mark.needs("Mustache")
def test_templates_and_points_in_time_are_reranked_by_the_plugin_and_never_show_vectors(live):
    expected = live.bm25() if live.scripted else live.search()
    template = {"source": {"query": match("{{words}}")}, "params": {"words": "blue cup"}}
    assert live.request("POST", "_search", "template", body=template)["hits"] == expected["hits"]
    pit = live.request("POST", "_search", "point_in_time", keep_alive="10s")["pit_id"]
    body = {"query": match(), "pit": {"id": pit}, "ext": {"dssm": {"client_id": "1"}}}
    assert live.application.request("POST", "_search", body=body)["hits"] == expected["hits"]
    onward = {"scroll_id": live.search({"scroll": "5s"})["_scroll_id"]}
    second_page = live.application.request("POST", "_search", "scroll", body=onward)["hits"]["hits"]
    assert [hit["_source"] for hit in second_page] == [CATALOGUE[id] for id in ids(live.bm25(size=20))[10:]]


@pytest.mark.modes("plugin")
def test_a_document_with_a_missing_broken_or_stale_vector_stays_a_hit_and_is_repaired(new_shop, cluster, model):
    """The vectors arrive in `_source` before anything is deployed, so nothing replaces them."""
    tower, documents = model.manifest.vector_field.removeprefix("dssm."), dict(list(CATALOGUE.items())[:8])
    encoder = Encoder(model.path)
    whole = encoder.stored_vectors(list(map(encoder.texts_of, [*documents.values(), "other"])))
    not_a_number = whole[5][:1] + b"\xff" * 4 + whole[5][5:]
    held = [None, whole[1][:40], b"\x09" + whole[2][1:], whole[3] + b"x", b"x", not_a_number, whole[8], whole[7]]
    sources = {
        id: source | {"dssm": {tower: vector and base64.b64encode(vector).decode()}}
        for (id, source), vector in zip(documents.items(), held, strict=True)
    }
    ours = {"dssm": {"properties": {tower: {"type": "binary", "doc_values": True}}}}
    shop = new_shop(documents=sources, mappings={"properties": PROPERTIES | ours}).deploy(model)
    shop.enable(force=True)
    assert shop.factors() == expected_factors(model, documents)
    assert (shop.verify(), shop.backfill().written) == ([(7, 1, 6)], 7)
    assert shop.factors() == expected_factors(model, documents)


def test_hits_carry_the_same_source_as_before(shop, model):
    requests = [{}, {"_source": ["title", "d*"]}, {"_source": {"excludes": ["price"]}}, {"fields": ["*"]}]
    requests = [{"query": {"query_string": {"query": "blue tin mug"}}, "size": 1, **request} for request in requests]

    def shown():
        hits = [shop.search(**request)["hits"]["hits"][0] for request in requests]
        top = shop.search(size=0, aggs={"top": {"top_hits": {"size": 1, "sort": "sku"}}})["aggregations"]["top"]
        return [(hit["_source"], hit.get("fields")) for hit in (*hits, *top["hits"]["hits"])]

    before = shown()
    shop.deploy(model).backfill()
    assert shown() == before
    shop.enable()
    assert shown() == before
    assert "dssm" not in shop.get("p0")
    assert "dssm" not in shop.search(_source=["dssm"])["hits"]["hits"][0]["_source"]
    field = model.manifest.vector_field
    assert (field in shop.search(docvalue_fields=[field])["hits"]["hits"][0].get("fields", ())) != shop.scripted


def test_deploy_leaves_the_ranking_alone_and_disable_restores_it_exactly(shop, model):
    before = ranking(shop.search(size=60))
    assert ranking(shop.deploy(model).search(size=60)) == before
    shop.backfill()
    shop.enable()
    assert ranking(shop.search(size=60)) != ranking(shop.bm25(size=60))
    disable(shop.cluster, shop.name)
    assert ranking(shop.search(size=60)) == ranking(shop.bm25(size=60))


def test_a_request_can_set_its_own_options(live, model):
    def search(**options):
        return ranking(live.search(ext={"dssm": options}))

    assert search(enabled=False) == search(weight=0) == search(model="unknown") == ranking(live.bm25())
    assert search(words="blue cup") == ranking(live.search()) != search(weight=1)
    (best, score), encoder = search(words="lamp")[0], Encoder(model.path)
    [cosine] = encoder.encode_documents([CATALOGUE[best]]) @ encoder.encode_queries(["lamp"])[0]
    factors = factors_of({best: score}, dict(ranking(live.bm25(size=100))), encoder, 2, "lamp")
    assert math.log(factors[best]) / 2 - 1 == pytest.approx(cosine, abs=0.01)


def test_a_request_can_ask_for_a_model_by_its_name_as_by_its_id(shop, model, other_model):
    def search(**options):
        return ranking(shop.search(ext={"dssm": options}))

    shop.deploy(model).deploy(other_model)
    by_id = [search(model=one.manifest.id) for one in (model, other_model)]
    assert [search(model="v1"), search(model="v2")] == by_id
    assert by_id[0] != by_id[1] != search(model="v3") == ranking(shop.bm25()) != by_id[0]

    shop.enable(model="v1", weight=0.5)
    assert search(model="v1") == search(model=model.manifest.id) == search() != by_id[0]
    assert search(model="v2") == by_id[1]
    assert search(model="v2", weight=3) == search(model=other_model.manifest.id, weight=3) != by_id[1]
    experimenting.start(shop.cluster, shop.name, ["bm25", "new=v1"], name="trial")
    assert search(model="v2", client_id="1") == by_id[1]


@pytest.mark.parametrize("options", [{"window": 10_001}, {"window": 0}, {"weight": -1}, {"wieght": 1}, {"words": 3}])
def test_a_wrong_option_is_named(live, options):
    with refused(f"status 400.*{next(iter(options))}"):
        live.search(ext={"dssm": options})


def test_an_indexs_own_limit_on_rescorers_cuts_only_the_plugins_window(new_shop, model):
    shop = new_shop(settings={"max_rescore_window": 5}).go_live(model)
    with shop.counting() as counts:
        keeps_the_tail = ids(shop.search())[5:] == ids(shop.bm25())[5:]
    assert (keeps_the_tail, counts) == (not shop.scripted, {"reranked": 1})


@pytest.mark.parametrize("every_match", [False, True])
def test_a_pinned_document_gets_the_largest_boost_and_a_buried_one_none(shop, model, every_match):
    order = ids(shop.go_live(model, every_match=every_match).search(size=60))
    assert order[0] != "p0"
    assert order[-1] != "p9"
    shop.enable(pin={"term": {"sku": "sku000"}}, bury={"term": {"sku": "sku009"}})
    assert ids(shop.search(size=60))[::59] == ["p0", "p9"]
    shop.enable(pin={}, bury={})
    assert ids(shop.search(size=60)) == order


def test_one_search_over_several_indexes_uses_each_ones_model(new_shop, model, other_model):
    shops = [new_shop().go_live(model), new_shop().go_live(other_model), new_shop()]
    body = {"query": match(), "size": 180, "ext": {"dssm": {"window": 180}}}
    together = Shop(shops[0].cluster, ",".join(shop.name for shop in shops))
    hits = together.search(**body)["hits"]["hits"]
    for shop in shops:
        assert [hit["_id"] for hit in hits if hit["_index"] == shop.name] == ids(shop.search(size=60))
