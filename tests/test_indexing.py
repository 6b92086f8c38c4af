"""What a write gets from a real node, once a model is deployed."""

import numpy as np
import pytest

from dssm_encoder import DssmError, Encoder
from dssm_reranker.workflows.life_cycle import remove_all
from dssm_reranker.workflows.status import status
from support import CATALOGUE, PROPERTIES, ids, match, ranking

pytestmark = pytest.mark.modes("plugin", "script")
ALL = len(CATALOGUE)


def assert_fresh(shop, id, model, source, **params):
    np.testing.assert_allclose(
        shop.vector(id, model, **params), Encoder(model.path).encode_documents([source])[0], atol=0.003
    )


def test_a_document_written_after_deploy_is_reranked(shop, model):
    shop.go_live(model).put("new", {"title": "blue mug", "description": "a useful mug"})
    assert ids(shop.search())[0] == "new"
    assert_fresh(shop, "new", model, {"title": "blue mug", "description": "a useful mug"})


def test_lists_objects_and_numbers_are_embedded_as_python_embeds_them(new_shop, make_model):
    model = make_model(fields=("title", "content.text", "size"))[0]
    properties = PROPERTIES | {
        "content": {"type": "nested", "properties": {"text": {"type": "text"}}},
        "size": {"type": "double"},
    }
    source = {"title": ["tin", "mug"], "content": [{"text": "blue"}, {"text": ["cup", 7]}], "size": 0.5}
    shop = new_shop(documents={"old": source, "bare": {"content": [{"other": 1}]}}, mappings={"properties": properties})
    shop.go_live(model).put("new", source)
    for id in ("old", "new"):
        assert_fresh(shop, id, model, {"title": "tin mug", "content": {"text": "blue cup 7"}, "size": "0.5"})
    assert shop.verify() == [(2, 0, 0)]
    query = {"nested": {"path": "content", "query": {"match": {"content.text": "blue"}}, "inner_hits": {}}}
    with shop.counting() as counts:
        inner = shop.search(query=query)["hits"]["hits"][0]["inner_hits"]["content"]["hits"]["hits"]
    assert ([hit["_source"] for hit in inner], counts) == ([{"text": "blue"}], {"reranked": 1})


def test_what_text_exists_is_embedded_and_no_text_means_no_vector(new_shop, model):
    shop = new_shop(documents={}).deploy(model)
    for number, source in enumerate([{"description": ""}, {"description": None}, {}]):
        shop.put(f"some{number}", {"title": "mug", **source})
        assert_fresh(shop, f"some{number}", model, {"title": "mug"})
        shop.put(f"none{number}", {"price": 1, **source})
        assert shop.get(f"none{number}") == {"price": 1, **source}
    shop.put("featureless", {"title": "!!!"})
    assert shop.backfill().written == 0
    assert shop.enable().model == model.manifest.id


def test_a_bulk_update_leaves_a_fresh_vector_or_one_that_verify_finds_and_backfill_mends(shop, model):
    before = shop.go_live(model).vector("p0", model)
    shop.bulk_update("p0", {"title": "blue hat"})
    shop.bulk_update("p1", {"price": 1})
    stale = int(np.array_equal(shop.vector("p0", model), before))
    assert not (stale and shop.scripted)
    assert shop.verify() == [(ALL, 0, stale)]
    assert shop.backfill().written == stale
    assert_fresh(shop, "p0", model, CATALOGUE["p0"] | {"title": "blue hat"})


def test_an_update_replaces_the_vector(shop, model):
    shop.go_live(model).put("p0", shop.get("p0") | {"title": "red lamp"})
    assert_fresh(shop, "p0", model, CATALOGUE["p0"] | {"title": "red lamp"})
    shop.request("POST", "_update", "p1", body={"doc": {"title": "red lamp"}})
    shop.request("POST", "_update", "p2", body={"script": "ctx._source.title = 'red lamp'"})
    shop.backfill()
    for id in ("p1", "p2"):
        assert_fresh(shop, id, model, CATALOGUE[id] | {"title": "red lamp"})
    shop.put("p0", shop.get("p0") | {"title": None, "description": None})
    assert "dssm" not in shop.get("p0")


@pytest.mark.parametrize("junk", ["text", 7, [1, 2], {"x": {"y": "not base64!"}}])
def test_a_write_never_fails_because_of_our_field(new_shop, model, junk):
    shop = new_shop(documents={}, mappings={"dynamic": "strict"}).deploy(model)
    shop.put("odd", {"description": "mug " * 100_000, "dssm": junk})
    assert shop.verify() == [(1, 0, 0)]


@pytest.mark.parametrize(
    "source", [{"enabled": False}, {"excludes": ["brand"]}, {"includes": ["title", "description"]}]
)
def test_an_index_without_its_whole_source_is_refused_before_any_write(new_shop, model, source):
    shop = new_shop(mappings={"_source": source})
    before = shop.request("GET")
    with pytest.raises(DssmError, match=r"_source.*would erase"):
        shop.deploy(model)
    assert shop.request("GET") == before


def test_an_index_with_a_field_of_our_name_or_without_the_models_is_refused(new_shop, model):
    taken = new_shop(documents={"1": {"dssm": "theirs"}})
    with pytest.raises(DssmError, match="field 'dssm' of its own"):
        taken.deploy(model)
    assert taken.search(query={"match_all": {}})["hits"]["hits"][0]["_source"] == {"dssm": "theirs"}
    with pytest.raises(DssmError, match="no field 'description'"):
        new_shop(documents={}, mappings={"properties": {"title": {"type": "text"}}}).deploy(model)


