"""A cluster as the release cc10078 left it: two models, stored vectors, a pin and a running experiment.

formats/deployment-1-MODE.json has what that release stored, and the factors that it gave to BM25's scores.
"""

import contextlib
import itertools
import json

import numpy as np
import pytest

from dssm_encoder import Bundle
from dssm_reranker.hints import in_cli_terms
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.life_cycle import repair, rollback
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from nodes import connect, start_node
from support import FORMAT_2, FORMATS, Dying, Interrupted, Shop, eventually, ids, ranking

pytestmark = pytest.mark.modes("plugin", "script")


def released(mode):
    return json.loads((FORMATS / f"deployment-1-{mode}.json").read_text())


@pytest.fixture(scope="module")
def spare_node_for(version):
    """These tests replace the hidden indexes, so they share no node with the others."""
    with contextlib.ExitStack() as stack:
        started = {}

        def start(mode):
            if mode not in started:
                started[mode] = stack.enter_context(start_node(version, mode))
            return started[mode]

        yield start


@pytest.fixture
def node(spare_node_for, mode):
    return spare_node_for(mode)


@pytest.fixture
def shop(node, mode):
    with connect(node, mode) as cluster:
        yield as_released(cluster, mode)


@pytest.fixture
def cluster(shop):
    return shop.cluster


def as_released(cluster, mode):
    cluster.delete("_index_template", "released")
    cluster.delete(
        "released*,private,staging,.dssm-*,dssm-neighbours-*", expand_wildcards="all", ignore_unavailable=True
    )
    cluster.delete("_component_template", "dssm*")
    for path, body in released(mode)["puts"]:
        cluster.request("PUT", *path.split("/"), body=body)
    cluster.request("POST", "released,.dssm-deployments", "_refresh")
    return Shop(cluster, "released")


def assert_scores_as_released(shop, mode):
    """A score was BM25's times the factor, and is now a power of that product. So their logarithms are on a line."""
    eventually(lambda: ranking(shop.search({"search_pipeline": "dssm-released@new"})) != ranking(shop.bm25()))
    eventually(lambda: ranking(shop.search()) != ranking(shop.bm25()))
    bm25 = dict(ranking(shop.bm25(size=20)))
    for search in released(mode)["searches"]:
        response = shop.search(search["params"], size=20, **search["body"])
        products = np.log([bm25[id] * search["factors"][id] for id in ids(response)])
        scores = np.log([score for _, score in ranking(response)])
        on_the_line = np.interp(products, [products.min(), products.max()], [scores.min(), scores.max()])
        assert sorted(ids(response)) == sorted(search["factors"])
        assert scores == pytest.approx(on_the_line, abs=1e-4)
        assert response.get("ext", {}).get("dssm", {}).get("arm") == search["arm"]


def assert_vectors_keep_up(shop, documents):
    """Without the plugin, only a backfill stores any."""
    if shop.scripted:
        shop.backfill()
    assert shop.verify() == [(documents, 0, 0)] * 2


def assert_searches_are_answered(shop, mode):
    for search in released(mode)["searches"]:
        assert sorted(ids(shop.search(search["params"], size=20, **search["body"]))) == sorted(search["factors"])


def test_until_a_command_is_run_it_takes_writes_and_answers_in_bm25s_order(shop, mode):
    assert_searches_are_answered(shop, mode)
    shop.put("new", {"title": "blue mug"})
    assert shop.get("new")["audited"]
    assert ranking(shop.search(size=20)) == ranking(shop.bm25(size=20))
    assert not any("dssm" in hit["_source"] for hit in shop.search()["hits"]["hits"])


@pytest.mark.parametrize("command", [status, repair])
def test_the_next_command_migrates_it(shop, mode, command, can_backfill):
    command(shop.cluster, shop.name)
    assert pipeline_settings(shop) == {"index.final_pipeline": "audit"}
    assert_scores_as_released(shop, mode)
    assert_vectors_keep_up(shop, 12)
    assert (status(shop.cluster, shop.name).problems, shop.backfill().written) == ([], 0)
    shop.put("new", {"title": "blue mug"})
    assert shop.get("new")["audited"]
    assert_vectors_keep_up(shop, 13)
    assert experimenting.stop(shop.cluster, shop.name).stopped_experiment == "trial"
    assert shop.enable(model=Bundle.open(FORMAT_2).manifest.id).ranking.window == 50
    assert rollback(shop.cluster, shop.name).weight == 1.5


