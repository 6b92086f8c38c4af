"""A deployment of the stored script, as the release dc9714c left it, with its vectors in each document's `_source`.

formats/deployment-2-script.json has what that release stored, and the factors that it gave to BM25's scores.
"""

import json

import pytest

from dssm_encoder import Bundle
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.deployment import registry, store
from dssm_reranker.operations.status import status
from support import CATALOGUE, FORMAT_2, FORMATS, Shop, ids, match, ndjson, ranking

pytestmark = [
    pytest.mark.modes("script"),
    pytest.mark.parametrize("name", ["earlier", pytest.param("earlier-knn", marks=pytest.mark.needs("knn_vector"))]),
]


def released(name):
    return json.loads((FORMATS / "deployment-2-script.json").read_text())[name]


@pytest.fixture
def shop(cluster, name, has_knn, version):
    if name == "earlier-knn" and not version.startswith("3"):
        pytest.skip("that index has a setting of OpenSearch 3")
    registry.upload(cluster, Bundle.open(FORMAT_2))
    ensure_hidden_index(cluster, store.INDEX)
    for path, body in released(name)["puts"]:
        cluster.request("PUT", *path.split("/"), body=body)
    cluster.request("POST", f"{name},{store.INDEX}", "_refresh")
    yield Shop(cluster, name)
    Shop(cluster, f"{name}-1").destroy()


def test_it_keeps_its_order_with_no_command_run_and_its_old_field_stays_out_of_hits(shop, name):
    factors = released(name)["factors"]
    products = {id: score * factors[id] for id, score in ranking(shop.bm25(size=20))}
    found = shop.search(size=20)
    assert ids(found) == sorted(products, key=products.get, reverse=True) != ids(shop.bm25(size=20))
    assert shop.factors() == pytest.approx(factors, rel=1e-3)

    assert "dssm" in shop.cluster.request("GET", name, "_source", "p0")
    [together] = shop.request("POST", "_msearch", body=ndjson({}, {"query": match()}))["responses"]
    top = shop.search(size=0, aggs={"top": {"top_hits": {}}})["aggregations"]["top"]
    for answer in (found, together, top, shop.search(sort="price"), shop.search({"scroll": "1s"})):
        assert all(hit["_source"] == CATALOGUE[hit["_id"]] for hit in answer["hits"]["hits"])
    assert "dssm" in shop.search({"_source_includes": "title,dssm"})["hits"]["hits"][0]["_source"]


def test_status_names_the_old_field_and_a_backfill_leaves_it_alone(shop):
    before = shop.request("GET"), shop.bm25(size=20, seq_no_primary_term=True)["hits"]
    found = status(shop.cluster, shop.name)
    assert (found.problems, found.serving) == ([], Bundle.open(FORMAT_2).manifest.id)
    assert "nothing uses the field dssm" in found.notes[-1]
    assert (shop.backfill().written, shop.verify()) == (12, [(12, 0, 0)])
    assert (shop.request("GET"), shop.bm25(size=20, seq_no_primary_term=True)["hits"]) == before
