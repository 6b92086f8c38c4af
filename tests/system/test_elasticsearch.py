"""Client mode on Elasticsearch with no plugin: what differs from OpenSearch, and the official clients."""

import asyncio

import pytest

import elasticsearch
from dssm_reranker import counts, wrap, wrap_async
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.evaluate import evaluate
from dssm_reranker.operations.life_cycle import rollback
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.on_index import train
from elasticsearch import AsyncElasticsearch, BadRequestError, Elasticsearch, NotFoundError, helpers
from proxy import proxy
from support import (
    CATALOGUE,
    FIELDS,
    PROPERTIES,
    QUERY,
    expected_factors,
    ids,
    match,
)

pytestmark = pytest.mark.modes("elasticsearch-script")
ALL = len(CATALOGUE)
BLUE = {id: source for id, source in CATALOGUE.items() if "blue" in source["title"]}


def test_the_commands_and_the_library_work(shop, cluster, model, tmp_path):
    judgments, template = tmp_path / "judgments.csv", QueryTemplate(QUERY)
    judgments.write_text("query,doc_id,grade\n" + "".join(f"{s['title']},{id},1\n" for id, s in CATALOGUE.items()))
    before = shop.request("GET", "_settings")
    assert cluster.engine.name == "Elasticsearch"
    assert train(cluster, shop.name, template, judgments, FIELDS, tmp_path / "model").train_queries
    assert (shop.deploy(model).backfill().written, shop.backfill().written) == (ALL, 0)
    assert evaluate(cluster, shop.name, template, judgments).mode == "script"
    shop.enable(pin={"term": {"sku": "none"}})
    assert (shop.factors(), status(cluster, shop.name).problems) == (expected_factors(model, BLUE), [])
    started = experimenting.start(cluster, shop.name)
    assert shop.search({"search_pipeline": started.pipelines["bm25"]})["ext"]["dssm"]["arm"] == "bm25"
    rollback(cluster, shop.name)
    remove_all(cluster, shop.name)
    assert shop.request("GET", "_settings") == before


def test_a_search_that_finds_nothing_is_rescued(new_shop, model):
    shop = new_shop(shards=2).deploy(model, knn=True)
    assert (shop.backfill().written, shop.backfill().written) == (ALL, 0)
    shop.bulk_update("p0", {"price": 1})
    shop.enable(rescue=True)
    found = shop.search(query={"bool": {"must": match("shellf"), "filter": {"term": {"brand": "brand1"}}}}, size=50)
    assert found["ext"] == {"dssm": {"rescued": True}}
    of_the_brand = {id: source for id, source in CATALOGUE.items() if source["brand"] == "brand1"}
    assert all(hit["_source"] == of_the_brand[hit["_id"]] for hit in found["hits"]["hits"])
    assert {id for id, source in of_the_brand.items() if "shelf" in source["title"]} <= set(ids(found))
    assert shop.verify() == [(ALL, 0, 0)]


def test_an_index_that_derives_its_source_is_reranked(new_shop, model):
    stored = {name: {"type": "text", "store": True} for name in FIELDS}
    shop = new_shop(settings={"mapping.source.mode": "synthetic"}, mappings={"properties": PROPERTIES | stored})
    assert shop.go_live(model).factors() == expected_factors(model, BLUE)


@pytest.fixture
def takes_the_client(cluster):
    [node] = cluster.request("GET", "_nodes", "process")["nodes"].values()
    if int(node["version"].split(".")[0]) < elasticsearch.__version__[0]:
        pytest.skip("Elasticsearch refuses a client of a later major version")


@pytest.mark.usefixtures("takes_the_client")
def test_the_official_client_can_be_wrapped(shop, cluster, model):
    expected = shop.go_live(model).search(size=3)["hits"]
    with wrap(Elasticsearch(cluster.address)) as client:
        assert client.search(index=shop.name, query=match(), size=3)["hits"] == expected
        searches = [{"index": shop.name}, {"query": match(), "size": 3}]
        assert client.options(request_timeout=9).msearch(searches=searches)["responses"][0]["hits"] == expected
        with pytest.raises(BadRequestError, match=r"ext\.dssm"):
            client.search(index=shop.name, query=match(), ext={"dssm": {"weight": 99}})
        with pytest.raises(NotFoundError):
            client.search(index="nowhere", query=match())
        assert (counts(client)["reranked"], client.indices.exists(index=shop.name).body) == (2, True)
        helpers.bulk(client, [{"_index": shop.name, "_id": "new", "title": "blue mug"}], refresh=True)
        assert ids(client.search(index=shop.name, query=match(), size=3))[0] == "new"
        by_url = client.search(index=shop.name, q="blue cup", filter_path="hits.hits._id")
        assert ids(by_url) == ids(shop.request("GET", "_search", q="blue cup"))


@pytest.mark.usefixtures("takes_the_client")
def test_the_official_client_keeps_users_apart_and_sends_the_teams_search_when_a_lookup_is_dropped(live, node):
    users = []

    def drop_bobs(request):
        if b"seq_no_primary_term" in request.body:
            users.append(request.headers["Authorization"])
            return (None, None) if users[-1] == "Bearer bob" else None
        return None

    with proxy(node, drop_bobs) as url, wrap(Elasticsearch(url, max_retries=0)) as client:
        ann, bob = (client.options(bearer_auth=user).search(index=live.name, query=match()) for user in ("ann", "bob"))
    assert (ann["hits"], bob["hits"]) == (live.search()["hits"], live.bm25()["hits"])
    assert users == ["Bearer ann", "Bearer ann", "Bearer bob"]


@pytest.mark.usefixtures("takes_the_client")
def test_the_official_async_client_can_be_wrapped(shop, cluster, model):
    async def use():
        async with await wrap_async(AsyncElasticsearch(cluster.address)) as client:
            return (await client.search(index=shop.name, query=match()))["hits"]

    expected = shop.go_live(model).search()["hits"]
    assert asyncio.run(use()) == expected != shop.bm25()["hits"]
