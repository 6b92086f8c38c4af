"""`dssm serve`, in front of a real node with no plugin."""

import base64
import contextlib
import gzip
import http.client
import json
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opensearchpy import OpenSearch

from dssm_plugin.node import free_port
from dssm_reranker import wrap
from dssm_reranker.operations.life_cycle import disable
from proxy import proxy
from support import CATALOGUE, dssm, dssm_command, dssm_json, eventually, ids, match, ndjson, ranking

pytestmark = [pytest.mark.modes("script"), pytest.mark.any_engine]
SEARCH = json.dumps({"query": match()})
OWN = "Basic " + base64.b64encode(b"gateway:secret").decode()
OWN_READS = (".dssm-", "dssm_deployment-", "_settings", "_mapping", "_resolve")
SCORED = b'{"term":{"_id"'
"""What only a search with new scores has."""


class Gateway:
    """Its upstream is a proxy, which records what reaches the node, and may answer in its place."""

    def __init__(self, node, stack):
        self.seen, self.intercept = [], lambda request: None
        upstream = stack.enter_context(
            proxy(node, lambda request: self.seen.append(request) or self.intercept(request))
        )
        command = dssm_command("serve", "--port", 0, "--url", upstream, "--max-body", 1, "--json")
        environment = os.environ | {"DSSM_USER": "gateway", "DSSM_PASSWORD": "secret"}
        self.process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=environment))
        stack.callback(self.process.terminate)
        self.ready = json.loads(self.process.stdout.readline())
        self.port = int(self.ready["url"].removeprefix("http://127.0.0.1:"))

    def send(self, method, path, body=None, **headers):
        headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.connect()
            with contextlib.suppress(ConnectionError):  # A refusal can come before the body has gone.
                connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.body = response.read()
        return response

    def json(self, *request, **headers):
        return json.loads(self.send(*request, **headers).body)

    def for_callers(self):
        return [request for request in self.seen if request.headers["Authorization"] != OWN]


@pytest.fixture(scope="module")
def shared(node_for):
    with contextlib.ExitStack() as stack:
        yield Gateway(node_for("script")[0], stack)


@pytest.fixture
def gateway(live, shared):
    shared.intercept = lambda request: None
    eventually(lambda: shared.json("POST", "/live/_search", SEARCH)["hits"] == live.search()["hits"])
    shared.seen.clear()
    return shared


def test_searches_are_reranked_however_they_are_sent(gateway, live):
    expected = live.search()["hits"]
    assert gateway.json("GET", "/live/_search/", SEARCH)["hits"] == expected
    assert (
        gateway.json("POST", "/l%69ve/_search", gzip.compress(SEARCH.encode()), Content_Encoding="gzip")["hits"]
        == expected
    )
    assert gateway.json("POST", "/live/_search", iter([SEARCH[:9].encode(), SEARCH[9:].encode()]))["hits"] == expected
    lines = ndjson({"index": "live"}, {"query": match()})
    assert (
        gateway.json("POST", "/_msearch", lines, Content_Type="application/x-ndjson")["responses"][0]["hits"]
        == expected
    )
    pretty = gateway.send("POST", "/live/_search?pretty", SEARCH, Accept_Encoding="gzip").body
    assert (json.loads(pretty)["hits"], pretty.count(b"\n") > 50) == (expected, True)
    by_url = gateway.json("GET", "/live/_search?q=blue+cup%20%2B%26")
    assert by_url["hits"] == live.request("GET", "_search", q="blue cup +&")["hits"]


def test_it_follows_a_deployment_and_hits_keep_their_digits(gateway, shop, model):
    path = f"/{shop.name}"
    expected = ranking(shop.go_live(model).search())
    eventually(lambda: ranking(gateway.json("POST", f"{path}/_search", SEARCH)) == expected)
    exact = b'"n":0.12345678901234567890123'
    assert gateway.send("PUT", f"{path}/_doc/a%2Fb?refresh", b'{"title":"zebra mug",%s}' % exact).status == 201
    assert b'"_source":{"title":"zebra mug",%s}' % exact in gateway.send("GET", f"{path}/_search?q=zebra").body
    disable(shop.cluster, shop.name)
    eventually(lambda: gateway.json("POST", f"{path}/_search", SEARCH)["hits"] == shop.bm25()["hits"])


