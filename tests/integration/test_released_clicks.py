"""A deployment as the release dc9714c left it: a bundle with its own clicks, and two overrides.

formats/deployment-2-clicks.json has what that release stored in each mode, and the orders that it served.
"""

import json

import pytest

from dssm_encoder import Bundle
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.deployment import registry, store
from sites import Site, wishes
from support import FORMATS, Shop, eventually, ids, match

pytestmark = pytest.mark.modes("plugin", "script")
RELEASED = json.loads((FORMATS / "deployment-2-clicks.json").read_text())


@pytest.fixture
def site(cluster, mode, tmp_path):
    index = Shop(cluster, "former-1").create()
    cluster.request("PUT", index.name, "_alias", "former")
    registry.upload(cluster, Bundle.open(FORMATS / "bundle-3"))
    ensure_hidden_index(cluster, store.INDEX)
    for path, body in RELEASED["script" if index.scripted else "plugin"]:
        cluster.request("PUT", *path.split("/"), body=body)
    cluster.request("POST", store.INDEX, "_refresh")

    site = Site(Shop(cluster, "former"), tmp_path)
    eventually(lambda: ids(site.shop.search()) != ids(site.shop.bm25()))
    yield site
    index.destroy()


def orders(site):
    return {text: ids(site.shop.search(query=match(text), size=200)) for text in RELEASED["orders"]}


def test_it_keeps_its_order_its_clicks_and_its_overrides_before_and_after_the_first_command(site):
    assert orders(site) == RELEASED["orders"]
    assert site.index.status(verify=True).problems == []
    site.index.repair()
    assert orders(site) == RELEASED["orders"]
    assert [(one.id, one.place) for one in site.index.overrides().overrides] == [("p5", "first"), ("p60", "last")]


def test_its_first_refresh_keeps_the_overrides_under_a_new_key_and_can_be_undone(site):
    wanted = wishes(4)
    site.configure(id_field="sku").log(1, wanted).refresh()
    assert site.first_products() == wanted | {"red hat": "sku005"}
    assert site.index.rollback().undone == "refresh"
    assert orders(site) == RELEASED["orders"]
