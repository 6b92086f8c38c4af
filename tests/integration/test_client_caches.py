"""Without the plugin, a hit is ranked by its present text, whatever a client has cached and however it is keyed."""

import pytest
from opensearchpy import OpenSearch

from dssm_reranker import wrap
from dssm_reranker.backends.client import caches
from dssm_reranker.deployment.target import Target
from proxy import proxy
from support import CATALOGUE, PROPERTIES, Shop, eventually, expected_factors, ids, match, ranking

pytestmark = pytest.mark.modes("script")
BLUE = {id: source for id, source in CATALOGUE.items() if "blue" in source["title"]}
WITHOUT_A_KEY = {"properties": PROPERTIES | {"title": {"type": "text"}, "sku": {"type": "text"}}}
LAYOUTS = {
    "one shard": ({}, None),
    "a unique keyword": ({"shards": 3}, "sku"),
    "only _id": ({"shards": 3, "mappings": WITHOUT_A_KEY}, None),
}


def enabled(shop, model):
    shop.deploy(model).enable()
    return shop


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_document_is_ranked_by_its_present_text(new_shop, cluster, model, layout):
    options, key_field = LAYOUTS[layout]
    shop = enabled(new_shop(**options), model)
    assert Target.find(cluster, shop.name).require().deployment.key_field == key_field
    assert shop.factors() == expected_factors(model, BLUE)

    edited = BLUE | {"p0": BLUE["p0"] | {"title": "blue mug"}, "renamed": BLUE["p9"]}
    del edited["p9"]
    shop.request("DELETE", "_doc", "p9", refresh=True)
    for id in ("p0", "renamed"):
        shop.put(id, edited[id])
    assert shop.factors() == expected_factors(model, edited)


def test_documents_that_share_the_keyword_or_lack_it_are_still_told_apart(new_shop, model):
    shop, documents = enabled(new_shop(shards=3), model), dict(BLUE)
    for id, source in {"twin": BLUE["p9"] | {"sku": "sku000"}, "bare": {"title": "blue lamp"}}.items():
        shop.put(id, source)
        documents[id] = source
        with shop.counting() as counts:
            assert shop.factors() == expected_factors(model, documents)
        assert counts == {"reranked": 1, "switched_off": 1}


@pytest.mark.needs("Painless")
def test_an_update_by_query_that_the_client_never_sees_counts_within_seconds(shop, model):
    assert enabled(shop, model).factors() == expected_factors(model, BLUE)
    renaming = {"query": {"ids": {"values": ["p0"]}}, "script": "ctx._source.title = 'blue mug'"}
    shop.cluster.client.update_by_query(index=shop.name, body=renaming, refresh=True)
    edited = expected_factors(model, BLUE | {"p0": BLUE["p0"] | {"title": "blue mug"}})
    eventually(lambda: shop.factors() == edited, caches.RECENT_SECONDS + 3)


@pytest.mark.needs("ingest processors")
def test_a_document_is_ranked_by_the_text_that_a_pipeline_gave_it(new_shop, cluster, model):
    renaming = {"processors": [{"set": {"field": "title", "value": "blue mug"}}]}
    cluster.request("PUT", "_ingest", "pipeline", "renames", body=renaming)
    shop = enabled(new_shop(documents={}, settings={"final_pipeline": "renames"}), model)
    shop.put("a", {"title": "red lamp"})
    assert shop.factors() == expected_factors(model, {"a": {"title": "blue mug"}})


@pytest.mark.parametrize("change", ["the alias moves", "the index is rebuilt"])
def test_another_index_with_the_same_sequence_numbers_is_ranked_by_its_own_text(new_shop, node, model, change):
    old, alias = new_shop(), "shifting-" + change.split()[-1]
    old.request("PUT", "_alias", alias)
    enabled(Shop(old.cluster, alias), model)
    reversed_texts = dict(zip(CATALOGUE, reversed(CATALOGUE.values()), strict=True))
    with wrap(OpenSearch(node.url)) as client:

        def found():
            return ranking(client.search(index=alias, body={"query": match()}))

        before = found()
        old.cluster.delete(old.name)
        new = new_shop(documents=reversed_texts) if change == "the alias moves" else old.create(reversed_texts)
        new.request("PUT", "_alias", alias)
        expected = ranking(Shop(old.cluster, alias).search())
        assert reversed_texts[expected[0][0]] == CATALOGUE[before[0][0]]
        eventually(lambda: found() == expected, 15)


@pytest.mark.any_engine
def test_a_new_query_takes_two_searches_once_its_hits_are_known_and_a_repeated_one_takes_one(live, node, monkeypatch):
    monkeypatch.setattr(caches, "RECENT_SECONDS", 60)
    monkeypatch.setattr(caches, "TRUSTED_SECONDS", 60)
    seen = []
    with proxy(node, seen.append) as url, wrap(OpenSearch(url)) as client:

        def searches_for(words, **options):
            seen.clear()
            client.search(index=live.name, body={"query": match(words)}, **options)
            return sum(request.path.startswith("/live/_search") for request in seen)

        assert [searches_for(words) for words in ("blue cup", "blue", "blue")] == [3, 2, 1]
        assert searches_for("blue", headers={"authorization": "Bearer ann"}) == 3
        client.indices.refresh(index=live.name)
        assert searches_for("blue") == 2


@pytest.mark.any_engine
def test_the_caches_stay_bounded_and_no_answer_changes(live, node, monkeypatch):
    words = [f"{colour} {thing}" for colour in ("blue", "red", "green") for thing in ("cup", "oak", "pan", "rug")]
    expected = {text: ids(live.search(query=match(text))) for text in words}
    for name, size in {"_DOCUMENTS": 20, "_USERS": 2, "_RECENT_HITS": 200}.items():
        monkeypatch.setattr(caches, name, size)
    with wrap(OpenSearch(node.url)) as client:
        for user, text in enumerate(words * 2):
            found = client.search(index=live.name, body={"query": match(text)}, headers={"x-user": str(user % 7)})
            assert ids(found) == expected[text]
        held = [len(cache._young) + len(cache._old) for cache in vars(client.transport.catalog.caches).values()]
    assert all(0 < count <= most for count, most in zip(held, (40, 40, 4, 4), strict=True))
