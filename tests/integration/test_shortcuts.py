"""The plugin runs a query once, skips what can't win, and keeps what it has worked out. None of that changes a hit."""

import functools
import random

import pytest

from dssm_encoder.formats.bundle import Bundle
from dssm_reranker.demo.dataset import index_documents
from generated_rules import BRANDS, times
from sites import PointInTime
from support import CATALOGUE, Shop, cluster_settings, ids, match, ranking

pytestmark = pytest.mark.modes("plugin")
CHEAP = {"range": {"price": {"lt": 500}}}
TEXT = match("blue very cup")
PHRASE = {"multi_match": match("blue tin")["multi_match"] | {"type": "phrase"}}
QUERIES = {
    "words": TEXT,
    "a phrase": PHRASE,
    "a filter": {"bool": {"must": TEXT, "filter": CHEAP}},
    "a filtered phrase": {"bool": {"must": PHRASE, "filter": CHEAP}},
    "a factor": times(1.7, TEXT),
    "a bonus": {"bool": {"must": TEXT, "should": {"constant_score": {"filter": BRANDS, "boost": 0.4}}}},
}
each_query = pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
with_and_without_expansion = pytest.mark.parametrize(
    "options", [{"window": 40}, {"window": 40, "expand": True, "words": "cup"}], ids=["reranked", "expanded"]
)
TIES_BY_SKU = {"sort": ["_score", "sku"], "track_scores": True}


def variants(count, first=0):
    """Their descriptions have many lengths, and so BM25 has many scores."""
    rng, products = random.Random(first), list(CATALOGUE.items())
    for number in range(first, first + count):
        product, source = rng.choice(products)
        description = source["description"] + " indeed" * rng.randrange(40)
        own = {"sku": f"{rng.randrange(10**6):06}-{number}", "price": rng.randrange(1000), "description": description}
        yield f"{product}-{number}", source | own


@pytest.fixture
def large(cluster, learnt_model):
    """One shard in several segments, with deleted documents. It has enough matches for the engine to skip some."""
    return _large(cluster, learnt_model.path)


@functools.cache
def _large(cluster, path):
    never_merges = {"merge.policy.floor_segment": "1b", "soft_deletes.retention.operations": 10_000}
    shop = Shop(cluster, "large").create(settings=never_merges).go_live(Bundle.open(path))
    for first in range(0, 6000, 1500):
        index_documents(cluster, shop.name, variants(1500, first))
    index_documents(cluster, shop.name, variants(100))
    return shop


def whole_ranking(shop, **request):
    """By the rescorer, with nothing skipped: it asks for every match."""
    return shop.search(size=7000, _source=["sku", "brand"], **request)["hits"]["hits"]


