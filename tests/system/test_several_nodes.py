"""Two nodes, which get the plugin one after the other."""

import contextlib
import os
import shutil
import subprocess
import time

import pytest

from dssm_encoder import DssmError
from dssm_plugin.node import local_cluster
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.status import status
from nodes import QUICK_START
from sites import MAPPINGS, TEXTS, VARIANTS, PointInTime, Site, filtered, wishes
from support import CATALOGUE, Scripted, Shop, dssm_json, eventually, match, ranking, refused


@pytest.fixture(scope="module")
def pair(version):
    small_queue = {"thread_pool.write.size": 1, "thread_pool.write.queue_size": 2}
    with local_cluster(
        version, plugins=[False, False], heap="512m", settings=small_queue, java_options=QUICK_START
    ) as running:
        yield running


def wait_for_green(cluster):
    cluster.request("GET", "_cluster", "health", wait_for_nodes=2, wait_for_status="green", timeout="100s")


@pytest.fixture(scope="module")
def rolled_out(pair, model, version, tmp_path_factory):
    """What was seen along the way, and an index that began in client mode, and is now the plugin's."""
    engine, archive = pair[0].distribution, tmp_path_factory.mktemp("build") / "plugin.zip"
    dssm_json("plugin", "build", "--opensearch-home", engine.home, "--out", archive)

    def install(node):
        node.stop()
        subprocess.run(
            [node.home / "bin/opensearch-plugin", "install", "--batch", archive.as_uri()],
            env=os.environ | {"OPENSEARCH_JAVA_HOME": str(engine.jdk())},
            check=True,
        )
        node.start()
        node.wait_until_ready()
        wait_for_green(operator)

    with contextlib.closing(Scripted(pair[0].url)) as operator:
        shop = Shop(operator, "shop").create(shards=2, settings={"number_of_replicas": 1}).go_live(model)
        seen = {"by a client": factors(shop, model), "modes": []}
        install(pair[0])
        with pytest.raises(DssmError) as refusal:
            Shop(operator, "another").create().deploy(model)
        seen["modes"].append(shop.enable().mode)
        install(pair[1])
        shop.search()
        seen["modes"].append(enable(Cluster(operator.client), "shop").mode)
        shop.application.catalog.caches.forget_recent()
        seen |= {"refusal": str(refusal.value), "page of a client that hasn't noticed": page(shop)}
        operator.changed = True
        seen["page of one that has"] = page(shop)
    return seen, Shop(Cluster.connect(pair[0].url), "shop")


def test_a_new_deployment_waits_for_the_plugin_to_be_installed_on_every_node(rolled_out):
    assert "not installed on these nodes: node-1" in rolled_out[0]["refusal"]


def test_moving_to_the_plugin_changes_no_score_and_needs_no_backfill(rolled_out, model):
    seen, shop = rolled_out
    assert seen["modes"] == ["script", "plugin"]
    assert factors(shop, model) == pytest.approx(seen["by a client"], rel=1e-3)
    assert seen["page of a client that hasn't noticed"] == pytest.approx(seen["page of one that has"], rel=1e-3)
    assert shop.verify() == [(0, len(CATALOGUE), 0)]
    assert not status(shop.cluster, "shop").problems


def test_nodes_of_another_format_are_refused(rolled_out, model, monkeypatch):
    monkeypatch.setattr(nodes, "PLUGIN_FORMAT", "99")
    with refused(r"needs format 99 .* node-0 has format \d"):
        rolled_out[1].deploy(model)


def test_a_backfill_outlasts_a_full_write_queue(rolled_out, model):
    cluster = rolled_out[1].cluster
    documents = {f"{id}-{copy}": source for id, source in CATALOGUE.items() for copy in range(10)}
    shop = Shop(cluster, "queued").create(documents).deploy(model)
    shop.backfill(slices=16)
    pools = cluster.request("GET", "_nodes", "stats", "thread_pool")["nodes"].values()
    assert sum(node["thread_pool"]["write"]["rejected"] for node in pools) > 0
    assert shop.verify() == [(len(documents), 0, 0)]


