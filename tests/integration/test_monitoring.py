"""The metrics of both modes, and the example alerts and dashboard, against a real Prometheus."""

import contextlib
import json
import urllib.error
import urllib.parse
import urllib.request

import pytest
from opensearchpy import OpenSearch
from prometheus_client.parser import text_string_to_metric_families

import dssm_reranker
from dssm_plugin.conda import install
from dssm_plugin.node import free_port
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.upkeep import Training
from dssm_reranker.operations.rollout import roll_out
from support import ROOT, dssm_command, eventually, match, running

pytestmark = pytest.mark.modes("plugin", "script")


def search_in_every_way(shop, client):
    for body in (
        {"query": match("blue cup")},
        {"query": match("blue cup")},
        {"query": match("red hat")},
        {"query": match("zebra")},
        {"query": match("blue cup"), "sort": "price"},
        {"query": match("blue cup"), "ext": {"dssm": {"enabled": False}}},
    ):
        client.search(index=shop.name, body=body)


def test_searches_are_counted_by_index_and_model(shop, learnt_model):
    shop.go_live(learnt_model)
    shop.request("POST", "_refresh")
    search_in_every_way(shop, shop.application.client)
    connection = dssm_reranker.Connection(shop.cluster)
    connection.index(shop.name).search("blue cup")
    text = dssm_reranker.metrics(shop.application.client) if shop.scripted else connection.metrics()

    values = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if (sample.labels["index"], sample.labels.get("model")) == (shop.name, "v1"):
                values[sample.name, sample.labels.get("outcome") or sample.labels.get("le")] = sample.value
    assert values["dssm_searches_total", "reranked"] == 4
    assert values["dssm_searches_total", "sort"] == 1
    assert values["dssm_unseen_searches_total", None] == 2
    assert values["dssm_empty_searches_total", None] == 1
    assert values["dssm_search_seconds_bucket", "30.0"] == values["dssm_search_seconds_count", None] == 5
    assert 0 < values["dssm_search_seconds_sum", None] < 150
    assert 0 < values["dssm_model_age_seconds", None] < 86400


def ask(port, path, **params):
    with contextlib.suppress(urllib.error.URLError):
        url = f"http://127.0.0.1:{port}/api/v1/{path}?{urllib.parse.urlencode(params)}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["data"]


@pytest.mark.any_engine
def test_prometheus_scrapes_it_and_every_alert_and_panel_has_data(shop, node, learnt_model, tmp_path):
    shop.go_live(learnt_model)
    saved = Target.find(shop.cluster, shop.name).require()
    roll_out(shop.cluster, saved.deployment.but(training=Training(flaw="A test.")), saved)
    target, port = free_port(), free_port()
    path = "/_dssm/metrics" if shop.scripted else "/metrics"
    job = {"job_name": "dssm", "metrics_path": path, "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
    pace = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config = {"global": pace, "rule_files": [str(ROOT / "monitoring/alerts.yml")], "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    prometheus = install("prometheus-2.34", ["prometheus=2.34"]) / "bin/prometheus"
    flags = (f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data")

    def found(expression):
        answer = ask(port, "query", query=expression.replace("$index", shop.name).replace("$__rate_interval", "1m"))
        return answer and [series for series in answer["result"] if series["value"][1] != "NaN"]

    with (
        running(*dssm_command("serve" if shop.scripted else "metrics", "--port", target, "--url", node.url)),
        running(prometheus, *flags, f"--web.listen-address=127.0.0.1:{port}"),
    ):
        eventually(lambda: found(f'ALERTS{{alertname="DssmRetrainingRefused", index="{shop.name}"}}'))
        application = OpenSearch(f"http://127.0.0.1:{target}" if shop.scripted else node.url)
        panels = json.loads((ROOT / "monitoring/dashboard.json").read_text())["panels"]
        for expression in (query["expr"] for panel in panels for query in panel["targets"]):
            eventually(lambda expression=expression: search_in_every_way(shop, application) or found(expression))

        [group] = ask(port, "rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        names = set(ask(port, "label/__name__/values")) | ({"dssm_cluster_up"} if shop.scripted else set())
        names.add("dssm_watch_last_success_timestamp_seconds")  # test_watching.py reads it from a watcher.
        assert all(any(name in rule["query"] for name in names if name.startswith("dssm_")) for rule in group["rules"])
        assert not found(f'ALERTS{{alertname!="DssmRetrainingRefused", index="{shop.name}", alertstate="firing"}}')
