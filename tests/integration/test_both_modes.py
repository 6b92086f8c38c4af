"""On one shard, a client puts a search's hits in the plugin's order. Each has a node of its own."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dssm_reranker import Connection
from dssm_reranker.operations import experimenting
from generated_rules import BRANDS, queries, ruled_shop, times
from support import assert_same_order, ids, match, ranking

pytestmark = pytest.mark.modes("script")
BY_SCORE_AND_SKU = {"sort": ["_score", {"sku": "desc"}], "track_scores": True}
SHAPES = {
    "plain": {},
    "a later page": {"from": 20, "size": 15},
    "sorted": BY_SCORE_AND_SKU,
    "collapsed": {"collapse": {"field": "brand"}},
    "post-filtered": {"post_filter": BRANDS},
    "rescored": {"rescore": {"window_size": 200, "query": {"rescore_query": {"constant_score": {"filter": BRANDS}}}}},
}


@pytest.fixture
def plugin_cluster(node_for, mode):
    return node_for("plugin" if mode == "script" else "elasticsearch")[1]


@pytest.fixture
def twins(cluster, plugin_cluster, learnt_model):
    """The client's shop, and the plugin's. Tests that share them don't change them."""
    return _shared_twins(cluster, plugin_cluster, learnt_model.path, "twin")


@pytest.fixture
def own_twins(cluster, plugin_cluster, learnt_model):
    shops = _twins(cluster, plugin_cluster, learnt_model.path, "own-twin")
    yield shops
    for shop in shops:
        shop.destroy()


def _twins(cluster, plugin_cluster, path, name):
    by_client, by_plugin = (ruled_shop(one, path, name) for one in (cluster, plugin_cluster))
    by_client.backfill()
    return by_client, by_plugin


_shared_twins = functools.cache(_twins)


def assert_alike(twins, **body):
    """Returns the client's answer."""
    by_client, by_plugin = twins
    found, expected = by_client.search(**body), by_plugin.search(**body)
    every_hit = {key: value for key, value in body.items() if key not in ("from", "collapse")} | {"size": 200}
    assert_same_order(found, expected, by_plugin.search(**every_hit))
    assert found["hits"]["total"] == expected["hits"]["total"]
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_search_has_the_plugins_order_and_scores(twins, shape):
    for words in ("blue cup", "red very useful mug", "oak"):
        for query in (match(words), times(1.5, match(words))):
            body = {"query": query, "ext": {"dssm": {"window": 400}}, **SHAPES[shape]}
            scores = [score for _, score in ranking(assert_alike(twins, **body))]
            assert scores == pytest.approx([score for _, score in ranking(twins[1].search(**body))], rel=1e-3)
    assert ids(twins[0].search(**SHAPES[shape])) != ids(twins[0].bm25(**SHAPES[shape]))


def test_generated_rules_give_the_plugins_order_inside_the_window_and_below_it(twins):
    @settings(max_examples=40)
    @given(queries(), st.sampled_from([{}, BY_SCORE_AND_SKU]), st.sampled_from([25, 200]), st.sampled_from([10, 180]))
    def check(query, order, window, size):
        assert_alike(twins, query=query, size=size, ext={"dssm": {"window": window}}, **order)

    check()


@pytest.mark.parametrize("option", ["expand", "rescue"])
@pytest.mark.parametrize("shape", ["plain", "sorted", "collapsed"])
def test_the_same_documents_are_added_in_the_same_places(twins, has_knn, option, shape):
    for words in ("cup", "mw3", "blue cup"):
        for query in (match(words), times(1.5, match(words))):
            body = {"query": query, "size": 100, "ext": {"dssm": {option: True}}, **SHAPES[shape]}
            assert ids(assert_alike(twins, **body))


def test_pins_burials_and_overrides_have_the_same_effect(own_twins):
    def check():
        for shape in ("plain", "sorted", "collapsed"):
            for query in (match(), times(1.5, match())):
                assert_alike(own_twins, query=query, size=70, **SHAPES[shape])
        return ids(own_twins[0].search(size=70))

    for shop in own_twins:
        shop.enable(pin={"term": {"sku": "sku031"}}, bury={"ids": {"values": ["p0"]}})
    pinned = check()
    assert (pinned[0], pinned[-1]) == ("p31", "p0")
    for shop in own_twins:
        index = Connection(shop.cluster).index(shop.name)
        index.add_override("blue cup", "p179")
        index.add_override("blue cup", "p9", last=True)
    overridden = check()
    assert (overridden[0], overridden[-1]) == ("p179", "p9")


@pytest.mark.parametrize("interleave", [False, True])
def test_each_client_of_an_experiment_gets_the_same_page(own_twins, interleave):
    for shop in own_twins:
        experimenting.start(shop.cluster, shop.name, name="trial", interleave=interleave)
    pages = set()
    for client in range(12):
        found, expected = (shop.search(ext={"dssm": {"client_id": client}}) for shop in own_twins)
        teams = [[hit["fields"]["dssm_arm"] for hit in one["hits"]["hits"]] for one in (found, expected)]
        assert (ids(found), teams[0], found["ext"]) == (ids(expected), teams[1], expected["ext"])
        pages.add(tuple(ids(found)))
    assert len(pages) > 1
