"""A backfill without the plugin fills a k-NN index of our own, and only reads the team's."""

import itertools
import json

import pytest

from dssm_reranker.backends.client.backend import ClientBackend
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.life_cycle import disable, repair
from dssm_reranker.operations.removal import remove, remove_all
from dssm_reranker.operations.status import status
from proxy import proxy
from support import CATALOGUE, Shop, ids, match, refused

pytestmark = [pytest.mark.modes("script"), pytest.mark.usefixtures("has_knn")]
ALL = len(CATALOGUE)
MUGS = {id for id, source in CATALOGUE.items() if source["title"].endswith("mug")}
BORROWED = {"p0"}
"""What "cup" gains with no neighbours, from the clicks for "blue cup"."""


def knn_indexes(shop):
    return list(shop.cluster.find(f"dssm-neighbours-{shop.name}-*", "_settings", expand_wildcards="all"))


def added(shop, words="cup"):
    return set(ids(shop.search(query=match(words), size=100, ext={"dssm": {"expand": True}})))


def test_no_command_changes_the_teams_mapping_settings_or_documents(new_shop, cluster, learnt_model, other_model):
    shop = new_shop(shards=2)

    def state():
        hits = shop.bm25(query={"match_all": {}}, size=ALL, version=True, seq_no_primary_term=True)["hits"]
        stats = shop.request("GET", "_stats", "indexing")["_all"]["primaries"]["indexing"]
        return shop.request("GET"), hits, stats["index_total"], stats["delete_total"]

    before = state()
    shop.deploy(learnt_model, knn=True).enable(expand=True)
    assert shop.backfill().written == ALL
    assert added(shop) & MUGS
    shop.go_live(other_model)
    repair(cluster, shop.name)
    assert state() == before
    remove_all(cluster, shop.name)
    assert (state(), knn_indexes(shop)) == (before, [])


def test_each_run_writes_only_what_has_changed_and_sweeps_up_what_has_gone(new_shop, learnt_model):
    shop = new_shop(shards=2, settings={"max_result_window": 100}).deploy(learnt_model)
    shop.enable(expand=True)
    assert (shop.backfill(dry_run=True).remaining, knn_indexes(shop), added(shop)) == (ALL, [], BORROWED)
    assert "no neighbours" in status(shop.cluster, shop.name).notes[0]
    assert (shop.backfill().written, shop.backfill().written, status(shop.cluster, shop.name).notes) == (ALL, 0, [])
    edited, deleted, *others = sorted(added(shop) & MUGS)

    shop.put(edited, CATALOGUE["p1"])
    shop.request("DELETE", "_doc", deleted, refresh=True)
    shop.put("new/one", CATALOGUE[deleted])
    shop.put("no text", {"price": 1})
    shop.bulk_update(others[0], {"price": 1})
    assert shop.verify() == [(ALL, 1, 1)]
    assert not added(shop) & {edited, deleted, "new/one"}
    assert (shop.backfill().written, shop.verify()) == (2, [(ALL, 0, 0)])
    assert {"new/one", *others} <= added(shop)


def test_two_indexes_with_the_same_ids_each_get_their_own_neighbours(new_shop, cluster, learnt_model):
    first, second = new_shop(documents={"a": CATALOGUE["p9"]}), new_shop(documents={"a": CATALOGUE["p1"]})
    both = Shop(cluster, f"{first.name},{second.name}").go_live(learnt_model)
    assert (both.verify(), both.backfill().written) == ([(2, 0, 0)], 0)
    assert (added(first), added(second)) == ({"a"}, set())
    assert (first.backfill().written, both.verify()) == (0, [(2, 0, 0)])


def test_a_removed_models_index_goes_with_it_and_no_wildcard_finds_one(shop, cluster, model, other_model):
    shop.go_live(model).deploy(other_model).backfill()
    assert len(knn_indexes(shop)) == 2
    assert not [name for name in cluster.request("GET", "*") if "neighbours" in name]
    remove(cluster, shop.name)
    assert shop.verify() == [(ALL, 0, 0)]
    disable(cluster, shop.name)
    remove(cluster, shop.name)
    assert knn_indexes(shop) == []


def test_a_search_goes_on_without_neighbours_when_their_index_is_lost(shop, learnt_model):
    shop.go_live(learnt_model, expand=True)
    assert added(shop, "blue cup")
    shop.cluster.client.indices.delete(index=knn_indexes(shop)[0])
    with shop.counting() as counts:
        assert added(shop, "mw3 cup") == {"p100"}  # It borrows from "mw3".
        assert added(shop, "mw3") == {"p100", "p7"}
    assert counts["neighbour_errors"] > 0 == counts["error"]


def test_without_knn_the_clicked_documents_are_added_and_status_says_so(shop, learnt_model, monkeypatch):
    monkeypatch.setattr(ClientBackend, "has_knn", lambda _: False)
    with refused("no k-NN plugin.*Leave out --knn"):
        shop.deploy(learnt_model, knn=True)
    assert "no k-NN plugin" in shop.deploy(learnt_model).backfill().not_filled
    shop.enable(expand=True)
    found = status(shop.cluster, shop.name)
    assert (found.problems, "no k-NN plugin" in found.notes[0]) == ([], True)
    assert (added(shop, "mw3"), added(shop), knn_indexes(shop)) == ({"p100", "p7"}, BORROWED, [])


def test_nothing_is_skipped_when_answers_are_lost_or_the_engine_is_too_busy_for_some_items(new_shop, node, model):
    shop, numbers = new_shop(settings={"max_result_window": 50}).deploy(model), itertools.count()
    has_been_busy = []

    def make_trouble(request):
        if "_bulk" in request.path and not has_been_busy:
            has_been_busy.append(True)
            busy = {"index": {"_id": "", "status": 429, "error": {"type": "rejected_execution_exception"}}}
            return 200, json.dumps({"items": [busy] * (request.body.count(b"\n") // 2)}).encode()
        if ("_search" in request.path or "_bulk" in request.path) and next(numbers) % 9 == 8:
            request.forward()
            return 504, b"{}"
        return None

    with proxy(node, make_trouble) as url:
        assert backfill(Cluster.connect(url), shop.name).remaining == 0
    assert shop.verify() == [(ALL, 0, 0)]


def test_a_block_on_the_knn_index_is_named(shop, model):
    shop.go_live(model).put("new", {"title": "mug"})
    shop.cluster.request("PUT", knn_indexes(shop)[0], "_settings", body={"blocks.write": True})
    with refused("The k-NN index takes no writes"):
        shop.backfill()
