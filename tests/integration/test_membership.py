"""Which indexes a deployment ranks, and that it leaves all others alone."""

import pytest

from dssm_reranker.deployment import store
from dssm_reranker.operations.life_cycle import disable
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from support import (
    CATALOGUE,
    PROPERTIES,
    Shop,
    cluster_settings,
    expected_factors,
    ids,
    match,
    ranking,
    refused,
    serving,
)

pytestmark = pytest.mark.modes("plugin", "script")
ALL = len(CATALOGUE)
MATCHES = {id: source for id, source in CATALOGUE.items() if "blue" in source["title"]}


def move_alias(cluster, alias, old, new):
    actions = [{"remove": {"index": old.name, "alias": alias}}, {"add": {"index": new.name, "alias": alias}}]
    cluster.request("POST", "_aliases", body={"actions": actions})


def snapshot_of(shop):
    """Returns a function that restores it under a name."""
    repository = ("_snapshot", "backups")
    shop.cluster.request("PUT", *repository, body={"type": "fs", "settings": {"location": "backups"}})
    only_the_index = {"indices": shop.name, "include_global_state": False}
    shop.cluster.request("PUT", *repository, shop.name, body=only_the_index, wait_for_completion=True)

    def restore(name):
        renaming = {"rename_pattern": ".+", "rename_replacement": name}
        shop.cluster.request("POST", *repository, shop.name, "_restore", body=renaming, wait_for_completion=True)
        shop.cluster.changed = True
        return Shop(shop.cluster, name)

    return restore


def clone_of(shop):
    name, writable = f"clone-of-{shop.name}", {"index.blocks.write": None, "index.number_of_replicas": 0}
    shop.request("PUT", "_settings", body={"blocks.write": True})
    shop.request("POST", "_clone", name, body={"settings": writable})
    shop.request("PUT", "_settings", body={"blocks.write": None})
    shop.cluster.request("GET", "_cluster", "health", name, wait_for_status="green")
    return Shop(shop.cluster, name)


@pytest.mark.parametrize("block", ["write", "read_only"])
def test_a_read_only_index_is_reranked_as_a_backfilled_one_and_never_changes(shop, live, model, block):
    shop.request("PUT", "_settings", body={f"index.blocks.{block}": True})
    before = shop.request("GET"), shop.bm25(size=ALL, version=True, seq_no_primary_term=True)["hits"]
    shop.deploy(model).enable()
    if shop.scripted:
        assert shop.backfill().remaining == 0
    assert shop.factors() == pytest.approx(live.factors(), rel=1e-5)
    assert (shop.request("GET"), shop.bm25(size=ALL, version=True, seq_no_primary_term=True)["hits"]) == before
    assert not status(shop.cluster, shop.name).problems
    assert not remove_all(shop.cluster, shop.name).stored_vectors
    assert (shop.request("GET"), ranking(shop.search())) == (before[0], ranking(shop.bm25()))
    shop.request("PUT", "_settings", body={f"index.blocks.{block}": None})


@pytest.mark.needs("search pipelines")
def test_another_indexs_filtering_pipeline_holds_in_a_search_over_both(new_shop, cluster, model):
    cheap_only = {"request_processors": [{"filter_query": {"query": {"range": {"price": {"lt": 100}}}}}]}
    cluster.request("PUT", "_search", "pipeline", "cheap-only", body=cheap_only)
    shop, private = new_shop(), new_shop(settings={"search.default_pipeline": "cheap-only"})
    both = Shop(cluster, f"{shop.name},{private.name}")
    before = both.search(size=200)
    shop.go_live(model)
    after = both.search(size=200)
    assert sorted(ids(after)) == sorted(ids(before)) != []
    assert all(hit["_source"]["price"] < 100 for hit in after["hits"]["hits"])
    assert ranking(after) != ranking(both.search(size=200, ext={"dssm": {"enabled": False}}))


