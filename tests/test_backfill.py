import json
import random
import signal
import subprocess
import threading

import pytest

from dssm_encoder import DssmError
from dssm_reranker.cluster import Cluster
from dssm_reranker.indexing.backfill import backfill
from dssm_reranker.workflows.status import status
from proxy import proxy
from support import CATALOGUE, Notes, Shop, dssm_command, eventually, ndjson

pytestmark = pytest.mark.modes("plugin", "script")
ALL = len(CATALOGUE)


def writes(shop):
    return shop.request("GET", "_stats", "indexing")["_all"]["primaries"]["indexing"]["index_total"]


def running_tasks(cluster):
    return cluster.request("GET", "_tasks", actions="*byquery")["nodes"]


def test_a_dry_run_and_a_second_run_write_nothing(new_shop, model):
    shop, progress = new_shop(shards=3).deploy(model), Notes()
    assert (shop.backfill(dry_run=True).remaining, writes(shop)) == (ALL, ALL)
    assert shop.backfill(progress=progress).written == ALL
    assert progress.steps[-1] == ("Backfilling", ALL, ALL)
    assert (shop.backfill().written, writes(shop)) == (0, 2 * ALL)


def test_documents_not_yet_refreshed_are_backfilled(new_shop, model):
    shop = new_shop(documents={}, settings={"refresh_interval": -1})
    shop.request("PUT", "_doc", "a", body={"title": "mug"})
    assert shop.deploy(model).backfill().written == 1


def test_every_other_field_keeps_its_value(new_shop, model):
    source = {
        "title": 'a "dssm": {\\} mug',
        "ids": [2**63 - 1, -(2**63), 2**53 + 1],
        "a.b": {"c.d": 1, "dssm": "inner"},
        "raw": {"huge": 10**40, "none": None, "empty": {}, "list": [[], [None]], "tenth": 0.1, "text": "\x00😀"},
    }
    shop = new_shop(documents={}, mappings={"dynamic": False})
    shop.put("a", source)
    shop.deploy(model).backfill()
    stored = shop.get("a")
    assert stored.pop("dssm")
    assert stored == source == shop.search(query={"match_all": {}})["hits"]["hits"][0]["_source"]


def test_no_edit_is_lost_and_nothing_deleted_comes_back(new_shop, model):
    shop = new_shop(shards=2).deploy(model)
    expected, stop = dict(CATALOGUE), threading.Event()

    def edit():
        rng = random.Random(0)
        while not stop.wait(0.02):
            id, action = rng.choice(sorted(expected)), rng.random()
            if action < 0.2:
                shop.request("DELETE", "_doc", id)
                del expected[id]
            else:
                expected[id] = expected[id] | {"title": f"edited {action}"}
                line = [{"index": {"_id": id}}, expected[id]]
                if action < 0.6:
                    line = [{"update": {"_id": id, "retry_on_conflict": 3}}, {"doc": {"title": f"edited {action}"}}]
                assert not shop.request("POST", "_bulk", body=ndjson(*line))["errors"]

    class StopEditingAfterOnePass(Notes):
        def advance(self, step, done, total):
            if done >= ALL * 0.8:
                stop.set()

    editor = threading.Thread(target=edit)
    editor.start()
    try:
        assert shop.backfill(rate=60, progress=StopEditingAfterOnePass()).conflicts > 0
    finally:
        stop.set()
        editor.join()
    shop.backfill()
    assert {
        hit["_id"]: hit["_source"] for hit in shop.bm25(query={"match_all": {}}, size=ALL)["hits"]["hits"]
    } == expected
    assert shop.verify() == [(len(expected), 0, 0)]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_backfill_resumes(shop, node, model, stop):
    shop.deploy(model)
    command = dssm_command("backfill", "--index", shop.name, "--rate", 4, "--url", node.url)
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        eventually(lambda: writes(shop) > ALL)
        process.send_signal(stop)
    assert bool(running_tasks(shop.cluster)) == (stop == signal.SIGKILL and not shop.scripted)
    assert 0 < shop.backfill().written < ALL
    assert (shop.verify(), writes(shop), running_tasks(shop.cluster)) == ([(ALL, 0, 0)], 2 * ALL, {})


