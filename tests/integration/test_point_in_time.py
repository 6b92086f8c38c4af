"""The pages of a point in time join up, however the clicks change between them."""

import time

import pytest

from sites import TEXTS, PointInTime, wishes
from support import match, ranking

TEXT = TEXTS[0]
GRACE_SECONDS = 10
"""For how long a node holds any version that has been replaced."""


@pytest.fixture
def site(new_site, click_model):
    site = new_site(shards=2, id_field="sku").serve(click_model)
    site.log(1, wishes(4)).refresh()
    return site


@pytest.mark.modes("plugin", "script")
def test_its_pages_join_up_across_refreshes(site):
    """Client mode leaves a point in time in BM25's order."""
    shop = site.shop
    search = shop.bm25 if shop.scripted else shop.search
    before = ranking(search(query=match(TEXT), **PointInTime.SORTED, size=40))
    point = PointInTime(shop, match(TEXT))
    walked = point.next_page(10)
    for week in (2, 3, 4):
        site.log(week, wishes(4) | wishes(6, [TEXT])).refresh()
        if week == 4 and not shop.scripted:
            time.sleep(GRACE_SECONDS + 1)
        walked += point.next_page(10)
    assert walked == before

    assert site.first_products([TEXT]) == wishes(6, [TEXT])
    now = ranking(search(query=match(TEXT), **PointInTime.SORTED, size=40))
    assert PointInTime(shop, match(TEXT)).next_page(40) == now


@pytest.mark.any_engine
def test_it_keeps_no_shared_clicks_once_they_are_each_tenants_own(site, small_tables):
    point = PointInTime(site.shop, match(TEXT))
    shared = point.first_page()
    site.configure(id_field="sku", context="store", context_field="stores", share_clicks=False)
    assert site.retrain(full=True, force=True).promoted
    assert shared != point.first_page() == ranking(site.shop.search(query=match(TEXT), **PointInTime.SORTED))
