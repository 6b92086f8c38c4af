"""Overrides, on a real node."""

import pytest

from dssm_reranker import Connection
from support import CATALOGUE, ids, match, refused

pytestmark = pytest.mark.modes("plugin", "script")
UNMATCHED = "p179"
"""A green wool mug, which has neither word of "blue cup"."""
SHAPES = [
    {},
    {"sort": ["_score", {"price": "asc"}]},
    {"collapse": {"field": "sku"}},
    {"ext": {"dssm": {"every_match": True}}},
    {"ext": {"dssm": {"expand": True}}},
    {
        "query": {
            "boosting": {"positive": match(), "negative": {"range": {"price": {"lt": 900}}}, "negative_boost": 0.1}
        }
    },
]


@pytest.fixture
def index(new_shop, learnt_model):
    shop = new_shop(shards=2).go_live(learnt_model)
    index = Connection(shop.cluster).index(shop.name)
    index.shop = shop
    return index


def test_documents_come_first_or_last_in_any_shape_of_search_until_that_is_removed(index):
    shop = index.shop
    before = ids(shop.search(size=200))
    best, worst = before[0], before[-1]
    index.add_override("blue cup", worst)
    index.add_override(" Blue  CUP", UNMATCHED)
    index.add_override("blue cup", best, last=True)
    assert ids(shop.search(size=200)) == [UNMATCHED, worst, *before[1:-1], best]
    for shape in SHAPES:
        found = ids(shop.search(size=200, **shape))
        assert (found[:2], found[-1]) == ([UNMATCHED, worst], best), shape
    assert ids(shop.search(query=match("BLUE cup")))[0] == UNMATCHED
    assert UNMATCHED not in ids(shop.search(query=match("blue"), size=200))
    assert (index.why("blue cup", UNMATCHED).override, index.search("blue cup").reranked[0].id) == ("first", UNMATCHED)
    listed = [(one.id, one.place, one.title) for one in index.overrides().overrides]
    assert listed[0] == (UNMATCHED, "first", "green wool mug")

    index.remove_override("blue cup", UNMATCHED)
    assert ids(shop.search())[0] == worst
    index.remove_override("blue cup")
    assert ids(shop.search(size=200)) == before


def test_an_override_never_passes_a_filter_or_changes_a_count_or_a_sort(index):
    shop = index.shop
    other_brand = {"bool": {"must_not": {"term": {"brand": CATALOGUE[UNMATCHED]["brand"]}}}}
    index.add_override("blue cup", UNMATCHED)
    for body in (
        {"query": {"bool": {"must": match(), "filter": other_brand}}},
        {"query": {"bool": {"must": [match(), {"range": {"price": {"lt": 100}}}]}}},
        {"post_filter": other_brand},
        {"min_score": 0.01},
    ):
        assert set(ids(shop.search(size=200, **body))) == set(ids(shop.bm25(size=200, **body))), body
    assert shop.search(size=0)["hits"]["total"] == shop.bm25(size=0)["hits"]["total"]
    assert ids(shop.search(sort="price", size=3)) == ids(shop.bm25(sort="price", size=3))
    index.disable()
    assert ids(shop.search()) == ids(shop.bm25())


@pytest.mark.modes("plugin")
@pytest.mark.any_engine
def test_a_wrong_override_is_refused(index):
    with refused("has no document with the _id 'gone'"):
        index.add_override("blue cup", "gone")
    with refused("has a word in it"):
        index.add_override(" ?", "p1")
    with refused("no such override. To see them all, run: dssm override list"):
        index.remove_override("blue cup", "p1")
