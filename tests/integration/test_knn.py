"""An index with vectors of the team's own, under the real k-NN plugin."""

import random
from contextlib import nullcontext

import pytest

from support import CATALOGUE, PROPERTIES, ids, refused

pytestmark = [pytest.mark.modes("plugin", "script"), pytest.mark.needs("OpenSearch's k-NN plugin")]


@pytest.fixture
def shop(new_shop, has_knn):
    """From 3.0, such an index rebuilds each `_source` from its vector files."""
    rng = random.Random(0)
    documents = {id: source | {"look": [rng.randint(0, 99) / 4 for _ in range(4)]} for id, source in CATALOGUE.items()}
    look = {"type": "knn_vector", "dimension": 4, "method": {"name": "hnsw", "engine": "lucene"}}
    return new_shop(
        documents=documents, shards=2, settings={"knn": True}, mappings={"properties": PROPERTIES | {"look": look}}
    )


def test_the_teams_vector_searches_go_on_and_find_the_same(shop, model):
    def nearest():
        found = shop.search(query={"knn": {"look": {"vector": [1, 2, 3, 4], "k": 200}}}, size=30)
        return ids(found), [hit["_source"] for hit in found["hits"]["hits"]]

    before = nearest()
    shop.deploy(model).enable(force=True)
    assert shop.verify() == [(0, len(CATALOGUE), 0)]
    assert nearest() == before
    assert shop.backfill().written == len(CATALOGUE)
    assert shop.verify() == [(len(CATALOGUE), 0, 0)]
    assert nearest() == before
    assert len(set(shop.factors().values())) > 10


@pytest.mark.parametrize("number", ["1.10", "1.25"])
def test_a_number_that_the_index_has_spelt_anew_stops_a_backfill(shop, model, number, version):
    shop.put("odd", f'{{"title": "mug", "sku": {number}, "look": [1, 2, 3, 4]}}')
    respelt = number == "1.10" and not shop.scripted and version.startswith("3")
    with refused(r"Nothing was written.*'sku' anew") if respelt else nullcontext():
        shop.deploy(model).backfill()
    assert ids(shop.bm25(query={"term": {"sku": number}})) == ["odd"]
