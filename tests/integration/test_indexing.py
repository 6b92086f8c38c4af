"""What a write gets from a real node, once a model is deployed."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest

from dssm_encoder import Encoder
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from support import CATALOGUE, PROPERTIES, expected_factors, ids, ndjson, refused

ALL = len(CATALOGUE)


def assert_fresh(shop, id, model, source, **params):
    np.testing.assert_allclose(
        shop.vector(id, model, **params), Encoder(model.path).encode_documents([source])[0], atol=0.003
    )


def test_a_document_written_after_a_backfill_gets_a_stored_vector(shop, model):
    shop.go_live(model).put("new", {"title": "blue mug", "description": "a useful mug"})
    assert ids(shop.search())[0] == "new"
    assert_fresh(shop, "new", model, {"title": "blue mug", "description": "a useful mug"})


@pytest.mark.modes("plugin", "script")
def test_lists_objects_and_numbers_are_embedded_as_python_embeds_them(new_shop, make_model):
    model = make_model(fields=("title", "content.text", "size"))[0]
    properties = PROPERTIES | {
        "content": {"type": "nested", "properties": {"text": {"type": "text"}}},
        "size": {"type": "double"},
    }
    source = {"title": ["tin", "mug"], "content": [{"text": "blue"}, {"text": ["cup", 7]}], "size": 0.5}
    shop = new_shop(documents={"old": source, "bare": {"content": [{"other": 1}]}}, mappings={"properties": properties})
    shop.go_live(model).put("new", source)
    as_text = {"title": "tin mug", "content": {"text": "blue cup 7"}, "size": "0.5"}
    by_title = {"query": {"match": {"title": "tin"}}}
    assert shop.factors(**by_title) == expected_factors(model, {"old": as_text, "new": as_text}, "tin")
    if not shop.scripted:
        for id in ("old", "new"):
            assert_fresh(shop, id, model, as_text)
        assert shop.verify() == [(2, 0, 0)]
    query = {"nested": {"path": "content", "query": {"match": {"content.text": "blue"}}, "inner_hits": {}}}
    with shop.counting() as counts:
        inner = shop.search(query=query)["hits"]["hits"][0]["inner_hits"]["content"]["hits"]["hits"]
    assert ([hit["_source"] for hit in inner], counts) == ([{"text": "blue"}], {"reranked": 1})


def test_what_text_exists_is_embedded_and_no_text_means_no_vector(new_shop, model):
    shop = new_shop(documents={}).go_live(model)
    for number, source in enumerate([{"description": ""}, {"description": None}, {}]):
        shop.put(f"some{number}", {"title": "mug", **source})
        assert_fresh(shop, f"some{number}", model, {"title": "mug"})
        shop.put(f"none{number}", {"price": 1, **source})
        assert shop.get(f"none{number}") == {"price": 1, **source}
    shop.put("featureless", {"title": "!!!"})
    assert shop.backfill().written == 0
    assert shop.enable().model == model.manifest.id


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.modes("plugin", "script")
def test_a_document_changed_in_a_bulk_ranks_as_a_freshly_indexed_copy(new_shop, model, stored, can_backfill):
    shop = new_shop().deploy(model)
    if stored:
        shop.backfill()
    shop.enable()
    shop.search()
    lines = [
        *({"update": {"_id": "p0"}}, {"doc": {"title": "blue mug"}}),
        *({"update": {"_id": "p1"}}, {"doc": {"description": CATALOGUE["p1"]["description"]}, "doc_as_upsert": True}),
        *({"update": {"_id": "p2"}}, {"doc": {"price": 1}}),
    ]
    assert not shop.request("POST", "_bulk", body=ndjson(*lines))["errors"]
    for id in ("p0", "p1", "p2"):
        shop.put(f"copy of {id}", shop.get(id))
    factors = shop.factors()
    assert [factors[id] for id in ("p0", "p1", "p2")] == pytest.approx([factors[f"copy of p{n}"] for n in range(3)])
    assert {"p0": factors["p0"]} == expected_factors(model, {"p0": CATALOGUE["p0"] | {"title": "blue mug"}})
    kept_up = (ALL, 3, 1) if shop.scripted else (ALL + 3, 0, 0)
    assert shop.verify() == [kept_up if stored else (0, ALL + 3, 0)]


@pytest.mark.parametrize("flawed", ['{"title": "cut sho', '{"title": "mug", "title": "hat"}'])
def test_one_bad_document_in_a_bulk_costs_only_itself(new_shop, model, flawed):
    shop = new_shop(documents={}).go_live(model)
    documents = [flawed if number == 50 else '{"title": "mug"}' for number in range(100)]
    items = shop.request("POST", "_bulk", body="".join(f'{{"index": {{}}}}\n{one}\n' for one in documents))["items"]
    assert [number for number, item in enumerate(items) if "error" in item["index"]] == [50]
    assert shop.verify() == [(99, 0, 0)]


def test_a_document_that_is_read_can_be_put_in_a_strict_index(live, new_shop):
    strict = new_shop(documents={}, mappings={"dynamic": "strict"})
    assert strict.put("p0", live.get("p0"))["result"] == "created"
    assert strict.get("p0") == CATALOGUE["p0"]


def test_an_update_gets_no_warning_from_the_engine(shop, model):
    shop.go_live(model)
    with warnings.catch_warnings(action="error"):
        shop.request("POST", "_update", "p0", body={"doc": {"title": "mug"}})
    assert "pipeline" not in str(shop.request("GET", "_settings"))


@pytest.mark.needs("Painless")
def test_an_update_replaces_the_vector(shop, model):
    shop.go_live(model).put("p0", shop.get("p0") | {"title": "red lamp"})
    assert_fresh(shop, "p0", model, CATALOGUE["p0"] | {"title": "red lamp"})
    shop.request("POST", "_update", "p1", body={"doc": {"title": "red lamp"}})
    shop.request("POST", "_update", "p2", body={"script": "ctx._source.title = 'red lamp'"})
    for id in ("p1", "p2"):
        assert_fresh(shop, id, model, CATALOGUE[id] | {"title": "red lamp"})
    shop.put("p0", shop.get("p0") | {"title": None, "description": None})
    assert "dssm" not in shop.cluster.request("GET", shop.name, "_source", "p0")
    assert shop.vector("p0", model) is None


@pytest.mark.parametrize("source", [{"excludes": ["brand"]}, {"includes": ["title", "description"]}])
@pytest.mark.modes("plugin", "script")
def test_an_index_without_its_whole_source_is_never_rewritten(new_shop, model, source):
    shop = new_shop(mappings={"_source": source})
    before = shop.request("GET")
    with nullcontext() if shop.scripted else refused(r"_source.*would erase.*plugin works without"):
        shop.deploy(model).backfill()
    assert shop.request("GET") == before
    shop.enable()
    assert shop.factors(query={"match": {"sku": "sku009"}}, ext={"dssm": {"words": "blue cup"}}) == (
        expected_factors(model, {"p9": CATALOGUE["p9"]})
    )


@pytest.mark.parametrize("source", [{"enabled": False}, {"excludes": ["desc*"]}, {"includes": ["title"]}])
@pytest.mark.modes("plugin", "script")
def test_an_index_whose_source_lacks_the_models_text_is_refused(new_shop, model, source):
    with refused("_source"):
        new_shop(mappings={"_source": source}).deploy(model)


@pytest.mark.modes("plugin", "script")
def test_an_index_with_a_field_of_our_name_or_without_the_models_is_refused(new_shop, model):
    taken = new_shop(documents={"1": {"dssm": "theirs"}})
    with nullcontext() if taken.scripted else refused("field 'dssm' of its own"):
        taken.deploy(model).backfill()
    assert taken.search(query={"match_all": {}})["hits"]["hits"][0]["_source"] == {"dssm": "theirs"}
    with refused("no field 'description'"):
        new_shop(documents={}, mappings={"properties": {"title": {"type": "text"}}}).deploy(model)


@pytest.fixture
def counting_pipelines(cluster):
    """Each adds 1 to a field of its name. The final one also changes the title."""
    for name, extra in (("default", ""), ("final", "ctx.title += ' mug'")):
        script = f"ctx['{name}'] = (ctx['{name}'] ?: 0) + 1; {extra}"
        cluster.request(
            "PUT", "_ingest", "pipeline", f"their-{name}", body={"processors": [{"script": {"source": script}}]}
        )


@pytest.mark.needs("Painless")
def test_the_teams_default_pipeline_keeps_working_and_runs_no_more_often(new_shop, model, counting_pipelines):
    shop = new_shop(settings={"default_pipeline": "their-default"})
    before = shop.request("GET", "_settings")
    shop.go_live(model).put("new", {"title": "hat"})
    assert (shop.get("p0")["default"], shop.get("new")["default"]) == (1, 1)
    shop.put("named", {"title": "hat"}, pipeline="_none")
    assert shop.verify() == [(ALL + 2, 0, 0)]
    remove_all(shop.cluster, shop.name)
    assert shop.request("GET", "_settings") == before


@pytest.mark.needs("Painless")
def test_the_teams_final_pipeline_comes_before_the_vector_and_never_runs_again(new_shop, model, counting_pipelines):
    shop = new_shop(settings={"final_pipeline": "their-final"})
    before = shop.request("GET", "_settings")
    shop.go_live(model).put("new", {"title": "hat"})
    assert (shop.get("p0")["final"], shop.get("new")["final"], shop.verify()) == (1, 1, [(ALL + 1, 0, 0)])
    assert_fresh(shop, "new", model, {"title": "hat mug"})
    assert shop.request("GET", "_settings") == before


@pytest.mark.needs("Painless")
def test_replacing_the_final_pipeline_loses_nothing(shop, model, other_model, counting_pipelines):
    factors = shop.go_live(model).factors()
    shop.deploy(other_model).backfill()
    shop.request("PUT", "_settings", body={"final_pipeline": "their-default"})
    assert status(shop.cluster, shop.name).problems == []
    assert shop.backfill().written == 0
    assert shop.deploy(model).verify() == [(ALL, 0, 0)] * 2
    assert shop.factors() == pytest.approx(factors)


@pytest.mark.needs("search pipelines")
@pytest.mark.modes("plugin", "script")
def test_the_teams_search_pipeline_keeps_working_and_is_never_changed(new_shop, cluster, model, can_backfill):
    theirs = {
        "description": "ours",
        "version": 3,
        "request_processors": [{"filter_query": {"query": {"range": {"price": {"gte": 500}}}}}],
        "response_processors": [{"rename_field": {"field": "sku", "target_field": "code"}}],
    }
    cluster.request("PUT", "_search", "pipeline", "theirs", body=theirs)
    shop = new_shop(settings={"search.default_pipeline": "theirs"})
    settings, before = shop.request("GET", "_settings"), shop.search(size=100)
    after = shop.go_live(model).search(size=100)
    assert sorted(ids(after)) == sorted(ids(before)) != sorted(ids(shop.bm25(size=100)))
    assert ids(after) != ids(before)
    assert ids(after) == [id for id in ids(shop.search(size=100, search_pipeline={})) if CATALOGUE[id]["price"] >= 500]
    assert "code" in after["hits"]["hits"][0]["_source"]
    assert shop.verify() == [(ALL, 0, 0)]  # Their filter hid no document from the backfill.

    assert cluster.find("_search", "pipeline", "theirs") == {"theirs": theirs}
    remove_all(cluster, shop.name)
    assert (cluster.find("_search", "pipeline", "theirs"), shop.request("GET", "_settings")) == (
        {"theirs": theirs},
        settings,
    )


@pytest.mark.modes("plugin", "script")
def test_vectors_of_two_models_are_never_compared(shop, model, other_model):
    matches = {id: source for id, source in CATALOGUE.items() if "blue" in source["title"]}
    assert shop.go_live(model).factors() == expected_factors(model, matches)
    other = {"dssm": {"model": other_model.manifest.id}}
    assert shop.deploy(other_model).factors(ext=other) == expected_factors(other_model, matches)
    assert shop.factors() == expected_factors(model, matches)