@pytest.fixture
def counting_pipelines(cluster):
    """Each adds 1 to a field of its name. The final one also changes the title."""
    for name, extra in (("default", ""), ("final", "ctx.title += ' mug'")):
        script = f"ctx['{name}'] = (ctx['{name}'] ?: 0) + 1; {extra}"
        cluster.request(
            "PUT", "_ingest", "pipeline", f"their-{name}", body={"processors": [{"script": {"source": script}}]}
        )


def test_the_teams_default_pipeline_keeps_working_and_runs_no_more_often(new_shop, model, counting_pipelines):
    shop = new_shop(settings={"default_pipeline": "their-default"})
    before = shop.request("GET", "_settings")
    shop.go_live(model).put("new", {"title": "hat"})
    assert (shop.get("p0")["default"], shop.get("new")["default"]) == (1, 1)
    shop.put("named", {"title": "hat"}, pipeline="_none")
    assert shop.verify() == [(ALL + 2, 0, 0)]
    remove_all(shop.cluster, shop.name)
    assert shop.request("GET", "_settings") == before


@pytest.mark.modes("plugin")
def test_the_teams_final_pipeline_runs_first_and_stops_a_backfill(new_shop, model, counting_pipelines):
    shop = new_shop(settings={"final_pipeline": "their-final"})
    before = shop.request("GET", "_settings")
    shop.deploy(model).put("new", {"title": "hat"})
    assert shop.get("new")["final"] == 1
    assert_fresh(shop, "new", model, {"title": "hat mug"})
    with pytest.raises(DssmError, match=r"Nothing was written.*their-final.*--rerun-final-pipeline.*reindex"):
        shop.backfill()
    assert shop.verify() == [(1, ALL, 0)]
    assert shop.backfill(rerun_final_pipeline=True).written == ALL
    assert (shop.get("p0")["final"], shop.backfill().written) == (2, 0)
    remove_all(shop.cluster, shop.name)
    assert shop.request("GET", "_settings") == before


@pytest.mark.modes("script")
def test_without_the_plugin_a_backfill_runs_no_final_pipeline_and_mends_what_one_changed(
    new_shop, model, counting_pipelines
):
    shop = new_shop(settings={"final_pipeline": "their-final"})
    before = shop.request("GET", "_settings")
    shop.deploy(model).put("new", {"title": "hat"})
    assert (shop.verify(), shop.backfill().written) == ([(1, ALL, 1)], ALL + 1)
    assert (shop.get("p0")["final"], shop.get("new")["final"]) == (1, 1)
    assert_fresh(shop, "new", model, {"title": "hat mug"})
    remove_all(shop.cluster, shop.name)
    assert shop.request("GET", "_settings") == before


@pytest.mark.modes("plugin")
def test_the_documented_reindex_keeps_versions_and_runs_no_pipeline_again(new_shop, model, counting_pipelines):
    old = new_shop(documents={}, settings={"final_pipeline": "their-final"})
    old.put("a", {"title": "hat"}, version=41, version_type="external")
    cluster, name = old.deploy(model).cluster, f"dssm-{old.name}"
    new = new_shop(
        documents={}, settings={"final_pipeline": name}, mappings=old.request("GET", "_mapping")[old.name]["mappings"]
    )
    dest = {"index": new.name, "pipeline": "_none", "version_type": "external"}
    cluster.request("POST", "_reindex", body={"source": {"index": old.name}, "dest": dest})
    new.request("PUT", "_settings", body={"final_pipeline": f"{name}+their-final", "search.default_pipeline": "dssm"})
    assert (new.request("GET", "_doc", "a")["_version"], new.get("a")["final"], new.verify()) == (41, 1, [(1, 0, 0)])


def test_the_teams_search_pipeline_keeps_working_and_is_restored(new_shop, cluster, model, opensearch):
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
    assert ranking(after)[0][1] > ranking(before)[0][1]
    assert "code" in after["hits"]["hits"][0]["_source"]
    assert shop.verify() == [(ALL, 0, 0)]  # Their filter hid no document from the backfill.

    if not shop.scripted:
        cluster.request("PUT", "_search", "pipeline", "theirs", body=theirs)
        assert "not reranked" in status(cluster, shop.name).problems[0]
        shop.enable()
        assert ranking(shop.search(size=100)) == ranking(after)
        with pytest.raises(DssmError, match="runs neither"):
            type(shop)(cluster, f"{shop.name},{new_shop().name}").deploy(model)

    remove_all(cluster, shop.name)
    assert (cluster.find("_search", "pipeline", "theirs"), shop.request("GET", "_settings")) == (
        {"theirs": theirs},
        settings,
    )


def test_vectors_of_two_models_are_never_compared(shop, model, other_model):
    first = ranking(shop.go_live(model).search())
    assert ranking(shop.deploy(other_model).search()) == first
    second = shop.search(explain=True, ext={"dssm": {"model": other_model.manifest.id}})
    assert ids(second) == ids(shop.bm25())
    neutral = np.exp(other_model.manifest.weight * (1 + other_model.manifest.neutral))
    assert [score for _, score in ranking(second)] == pytest.approx([s * neutral for _, s in ranking(shop.bm25())])
    assert shop.scripted or all("no usable vector" in str(hit["_explanation"]) for hit in second["hits"]["hits"])
    shop.backfill()
    assert ranking(shop.search(query=match(), size=1))[0][0] == first[0][0]
    assert_fresh(shop, "p0", model, CATALOGUE["p0"])
    assert_fresh(shop, "p0", other_model, CATALOGUE["p0"])