@pytest.mark.parametrize("processor", ["filter_query", "dssm_rerank"])
@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.needs("search pipelines")
def test_a_search_that_brings_its_own_pipeline_is_reranked_once(live, processor, inline):
    if live.scripted and processor == "dssm_rerank":
        pytest.skip("that processor is the plugin's")
    options = {"filter_query": {"query": {"range": {"price": {"gte": 0}}}}, "dssm_rerank": {"window": 100}}
    pipeline = {"request_processors": [{processor: options[processor]}]}
    live.cluster.request("PUT", "_search", "pipeline", "own", body=pipeline)
    with live.counting() as counts:
        response = live.search(search_pipeline=pipeline) if inline else live.search({"search_pipeline": "own"})
    assert (ranking(response), counts) == (ranking(live.search()), {"reranked": 1})


@pytest.mark.modes("plugin")
@pytest.mark.needs("search pipelines")
def test_a_least_score_that_the_teams_pipeline_sets_applies_to_bm25(new_shop, cluster, model):
    threshold = {"request_processors": [{"script": {"source": "ctx._source['min_score'] = 2.4f"}}]}
    cluster.request("PUT", "_search", "pipeline", "threshold", body=threshold)
    shop, query = new_shop(settings={"search.default_pipeline": "threshold"}), match("blue tin")
    before = shop.search(query=query, size=100)
    shop.deploy(model).enable(every_match=True)
    after = shop.search(query=query, size=100)
    assert sorted(ids(after)) == sorted(ids(before)) != sorted(ids(shop.bm25(query=query, size=100)))
    assert ranking(after) != ranking(before)


@pytest.mark.modes("plugin")
def test_a_final_pipeline_of_the_teams_with_a_name_like_ours_stays(new_shop, cluster, model):
    cluster.request("PUT", "_ingest", "pipeline", "dssm-mine", body={"processors": []})
    shop = new_shop(settings={"final_pipeline": "dssm-mine"})
    before = shop.request("GET")
    assert status(shop.deploy(model).cluster, shop.name).problems == []
    remove_all(cluster, shop.name)
    assert shop.request("GET") == before


def test_an_alias_that_moves_to_a_rebuilt_index_is_followed(new_shop, cluster, model):
    old, new = new_shop(), new_shop()
    old.request("PUT", "_alias", "moving")
    alias = Shop(cluster, "moving").go_live(model)
    move_alias(cluster, "moving", old, new)
    assert status(cluster, "moving").problems == []
    assert (alias.factors(), serving(old)) == (expected_factors(model, MATCHES), None)


def test_a_pattern_takes_in_new_indexes_but_not_those_that_it_excludes(cluster, model):
    first, left_out = Shop(cluster, "films-1").create(), Shop(cluster, "films-old").create()
    Shop(cluster, "films-*,-films-old").deploy(model).enable()
    second = Shop(cluster, "films-2").create()
    assert [serving(shop) for shop in (first, second, left_out)] == [model.manifest.id, model.manifest.id, None]
    assert [status(cluster, shop.name).serving for shop in (second, left_out)] == [model.manifest.id, None]
    assert remove_all(cluster, "films-2").indexes == ("films-1", "films-2")
    cluster.delete("films-1,films-2,films-old")


@pytest.mark.parametrize("copy", [clone_of, lambda shop: snapshot_of(shop)(f"restored-{shop.name}")], ids="cr")
def test_a_command_on_a_copy_changes_only_the_copy(shop, cluster, model, other_model, copy, can_backfill):
    staging = copy(shop.go_live(model))
    assert serving(staging) is status(cluster, staging.name).serving is None
    for command in (staging.enable, staging.backfill, lambda: disable(cluster, staging.name)):
        with refused("No model is deployed"):
            command()
    if copy is clone_of:
        assert remove_all(cluster, staging.name).models == ()
        assert staging.scripted or staging.backfill().written == ALL
    assert staging.deploy(other_model).backfill().written == ALL
    staging.enable()
    staging.put("new", {"title": "mug"})
    assert staging.verify() == [(ALL, 1, 0) if staging.scripted else (ALL + 1, 0, 0)]
    assert staging.scripted or staging.vector("new", model) is None
    assert (serving(shop), serving(staging)) == (model.manifest.id, other_model.manifest.id)
    staging.destroy()
    assert (serving(shop), shop.verify()) == (model.manifest.id, [(ALL, 0, 0)])


