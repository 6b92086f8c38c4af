"""A backfill with the plugin, which writes each document again."""

import itertools
import json
import random
import signal
import subprocess
import threading

import pytest

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.status import status
from proxy import proxy
from support import CATALOGUE, Notes, Shop, dssm_command, eventually, ids, ndjson, refused

ALL = len(CATALOGUE)


def writes(shop):
    return shop.request("GET", "_stats", "indexing")["_all"]["primaries"]["indexing"]["index_total"]


def test_a_dry_run_and_a_second_run_write_nothing(new_shop, model):
    shop, progress = new_shop(shards=3).deploy(model), Notes()
    assert (shop.backfill(dry_run=True).remaining, writes(shop)) == (ALL, ALL)
    assert shop.backfill(progress=progress).written == ALL
    assert progress.steps[-1] == ("Backfilling", ALL, ALL)
    assert (shop.backfill().written, writes(shop)) == (0, 2 * ALL)


@pytest.mark.modes("plugin", "script")
def test_documents_not_yet_refreshed_are_backfilled(new_shop, model, can_backfill):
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
    stored = shop.cluster.request("GET", shop.name, "_source", "a")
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
    assert 0 < shop.backfill().written < ALL
    assert (shop.verify(), writes(shop)) == ([(ALL, 0, 0)], 2 * ALL)


@pytest.mark.modes("plugin", "script")
def test_routed_documents_behind_an_alias_are_updated_where_they_live(new_shop, cluster, model, can_backfill):
    shops = [new_shop(documents={}, shards=3, mappings={"_routing": {"required": True}}) for _ in range(2)]
    for shop in shops:
        shop.request("PUT", "_alias", "routed")
        for number in range(12):
            shop.put(f"p{number}", {"title": f"{shop.name} mug"}, routing=f"tenant{number}")
    alias = Shop(cluster, "routed").go_live(model)
    assert alias.verify() == [(24, 0, 0)]
    for shop in shops:
        assert all(shop.get(f"p{n}", routing=f"tenant{n}")["title"] == f"{shop.name} mug" for n in range(12))


@pytest.mark.parametrize("versions", [[1_700_000_000_000], [1] * 30, [3, 0, 2]])
def test_the_applications_next_external_version_applies_after_a_backfill(new_shop, model, versions):
    shop = new_shop(documents={}, shards=2)
    for number, version in enumerate(versions):
        shop.put(f"p{number}", {"title": "mug"}, version=version, version_type="external")
    assert shop.deploy(model).backfill().written == len(versions)
    assert [shop.request("GET", "_doc", f"p{number}")["_version"] for number in range(len(versions))] == versions
    for number, version in enumerate(versions):
        following = {"version": version + 1, "version_type": "external"}
        if number % 2:
            assert shop.request("DELETE", "_doc", f"p{number}", **following)["result"] == "deleted"
        else:
            assert shop.put(f"p{number}", {"title": "hat"}, **following)["result"] == "updated"


def test_a_write_between_the_backfills_read_and_its_write_stands(new_shop, node, model):
    shop = new_shop(documents={}, settings={"refresh_interval": -1})
    for id in ("edited", "deleted", "untouched"):
        shop.put(id, {"title": "mug"}, version=1, version_type="external")
    waiting = [True]

    def write_first(request):
        if "/rewrite/" in request.path and waiting and waiting.pop():
            following = {"version": 2, "version_type": "external"}
            shop.cluster.request("PUT", shop.name, "_doc", "edited", body={"title": "hat"}, **following)
            shop.cluster.request("DELETE", shop.name, "_doc", "deleted", **following)

    shop.deploy(model)
    with proxy(node, write_first) as url:
        assert backfill(Cluster.connect(url), shop.name).conflicts == 2
    hits = shop.bm25(query={"match_all": {}}, version=True)["hits"]["hits"]
    assert {hit["_id"]: (hit["_source"], hit["_version"]) for hit in hits} == {
        "edited": ({"title": "hat"}, 2),
        "untouched": ({"title": "mug"}, 1),
    }
    assert shop.verify() == [(2, 0, 0)]


@pytest.mark.parametrize("when", ["backfilled", "written"])
def test_values_keep_their_spelling_and_so_their_indexed_terms(new_shop, model, when):
    source = '{\n  "title": "mug",\r\n  "sku": 1.10,\n  "raw": {"a": [1e3,\n 0.12345678901234567890123]}\n}'
    shop = new_shop(documents={}, mappings={"dynamic": False})
    if when == "written":
        shop.go_live(model)
    shop.put("a", source)
    shop.go_live(model)
    stored = shop.cluster.request("GET", shop.name, "_source", "a", raw=True)
    assert shop.verify() == [(1, 0, 0)]
    assert ids(shop.search(query={"term": {"sku": "1.10"}})) == ["a"]
    assert stored == source