def test_a_search_with_rules_is_reranked(gateway, live):
    boosted = {
        "function_score": {"query": match(), "functions": [{"filter": {"term": {"brand": "brand0"}}, "weight": 2}]}
    }
    found = ranking(gateway.json("POST", "/live/_search", json.dumps({"query": boosted})))
    assert found == ranking(live.search(query=boosted)) != ranking(live.bm25(query=boosted))


def test_a_document_that_is_edited_past_it_is_ranked_by_its_new_text_within_seconds(gateway, shop, model):
    def first():
        return ids(gateway.json("POST", f"/{shop.name}/_search", SEARCH))[0]

    shop.deploy(model).enable()
    best = ids(shop.search())[0]
    eventually(lambda: first() == best)
    assert CATALOGUE[best]["title"].endswith("mug")
    shop.cluster.request("PUT", shop.name, "_doc", best, body=CATALOGUE["p0"], refresh=True)
    eventually(lambda: first() != best, 5)


def test_a_lookup_that_gets_no_answer_leaves_the_teams_own_search(gateway, live):
    gateway.intercept = lambda request: (None, None) if b"seq_no_primary_term" in request.body else None
    assert gateway.json("POST", "/live/_search", SEARCH, X_User="new")["hits"] == live.bm25()["hits"]


def test_all_else_passes_untouched(gateway):
    requests = [
        ("GET", "/live/_termvectors/p%30?fields=a%2Cb&x=%zz", None),
        ("POST", "/live/_count", b'{ "query" : {"match_all": {}} }'),
        ("DELETE", "/nowhere", None),
        ("GET", "/live/_doc/p0", None),
        ("POST", "/live/_update/absent", b'{ "doc" : {"title": "mug", "sku": 1.10} }'),
        ("GET", "//127.0.0.1:1/_cat", None),
    ]
    for request in requests:
        response = gateway.send(*request, X_Opaque_Id="mine", Connection="X-Hop", X_Hop="1")
        seen = gateway.for_callers()[-1]
        assert (seen.command, seen.raw_requestline.split()[1].decode(), seen.body or None) == request
        assert (seen.headers["X-Opaque-Id"], seen.headers["X-Hop"]) == ("mine", None)
        assert (response.status, response.body) == seen.forward()[:2]
    assert (gateway.send("HEAD", "/live").status, gateway.send("HEAD", "/nowhere").status) == (200, 404)
    large = os.urandom(3 * 2**20)
    gateway.intercept = lambda request: (200, large) if "large" in request.path else None
    assert gateway.send("GET", "/large").body == large


def test_callers_requests_carry_their_own_credentials_and_ours_only_read_the_deployment(gateway):
    gateway.send("POST", "/live/_search", SEARCH, Authorization="Bearer ann")
    gateway.send("GET", "/.dssm-models/_count")
    sent = [(r.path.partition("?")[0], r.headers["Authorization"]) for r in gateway.for_callers()]
    assert sent == [*[("/live/_search", "Bearer ann")] * 3, ("/.dssm-models/_count", None)]
    ours = eventually(lambda: [request for request in gateway.seen if request.headers["Authorization"] == OWN])
    assert all(r.command == "GET" and any(part in r.path for part in OWN_READS) for r in ours)
    gateway.intercept = lambda request: None if request.headers["Authorization"] else (401, b"Unauthorized")
    refused = gateway.send("POST", "/live/_search", SEARCH)
    assert (refused.status, refused.body) == (401, b"Unauthorized")


def test_a_search_whose_caller_has_left_is_dropped(gateway):
    arrived, dropped = threading.Event(), threading.Event()

    def wait_for_the_end(request):
        if SCORED in request.body:
            arrived.set()
            request.rfile.read(1)
            dropped.set()
            return None, None
        return None

    gateway.intercept = wait_for_the_end
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port)) as connection:
        connection.request("POST", "/live/_search", SEARCH, {"Content-Type": "application/json"})
        assert arrived.wait(30)
    assert dropped.wait(30)


def test_a_body_that_is_not_said_to_be_json_is_the_engines_to_refuse(gateway):
    assert gateway.send("PUT", "/live/_doc/a", '{"title": "mug"}', Content_Type="text/plain").status == 406


def test_a_redirect_is_not_followed_and_a_cookie_is_not_kept(gateway):
    gateway.intercept = lambda r: (307, b"{}", {"Location": "/live", "Set-Cookie": "a=1"}) if "away" in r.path else None
    response = gateway.send("GET", "/away")
    assert (response.status, response.headers["Set-Cookie"]) == (307, "a=1")
    gateway.send("GET", "/")
    assert [(r.path, r.headers["Cookie"]) for r in gateway.for_callers()] == [("/away", None), ("/", None)]


