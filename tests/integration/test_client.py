"""The wrapped clients, as an application uses them, on a node with no plugin."""

import asyncio
import datetime
import decimal
import itertools
import json
import multiprocessing
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opensearchpy import AsyncOpenSearch, NotFoundError, OpenSearch, RequestError, helpers

from dssm_reranker import counts, wrap, wrap_async
from dssm_reranker.backends.script import score_script
from dssm_reranker.deployment import registry
from dssm_reranker.experiments.team_draft import draft
from dssm_reranker.operations.life_cycle import disable, repair
from proxy import proxy
from support import CATALOGUE, PROPERTIES, ROOT, Shop, eventually, ids, match, ndjson, ranking, refused

pytestmark = pytest.mark.modes("script")
ALL = len(CATALOGUE)


def search(client, shop, **options):
    return ranking(client.search(index=shop.name, body={"query": match()}, **options))


def test_the_documented_examples_run(new_shop, node, model, capsys):
    shop = new_shop().go_live(model)
    page = (ROOT / "docs/script-mode.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example.replace("http://localhost:9200", node.url).replace('"shop"', repr(shop.name)), {})
    assert capsys.readouterr().out.count("'reranked': 1") == 2
    assert shop.verify() == [(ALL + 1, 0, 0)]


def test_a_client_follows_changes_and_the_one_that_it_wraps_gives_bm25(shop, node, model):
    earlier_threads = set(threading.enumerate())
    with OpenSearch(node.url) as plain, wrap(plain) as client:
        [poller] = [thread for thread in set(threading.enumerate()) - earlier_threads if thread.name == "dssm-catalog"]
        bm25 = search(plain, shop)
        assert search(client, shop) == bm25
        expected = ranking(shop.go_live(model).search())
        eventually(lambda: search(client, shop) == expected)
        assert search(plain, shop) == ranking(shop.bm25()) != expected
        assert search(wrap(client), shop, size=3, request_timeout=9) == expected[:3]
        disable(shop.cluster, shop.name)
        eventually(lambda: search(client, shop) == search(plain, shop))
        with refused("not wrapped"):
            counts(plain)
    eventually(lambda: not poller.is_alive())


def test_an_async_client_reranks_and_embeds(new_shop, node, model):
    # A refresh would add the rewritten documents to BM25's statistics, and move the scores between two searches.
    shop = new_shop(settings={"refresh_interval": -1})

    async def use():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        by_name = AsyncOpenSearch(node.url.replace("127.0.0.1", "localhost"))
        async with await wrap_async(by_name) as client:
            connection = by_name.transport.get_connection()
            await connection.close()  # So the writes must look the host up again.
            await asyncio.gather(*(client.index(index=shop.name, id=id, body=CATALOGUE[id]) for id in ("p1", "p2")))
            found = await asyncio.gather(*(client.search(index=shop.name, body={"query": match()}) for _ in range(20)))
            await helpers.async_bulk(client, [{"_index": shop.name, "title": f"mug {n}"} for n in range(30)])
            await client.update(index=shop.name, id="p0", body={"doc": {"title": "red lamp"}})
            with pytest.raises(NotFoundError):
                await client.search(index="nowhere")
            return found

    expected = shop.go_live(model).search()["hits"]
    assert [response["hits"] for response in asyncio.run(use())] == [expected] * 20
    assert shop.verify() == [(ALL + 30, 0, 0)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_follows_changes(shop, node, model):
    shop.go_live(model)
    with wrap(OpenSearch(node.url)) as client:
        fork = multiprocessing.get_context("fork")
        worker = fork.Process(
            target=eventually, args=(lambda: search(client, shop) and counts(client)["skipped.not_enabled"], 20)
        )
        worker.start()
        disable(shop.cluster, shop.name)
        worker.join()
    assert worker.exitcode == 0


def test_errors_reach_the_caller_as_the_client_raises_them(live):
    client = live.application.client
    with live.counting() as done:
        with pytest.raises(RequestError, match="nonsense"):
            client.search(index=live.name, body={"query": match(), "nonsense": 1})
        assert client.search(index="nowhere", body={"query": match()}, ignore=404)["status"] == 404
        with pytest.raises(RequestError, match=r"json_parse_exception|x_content_parse_exception|parsing_exception"):
            client.search(index=live.name, body='{"query": {"match_all" {')
    assert not done["error"]


def test_each_search_of_an_msearch_has_its_own_fate(live, new_shop):
    other, wrong = new_shop(), {"query": match(), "ext": {"dssm": {"weight": 99}}}
    body = {"query": match()}
    lines = [
        {},
        body,
        {"index": [other.name]},
        body,
        {"index": "nowhere"},
        body,
        {},
        wrong,
        {},
        body | {"sort": "price"},
    ]
    first, plain, absent, refused, by_price = live.request("POST", "_msearch", body=ndjson(*lines))["responses"]
    assert (first["hits"], plain["hits"]) == (live.search()["hits"], other.bm25()["hits"])
    assert (absent["status"], refused["status"], by_price["hits"]) == (404, 400, live.bm25(sort="price")["hits"])
    lean = live.request("POST", "_msearch", body=ndjson({}, body, {}, {"size": 0}), filter_path="**.hits._id")
    assert [ids(response) for response in lean["responses"]] == [ids(first)]


@pytest.mark.parametrize(
    ("target", "reranked"),
    [("li*", True), ("*i*e", True), ("live,nowhere", True), ("nowhere*,live*,-live", False), ("*" * 500 + "x", False)],
)
def test_a_searchs_target_is_read_as_the_engine_reads_it(live, target, reranked):
    found = Shop(live.cluster, target).search({"ignore_unavailable": True})
    assert ranking(found) == (ranking(live.search()) if reranked else [])


def test_the_url_overrides_the_body(live):
    assert ranking(live.search({"sort": "price:desc"})) == ranking(live.bm25(sort={"price": "desc"}))
    assert ranking(live.search({"sort": "_score:desc", "from": 2, "size": 3})) == ranking(live.search())[2:5]
    assert "dssm" in live.search({"_source_includes": "title,dssm"})["hits"]["hits"][0]["_source"]


def test_without_the_script_or_the_model_searches_get_bm25_and_writes_succeed(shop, node, make_model, caplog):
    model = make_model(seed=11)[0]
    expected = ranking(shop.go_live(model).search())
    shop.cluster.delete("_scripts", score_script.SHARED_ID)
    with shop.counting() as done:
        assert ranking(shop.search()) == ranking(shop.bm25())
        [response] = shop.request("POST", "_msearch", body=ndjson({}, {"query": match()}))["responses"]
        lean = shop.request("POST", "_msearch", body=ndjson({}, {"query": match()}), filter_path="**.hits._id")
    assert (ranking(response), done) == (ranking(shop.bm25()), {"error": 3})
    assert lean == {"responses": [{"hits": {"hits": [{"_id": id} for id in ids(response)]}}]}
    assert "is gone" in shop.application.catalog.problems[0]
    repair(shop.cluster, shop.name)
    assert ranking(shop.search()) == expected

    shop.cluster.request("PUT", registry.INDEX, "_doc", f"{model.manifest.id}:weights.bin:0", body={"data": "AAAA"})
    with wrap(OpenSearch(node.url)) as client:
        assert search(client, shop) == ranking(shop.bm25())
        client.index(index=shop.name, id="p0", body=shop.get("p0") | {"title": "red lamp"})
        assert counts(client) == {"skipped.model_not_ready": 1, "not_embedded": 1}
    assert "dssm" not in shop.get("p0", _source_includes="*,dssm")
    assert "damaged" in caplog.text
    with refused("damaged"):
        shop.enable()


def test_a_client_that_cannot_read_the_deployments_gives_bm25_until_it_can(live, node):
    forbidden = [".dssm-"]
    with (
        proxy(node, lambda request: (403, b"{}") if any(part in request.path for part in forbidden) else None) as url,
        wrap(OpenSearch(url)) as client,
    ):
        found = client.search(index=live.name, body={"query": match(), "ext": {"dssm": {"client_id": "1"}}})
        assert found["hits"] == live.bm25()["hits"]
        forbidden.clear()
        eventually(lambda: search(client, live) == ranking(live.search()))
        forbidden.append(".dssm-")
        eventually(lambda: client.transport.catalog.problems)
        assert search(client, live) == ranking(live.search())


def test_every_kind_of_write_in_one_bulk_ends_with_a_fresh_vector(new_shop, model):
    shop, other = new_shop(shards=2).go_live(model), new_shop(documents={}, mappings={"dynamic": "strict"})
    lines = [
        *({"index": {"_id": "a", "routing": 7}}, {"title": "mug", "description": "tin"}),
        *({"update": {"_id": "a", "routing": "7"}}, {"doc": {"title": "hat"}}),
        *({"create": {}}, {"title": "lamp"}),
        *({"update": {"_id": "p0"}}, {"doc": {"title": "pan"}}),
        *({"update": {"_id": "p0"}}, {"doc": {"description": "rug"}}),
        *({"update": {"_id": "p1"}}, {"doc": {"title": None, "description": None}}),
        {"delete": {"_id": "p2"}},
        *({"update": {"_id": "p2"}}, {"doc": {"title": "vase"}, "doc_as_upsert": True}),
        *({"update": {"_id": "b"}}, {"doc": {"title": "desk"}, "upsert": {"title": "shelf"}}),
        *({"update": {"_id": "p3"}}, {"doc": {"price": 1}}),
        *({"update": {"_id": "d"}}, {"doc": {"price": 1}, "upsert": {"title": "chair"}}),
        *({"update": {"_id": "d"}}, {"doc": {"description": "oak"}}),
        *({"create": {"_id": "p4"}}, {"title": "refused"}),
        *({"update": {"_id": "p4"}}, {"doc": {"description": "oak"}}),
        *({"index": {"_index": other.name, "_id": "c"}}, {"title": "bowl"}),
    ]
    items = shop.request("POST", "_bulk", body=ndjson(*lines))["items"]
    assert [result["_id"] for item in items for result in item.values() if "error" in result] == ["p4"]
    assert (shop.verify(), shop.backfill().written, other.get("c")) == ([(ALL + 3, 0, 0)], 0, {"title": "bowl"})
    assert shop.search(query={"ids": {"values": ["p1"]}})["hits"]["hits"][0]["_source"].keys() == CATALOGUE["p1"].keys()
    assert shop.request("POST", "_update", "p0", body={"doc": {"title": "pan"}})["result"] == "noop"


def test_values_are_embedded_as_the_client_spells_them(new_shop, make_model):
    properties = PROPERTIES | {"content": {"type": "object", "enabled": False}, "size": {"type": "double"}}
    shop = new_shop(documents={}, mappings={"properties": properties})
    shop.go_live(make_model(fields=("title", "content.text", "size"))[0])
    shop.put(
        "a", {"title": datetime.date(2026, 1, 2), "size": decimal.Decimal("0.50"), "content": {"text": "é", "n": 1}}
    )
    shop.request("POST", "_update", "a", body={"doc": {"content": {"n": 2}}})
    assert shop.verify() == [(1, 0, 0)]


def test_an_update_that_may_not_read_its_document_leaves_no_stale_vector(shop, node, model):
    shop.go_live(model)
    with proxy(node, lambda r: (403, b"{}") if "_mget" in r.path else None) as url, wrap(OpenSearch(url)) as client:
        client.update(index=shop.name, id="p0", body={"doc": {"title": "red lamp"}})
    assert (shop.verify(), shop.backfill().written) == ([(ALL - 1, 1, 0)], 1)


RENAME, REPRICE = {"script": "ctx._source.title = 'red lamp'"}, {"script": "ctx._source.price += 1"}
POSITION = ("_version", "_seq_no", "_primary_term")


def position(answer):
    return [answer[key] for key in POSITION]


def test_a_scripted_update_ends_with_a_fresh_vector_and_tells_where_the_document_stands(new_shop, cluster, model):
    shop = new_shop(shards=2, settings={"refresh_interval": -1}).go_live(model)
    shop.put("routed", {"title": "mug"}, routing="r")
    renamed = shop.request("POST", "_update", "p0", body=RENAME, refresh=True, _source=True)
    assert position(renamed) == position(shop.request("GET", "_doc", "p0"))
    assert renamed["get"]["_source"] == shop.get("p0") == CATALOGUE["p0"] | {"title": "red lamp"}
    [hit] = shop.search(query={"ids": {"values": ["p0"]}}, version=True)["hits"]["hits"]
    assert hit["_version"] == renamed["_version"]
    assert shop.request("POST", "_update", "p1", body=REPRICE)["_version"] == 2

    counting = {"processors": [{"script": {"source": "ctx.runs = (ctx.runs ?: 0) + 1"}}]}
    cluster.request("PUT", "_ingest", "pipeline", "counts-runs", body=counting)
    shop.request("PUT", "_settings", body={"final_pipeline": "counts-runs"})
    lines = [
        *({"update": {"_id": "absent"}}, RENAME),
        *({"update": {"_id": "routed", "routing": "r"}}, RENAME),
        *({"update": {"_id": "p2"}}, RENAME),
        *({"update": {"_id": "p2"}}, {"doc": {"price": 1}}),
        *({"update": {"_id": "p3"}}, {"script": "ctx._source.title = null; ctx._source.description = null"}),
        *({"update": {"_id": "p4"}}, {"script": "ctx.op = 'delete'"}),
        *({"update": {"_id": "new"}}, RENAME | {"scripted_upsert": True, "upsert": {}}),
    ]
    items = shop.request("POST", "_bulk", body=ndjson(*lines), filter_path="items.*._version")["items"]
    assert items == [{"update": {"_version": version}} for version in (3, 2, 4, 3, 2, 2)]
    assert (shop.verify(), "runs" in shop.get("p2")) == ([(ALL, 0, 0)], False)


@pytest.mark.parametrize("step", ["/_mget", "/_bulk"])
def test_a_write_that_follows_a_scripted_update_stands_and_is_not_kept_from_its_caller(new_shop, node, model, step):
    shop, waiting = new_shop(documents={"p0": CATALOGUE["p0"]}).go_live(model), [True]

    def write_first(request):
        if request.path.startswith(step) and waiting and waiting.pop():
            shop.cluster.request("POST", shop.name, "_update", "p0", body={"doc": {"description": "oak"}})

    with proxy(node, write_first) as url, wrap(OpenSearch(url)) as client:
        assert client.update(index=shop.name, id="p0", body=RENAME)["_version"] == 2
    assert shop.get("p0") == CATALOGUE["p0"] | {"title": "red lamp", "description": "oak"}
    assert shop.verify() == [(1, 0, 0)]


def test_an_index_write_after_a_scripted_update_keeps_its_external_version(new_shop, cluster, model):
    shop = new_shop(documents={"p0": CATALOGUE["p0"]}).go_live(model)
    cluster.request("PUT", "_ingest", "pipeline", "shouts", body={"processors": [{"uppercase": {"field": "title"}}]})
    replacing = {"index": {"_id": "p0", "version": 50, "version_type": "external", "pipeline": "shouts"}}
    shop.request("POST", "_bulk", body=ndjson({"update": {"_id": "p0"}}, RENAME, replacing, {"title": "mug"}))
    assert shop.request("GET", "_doc", "p0")["_version"] == 50


def test_two_partial_updates_at_once_leave_a_fresh_vector(new_shop, node, model):
    shop = new_shop(documents={"p0": CATALOGUE["p0"]}).go_live(model)

    def write_first(request):
        if "_update" in request.path:
            shop.bulk_update("p0", {"description": "oak"})

    with proxy(node, write_first) as url, wrap(OpenSearch(url)) as client:
        answer = client.update(index=shop.name, id="p0", body={"doc": {"title": "red lamp"}})
    assert (position(answer), shop.verify()) == (position(shop.request("GET", "_doc", "p0")), [(1, 0, 0)])


def test_a_scripted_update_succeeds_when_its_vector_cannot_be_renewed(new_shop, node, model):
    shop, faults = new_shop(documents={"p0": CATALOGUE["p0"]}).go_live(model), {}
    with proxy(node, lambda request: faults.get(request.path)) as url, wrap(OpenSearch(url)) as client:
        for version, fault in enumerate(itertools.product(("/_mget", "/_bulk"), ((403, b"{}"), (None, None))), 2):
            faults = dict([fault])
            assert client.update(index=shop.name, id="p0", body=RENAME)["_version"] == version
        assert counts(client) == {"not_embedded": 4}


def test_a_document_is_read_without_its_vectors_unless_they_are_asked_for(new_shop, model):
    sources = {"a": {"title": "mug"}, "b": {"title": "hat", "error": "torn", "status": 503}}
    sources["c"] = sources["b"] | {"status": "worn"}
    shop = new_shop(documents=sources, mappings={"dynamic": False}).go_live(model)
    client = shop.application.client
    for id, source in sources.items():
        assert client.get(index=shop.name, id=id)["_source"] == client.get_source(index=shop.name, id=id) == source
    documents = client.mget(index=shop.name, body={"ids": [*sources, "absent"]})["docs"]
    assert [document.get("_source") for document in documents] == [*sources.values(), None]
    assert "dssm" in client.get_source(index=shop.name, id="a", _source_includes="dssm")
    assert (
        "dssm" in client.mget(index=shop.name, body={"docs": [{"_id": "a", "_source": "dssm"}]})["docs"][0]["_source"]
    )
    with pytest.raises(NotFoundError):
        client.get(index=shop.name, id="absent")


def test_a_search_that_keeps_bm25s_order_may_still_name_an_arm(live):
    arm, body, expected = {"search_pipeline": "dssm-live@new"}, {"query": match()}, ranking(live.bm25())
    send = live.application.request
    pit = live.request("POST", "_search", "point_in_time", keep_alive="1m")["pit_id"]
    assert ranking(send("POST", "_search", body=body | {"pit": {"id": pit}}, **arm)) == expected
    send("DELETE", "_search", "point_in_time", body={"pit_id": [pit]})
    assert ranking(send("POST", "live,far:away", "_search", body=body, ignore_unavailable=True, **arm)) == expected
    assert ranking(live.request("POST", "_search", "template", body={"source": body}, **arm)) == expected
    in_url = {"source": json.dumps(body), "source_content_type": "application/json"}
    assert ranking(live.request("GET", "_search", **in_url, **arm)) == expected
    commented = f"{json.dumps(arm)}\n{json.dumps(body)} /* as it came */\n"
    assert ranking(live.request("POST", "_msearch", body=commented)["responses"][0]) == expected


def test_a_write_gets_a_vector_only_if_its_index_is_ready_for_one_at_that_moment(new_shop, cluster, model):
    old, bare = new_shop(), new_shop(documents={}, mappings={"dynamic": "strict"})
    old.request("PUT", "_alias", "shifting")
    alias, client = Shop(cluster, "shifting").go_live(model), cluster.application.client
    alias.search()
    # Neither change passes through `cluster`, so the application hasn't seen them.
    actions = [{"remove": {"index": old.name, "alias": "shifting"}}, {"add": {"index": bare.name, "alias": "shifting"}}]
    client.indices.update_aliases(body={"actions": actions})
    client.index(index="shifting", id="a", body={"title": "mug"})
    template = {"index_patterns": ["reborn"], "composed_of": ["dssm-shifting"]}
    client.indices.put_index_template(name="reborn", body=template)
    client.indices.create(index="reborn")
    client.index(index="reborn", id="a", body={"title": "mug"})
    client.indices.put_alias(index="reborn", name="shifting")
    assert (bare.get("a"), Shop(cluster, "reborn").verify()) == ({"title": "mug"}, [(1, 0, 0)])
    cluster.delete("reborn")
    cluster.delete("_index_template", "reborn")


def test_writes_follow_an_aliass_write_index(new_shop, cluster, model):
    old, new = new_shop(), new_shop().go_live(model)
    old.request("PUT", "_alias", "rolling")
    new.request("PUT", "_alias", "rolling", body={"is_write_index": True})
    alias = Shop(cluster, "rolling")
    alias.put("a", {"title": "mug"})
    alias.bulk_update("p0", {"title": "red lamp"})
    assert new.verify() == [(ALL + 1, 0, 0)]


def test_a_write_that_a_pipeline_sends_to_a_strict_index_succeeds(new_shop, cluster, model):
    shop, strict = new_shop().go_live(model), new_shop(documents={}, mappings={"dynamic": "strict"})
    move = {"set": {"field": "_index", "value": strict.name, "if": "ctx.price == 1"}}
    cluster.request("PUT", "_ingest", "pipeline", "move", body={"processors": [move]})
    shop.put("a", {"title": "mug", "price": 1}, pipeline="move")
    lines = ndjson({"index": {"_id": "b"}}, {"title": "hat"}, {"index": {"_id": "c"}}, {"title": "pan", "price": 1})
    assert not shop.request("POST", "_bulk", body=lines, pipeline="move")["errors"]
    assert (strict.get("a"), strict.get("c")) == ({"title": "mug", "price": 1}, {"title": "pan", "price": 1})
    assert shop.verify() == [(ALL + 1, 0, 0)]


def test_an_index_that_mapped_copied_vectors_as_text_is_refused(new_shop, live, model):
    with refused("copied there"):
        new_shop(documents={"p0": live.get("p0", _source_includes="*,dssm")}).deploy(model)


@given(st.permutations(range(12)), st.permutations(range(12)), st.integers(0, 12), st.text())
def test_a_draft_is_fair_and_a_longer_one_starts_the_same(first, second, length, seed):
    picks = draft(first[:length], second[:length], ascii(seed))
    assert picks == draft(first, second, ascii(seed))[:length]
    assert len({(first, second)[pick.team][pick.rank] for pick in picks}) == length
    assert abs(sum(2 * pick.team - 1 for pick in picks if not pick.agreed)) <= 1


def test_a_request_through_http_is_reranked_too(live, node):
    with wrap(OpenSearch(node.url)) as client:
        found = client.http.post(f"/{live.name}/_search?size=3", body={"query": match()})
    assert ranking(found) == ranking(live.search(size=3))


def test_what_is_no_client_is_refused():
    with refused("A str is no client"):
        wrap("http://localhost:9200")
