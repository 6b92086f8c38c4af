"""A cluster as the release cc10078 left it: two models, stored vectors, a pin and a running experiment.

formats/deployment-1-MODE.json has what that release stored, and the factors that it gave to BM25's scores.
"""

import contextlib
import json

import pytest

from nodes import connect, start_node
from support import FORMATS, Shop, eventually, ranking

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
                started[mode] = stack.enter_context(start_node(version, plugin=mode == "plugin"))
            return started[mode]

        yield start


@pytest.fixture
def node(spare_node_for, mode):
    return spare_node_for(mode)


@pytest.fixture
def shop(node, mode):
    with connect(node, mode) as cluster:
        cluster.delete("_index_template", "released")
        for kind in (("released*,private,staging,.dssm-*",), ("_component_template", "dssm*")):
            cluster.delete(*kind, **({"expand_wildcards": "all", "ignore_unavailable": True} if len(kind) == 1 else {}))
        for path, body in released(mode)["puts"]:
            cluster.request("PUT", *path.split("/"), body=body)
        cluster.request("POST", "released,.dssm-deployments", "_refresh")
        shop = Shop(cluster, "released")
        eventually(lambda: ranking(shop.search({"search_pipeline": "dssm-released@new"})) != ranking(shop.bm25()))
        eventually(lambda: ranking(shop.search()) != ranking(shop.bm25()))
        yield shop


def assert_scores_as_released(shop, mode):
    bm25 = dict(ranking(shop.bm25(size=20)))
    for search in released(mode)["searches"]:
        response = shop.search(search["params"], size=20, **search["body"])
        factors = {id: score / bm25[id] for id, score in ranking(response)}
        assert factors == pytest.approx(search["factors"], rel=1e-5)
        assert response.get("ext", {}).get("dssm", {}).get("arm") == search["arm"]


def test_it_gives_the_same_scores_with_no_command_run(shop, mode):
    assert_scores_as_released(shop, mode)


def test_its_stored_vectors_are_fresh(shop):
    assert shop.verify() == [(12, 0, 0)] * 2
