"""What a search gets from a real node."""

import base64
import math

import numpy as np
import pytest

from dssm_encoder import Encoder
from dssm_reranker.deployment.embedding import embed
from dssm_reranker.operations.life_cycle import disable
from support import CATALOGUE, FIELDS, PROPERTIES, Shop, expected_factors, ids, match, ndjson, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
EVERY_MATCH = {"dssm": {"every_match": True}}


def test_scores_follow_the_rule_with_onnx_runtimes_cosines(live, model):
    encoder, bm25 = Encoder(model.path), dict(ranking(live.bm25(size=100)))
    reranked = ranking(live.search(size=100))
    cosines = encoder.encode_documents([CATALOGUE[id] for id, _ in reranked]) @ encoder.encode_queries(["blue cup"])[0]
    implied = [math.log(score / bm25[id]) / model.manifest.weight - 1 for id, score in reranked]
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
        bm25 = dict(ranking(shop.bm25(**request)))
        return sum(score > bm25[id] for id, score in ranking(shop.search(**request)))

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
    assert [(hit["_id"], hit["_score"]) for hit in hits[8:]] == bm25[8:] != []
    for hit in hits[:8]:
        before, factor = hit["_explanation"]["details"]
        assert 1 < factor["value"] < math.exp(model.manifest.weight)
        assert hit["_score"] == hit["_explanation"]["value"] == pytest.approx(before["value"] * factor["value"])
        if not shop.scripted:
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
    # With no plugin, the engine's own reads carry the vector, and its own writes leave it stale.
    kept = {"_source": {"excludes": ["dssm"]}} if shop.scripted else {}
    body = {"source": {"index": shop.name, "query": match(), **kept}, "dest": {"index": copy.name}}
    assert shop.cluster.request("POST", "_reindex", body=body, refresh=True)["created"] == 60
    assert copy.get("p0") == CATALOGUE["p0"]
    body = {"query": match(), "script": "ctx._source.title += ' new'"}
    assert shop.request("POST", "_update_by_query", body=body, refresh=True)["updated"] == 60
    assert shop.verify() == [(len(CATALOGUE), 0, 60 if shop.scripted else 0)]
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


def test_a_document_with_a_missing_broken_or_stale_vector_stays_a_hit_and_is_repaired(new_shop, cluster, model):
    """The vectors arrive in `_source` before anything is deployed, so nothing replaces them."""
    tower, documents = model.manifest.vector_field.removeprefix("dssm."), dict(list(CATALOGUE.items())[:8])
    made = embed([*documents, "other"], [*documents.values(), {"title": "other"}], [Encoder(model.path)], knn=False)
    whole = [base64.b64decode(vectors[tower]) for vectors in made]
    not_a_number = whole[5][:1] + b"\xff" * 4 + whole[5][5:]
    held = [None, whole[1][:40], b"\x09" + whole[2][1:], whole[3] + b"x", b"x", not_a_number, whole[8], whole[7]]
    sources = {
        id: source | {"dssm": {tower: vector and base64.b64encode(vector).decode()}}
        for (id, source), vector in zip(documents.items(), held, strict=True)
    }
    ours = {"dssm": {"properties": {tower: {"type": "binary", "doc_values": True}}}}
    shop = new_shop(documents=sources, mappings={"properties": PROPERTIES | ours}).deploy(model)
    shop.enable(force=True)
    if shop.scripted:
        neutral = math.exp(model.manifest.weight * (1 + model.manifest.neutral))
        assert [shop.factors()[f"p{number}"] for number in range(6)] == pytest.approx([neutral] * 6)
    else:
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
    assert ("dssm" in shop.search(_source=["dssm"])["hits"]["hits"][0]["_source"]) == shop.scripted
    field = model.manifest.vector_field
    assert field in shop.search(docvalue_fields=[field])["hits"]["hits"][0]["fields"]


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
    assert math.log(score / dict(ranking(live.bm25(size=100)))[best]) / 2 - 1 == pytest.approx(cosine, abs=0.01)


@pytest.mark.parametrize("options", [{"window": 10_001}, {"window": 0}, {"weight": -1}, {"wieght": 1}, {"words": 3}])
def test_a_wrong_option_is_named(live, options):
    with refused(f"status 400.*{next(iter(options))}"):
        live.search(ext={"dssm": options})


def test_a_window_above_the_indexs_own_limit_is_cut_to_it(new_shop, model):
    shop = new_shop(settings={"max_rescore_window": 5}).go_live(model)
    assert ranking(shop.search())[5:] == ranking(shop.bm25())[5:]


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
    body = {"query": match(), "size": 180}
    together = Shop(shops[0].cluster, ",".join(shop.name for shop in shops))
    hits = together.search(**body)["hits"]["hits"]
    for shop in shops:
        assert [hit["_id"] for hit in hits if hit["_index"] == shop.name] == ids(shop.search(size=60))