@each_query
@with_and_without_expansion
@pytest.mark.parametrize("post_filter", [{}, {"post_filter": BRANDS}], ids=["", "with a post_filter"])
def test_skipping_changes_no_page_of_a_sorted_search(large, query, options, post_filter):
    request = {"query": query, "ext": {"dssm": options}, **post_filter}
    whole = whole_ranking(large, **request)
    everything = large.search(size=7000, **request, **TIES_BY_SKU)
    assert dict(ranking(everything))[whole[0]["_id"]] == pytest.approx(whole[0]["_score"], rel=1e-5)
    assert sorted(ids(everything)) == sorted(hit["_id"] for hit in whole)
    assert set(ids(everything)[:40]) == {hit["_id"] for hit in whole[:40]}

    for counted in (False, 50, 500):
        skipping = request | TIES_BY_SKU | {"track_total_hits": counted}
        for start, size in ((0, 10), (30, 20), (100, 10)):
            assert ids(large.search(size=size, **{"from": start}, **skipping)) == ids(everything)[start : start + size]
        for last in (5, 35, len(whole) // 2):
            after = everything["hits"]["hits"][last]["sort"]
            assert ids(large.search(search_after=after, **skipping)) == ids(everything)[last + 1 : last + 11]
    assert large.search(track_total_hits=50, **request, **TIES_BY_SKU)["hits"]["total"]["value"] == min(50, len(whole))


@each_query
@with_and_without_expansion
def test_skipping_changes_no_hit_of_a_plain_search(large, query, options):
    request = {"query": query, "ext": {"dssm": options}}
    expected = [hit["_score"] for hit in whole_ranking(large, **request)[:10]]
    assert [score for _, score in ranking(large.search(track_total_hits=False, **request))] == pytest.approx(expected)


@each_query
@with_and_without_expansion
def test_a_collapse_and_its_facets_are_those_of_the_whole_ranking(large, query, options):
    request = {"query": query, "ext": {"dssm": options}, "post_filter": CHEAP}
    best = {}
    for hit in whole_ranking(large, **request):
        best.setdefault(hit["_source"]["brand"], hit["_score"])
    facets = {"aggs": {"brands": {"terms": {"field": "brand"}}}}
    found = large.search(collapse={"field": "brand"}, **facets, **request)
    assert {hit["_source"]["brand"]: hit["_score"] for hit in found["hits"]["hits"]} == pytest.approx(best, rel=1e-3)
    assert found["aggregations"] == large.search(size=0, **facets, **request)["aggregations"]


@pytest.mark.parametrize("query", [TEXT, PHRASE], ids=["words", "a phrase"])
def test_an_expanded_search_finds_what_the_engines_own_disjunction_does(large, query):
    """A sort by a field needs no scores, and so is left to the engine. Under a function, a scorer goes hit by hit."""
    request = {"size": 7000, "_source": False, "ext": {"dssm": {"expand": True, "words": "cup"}}}
    found = dict(ranking(large.search(query=query, **request)))
    assert set(found) == set(ids(large.search(query=query, sort="sku", **request))) > set(ids(large.bm25(query=query)))
    hit_by_hit = dict(ranking(large.search(query=times(1, query), **request)))
    assert set(hit_by_hit) == set(found)
    assert list(hit_by_hit.values())[:100] == pytest.approx(list(found.values())[:100], rel=1e-5)


def test_a_rule_that_only_multiplies_gives_what_running_the_text_again_does(large):
    """With `explain`, the text clause is run again."""
    by_price = {"function_score": {"query": times(0.3, TEXT), "field_value_factor": {"field": "price"}}}
    for order in ({}, TIES_BY_SKU):
        request = {"query": by_price, "size": 30, **order}
        explained = dict(ranking(large.search(explain=True, **request)))
        assert dict(ranking(large.search(**request))) == pytest.approx(explained, rel=1e-5)


def test_top_hits_are_explained_under_a_rule_that_only_multiplies(large):
    best = {"best": {"top_hits": {"explain": True}}}
    for hit in large.search(query=times(0.3, TEXT), aggs=best)["aggregations"]["best"]["hits"]["hits"]:
        assert hit["_explanation"]["value"] == pytest.approx(hit["_score"], rel=1e-5)


def reused_hits(cluster):
    return sum(node["reused_hits"] for node in cluster.request("GET", "_plugins", "_dssm", "stats")["nodes"].values())


def test_a_query_that_comes_again_gets_what_it_would_with_no_cache_whatever_was_written(shop, learnt_model):
    shop.go_live(learnt_model)
    shop.cluster.request("PUT", shop.name, "_settings", body={"soft_deletes.retention.operations": 10_000})
    requests = [{"query": query, "size": 60, "ext": {"dssm": {"expand": True}}} for query in (match(), match("cup"))]
    changes = [
        lambda: shop.put("p9", CATALOGUE["p0"]),
        lambda: shop.put("new", CATALOGUE["p19"]),
        lambda: shop.request("DELETE", "_doc", "p29", refresh=True),
        lambda: shop.request("POST", "_forcemerge", max_num_segments=1) and shop.request("POST", "_refresh"),
    ]
    for change in changes:
        for request in requests:
            shop.search(**request)
        change()
        first = [ranking(shop.search(**request)) for request in requests]
        before = reused_hits(shop.cluster)
        assert [ranking(shop.search(**request)) for request in requests] == first
        assert reused_hits(shop.cluster) > before
        with cluster_settings(shop.cluster, {"dssm.cache.size": "0b"}):
            before = reused_hits(shop.cluster)
            assert [ranking(shop.search(**request)) for request in requests] == first
            assert reused_hits(shop.cluster) == before


def test_a_point_in_time_keeps_a_neighbour_that_was_deleted_before_anyone_sought_it(new_shop, learnt_model):
    shop = new_shop(documents={}, mappings={"properties": {"sku": {"type": "keyword"}, "size": {"type": "keyword"}}})
    shop.put("p0", CATALOGUE["p0"])
    shop.go_live(learnt_model, expand=True)
    index_documents(shop.cluster, shop.name, CATALOGUE.items())
    before = PointInTime(shop, match("cup"))
    shop.request("DELETE", "_doc", "p9", refresh=True)
    now = set(ids(shop.search(query=match("cup"), size=100)))
    assert {id for id, _ in before.next_page(100)} == now | {"p9"} != now


def test_a_search_that_reads_the_time_and_looks_like_a_users_filter_is_reranked(new_shop, model):
    dated = {id: source | {"added": "2020-01-01"} for id, source in CATALOGUE.items()}
    shop = new_shop(documents=dated).go_live(model)
    released = {"range": {"added": {"lte": "now", "gte": "now-100y"}}}
    shop.put("later", CATALOGUE["p0"] | {"added": "2999-01-01"})
    query = {"bool": {"should": [match("blue cup"), match("Blue cup")], "minimum_should_match": 1, "filter": released}}
    with shop.counting() as counts:
        assert ids(shop.search(query=query)) != ids(shop.bm25(query=query))
    assert counts == {"reranked": 1}


@pytest.mark.parametrize("order", [TIES_BY_SKU, {"collapse": {"field": "brand"}}], ids=["sorted", "collapsed"])
def test_a_rule_is_never_run_on_a_match_that_the_post_filter_rejects(shop, model, order):
    """With no `missing`, the function fails on a document that has no price."""
    shop.put("unpriced", {"title": "blue cup"})
    shop.go_live(model)
    request = {"query": {"function_score": {"query": match(), "field_value_factor": {"field": "price"}}}, "size": 5}
    filtered = {"bool": {"must": request["query"], "filter": CHEAP}}
    assert ids(shop.search(post_filter=CHEAP, **request, **order)) == ids(
        shop.search(**request | {"query": filtered}, **order)
    )


def test_a_rule_is_never_run_on_a_hit_that_an_optional_text_does_not_match(new_shop, model):
    shop = new_shop(documents={"mug": CATALOGUE["p9"], "unpriced": {"title": "rug", "brand": "brand0"}}).go_live(model)
    by_price = {"function_score": {"query": match(), "field_value_factor": {"field": "price"}}}
    with shop.counting() as counts:
        found = shop.search(query={"bool": {"should": by_price, "filter": {"term": {"brand": "brand0"}}}})
    assert (ids(found), counts) == (["mug", "unpriced"], {"reranked": 1})


def test_an_aggregation_has_the_scores_of_the_matches_that_the_post_filter_rejects(large):
    dear = {"dear": {"filter": {"bool": {"must_not": CHEAP}}, "aggs": {"best": {"top_hits": {"size": 20}}}}}
    for query in (TEXT, PHRASE):
        found = large.search(query=query, post_filter=CHEAP, aggs=dear)["aggregations"]["dear"]["best"]
        assert ids(found) == ids(large.bm25(query=query, aggs=dear)["aggregations"]["dear"]["best"])


def test_a_page_past_the_window_tests_no_least_score_on_a_deleted_document(new_shop, model):
    shop = new_shop(documents=dict(variants(3000)) | {"unpriced": {"title": "blue cup"}}).deploy(model)
    shop.request("DELETE", "_doc", "unpriced", refresh=True)
    shop.enable(window=10)
    query = {"function_score": {"query": TEXT, "field_value_factor": {"field": "price"}, "min_score": 0.01}}
    request = {"query": query, "sort": ["_score", "sku"], "track_total_hits": False}
    assert ids(shop.search(size=10, **{"from": 200}, **request)) == ids(shop.search(size=210, **request))[200:]


@pytest.mark.parametrize("sort", ["_score", "sku"])
def test_the_plain_highlighter_finds_the_words_in_top_hits_and_in_a_collapses_inner_hits(learnt, sort):
    hits = {"highlight": {"type": "plain", "fields": {"title": {}}}, "sort": [sort], "size": 1}
    found = learnt.search(
        query=match(),
        post_filter={"ids": {"values": ["p1"]}},
        sort=sort,
        aggs={"brands": {"filter": {"ids": {"values": ["p1"]}}, "aggs": {"best": {"top_hits": hits}}}},
        collapse={"field": "brand", "inner_hits": {"name": "best", **hits}},
        ext={"dssm": {"expand": True}},
    )
    holders = [found["hits"]["hits"][0]["inner_hits"]]
    if sort == "sku" or learnt.cluster.engine.name == "OpenSearch":  # docs/searches.md has the exception.
        holders.append(found["aggregations"]["brands"])
    for holder in holders:
        assert "<em>blue</em>" in holder["best"]["hits"]["hits"][0]["highlight"]["title"][0]


def test_long_contexts_count_against_the_caches_limit(learnt):
    def query_bytes():
        nodes = learnt.cluster.request("GET", "_plugins", "_dssm", "stats")["nodes"]
        return sum(node["cache"]["queries_in_bytes"] for node in nodes.values())

    with cluster_settings(learnt.cluster, {"dssm.cache.size": "0b"}):
        assert query_bytes() == 0
    learnt.search(ext={"dssm": {"context": "x" * 100_000}})
    assert query_bytes() > 4 * 200_000, "the encoded query, and the merits of each of three shards"