def test_a_migration_that_is_interrupted_at_any_write_answers_searches_and_can_be_finished(shop, mode):
    for life in itertools.count(1):
        with contextlib.suppress(Interrupted):
            repair(Dying(shop.cluster, life), shop.name)
            break
        assert_searches_are_answered(shop, mode)
        repair(shop.cluster, shop.name)
        assert_scores_as_released(shop, mode)
        assert pipeline_settings(shop) == {"index.final_pipeline": "audit"}
        assert "dssm_embed" not in str(shop.cluster.find("_ingest", "pipeline"))
        as_released(shop.cluster, mode)
    assert life > 5


@pytest.mark.modes("plugin")
def test_another_indexs_filter_holds_after_the_migration(shop):
    nothing = {"request_processors": [{"filter_query": {"query": {"match_none": {}}}}]}
    shop.cluster.request("PUT", "_search", "pipeline", "nothing", body=nothing)
    Shop(shop.cluster, "private").create(settings={"search.default_pipeline": "nothing"})
    both = Shop(shop.cluster, "released,private")
    status(shop.cluster, shop.name)
    assert not ranking(both.search())


@pytest.mark.parametrize("original", ["kept", "deleted"])
def test_a_copy_stays_a_member_only_if_it_is_behind_the_alias(shop, mode, original, can_backfill):
    shop.request("PUT", "_settings", body={"blocks.write": True})
    for name in ("staging", "released-2"):
        writable = {"index.blocks.write": False, "index.number_of_replicas": 0}
        shop.cluster.request("POST", "released-1", "_clone", name, body={"settings": writable})
        shop.cluster.request("GET", "_cluster", "health", name, wait_for_status="green")
    leaving = {"remove": {"index": "released-1", "alias": "released"}}
    leaving = leaving if original == "kept" else {"remove_index": {"index": "released-1"}}
    moves = [leaving, {"add": {"index": "released-2", "alias": "released"}}]
    shop.cluster.request("POST", "_aliases", body={"actions": moves})
    assert remove_all(shop.cluster, "staging").models == ()
    assert pipeline_settings(Shop(shop.cluster, "staging")) == {"index.final_pipeline": "audit"}
    assert_scores_as_released(shop, mode)
    shop.put("new", {"title": "mug"})
    assert_vectors_keep_up(shop, 13)


def test_a_rebuilt_index_still_gets_the_teams_pipeline_from_the_component_template(shop, can_backfill):
    template = {"index_patterns": ["released-*"], "composed_of": ["dssm-released"]}
    shop.cluster.request("PUT", "_index_template", "released", body=template)
    repair(shop.cluster, shop.name)
    rebuilt = Shop(shop.cluster, "released-2").create(documents={})
    assert pipeline_settings(rebuilt) == {"index.final_pipeline": "audit"}
    actions = [{"remove_index": {"index": "released-1"}}, {"add": {"index": "released-2", "alias": "released"}}]
    rebuilt.put("p9", {"title": "blue mug"})
    shop.cluster.request("POST", "_aliases", body={"actions": actions})
    assert_vectors_keep_up(shop, 1)
    assert min(shop.factors().values()) > 1


def test_after_remove_all_an_old_snapshots_settings_still_work(shop, mode):
    settings = released(mode)["puts"][-1][1]
    remove_all(shop.cluster, shop.name)
    assert shop.backfill().written == (0 if shop.scripted else 12)
    assert ("dssm" in shop.cluster.request("GET", shop.name, "_source", "p0")) == shop.scripted
    restored = Shop(shop.cluster, "released-2").create(settings=settings)
    assert ranking(restored.search()) == ranking(restored.bm25())
    assert "dssm remove --all" in in_cli_terms(status(shop.cluster, restored.name).problems[0], restored.name)
    remove_all(shop.cluster, restored.name)
    assert pipeline_settings(restored) == {"index.final_pipeline": "audit"}


def pipeline_settings(shop):
    [found] = shop.request("GET", "_settings", "*pipeline", flat_settings=True).values()
    return found["settings"]
