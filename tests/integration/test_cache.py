"""With the plugin, hits that have no stored vector are encoded on their shard."""

import math

import pytest

from support import CATALOGUE, cluster_settings, eventually, expected_factors, ids, match, unpack

EVERYTHING = {"query": match("useful"), "ext": {"dssm": {"words": "blue cup", "window": 1000}}}


@pytest.fixture
def encoded(shop, model):
    shop.deploy(model).enable()
    return shop


def test_enable_leaves_a_small_index_warm_and_the_stats_show_it(shop, model):
    before = shop.activity().cache
    shop.deploy(model).enable()
    assert shop.factors(**EVERYTHING) == expected_factors(model, CATALOGUE)
    after = shop.activity().cache
    assert (after.hits - before.hits, after.misses - before.misses) == (len(CATALOGUE), 0)
    assert after.vectors - before.vectors == len(CATALOGUE)
    assert 141 < (after.bytes - before.bytes) / len(CATALOGUE) <= 200


def test_a_new_segment_is_warmed_in_the_background_and_a_merged_one_leaves_the_cache(encoded, model):
    start = encoded.activity().cache.vectors
    for number in range(3):
        encoded.request("PUT", "_doc", f"new{number}", body={"title": "blue mug" if number == 0 else "red hat"})
    encoded.request("POST", "_refresh")
    assert {"new0": encoded.factors()["new0"]} == expected_factors(model, {"new0": {"title": "blue mug"}})
    eventually(lambda: encoded.activity().cache.vectors == start + 3)
    encoded.request("POST", "_forcemerge", max_num_segments=1)
    encoded.request("POST", "_refresh")
    eventually(lambda: encoded.activity().cache.vectors == start - len(CATALOGUE))


@pytest.mark.parametrize("every_match", [False, True])
@pytest.mark.parametrize("limit", [0, 8000])
def test_a_cache_that_is_too_small_stays_within_its_limit_and_changes_no_score(encoded, limit, every_match):
    encoded.enable(every_match=every_match)
    warm = encoded.factors(**EVERYTHING)
    with cluster_settings(encoded.cluster, {"dssm.cache.size": f"{limit}b", "dssm.encoding_budget": "1m"}):
        before = encoded.activity().cache
        for _ in range(3):
            assert encoded.factors(**EVERYTHING) == warm
        after = encoded.activity().cache
    assert after.bytes <= limit == after.limit_bytes
    assert (after.evictions > before.evictions) == (limit > 0)


def test_past_its_budget_a_search_of_every_match_gives_the_neutral_cosine_to_the_rest(encoded, model):
    warm, neutral = encoded.factors(), math.exp(model.manifest.weight * (1 + model.manifest.neutral))
    with cluster_settings(encoded.cluster, {"dssm.cache.size": "0b", "dssm.encoding_budget": "1nanos"}):
        before = encoded.activity().over_budget
        factors = encoded.factors(ext={"dssm": {"every_match": True}})
        assert encoded.activity().over_budget - before == len(warm) - 1
    assert factors == pytest.approx(dict.fromkeys(warm, neutral) | {"p0": warm["p0"]}, rel=1e-5)


def test_pages_join_up_with_no_budget_while_the_cache_fills(encoded):
    for order in ({}, {"sort": ["_score", "sku"]}):
        warm = ids(encoded.search(size=60, **order))
        with cluster_settings(encoded.cluster, {"dssm.cache.size": "0b", "dssm.encoding_budget": "0ms"}):
            before = encoded.activity()
            pages = [ids(encoded.search(size=10, **order, **{"from": start})) for start in (0, 10, 20)]
            after = encoded.activity()
        pages += [ids(encoded.search(size=10, **order, **{"from": start})) for start in (30, 40, 50)]
        assert [id for page in pages for id in page] == warm != ids(encoded.bm25(size=60, **order))
        assert (after.cache.hits, after.over_budget) == (before.cache.hits, before.over_budget)


def test_a_superseded_models_vectors_make_way_for_a_new_ones(encoded, other_model, make_model):
    encoded.deploy(other_model).enable()
    nearly_full = {"dssm.cache.size": f"{encoded.activity().cache.bytes + 4000}b"}
    with cluster_settings(encoded.cluster, nearly_full):
        encoded.deploy(make_model(seed=7)[0]).enable()
        eventually(lambda: not encoded.activity().cache.warming)
        before = encoded.activity().cache.misses
        encoded.search(**EVERYTHING)
        assert encoded.activity().cache.misses == before


def test_stored_vectors_need_no_cache(live):
    before = live.activity().cache
    with cluster_settings(live.cluster, {"dssm.encoding_budget": "0ms"}):
        assert len(set(live.factors().values())) > 10
    after = live.activity().cache
    assert (after.hits, after.misses) == (before.hits, before.misses)


def test_a_model_is_never_compared_with_anothers_vectors(shop, model, other_model):
    shop.go_live(model).deploy(other_model).enable()
    assert shop.factors(**EVERYTHING) == expected_factors(other_model, CATALOGUE)


def test_nested_and_textless_documents_are_hits_like_any_other(new_shop, make_model):
    model = make_model(fields=("title", "content.text", "size"))[0]
    properties = {"title": {"type": "text"}, "content": {"type": "nested"}, "size": {"type": "double"}}
    documents = {"full": {"title": "mug", "content": [{"text": "blue"}, {"text": "tin"}], "size": 0.5}, "bare": {}}
    shop = new_shop(documents=documents, mappings={"properties": properties})
    shop.deploy(model).enable()
    factors = shop.factors(query={"match_all": {}}, ext={"dssm": {"words": "blue cup"}})
    assert factors.pop("bare") == pytest.approx(
        math.exp(model.manifest.weight * (1 + model.manifest.neutral)), rel=1e-5
    )
    assert factors == expected_factors(model, {"full": documents["full"]})


def test_dssm_embed_still_stores_a_vector_for_a_pipeline_of_the_teams_own(live, model):
    pipeline = {"processors": [{"dssm_embed": {"models": [model.manifest.id]}}]}
    body = {"pipeline": pipeline, "docs": [{"_source": CATALOGUE["p0"]}]}
    [simulated] = live.cluster.request("POST", "_ingest", "pipeline", "_simulate", body=body)["docs"]
    [stored] = simulated["doc"]["_source"]["dssm"].values()
    assert unpack(stored).tolist() == live.vector("p0", model).tolist()
