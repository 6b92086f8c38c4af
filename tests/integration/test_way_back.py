"""`disable`, `rollback` and `repair`, also when the cluster has lost something."""

import contextlib
import re
import shlex

import pytest

from dssm_encoder import DssmError
from dssm_reranker.deployment import registry, store
from dssm_reranker.deployment.parts import Ranking
from dssm_reranker.hints import in_cli_terms
from dssm_reranker.operations.life_cycle import disable, repair, rollback
from dssm_reranker.operations.status import status
from support import dssm, serving

pytestmark = pytest.mark.modes("plugin", "script")


def test_a_rollback_never_switches_reranking_on(shop, cluster, model, other_model):
    shop.go_live(model).go_live(other_model)
    disable(cluster, shop.name)
    assert rollback(cluster, shop.name).model is serving(shop) is None
    assert shop.enable().model == serving(shop) == model.manifest.id


def test_a_rollback_brings_back_the_settings_before(shop, cluster, model):
    before = shop.go_live(model, window=50).factors()
    shop.enable(weight=8, window=5, pin={"term": {"sku": "sku000"}})
    assert shop.factors() != before
    restored = rollback(cluster, shop.name)
    assert (restored.weight, restored.ranking, shop.factors()) == (model.manifest.weight, Ranking(window=50), before)


def test_a_model_that_was_rolled_back_returns_with_its_own_weight(shop, cluster, model):
    shop.go_live(model, weight=8, window=5)
    assert rollback(cluster, shop.name).model is None
    enabled = shop.enable(model=model.manifest.id)
    assert (enabled.weight, enabled.ranking) == (model.manifest.weight, Ranking(window=model.manifest.window))


def test_following_the_advice_of_status_changes_no_model(shop, cluster, node, model, other_model):
    shop.go_live(model).deploy(other_model).backfill()
    cluster.delete("_component_template", f"dssm_deployment-{shop.name}")
    served = model.manifest.id if shop.scripted else None  # A client goes by the record, which a node can't read.
    broken = status(cluster, shop.name)
    assert broken.serving == serving(shop) == served
    advice = re.search(r"Run: dssm (.*)", in_cli_terms(broken.problems[0], shop.name))[1]
    assert dssm(*shlex.split(advice), "--url", node.url).returncode == 0
    cluster.changed = True
    assert serving(shop) == status(cluster, shop.name).serving == served


@contextlib.contextmanager
def lost(cluster, index):
    """Its documents come back afterwards, for the tests that share the node."""
    cluster.request("POST", index, "_refresh")
    hits = cluster.request("GET", index, "_search", size=1000)["hits"]["hits"]
    cluster.delete(index)
    yield
    for hit in hits:
        with contextlib.suppress(DssmError):
            cluster.request("PUT", index, "_create", hit["_id"], body=hit["_source"], refresh=True)


@contextlib.contextmanager
def flooded(cluster, index):
    cluster.request("PUT", index, "_settings", body={"index.blocks.read_only_allow_delete": True})
    yield
    cluster.request("PUT", index, "_settings", body={"index.blocks.read_only_allow_delete": None})


@contextlib.contextmanager
def closed(cluster, index):
    cluster.request("POST", index, "_close")
    yield
    cluster.request("POST", index, "_open")


@pytest.mark.parametrize("mishap", [lost, flooded, closed])
def test_without_the_records_status_is_true_and_disable_works(shop, cluster, model, mishap):
    shop.go_live(model)
    with mishap(cluster, store.INDEX):
        assert status(cluster, shop.name).serving == serving(shop) == model.manifest.id
        disable(cluster, shop.name)
        assert status(cluster, shop.name).serving is serving(shop) is None
    assert repair(cluster, shop.name).model is serving(shop) is None


def test_without_the_models_index_status_says_so_and_disable_works(shop, cluster, model):
    assert serving(shop.go_live(model))
    with lost(cluster, registry.INDEX):
        found = status(cluster, shop.name)
        assert found.serving == serving(shop) == model.manifest.id  # It is still in memory.
        assert "missing from .dssm-models" in found.problems[0]
        assert disable(cluster, shop.name).model is serving(shop) is None
        shop.deploy(model)
