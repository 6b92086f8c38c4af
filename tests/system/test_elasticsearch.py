"""Script mode on Elasticsearch, as its makers publish it on Maven Central. That build lacks Painless.

A proxy stores the script, and puts a constant in its place. All else reaches the engine.
"""

import asyncio
import contextlib
import json

import pytest

from dssm_plugin import LocalNode
from dssm_reranker import counts, wrap, wrap_async
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.evaluate import evaluate
from dssm_reranker.operations.life_cycle import rollback
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.on_index import train
from elasticsearch import AsyncElasticsearch, BadRequestError, Elasticsearch, NotFoundError, helpers
from nodes import QUICK_START, elasticsearch_home
from proxy import proxy
from support import (
    CATALOGUE,
    FIELDS,
    PROPERTIES,
    QUERY,
    Scripted,
    Shop,
    ids,
    match,
    ndjson,
    ranking,
    refused,
)

ALL, FACTOR = len(CATALOGUE), 2


@pytest.fixture(scope="module")
def elasticsearch():
    with LocalNode(
        elasticsearch_home=elasticsearch_home(), plugin=False, heap="512m", java_options=QUICK_START
    ) as node:
        yield node


@pytest.fixture(scope="module")
def cluster(elasticsearch):
    stored = {}

    def constant(part):
        return (
            {k: v for k, v in part.items() if k != "script_score"} | {"weight": FACTOR}
            if "script_score" in part
            else part
        )

    def stand_in_for_painless(request):
        if request.path.startswith("/_scripts"):
            stored.update(json.loads(request.body or "{}"))
            return 200, json.dumps(stored).encode()
        if b"script_score" in request.body:
            request.body = ndjson(
                *(json.loads(line, object_hook=constant) for line in request.body.splitlines())
            ).encode()
            request.headers.replace_header("Content-Length", len(request.body))
        return None

    with proxy(elasticsearch, stand_in_for_painless) as url, contextlib.closing(Scripted(url)) as cluster:
        yield cluster


def test_the_commands_and_the_library_work(shop, cluster, model, tmp_path):
    judgments, template = tmp_path / "judgments.csv", QueryTemplate(QUERY)
    judgments.write_text("query,doc_id,grade\n" + "".join(f"{s['title']},{id},1\n" for id, s in CATALOGUE.items()))
    before = shop.request("GET", "_settings")
    assert cluster.engine.name == "Elasticsearch"
    assert train(cluster, shop.name, template, judgments, FIELDS, tmp_path / "model").train_queries
    assert (shop.deploy(model).backfill().written, shop.backfill().written) == (ALL, 0)
    assert evaluate(cluster, shop.name, template, judgments).mode == "script"
    shop.enable(pin={"term": {"sku": "none"}})
    with shop.counting() as counts:
        for every_match in (False, True):
            found = shop.search(ext={"dssm": {"every_match": every_match}})
            assert ranking(found) == [(id, pytest.approx(FACTOR * score)) for id, score in ranking(shop.bm25())]
            assert found["hits"]["hits"][0]["_source"] == CATALOGUE[ids(found)[0]]
    assert counts == {"reranked": 2}

    shop.put("new", {"title": "mug"})
    shop.bulk_update("p0", {"title": "hat"})
    assert (shop.verify(), status(cluster, shop.name).problems) == ([(ALL + 1, 0, 0)], [])
    started = experimenting.start(cluster, shop.name)
    assert shop.search({"search_pipeline": started.pipelines["bm25"]})["ext"]["dssm"]["arm"] == "bm25"
    rollback(cluster, shop.name)
    remove_all(cluster, shop.name)
    assert shop.request("GET", "_settings") == before


def test_a_dense_vector_field_rescues(new_shop, model):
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


def test_the_engine_reads_the_rescorer_and_a_missing_script_gives_bm25(shop, elasticsearch, model, caplog):
    shop.go_live(model)
    with contextlib.closing(Scripted(elasticsearch.url)) as direct:
        assert Shop(direct, shop.name).search()["hits"] == shop.bm25()["hits"]
    assert "unable to find script [dssm-factor-1]" in caplog.text


@pytest.mark.parametrize("settings", [{"mapping.source.mode": "synthetic"}, {"mode": "columnar"}])
def test_an_index_that_derives_its_source_is_refused(new_shop, model, settings):
    with refused("derives its _source"):
        new_shop(documents={}, settings=settings).deploy(model)


def test_a_backfill_keeps_versions_values_and_the_teams_dense_vectors(new_shop, model):
    look = {"type": "dense_vector", "dims": 2}
    plain, with_vectors = (
        new_shop(documents={}),
        new_shop(documents={}, mappings={"properties": PROPERTIES | {"look": look}}),
    )
    for shop, sku in ((plain, "1.10"), (with_vectors, "1.25")):
        shop.put("a", f'{{"title": "mug", "sku": {sku}, "look": [0.5, 0.25]}}', version=7, version_type="external")
        assert shop.deploy(model).backfill().written == 1
        assert shop.request("GET", "_doc", "a")["_version"] == 7
        assert ids(shop.bm25(query={"term": {"sku": sku}})) == ["a"]
    assert ids(with_vectors.bm25(query={"knn": {"field": "look", "query_vector": [1, 1]}})) == ["a"]
    with_vectors.put("b", '{"title": "mug", "sku": 1.10, "look": [0.5, 0.25]}')
    with refused("would change its indexed term"):
        with_vectors.backfill()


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
        client.update(index=shop.name, id="p0", doc={"title": "red lamp"})
        helpers.bulk(client, [{"_index": shop.name, "title": f"mug {number}"} for number in range(5)])
        assert (counts(client)["reranked"], client.indices.exists(index=shop.name).body) == (2, True)
    assert shop.verify() == [(ALL + 5, 0, 0)]


def test_the_official_async_client_can_be_wrapped(shop, cluster, model):
    async def use():
        async with await wrap_async(AsyncElasticsearch(cluster.address)) as client:
            found = await client.search(index=shop.name, query=match())
            await client.index(index=shop.name, id="new", document={"title": "mug"})
            return found["hits"]

    expected = shop.go_live(model).search()["hits"]
    assert (asyncio.run(use()), shop.verify()) == (expected, [(ALL + 1, 0, 0)])
