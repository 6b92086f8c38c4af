"""The wrapped clients, as an application uses them, on a node with no plugin."""

import asyncio
import json
import multiprocessing
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opensearchpy import AsyncOpenSearch, NotFoundError, OpenSearch, RequestError

from dssm_encoder import Encoder
from dssm_reranker import counts, wrap, wrap_async
from dssm_reranker.deployment import registry
from dssm_reranker.experiments.team_draft import draft
from dssm_reranker.operations.life_cycle import disable
from proxy import proxy
from support import ROOT, Shop, eventually, ids, match, ndjson, ranking, refused

pytestmark = pytest.mark.modes("script")
NO_NUMBER = {"term": {"price": "dear"}}


def search(client, shop, **options):
    return ranking(client.search(index=shop.name, body={"query": match()}, **options))


@pytest.mark.any_engine
def test_the_documented_examples_run(new_shop, node, model, capsys):
    shop = new_shop().go_live(model)
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    examples = [one for one in re.findall(r"```python\n(.*?)```", pages, re.DOTALL) if "counts(client)" in one]
    for example in examples:
        exec(example.replace("http://localhost:9200", node.url).replace('"shop"', repr(shop.name)), {})
    assert capsys.readouterr().out.count("'reranked': 1") == len(examples) > 0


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


def test_an_async_client_reranks_and_expands(learnt, node, has_knn):
    body = {"query": match("cup"), "ext": {"dssm": {"expand": True}}}

    async def use():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        by_name = AsyncOpenSearch(node.url.replace("127.0.0.1", "localhost"))
        async with await wrap_async(by_name) as client:
            await by_name.transport.get_connection().close()  # So the searches must look the host up again.
            found = await asyncio.gather(*(client.search(index=learnt.name, body=body) for _ in range(20)))
            with pytest.raises(NotFoundError):
                await client.search(index="nowhere")
            return found

    expected = learnt.search(**body)["hits"]
    assert expected["hits"]
    assert [response["hits"] for response in asyncio.run(use())] == [expected] * 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.any_engine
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
        with pytest.raises(RequestError, match="dear"):
            client.search(index=live.name, body={"query": {"bool": {"must": match(), "filter": NO_NUMBER}}})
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
    assert live.search({"_source_includes": "sku"})["hits"]["hits"][0]["_source"].keys() == {"sku"}


@pytest.mark.parametrize("options", [{}, {"default_operator": "AND", "df": "title"}])
def test_a_query_in_the_url_is_reranked_as_in_the_body(live, options):
    in_body = {"query": "blue tin", **{name.replace("df", "default_field"): one for name, one in options.items()}}
    request = {"query": {"query_string": in_body}}
    found = ranking(live.request("GET", "_search", q="blue tin", **options))
    assert found == ranking(live.search(**request)) != ranking(live.bm25(**request))


def test_without_the_model_searches_get_bm25(shop, node, make_model, caplog):
    model = make_model(seed=11)[0]
    shop.deploy(model).enable()
    shop.cluster.request("PUT", registry.INDEX, "_doc", f"{model.manifest.id}:weights.bin:0", body={"data": "AAAA"})
    with wrap(OpenSearch(node.url)) as client:
        assert search(client, shop) == ranking(shop.bm25())
        assert counts(client) == {"skipped.model_not_ready": 1}
    assert "damaged" in caplog.text
    with refused("damaged"):
        shop.enable()


STEPS = {"pre-query": b'"stored_fields":"_none_"', "text": b'"_source":["description"', "scored": b'{"term":{"_id"'}
"""What only the request of each step has."""
FAULTS = {"broken": (500, b"{}"), "forbidden": (403, b"{}"), "not JSON": (200, b"<html>")}


def test_whichever_of_our_steps_fails_the_teams_own_search_is_sent(live, node):
    fault, body, bm25 = {}, {"query": match()}, live.bm25()["hits"]

    def fail(request):
        return next((answer for mark, answer in fault.items() if mark in request.body), None)

    faults = [(step, FAULTS[name]) for step in STEPS for name in ("broken", "forbidden")]
    faults += [
        (step, one) for step in ("pre-query", "text") for one in (FAULTS["not JSON"], (429, b"{}"), (None, None))
    ]
    with proxy(node, fail) as url, wrap(OpenSearch(url, max_retries=0)) as client:
        for user, (step, answer) in enumerate(faults):
            fault = {STEPS[step]: answer}
            alone, together = ({"headers": {"x-user": f"{way} {user}"}} for way in ("alone", "together"))
            assert client.search(index=live.name, body=body, **alone)["hits"] == bm25, (step, answer)
            answers = client.msearch(index=live.name, body=[{}, body, {}, body], **together)["responses"]
            assert [one["hits"] for one in answers] == [bm25] * 2, (step, answer)
        assert not counts(client)["reranked"]
        fault = {}
        assert search(client, live) == ranking(live.search())


@pytest.mark.any_engine
def test_a_search_goes_on_when_its_documents_cannot_be_encoded(live, node, monkeypatch, caplog):
    expected = [ranking(live.bm25())] * 2
    with wrap(OpenSearch(node.url)) as client:
        monkeypatch.setattr(Encoder, "stored_vectors", lambda *_: 1 / 0)
        [answer] = client.msearch(index=live.name, body=[{}, {"query": match()}])["responses"]
        assert ([search(client, live), ranking(answer)], counts(client)) == (expected, {"skipped.error": 2})
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.any_engine
def test_an_idle_client_makes_one_request_a_second(live, node):
    seen = []
    with proxy(node, seen.append) as url, wrap(OpenSearch(url)):
        seen.clear()
        time.sleep(6.5)  # Longer than the indexes are known for, while there are searches.
    assert 1 <= len(seen) <= 6


@pytest.mark.any_engine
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


@pytest.mark.needs("search pipelines")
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


@given(st.permutations(range(12)), st.permutations(range(12)), st.integers(0, 12), st.text())
def test_a_draft_is_fair_and_a_longer_one_starts_the_same(first, second, length, seed):
    picks = draft(first[:length], second[:length], ascii(seed))
    assert picks == draft(first, second, ascii(seed))[:length]
    assert len({(first, second)[pick.team][pick.rank] for pick in picks}) == length
    assert abs(sum(2 * pick.team - 1 for pick in picks if not pick.agreed)) <= 1


@pytest.mark.any_engine
def test_a_request_through_http_is_reranked_too(live, node):
    with wrap(OpenSearch(node.url)) as client:
        found = client.http.post(f"/{live.name}/_search?size=3", body={"query": match()})
    assert ranking(found) == ranking(live.search(size=3))


def test_what_is_no_client_is_refused():
    with refused("A str is no client"):
        wrap("http://localhost:9200")
