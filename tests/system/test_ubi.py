"""Experiments beside OpenSearch's User Behavior Insights plugin, which gives the client's id and logs the arm."""

import contextlib
import os
import re
import shutil

import pytest

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.demo.dataset import index_documents
from dssm_reranker.operations import experimenting
from support import Shop, dssm_json, eventually

CLIENTS = 120


@pytest.fixture(scope="module")
def ubi_node():
    if not (archive := os.environ.get("DSSM_TEST_UBI_ZIP")):
        pytest.skip("set DSSM_TEST_UBI_ZIP to a build of the UBI plugin, such as opensearch-ubi-3.5.0.0.zip")
    with contextlib.closing(LocalNode(re.search(r"(\d+\.\d+\.\d+)\.\d+\.zip$", archive)[1])) as node:
        node.prepare()
        shutil.unpack_archive(archive, node.home / "plugins/opensearch-ubi")
        node.start()
        node.wait_until_ready()
        yield node


@pytest.fixture
def shop(ubi_node, model):
    cluster = Cluster.connect(ubi_node.url)
    cluster.request("POST", "_plugins", "ubi", "initialize")
    eventually(lambda: len(cluster.request("GET", "ubi_*")) == 2)
    shop = Shop(cluster, "shop").create(shards=2).deploy(model)
    shop.backfill()
    yield shop
    shop.destroy()
    cluster.delete("ubi_queries,ubi_events")


def browse(shop, client):
    """Searches for a cup, and gives the hits and a click on each mug."""
    ubi = {"client_id": client, "query_id": f"q{client}", "user_query": "blue cup", "object_id_field": "sku"}
    hits = shop.search(ext={"ubi": ubi | {"query_attributes": {"page": "home"}}})["hits"]["hits"]
    event = {"action_name": "click", "client_id": client, "query_id": f"q{client}"}
    return hits, [
        event | {"event_attributes": {"object": {"object_id": hit["_source"]["sku"]}, "position": {"ordinal": rank}}}
        for rank, hit in enumerate(hits, 1)
        if hit["_source"]["title"].endswith("mug")
    ]


def logged_queries(cluster, count):
    def read():
        cluster.request("POST", "ubi_queries", "_refresh")
        hits = cluster.request("GET", "ubi_queries", "_search", size=10 * count)["hits"]["hits"]
        return len(hits) >= count and [hit["_source"] for hit in hits]

    return eventually(read)


@pytest.mark.parametrize("interleave", [False, True])
def test_an_application_that_uses_ubi_needs_no_change(shop, ubi_node, model, interleave, tmp_path):
    experiment = experimenting.start(
        shop.cluster, shop.name, metric="rr", clients=100, interleave=interleave
    ).experiment
    pages = {str(client): browse(shop, str(client)) for client in range(CLIENTS)}
    records = logged_queries(shop.cluster, CLIENTS)
    assert sorted(record["client_id"] for record in records) == sorted(pages)
    for record in records:
        hits, attributes = pages[record["client_id"]][0], record["query_attributes"]
        assert record["query_response_hit_ids"] == [hit["_source"]["sku"] for hit in hits]
        assert (attributes["page"], attributes["dssm_experiment"]) == ("home", experiment.name)
        assert attributes["dssm_arm"] == ("interleaved" if interleave else experiment.assign(record["client_id"]).name)
    clicks = [click for _, clicks in pages.values() for click in clicks]
    index_documents(shop.cluster, "ubi_events", ((str(number), click) for number, click in enumerate(clicks)))
    where = ("--ubi", "--index", shop.name, "--url", ubi_node.url)
    report = dssm_json("ab", "report", *where)
    assert (report["verdict"], report["winner"]) == ("ship", model.manifest.id)
    dssm_json("clicks", *where, "--id-field", "sku", "--out", tmp_path / "judgments.tsv")
    [query] = read_judgments(tmp_path / "judgments.tsv")
    assert shop.get(max(query.grades, key=query.grades.get))["title"].endswith("mug")