def test_routed_documents_behind_an_alias_are_updated_where_they_live(new_shop, cluster, model):
    shops = [new_shop(documents={}, shards=3, mappings={"_routing": {"required": True}}) for _ in range(2)]
    for shop in shops:
        shop.request("PUT", "_alias", "routed")
        for number in range(12):
            shop.put(f"p{number}", {"title": f"{shop.name} mug"}, routing=f"tenant{number}")
    alias = Shop(cluster, "routed").go_live(model)
    assert alias.verify() == [(24, 0, 0)]
    for shop in shops:
        assert all(shop.get(f"p{n}", routing=f"tenant{n}")["title"] == f"{shop.name} mug" for n in range(12))


@pytest.mark.parametrize("versions", [[1_700_000_000_000], [1] * 30 + [2], [3, 1, 2]])
def test_external_versions_stop_a_backfill_before_its_first_write(new_shop, model, versions):
    shop = new_shop(documents={}, shards=2)
    for number, version in enumerate(versions):
        shop.put(f"p{number}", {"title": "mug"}, version=version, version_type="external")
    with pytest.raises(DssmError, match=r"Nothing was written.*external.*--bump-external-versions.*reindex"):
        shop.deploy(model).backfill()
    assert writes(shop) == len(versions)
    assert shop.backfill(bump_external_versions=True).written == len(versions)


def test_often_edited_documents_are_not_taken_for_externally_versioned(shop, model):
    for _ in range(20):
        shop.put("p0", CATALOGUE["p0"])
    shop.request("DELETE", "_doc", "p1")
    shop.put("p1", CATALOGUE["p1"])
    assert shop.deploy(model).backfill().written == ALL


def test_a_busy_engine_is_waited_for(shop, node, model):
    seen = set()

    def refuse_each_route_once(request):
        route = request.path.partition("?")[0].partition(":")[0].partition("%3A")[0]
        if route not in seen:
            seen.add(route)
            return 429, b'{"error": {"type": "rejected_execution_exception", "reason": "busy"}}'
        return None

    shop.deploy(model)
    with proxy(node, refuse_each_route_once) as url:
        assert backfill(Cluster.connect(url), shop.name).written == ALL
    assert any(route.endswith("_bulk" if shop.scripted else "_update_by_query") for route in seen)


@pytest.mark.modes("script")
def test_a_bulk_item_that_the_engine_is_too_busy_for_is_sent_again(shop, node, model):
    sizes = []

    def reject_every_second_item_once(request):
        if not request.path.startswith("/_bulk"):
            return None
        lines = request.body.splitlines(keepends=True)
        sizes.append(len(lines) // 2)
        if len(sizes) > 1:
            return None
        busy = {"update": {"_id": "", "status": 429, "error": {"type": "rejected_execution_exception"}}}
        done = shop.cluster.request(
            "POST", "_bulk", body=b"".join(b"".join(lines[n : n + 2]) for n in range(0, len(lines), 4))
        )
        return 200, json.dumps({"items": [item for one in done["items"] for item in (one, busy)]}).encode()

    shop.deploy(model)
    with proxy(node, reject_every_second_item_once) as url:
        assert backfill(Cluster.connect(url), shop.name, slices=1).written == ALL
    assert (sizes, shop.verify()) == ([ALL, ALL // 2], [(ALL, 0, 0)])


def test_a_document_that_the_engine_refuses_fails_the_run_and_holds_up_no_other(new_shop, model):
    shop = new_shop(mappings={"dynamic": False})
    shop.put("p0", CATALOGUE["p0"] | {"stock": "plenty"})
    shop.put("p1", CATALOGUE["p1"])
    shop.request("PUT", "_mapping", body={"properties": {"stock": {"type": "integer"}}})
    with pytest.raises(DssmError, match=r"refused to write 1 documents.*'p0'.*stock"):
        shop.deploy(model).backfill()
    assert shop.verify() == [(ALL - 1, 1, 0)]
    assert shop.get("p0")["stock"] == "plenty"


def test_a_write_block_is_named(shop, model):
    shop.deploy(model).request("PUT", "_settings", body={"blocks.write": True})
    with pytest.raises(DssmError, match="takes no writes"):
        shop.backfill()
    assert status(shop.cluster, shop.name).models[0].vectors == 0
