"""The plugin on two nodes of Elasticsearch with its security on, and the roles in docs/elasticsearch-roles.yml.

Only one holds data, so the other has to get its models from that one.
"""

import json

import pytest

from dssm_encoder import DssmError
from dssm_plugin.node import local_cluster
from dssm_reranker.backends.hidden_text import check_roles_hide_vectors
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import resolve
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.life_cycle import disable, rollback
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from nodes import QUICK_START, elasticsearch_home
from proxy import proxy
from support import CATALOGUE, ROOT, Shop, eventually, expected_factors, ids, match, refused

PASSWORD = "only-for-this-test"
READING = {"names": ["shop"], "privileges": ["read"]}
LIMITS = {
    "shopper": {},
    "hides_description": {"field_security": {"grant": ["*"], "except": ["description"]}},
    "sees_cheap": {"query": json.dumps({"range": {"price": {"lt": 500}}})},
}
USERS = {name: [name] for name in LIMITS} | {
    "admin": ["superuser"],
    "manager": ["dssm_train", "dssm_inspect", "dssm_manage"],
    "backfiller": ["dssm_train", "dssm_inspect", "dssm_backfill"],
}


def configure(node):
    config = node.home / "config"
    limited = "".join(f"{name}: {json.dumps({'indices': [READING | part]})}\n" for name, part in LIMITS.items())
    (config / "roles.yml").write_text((ROOT / "docs/elasticsearch-roles.yml").read_text() + limited)
    (config / "users").write_text("".join(f"{user}:{PASSWORD}\n" for user in USERS))
    roles = {role for roles in USERS.values() for role in roles}
    lines = [f"{role}:{','.join(user for user in USERS if role in USERS[user])}\n" for role in roles]
    (config / "users_roles").write_text("".join(lines))


@pytest.fixture(scope="module")
def nodes():
    # A trial licence has document-level and field-level security.
    settings = {"xpack.security.enabled": True, "xpack.license.self_generated.type": "trial"}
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
    assert shopper.factors() == expected_factors(model, {id: CATALOGUE[id] for id in ids(admin.bm25(size=100))})
    assert admin.activity().cache.vectors == len(CATALOGUE)
    assert shop_of(coordinator, "backfiller").backfill().written == len(CATALOGUE)
    before = shopper.factors()

    for node in nodes:
        node.stop(kill=True)
    for node in nodes:
        node.start()
    wait_for_both(holder)
    for node in nodes:
        eventually(lambda node=node: shop_of(node, "shopper").factors() == pytest.approx(before, rel=1e-5))
    assert status(manager.cluster, "shop", verify=True).problems == []
    disable(manager.cluster, "shop")
    experimenting.start(manager.cluster, "shop", interleave=True)
    assert shopper.search(ext={"dssm": {"client_id": "1"}})["ext"]["dssm"]["arm"] == "interleaved"
    rollback(manager.cluster, "shop")
    remove_all(manager.cluster, "shop")
    admin.destroy()


def test_a_user_gains_no_document_and_no_score_from_what_a_role_hides(nodes, learnt_model):
    wait_for_both(nodes[0])
    admin, cheap, no_description = (shop_of(nodes[1], user) for user in ("admin", "sees_cheap", "hides_description"))
    admin.create().go_live(learnt_model, expand=True)
    for shape in ({}, {"sort": ["_score", "sku"]}):
        everything = set(ids(admin.search(query=match("mw3"), size=100, **shape)))
        visible = {id for id in everything if CATALOGUE[id]["price"] < 500}
        assert set() < visible < everything
        assert set(ids(cheap.search(query=match("mw3"), size=100, **shape))) == visible
    assert ids(no_description.search(query=match("mw3"))) == []
    assert ids(no_description.search())
    assert admin.activity().restricted_hits == 60
    admin.destroy()


def test_script_mode_refuses_a_role_that_hides_a_models_field_but_not_its_vectors(nodes, model, caplog):
    """This build can't store a role, so a proxy adds one to those that the node lists."""
    wait_for_both(nodes[0])
    admin = shop_of(nodes[1], "admin").create({"p0": CATALOGUE["p0"]})
    deployment = Deployment(name="shop", mode="script", models=[DeployedModel.of(model.manifest)])

    def check(user, fields):
        role = {"indices": [{"names": ["sh*"], "privileges": ["read"], "field_security": fields}]}

        def with_the_role(request):
            status, content, headers = request.forward()
            if request.path == "/_security/role" and status == 200:
                content = json.dumps(json.loads(content) | {"clerk": role}).encode()
            return status, content, headers

        with proxy(nodes[1], with_the_role) as url:
            cluster = Cluster.connect(url.replace("//", f"//{user}:{PASSWORD}@"))
            check_roles_hide_vectors(cluster, resolve(admin.cluster, "shop"), deployment)

    with refused(r"'clerk' hides or masks 'description'.*add \"dssm\.\*\" to its field_security.except"):
        check("manager", {"grant": ["*"], "except": ["description"]})
    with refused("out of its field_security.grant"):
        check("backfiller", {"grant": ["title", "dssm.*"]})
    check("manager", {"grant": ["*"], "except": ["description", "dssm.*"]})
    check("manager", {"grant": ["title"]})
    assert "roles were not checked" not in caplog.text
    check("shopper", {"grant": ["title", "dssm.*"]})
    assert "roles were not checked" in caplog.text
    admin.destroy()