@pytest.mark.parametrize("path", ["/live/_search", "/live/_count"])
def test_a_body_over_the_limit_is_refused(gateway, path):
    body = b"{" + b" " * 2**20 + b"}"
    assert gateway.send("POST", path, body).status == gateway.send("POST", path, iter([body])).status == 413


def test_a_packed_body_is_limited_by_what_it_unpacks_to(gateway):
    packed = gzip.compress(b" " * 2**26)
    assert gateway.send("POST", "/live/_search", packed, Content_Encoding="gzip").status == 413
    assert gateway.send("POST", "/live/_search", packed[:50], Content_Encoding="gzip").status == 400
    assert not gateway.for_callers()


def errors_of(gateway):
    found = re.search(rb'dssm_skipped_total{reason="error"} (.*)', gateway.send("GET", "/_dssm/metrics").body)
    return float(found[1]) if found else 0


def test_it_fails_open_and_its_health_and_metrics_say_so(gateway, live, model):
    assert gateway.json("GET", "/_dssm/health")["status"] == "ok"
    errors = errors_of(gateway)
    gateway.intercept = lambda request: (500, b"{}") if SCORED in request.body or "dssm_" in request.path else None
    assert gateway.json("POST", "/live/_search", SEARCH)["hits"] == live.bm25()["hits"]
    eventually(lambda: gateway.json("GET", "/_dssm/health")["status"] == "degraded")
    metrics = gateway.send("GET", "/_dssm/metrics").body.decode()
    assert errors_of(gateway) == errors + 1
    assert 'dssm_request_seconds_count{kind="handled",status="200"}' in metrics
    gateway.intercept = lambda request: (None, None)
    assert (gateway.send("GET", "/_dssm/health").status, gateway.send("GET", "/live/_search").status) == (503, 502)


def test_a_command_that_is_pointed_at_the_gateway_still_sees_bm25(gateway, live, node, tmp_path):
    (tmp_path / "query.json").write_text(json.dumps({"query": match("%SearchText%")}))
    command = ("search", "blue cup", "--index", "live", "--query", tmp_path / "query.json", "--url")
    assert dssm_json(*command, gateway.ready["url"]) == dssm_json(*command, node.url)


def test_it_has_its_models_before_it_listens_and_drains_on_sigterm(live, node, model):
    arrived, release = threading.Event(), threading.Event()

    def hold(request):
        if SCORED in request.body:
            arrived.set()
            release.wait(60)

    def is_closed():
        try:
            gateway.send("GET", "/_dssm/metrics")
        except ConnectionError:
            return True

    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        gateway = Gateway(node, stack)
        assert model.manifest.id in gateway.ready["models"]
        gateway.intercept = hold
        slow = pool.submit(gateway.json, "POST", "/live/_search", SEARCH)
        assert arrived.wait(60)
        gateway.process.send_signal(signal.SIGTERM)
        eventually(is_closed)
        release.set()
        assert (slow.result()["hits"], gateway.process.wait()) == (live.search()["hits"], 0)


def test_a_gateway_that_cannot_start_says_why(node):
    assert "No search engine answers" in dssm("serve", "--url", f"http://127.0.0.1:{free_port()}").stderr
    assert (
        f"Can't listen on 127.0.0.1, port {node.port}" in dssm("serve", "--url", node.url, "--port", node.port).stderr
    )


def test_a_wrapped_client_behind_the_gateway_is_reranked_once_and_as_it_asks(gateway, live):
    with wrap(OpenSearch(f"http://127.0.0.1:{gateway.port}")) as client:
        assert client.search(index="live", body={"query": match()})["hits"] == live.search()["hits"]
        switched_off = {"query": match(), "ext": {"dssm": {"enabled": False}}}
        assert client.search(index="live", body=switched_off)["hits"] == live.bm25()["hits"]


def test_a_gzip_body_may_have_several_members_but_not_thousands(gateway, live):
    members = b"".join(gzip.compress(letter.encode()) for letter in SEARCH)
    assert gateway.json("POST", "/live/_search", members, Content_Encoding="gzip")["hits"] == live.search()["hits"]
    refusal = gateway.json("POST", "/live/_search", gzip.compress(b"") * 20_000, Content_Encoding="gzip")
    assert "more than 10,000 gzip members" in refusal["error"]["reason"]
