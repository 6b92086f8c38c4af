"""Both modes on two nodes of Elasticsearch with its security on, and the roles in docs/elasticsearch-roles.yml.

Only one holds data, so the other has to get its models from that one.
"""

import contextlib
import json

import pytest

import restricted_users
from dssm_encoder import DssmError
from dssm_plugin.node import local_cluster
from dssm_reranker.backends.client import caches
from dssm_reranker.backends.plugin import nodes as plugin_nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.life_cycle import disable, rollback
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from nodes import QUICK_START, elasticsearch_home
from proxy import proxy
from restricted_users import CHEAP, PASSWORD
from support import CATALOGUE, ROOT, Shop, eventually, expected_factors, ids, match, refused

READING = {"names": ["shop"], "privileges": ["read"]}
LIMITS = {
    "shopper": {},
    "hides_description": {"field_security": {"grant": ["*"], "except": ["description"]}},
    "hides_title": {"field_security": {"grant": ["*"], "except": ["title"]}},
    "hides_price": {"field_security": {"grant": ["*"], "except": ["price"]}},
    "sees_cheap": {"query": json.dumps(CHEAP)},
    "clerk": {},
}
USERS = {name: [name] for name in LIMITS} | {
    "admin": ["superuser"],
    "manager": ["dssm_train", "dssm_inspect", "dssm_manage"],
    "backfiller": ["dssm_train", "dssm_inspect", "dssm_backfill"],
    "filler": ["dssm_train", "dssm_inspect", "dssm_fill_neighbours", "dssm_read_neighbours"],
    "application": ["dssm_serve", "dssm_read_neighbours"],
}


def write_roles(node, limits):
    limited = "".join(f"{name}: {json.dumps({'indices': [READING | part]})}\n" for name, part in limits.items())
    (node.home / "config/roles.yml").write_text((ROOT / "docs/elasticsearch-roles.yml").read_text() + limited)


def configure(node):
    config = node.home / "config"
    write_roles(node, LIMITS)
    (config / "users").write_text("".join(f"{user}:{PASSWORD}\n" for user in USERS))
    roles = {role for roles in USERS.values() for role in roles}
    lines = [f"{role}:{','.join(user for user in USERS if role in USERS[user])}\n" for role in roles]
    (config / "users_roles").write_text("".join(lines))


@pytest.fixture(scope="module")
def nodes():
    # A trial licence has document-level and field-level security.
    settings = {"xpack.security.enabled": True, "xpack.license.self_generated.type": "trial"}
    settings["resource.reload.interval.high"] = "500ms"
    options = {"elasticsearch_home": elasticsearch_home(), "heap": "512m", "java_options": QUICK_START}
    roles = [{}, {"node.roles": []}]
    with local_cluster(
        plugins=[True, True], settings=settings, own_settings=roles, configure=configure, **options
    ) as up:
        yield up


def shop_of(node, user):
    return Shop(Cluster.connect(node.url.replace("//", f"//{user}:{PASSWORD}@")), "shop")


def wait_for_both(node):
    def have_joined():
        try:
            health = shop_of(node, "admin").cluster.request("GET", "_cluster", "health")
        except DssmError:
            return False
        return health["number_of_nodes"] == 2 and health["status"] != "red"

    eventually(have_joined, 120)


def test_each_command_works_under_its_roles_and_models_return_unaided_after_a_restart(nodes, model):
    holder, coordinator = nodes
    wait_for_both(holder)
    admin, manager, shopper = (shop_of(coordinator, user) for user in ("admin", "manager", "shopper"))
    admin.create(shards=2)
    with refused("not permitted"):
        shopper.deploy(model)
    manager.deploy(model).enable()
    assert shopper.factors(model=model) == expected_factors(
        model, {id: CATALOGUE[id] for id in ids(admin.bm25(size=100))}
    )
    assert admin.activity().cache.vectors == len(CATALOGUE)
    assert shop_of(coordinator, "backfiller").backfill().written == len(CATALOGUE)
    before = shopper.factors(model=model)

    for node in nodes:
        node.stop(kill=True)
    for node in nodes:
        node.start()
    wait_for_both(holder)
    for node in nodes:
        eventually(lambda node=node: shop_of(node, "shopper").factors(model=model) == pytest.approx(before, rel=1e-5))
    assert status(manager.cluster, "shop", verify=True).problems == []
    disable(manager.cluster, "shop")
    experimenting.start(manager.cluster, "shop", interleave=True)
    assert shopper.search(ext={"dssm": {"client_id": "1"}})["ext"]["dssm"]["arm"] == "interleaved"
    rollback(manager.cluster, "shop")
    remove_all(manager.cluster, "shop")
    admin.destroy()


def test_the_documented_roles_can_refresh_a_filtered_alias(nodes, click_model, tmp_path):
    wait_for_both(nodes[0])
    admin, manager = (shop_of(nodes[1], user).cluster for user in ("admin", "manager"))
    restricted_users.assert_a_manager_can_refresh_a_filtered_alias(admin, manager, click_model, tmp_path)