def factors(shop, model):
    """BM25's own scores can differ between copies, and after a restart."""
    return shop.factors({"preference": "_primary"}, model=model)


def page(shop):
    return dict(ranking(shop.search({"preference": "_primary"}, size=100)))


def test_models_return_unaided_after_every_node_restarts(pair, rolled_out, model):
    shop = rolled_out[1]
    before = factors(shop, model)
    assert min(before.values()) > 1
    # With the models' index closed, the time before they load lasts long enough to look at.
    shop.cluster.request("POST", ".dssm-models", "_close")
    for node in pair:
        node.stop(kill=True)
    for node in pair:
        node.start()
    for node in pair:
        node.wait_until_ready()
    wait_for_green(shop.cluster)
    with shop.counting() as counts:
        assert set(factors(shop, model).values()) == {1}
    assert counts == {"model_not_ready": 1}
    shop.cluster.request("POST", ".dssm-models", "_open")
    for node in pair:
        eventually(
            lambda node=node: factors(Shop(Cluster.connect(node.url), "shop"), model) == pytest.approx(before, rel=1e-5)
        )


def test_a_restarted_node_gets_the_click_table_unaided(pair, rolled_out, click_model, tmp_path):
    shop = Shop(rolled_out[1].cluster, "variants").create(VARIANTS, shards=2, mappings=MAPPINGS)
    site = Site(shop, tmp_path, id_field="sku", context="store", context_field="stores").serve(click_model)
    site.log(1, wishes(3)).refresh()
    site.log(2, wishes(5, TEXTS[:2]), store="south").log(2, wishes(3, TEXTS[2:6])).refresh()
    assert site.index.status().clicks.deltas == 1

    def scores(node):
        searching = Shop(Cluster.connect(node.url), shop.name)
        return [ranking(searching.search(query=filtered(text, stores="south"), size=30)) for text in TEXTS]

    before = scores(pair[0])
    assert site.first_products(stores="south") == wishes(3) | wishes(5, TEXTS[:2])
    pair[1].stop(kill=True)
    pair[1].start()
    pair[1].wait_until_ready(2)
    wait_for_green(shop.cluster)
    eventually(lambda: scores(pair[1]) == before)
    assert (scores(pair[0]), site.index.status().problems) == (before, [])


def test_a_point_in_time_keeps_its_clicks_on_a_node_that_has_not_seen_it(pair, rolled_out, click_model, tmp_path):
    shop = Shop(rolled_out[1].cluster, "paged").create(VARIANTS, shards=2, mappings=MAPPINGS)
    site = Site(shop, tmp_path, id_field="sku").serve(click_model)
    site.log(1, wishes(4)).refresh()
    before = ranking(shop.search(query=match(TEXTS[0]), size=40, **PointInTime.SORTED))
    point = PointInTime(shop, match(TEXTS[0]))
    first = point.next_page(1)
    for week in (2, 3):
        site.log(week, wishes(4) | wishes(6, TEXTS[:1])).refresh()
    time.sleep(11)  # Any version that is replaced stays for ten seconds.
    assert first + point.next_page(39, through=Cluster.connect(pair[1].url)) == before


def test_once_the_plugin_is_gone_a_client_gives_its_scores(pair, rolled_out, model):
    shop = Shop(rolled_out[1].cluster, "leaving").create().go_live(model)
    by_plugin = factors(shop, model)
    for node in pair:
        node.stop()
        shutil.rmtree(node.home / "plugins/dssm-rerank")
    for node in pair:
        node.start()
    pair[0].wait_until_ready(2)
    with contextlib.closing(Scripted(pair[0].url)) as operator:
        wait_for_green(operator)
        shop = Shop(operator, "leaving")
        assert shop.deploy(model).enable().mode == "script"
        assert factors(shop, model) == pytest.approx(by_plugin, rel=1e-3)