@pytest.mark.modes("plugin")
def test_an_index_restored_after_remove_all_works_and_keeps_its_vectors(shop, cluster, model):
    restore = snapshot_of(shop.go_live(model))
    shop.destroy()
    restore(shop.name)
    assert ranking(shop.search()) == ranking(shop.bm25())
    assert shop.put("p0", CATALOGUE["p0"])["result"] == "updated"
    assert (status(cluster, shop.name).serving, status(cluster, shop.name).problems) == (None, [])
    assert shop.deploy(model).backfill().written == 1


@pytest.mark.needs("cross-cluster replication")
@pytest.mark.modes("plugin")
def test_a_follower_needs_nothing_of_ours(shop, node_for, model):
    """Replication copies an index's settings and mapping to a cluster that has none of our records."""
    [leader] = shop.go_live(model).request("GET").values()
    own = ("uuid", "creation_date", "provided_name", "version")
    settings = {key: value for key, value in leader["settings"]["index"].items() if key not in own}
    elsewhere = node_for("script")[1]
    elsewhere.request("PUT", "follower", body={"settings": settings, "mappings": leader["mappings"]})
    elsewhere.request("PUT", "follower", "_doc", "p0", body=shop.get("p0"), refresh=True)
    assert ids(elsewhere.request("GET", "follower", "_search", q="blue")) == ["p0"]
    elsewhere.delete("follower")


def test_an_index_made_again_under_the_same_name_follows_only_through_the_component_template(
    shop, cluster, model, can_backfill
):
    shop.go_live(model)
    cluster.delete(shop.name)
    assert serving(shop.create()) is None
    cluster.delete(shop.name)
    template = {"index_patterns": [shop.name], "composed_of": [f"dssm-{shop.name}"]}
    cluster.request("PUT", "_index_template", shop.name, body=template)
    shop.create(documents={}, mappings={"properties": PROPERTIES}).put("p9", CATALOGUE["p9"])
    if shop.scripted:
        shop.backfill()
    assert (serving(shop), shop.verify()) == (model.manifest.id, [(1, 0, 0)])
    cluster.delete("_index_template", shop.name)


def test_remove_all_works_after_the_index_was_deleted(shop, cluster, make_model):
    model = make_model(seed=12)[0]
    shop.go_live(model)
    cluster.delete(shop.name)
    assert remove_all(cluster, shop.name).models == (model.manifest.id,)
    assert shop.name not in store.read_all(cluster)
    assert not cluster.find(".dssm-models", "_doc", model.manifest.id)
    assert shop.scripted or model.manifest.id not in str(cluster.request("GET", "_plugins", "_dssm", "stats"))


@pytest.mark.parametrize("minimize_roundtrips", [True, False])
def test_no_part_of_a_search_across_clusters_is_reranked(live, cluster, minimize_roundtrips):
    """The node is its own remote cluster."""
    [node] = cluster.request("GET", "_nodes", "transport")["nodes"].values()
    with cluster_settings(cluster, {"cluster.remote.far.seeds": [node["transport"]["publish_address"]]}):
        options = {"ccs_minimize_roundtrips": minimize_roundtrips}
        hits = Shop(cluster, "live,far:live").search(options, size=120)["hits"]["hits"]
    bm25 = dict(ranking(live.bm25(size=60)))
    for index in ("live", "far:live"):
        assert {hit["_id"]: hit["_score"] for hit in hits if hit["_index"] == index} == bm25