def test_no_copy_or_stored_field_gives_hidden_text_away(nodes, model):
    wait_for_both(nodes[0])
    admin = shop_of(nodes[1], "admin")
    users = contextlib.nullcontext(lambda user: shop_of(nodes[1], user))
    restricted_users.assert_no_copy_or_stored_field_gives_hidden_text_away(admin, lambda: users, model)
    admin.destroy()


def test_a_user_gains_no_document_and_no_score_from_what_a_role_hides(nodes, learnt_model):
    wait_for_both(nodes[0])
    admin, cheap, no_description = (shop_of(nodes[1], user) for user in ("admin", "sees_cheap", "hides_description"))
    admin.create().go_live(learnt_model, expand=True)
    restricted_before = admin.activity().restricted_hits
    for shape in ({}, {"sort": ["_score", "sku"]}):
        everything = set(ids(admin.search(query=match("mw3"), size=100, **shape)))
        visible = {id for id in everything if CATALOGUE[id]["price"] < 500}
        assert set() < visible < everything
        assert set(ids(cheap.search(query=match("mw3"), size=100, **shape))) == visible
    assert ids(no_description.search(query=match("mw3"))) == []
    assert ids(no_description.search())
    assert admin.activity().restricted_hits - restricted_before == 60
    restricted_users.assert_hidden_documents_are_ranked_as_a_filter_would_be(lambda user: shop_of(nodes[1], user))
    admin.destroy()


@pytest.fixture
def scripted(nodes, monkeypatch):
    """Gives the administrator's index. The nodes have the plugin, which is kept from the commands."""
    monkeypatch.setattr(plugin_nodes, "plugin_formats", lambda cluster: [("node", None)])
    wait_for_both(nodes[0])
    admin = shop_of(nodes[1], "admin").create()
    yield admin
    admin.destroy()


@pytest.mark.parametrize("way", ["client", "gateway"])
def test_without_the_plugin_each_command_works_under_its_roles_and_each_user_is_ranked_by_what_it_may_see(
    nodes, scripted, model, learnt_model, way
):
    node = nodes[1]
    manager, filler = shop_of(node, "manager"), shop_of(node, "filler")
    manager.deploy(learnt_model).enable()
    assert (filler.backfill().written, filler.verify()) == (len(CATALOGUE), [(len(CATALOGUE), 0, 0)])
    found = status(manager.cluster, "shop")
    assert (found.mode, found.problems, found.models[0].vectors) == ("script", [], len(CATALOGUE))
    application = shop_of(node, "application")
    shared = (
        restricted_users.one_gateway(node.url) if way == "gateway" else restricted_users.one_wrapped_client(application)
    )
    with shared as shop_as:
        restricted_users.assert_nothing_hidden_is_added(shop_as)
        restricted_users.assert_hidden_documents_are_ranked_as_a_filter_would_be(shop_as)
        manager.deploy(model).enable()
        eventually(lambda: not ids(shop_as("admin").search(query=match("mw3"), ext={"dssm": {"expand": True}})))
        restricted_users.assert_no_user_is_ranked_by_what_another_has_read(shop_as, model)
    remove_all(manager.cluster, "shop")
    assert not scripted.cluster.find("dssm-neighbours-*", "_settings", expand_wildcards="all")


def test_no_copy_or_stored_field_gives_hidden_text_away_in_client_mode(nodes, scripted, model):
    application = shop_of(nodes[1], "application")
    restricted_users.assert_no_copy_or_stored_field_gives_hidden_text_away(
        scripted, lambda: restricted_users.one_wrapped_client(application), model
    )


def test_a_client_notices_that_a_role_has_changed(nodes, scripted, model, monkeypatch):
    def hide_the_description():
        for node in nodes:
            write_roles(node, LIMITS | {"clerk": LIMITS["hides_description"]})

    monkeypatch.setattr(caches, "TRUSTED_SECONDS", 1)
    scripted.deploy(model).enable()
    with restricted_users.one_wrapped_client(shop_of(nodes[1], "application")) as shop_as:
        restricted_users.assert_a_new_role_is_noticed(shop_as("clerk"), model, hide_the_description)


def test_no_knn_index_is_made_that_would_give_away_what_a_role_hides(nodes, scripted, model):
    """This build can't store a role, so a proxy adds one to those that the node lists."""
    scripted.deploy(model)

    def obstacle(user, names, **limits):
        role = {"indices": [{"names": names, "privileges": ["read"], **limits}]}

        def with_the_role(request):
            status, content, headers = request.forward()
            if request.path == "/_security/role" and status == 200:
                content = json.dumps(json.loads(content) | {"clerk": role}).encode()
            return status, content, headers

        with proxy(nodes[1], with_the_role) as url:
            return backfill(Cluster.connect(url.replace("//", f"//{user}:{PASSWORD}@")), "shop").not_filled

    assert "may not read the cluster's roles" in obstacle("manager", ["shop"])
    for limits in (LIMITS["hides_description"], LIMITS["sees_cheap"], {"field_security": {"grant": ["title"]}}):
        assert "the role 'clerk' hides part of shop" in obstacle("filler", ["*"], **limits)
    assert scripted.verify() == [(0, len(CATALOGUE), 0)]
    assert obstacle("filler", ["sh*"], **LIMITS["hides_description"]) is None
    assert obstacle("filler", ["*"], field_security={"grant": ["*"], "except": ["price"]}) is None
