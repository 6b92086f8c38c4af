"""Searches for which BM25 finds nothing: by reading every vector, and through the engine's k-NN field."""

import numpy as np
import pytest

from dssm_encoder import Encoder
from dssm_reranker.backends.script import backend
from support import CATALOGUE, ids, match, ndjson, ranking, refused

pytestmark = pytest.mark.modes("script")
UNKNOWN = "glassware shelving"
"""Too far from any word for a fuzzy match, so the vector alone decides."""


@pytest.fixture
def knn_settings(cluster, has_knn):
    return cluster.engine.knn_settings


@pytest.fixture(params=["scan", "knn"])
def rescuing(request, new_shop, model):
    knn = request.param == "knn"
    shop = new_shop(shards=2, settings=request.getfixturevalue("knn_settings") if knn else {})
    shop.deploy(model, knn=knn).backfill()
    shop.enable(rescue=True)
    return shop


def nearest(shop, model, among):
    cosines = np.array([shop.vector(id, model) for id in among]) @ Encoder(model.path).encode_queries([UNKNOWN])[0]
    return [among[at] for at in np.argsort(-cosines)]


def test_a_misspelt_search_gets_the_nearest_documents_that_its_filters_allow(rescuing, model):
    assert ids(rescuing.bm25(query=match(UNKNOWN))) == []
    found = rescuing.search(query=match(UNKNOWN), size=3)
    assert (ids(found), found["ext"]) == (nearest(rescuing, model, list(CATALOGUE))[:3], {"dssm": {"rescued": True}})
    assert [hit["_source"] for hit in found["hits"]["hits"]] == [CATALOGUE[id] for id in ids(found)]

    scoring = {"must": [match(UNKNOWN), {"match": {"title": "red green"}}], "must_not": {"term": {"brand": "brand1"}}}
    query = {"function_score": {"query": {"bool": scoring | {"filter": {"range": {"price": {"gte": 300}}}}}}}
    request = {"query": query, "post_filter": {"range": {"price": {"lt": 800}}}, "size": 50}
    allowed = [
        id
        for id, s in CATALOGUE.items()
        if 300 <= s["price"] < 800 and s["brand"] != "brand1" and "blue" not in s["title"]
    ]
    assert set(ids(rescuing.search(**request))) == set(nearest(rescuing, model, allowed)[:20])
    by_price = rescuing.search(**request, sort="price", aggs={"n": {"value_count": {"field": "sku"}}})
    assert ids(by_price) == sorted(nearest(rescuing, model, allowed)[:20], key=lambda id: CATALOGUE[id]["price"])
    assert by_price["aggregations"]["n"]["value"] == 20
    assert (
        ranking(rescuing.search(query=match(UNKNOWN), size=3, **{"from": 3}))
        == ranking(rescuing.search(query=match(UNKNOWN)))[3:6]
    )

    rescuing.request("PUT", "_alias", f"{rescuing.name}-cheap", body={"filter": {"range": {"price": {"lt": 100}}}})
    lines = ndjson({"index": f"{rescuing.name}-cheap"}, {"query": match(UNKNOWN)}, {}, {"query": match()})
    cheap, ordinary = rescuing.request("POST", "_msearch", body=lines)["responses"]
    assert max(hit["_source"]["price"] for hit in cheap["hits"]["hits"]) < 100
    assert (ordinary["hits"], ordinary.get("ext")) == (rescuing.search()["hits"], None)


def test_a_typo_finds_its_word_and_where_fuzzy_queries_are_forbidden_the_vector_decides(rescuing, model):
    found = rescuing.search(query=match("bleu galss shlef"))
    assert found["hits"]["hits"][0]["_source"]["title"] == "blue glass shelf"

    def allow(value):
        rescuing.cluster.request(
            "PUT", "_cluster", "settings", body={"persistent": {"search.allow_expensive_queries": value}}
        )

    allow(False)
    try:
        assert (
            ids(rescuing.search(query={"bool": {"must": match(UNKNOWN), "should": None}}))[:3]
            == nearest(rescuing, model, [*CATALOGUE])[:3]
        )
    finally:
        allow(None)


def test_only_a_search_with_no_match_and_plain_words_is_rescued(rescuing):
    with rescuing.counting() as counts:
        for request in [
            {"from": 500},
            {"from": 500, "track_total_hits": False},
            {"query": {"term": {"brand": "none"}}},
            {"query": {"bool": {"must": match(UNKNOWN), "filter": {"term": {"brand": "none"}}}}},
            {"query": {"query_string": {"query": "glasss AND brand:brand1"}}},
            {"query": match(UNKNOWN), "ext": {"dssm": {"enabled": False}}},
            {"query": match("!!!")},
            {"query": match(), "min_score": 1000},
            {"query": {"match": {"sku": "nosuchsku"}}},
            {"query": {"bool": {"must": [match("acme"), {"match": {"brand": "acme"}}]}}},
            {"query": {"query_string": {"query": ">5000", "default_field": "price"}}},
            {"query": {"query_string": {"query": "[5000 TO 6000]"}}},
        ]:
            assert ids(rescuing.search(**request)) == []
    assert not counts.keys() & {"rescued", "rescue_errors", "error"}
    rescuing.enable(rescue=False)
    assert ids(rescuing.search(query=match(UNKNOWN))) == []


def test_a_knn_field_is_filled_by_writes_and_backfills_and_can_be_given_up(new_shop, model, knn_settings):
    shop, field = (
        new_shop(settings=knn_settings).go_live(model),
        {"exists": {"field": model.manifest.vector_field + "_knn"}},
    )

    def filled():
        return shop.request("POST", "_count", body={"query": field})["count"]

    shop.deploy(model, knn=True).put("new", {"title": "mug"})
    shop.put("featureless", {"title": "!!!"})
    assert (filled(), shop.backfill().written, shop.backfill().written) == (1, len(CATALOGUE), 0)
    shop.bulk_update("p0", {"title": None, "description": None})
    assert (filled(), shop.backfill().written) == (len(CATALOGUE), 0)
    assert (shop.deploy(model, knn=False).backfill().written, filled()) == (len(CATALOGUE), 0)


def test_a_rescue_that_cannot_work_is_refused(shop, model, opensearch, monkeypatch):
    with refused(r"index\.knn"):
        shop.deploy(model, knn=True)
    monkeypatch.setattr(backend, "MAX_SCANNED", 100)
    with refused("100 is the limit"):
        shop.go_live(model, rescue=True)


@pytest.mark.modes("plugin")
def test_the_plugin_does_not_rescue(live):
    with refused("for clusters without the plugin"):
        live.enable(rescue=True)