def test_a_source_with_comments_holds_up_no_other(shop, model):
    shop.put("odd", '{"title": "mug" /* a comment */}')
    shop.deploy(model).backfill()
    assert shop.verify() == [(ALL + 1, 0, 0)]


def test_the_record_of_a_failed_write_holds_up_no_backfill(new_shop, model, other_model):
    """The engine keeps it as a deleted document, whose source is not JSON. A lost node leaves such records too."""
    shop = new_shop(documents={}, settings={"refresh_interval": -1})
    shop.request("PUT", "_mapping", body={"properties": {"code": {"type": "text", "analyzer": "keyword"}}})
    shop.request("PUT", "_doc", "a", body={"title": "mug"})
    with refused("32766"):
        shop.request("PUT", "_doc", "b", body={"title": "cup", "code": "x" * 40_000})
    shop.request("PUT", "_doc", "c", body={"title": "jug"})
    assert [shop.deploy(one).backfill().written for one in (model, other_model)] == [2, 2]


def test_no_page_is_skipped_when_a_proxy_times_out_after_the_engine_has_answered(new_shop, node, model):
    shop, numbers = new_shop(settings={"max_result_window": 50}).deploy(model), itertools.count()

    def lose_some_answers(request):
        if any(route in request.path for route in ("_search", "/rewrite/")) and next(numbers) % 4 == 3:
            request.forward()
            return 504, b"{}"
        return None

    with proxy(node, lose_some_answers) as url:
        assert backfill(Cluster.connect(url), shop.name).remaining == 0
    assert (shop.verify(), writes(shop)) == ([(ALL, 0, 0)], 2 * ALL)


@pytest.mark.modes("plugin", "script")
def test_a_busy_engine_is_waited_for(shop, node, model, can_backfill):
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
    assert any(("_bulk" if shop.scripted else "/rewrite/") in route for route in seen)


def test_a_document_that_the_engine_refuses_fails_the_run_and_holds_up_no_other(new_shop, model):
    shop = new_shop(mappings={"dynamic": False})
    shop.put("p0", CATALOGUE["p0"] | {"stock": "plenty"})
    shop.put("p1", CATALOGUE["p1"])
    shop.request("PUT", "_mapping", body={"properties": {"stock": {"type": "integer"}}})
    with refused(r"refused to write 1 documents.*'p0'.*stock"):
        shop.deploy(model).backfill()
    assert shop.verify() == [(ALL - 1, 1, 0)]
    assert shop.get("p0")["stock"] == "plenty"


def test_a_write_block_is_named(shop, model):
    shop.deploy(model).request("PUT", "_settings", body={"blocks.write": True})
    with refused("takes no writes"):
        shop.backfill()
    assert status(shop.cluster, shop.name).models[0].vectors == 0


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_blocked_index_behind_an_alias_is_skipped_and_named(new_shop, cluster, node, model, when):
    blocked, writable = new_shop(), new_shop()
    for shop in (blocked, writable):
        shop.request("PUT", "_alias", f"half-{when}")
    alias = Shop(cluster, f"half-{when}").deploy(model)

    def block(request):
        if when == "before" or "/rewrite/" in request.path:
            cluster.request("PUT", blocked.name, "_settings", body={"blocks.write": True})

    with proxy(node, block) as url:
        result = backfill(Cluster.connect(url), alias.name)
    assert (result.written, list(result.skipped)) == (ALL, [blocked.name])
    alias.enable()
    assert blocked.factors() == pytest.approx(writable.factors())


@pytest.mark.parametrize("kind", ["semantic", "semantic_text"])
def test_a_field_that_runs_inference_stops_a_backfill(shop, node, model, kind):
    """No such plugin is installed, so a proxy adds the field to the index's real mapping."""

    def with_inference(request):
        if "_mapping" not in request.path:
            return None
        mappings = json.loads(request.forward()[1])
        mappings[shop.name]["mappings"]["properties"]["about"] = {"properties": {"text": {"type": kind}}}
        return 200, json.dumps(mappings).encode()

    shop.deploy(model)
    with (
        proxy(node, with_inference) as url,
        refused(rf"{kind} field 'about.text'.*plugin works"),
    ):
        backfill(Cluster.connect(url), shop.name)
    assert writes(shop) == ALL
