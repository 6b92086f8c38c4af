"""OpenSearch's security plugin, with the roles in docs/roles.yml."""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from dssm_encoder import DssmError
from dssm_plugin import LocalNode
from dssm_reranker import counts, wrap
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.errors import EngineError
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.evaluate import evaluate
from dssm_reranker.operations.life_cycle import disable, repair, rollback
from dssm_reranker.operations.removal import remove, remove_all
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.on_index import train
from nodes import QUICK_START
from support import (
    CATALOGUE,
    FIELDS,
    PROPERTIES,
    QUERY,
    ROOT,
    Shop,
    cluster_settings,
    eventually,
    expected_factors,
    ids,
    match,
    ranking,
    refused,
)

USERS = {
    "admin": ["all_access"],
    "shopper": ["search_only"],
    "application": ["search_only", "dssm_serve"],
    "trainer": ["dssm_train"],
    "inspector": ["dssm_train", "dssm_inspect"],
    "backfiller": ["dssm_train", "dssm_inspect", "dssm_backfill"],
    "manager": ["dssm_train", "dssm_inspect", "dssm_manage"],
}
LIMITS = {
    "lists_fields": {"fls": ["title", "description"]},
    "hides_price": {"fls": ["~price"]},
    "masks_brand": {"masked_fields": ["brand"]},
    "hides_description": {"fls": ["~description"]},
    "masks_description": {"masked_fields": ["description"]},
    "sees_cheap": {"dls": json.dumps({"range": {"price": {"lt": 500}}})},
}
"""Roles that see only part of each document, or only some documents."""
STAFF = list(USERS)[3:]
USERS["officer"] = ["all_access", "manages_roles"]
USERS["checker"] = ["dssm_train", "dssm_inspect", "dssm_backfill", "dssm_manage", "manages_roles"]
USERS["clerk"] = ["clerk"]
USERS |= {name: [name, "dssm_serve", "dssm_train", "dssm_inspect", "dssm_backfill"] for name in LIMITS}
SEARCH_ONLY = """
manages_roles: {cluster_permissions: []}
search_only:
  index_permissions: [{index_patterns: [shop], allowed_actions: ["indices:data/read/search"]}]
"""


def configure(folder):
    """Each user signs in with a client certificate, whose common name is the user's."""
    folder.mkdir()
    certificates = {
        "http_enabled": True,
        "order": 0,
        "http_authenticator": {"type": "clientcert", "challenge": False, "config": {"username_attribute": "cn"}},
        "authentication_backend": {"type": "noop"},
    }
    mappings = {
        role: {"users": [user for user in USERS if role in USERS[user]]} for roles in USERS.values() for role in roles
    }
    contents = {"config": {"config": {"dynamic": {"authc": {"certificates": certificates}}}}, "roles_mapping": mappings}
    for name in ("config", "roles_mapping", "internal_users", "action_groups", "tenants", "nodes_dn", "whitelist"):
        meta = {"_meta": {"type": name.replace("_", ""), "config_version": 2}}
        (folder / f"{name}.yml").write_text(json.dumps(meta | contents.get(name, {})))
    documented = (ROOT / "docs/roles.yml").read_text()
    reading = {"index_patterns": ["shop"], "allowed_actions": ["read"]}
    limited = "".join(
        f"{name}: {json.dumps({'index_permissions': [reading | part]})}\n" for name, part in LIMITS.items()
    )
    (folder / "roles.yml").write_text("_meta: {type: roles, config_version: 2}\n" + documented + SEARCH_ONLY + limited)


@pytest.fixture(scope="module")
def shop_of(tmp_path_factory):
    """Gives the index as one of the users reaches it."""
    if not (archive := os.environ.get("DSSM_TEST_SECURITY_ZIP")):
        pytest.skip("set DSSM_TEST_SECURITY_ZIP to opensearch-security-2.19.1.0.zip, as .ci/run does")
    settings = {"allow_default_init_securityindex": True, "nodes_dn": ["*CN=node*"], "ssl.http.enabled": True}
    for layer in ("http", "transport"):
        files = {"pemcert": "node.pem", "pemkey": "node.key", "pemtrustedcas": "ca.pem"}
        settings |= {f"ssl.{layer}.{kind}_filepath": name for kind, name in files.items()}
    version = re.search(r"(\d+\.\d+\.\d+)\.\d+\.zip$", archive)[1]
    settings["restapi.roles_enabled"] = ["manages_roles"]
    settings = {f"plugins.security.{key}": value for key, value in settings.items()}
    node = LocalNode(version, settings=settings, other_plugins=[Path(archive)], java_options=QUICK_START)
    authority, users = trustme.CA(key_type=trustme.KeyType.RSA), tmp_path_factory.mktemp("users")

    def shop(user):
        authority.issue_cert("user.example", common_name=user).private_key_and_cert_chain_pem.write_to_path(
            users / user
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DSSM_CA_CERT", str(node.home / "config/ca.pem"))
            patch.setenv("DSSM_CLIENT_CERT", str(users / user))
            return Shop(Cluster.connect(node.url.replace("http", "https")), "shop")

    def is_up():
        assert node.running, node.log()
        with contextlib.suppress(DssmError):
            return admin.cluster.request("GET", "_cluster", "health")

    with contextlib.closing(node):
        node.prepare()
        config, own = node.home / "config", authority.issue_cert("127.0.0.1", common_name="node")
        authority.cert_pem.write_to_path(config / "ca.pem")
        own.cert_chain_pems[0].write_to_path(config / "node.pem")
        key = serialization.load_pem_private_key(own.private_key_pem.bytes(), None)
        pkcs8 = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (config / "node.key").write_bytes(key.private_bytes(*pkcs8))
        configure(config / "opensearch-security")
        node.start()
        admin = shop("admin")
        eventually(is_up, 240)
        admin.create()
        yield shop


@pytest.fixture
def scripted(mode, monkeypatch):
    if mode == "script":  # The node has the plugin, which is kept from the commands.
        monkeypatch.setattr(nodes, "plugin_formats", lambda cluster: [("node", None)])
    return mode == "script"


@pytest.fixture
def admin(shop_of, scripted):
    """Afterwards the index has no deployment, and no vectors."""
    shop = shop_of("admin")
    yield shop
    shop.destroy()
    shop.create()


@pytest.mark.modes("plugin", "script")
@pytest.mark.parametrize("user", ["hides_price", "masks_brand"])
def test_a_backfill_stops_before_it_erases_what_its_user_cannot_see(shop_of, admin, model, user):
    before = admin.deploy(model).request("GET", "_mapping")
    with refused(r"Nothing was written: your role hides or masks.*plugin works"):
        shop_of(user).backfill()
    assert (admin.get("p0"), admin.request("GET", "_mapping")) == (CATALOGUE["p0"], before)


@pytest.mark.parametrize("stored", [False, True])
def test_a_role_is_ranked_by_what_it_may_see_and_never_fills_the_cache_for_others(shop_of, admin, model, stored):
    search = {"query": {"match": {"title": "blue"}}, "ext": {"dssm": {"words": "useful cup"}}}
    whole = {id: source for id, source in CATALOGUE.items() if "blue" in source["title"]}
    titles = {id: {"title": source["title"]} for id, source in whole.items()}
    admin.go_live(model) if stored else admin.deploy(model).enable()
    with cluster_settings(admin.cluster, {"dssm.cache.size": "0b"}):
        assert admin.activity().cache.vectors == 0
    with cluster_settings(admin.cluster, {"dssm.encoding_budget": "1m"}):
        assert shop_of("hides_description").factors(**search) == expected_factors(model, titles, "useful cup")
        masked = {hit["_id"]: hit["_source"] for hit in shop_of("masks_description").bm25(size=60)["hits"]["hits"]}
        assert shop_of("masks_description").factors(**search) == expected_factors(model, masked, "useful cup")
        for user in ("lists_fields", "hides_price", "masks_brand", "admin"):
            before = admin.activity().restricted_hits
            assert shop_of(user).factors(**search) == expected_factors(model, whole, "useful cup")
            assert admin.activity().restricted_hits == before


def test_a_stored_vector_is_shown_to_no_role_that_hides_its_text_and_to_no_script(shop_of, admin, model):
    admin.go_live(model)
    field = model.manifest.vector_field

    def stored_bytes(user):
        length = {"script": {"source": "doc[params.field].value.length", "params": {"field": field}}}
        [hit] = shop_of(user).bm25(size=1, docvalue_fields=[field], script_fields={"length": length})["hits"]["hits"]
        return bool(hit["fields"][field][0]), hit["fields"]["length"]

    assert stored_bytes("admin") == (True, [0])
    assert stored_bytes("hides_description") == stored_bytes("masks_description") == (False, [0])


def test_a_model_is_refused_a_masked_field_on_which_the_plugin_cannot_notice_the_mask(shop_of, admin, model):
    admin.destroy()
    admin.create(mappings={"properties": PROPERTIES | {"description": {"type": "text", "index": False}}})
    with refused("The role 'masks_description' masks 'description', which is not indexed"):
        shop_of("checker").deploy(model)
    admin.destroy()
    admin.create()
    shop_of("checker").deploy(model)


@pytest.mark.parametrize("option", ["expand", "rescue"])
def test_a_search_gains_no_document_that_its_user_may_not_see_or_through_a_hidden_field(
    shop_of, admin, learnt_model, option
):
    admin.deploy(learnt_model).enable(**{option: True})
    assert admin.activity().cache.vectors == len(CATALOGUE)
    for words in ("cup", "mw3"):
        everything = set(ids(admin.search(query=match(words), size=100)))
        cheap = {id for id in everything if CATALOGUE[id]["price"] < 500}
        assert cheap < everything
        found = shop_of("sees_cheap").search(query=match(words), size=100)
        assert (set(ids(found)), found["hits"]["total"]["value"]) == (cheap, len(cheap))
    assert ids(shop_of("hides_description").search(query=match("cup"))) == []
    assert ids(shop_of("hides_description").search(query=match("mw3"))) == []


@pytest.mark.modes("script")
@pytest.mark.parametrize("source", [{}, {"_source": ["title"]}])
def test_without_the_plugin_a_role_that_hides_the_vectors_is_counted_and_named(shop_of, admin, model, source, caplog):
    admin.go_live(model)
    for user, expected in {"lists_fields": "skipped.no_vectors", "hides_price": "reranked"}.items():
        with wrap(shop_of(user).cluster.client) as client:
            hits = client.search(index="shop", body={"query": match(), **source})["hits"]["hits"]
            assert counts(client) == {expected: 1}
        assert hits[0].keys() == {"_index", "_id", "_score", "_source"}
    assert "role hides the field dssm" in caplog.text


@pytest.mark.modes("script")
def test_without_the_plugin_no_vector_is_stored_that_would_give_away_what_a_role_hides(
    shop_of, scripted, model, caplog
):
    officer, checker, manager, clerk = (
        Shop(shop_of(user).cluster, "shop-2") for user in ("officer", "checker", "manager", "clerk")
    )

    def give_the_clerk(pattern, **limits):
        role = {"index_permissions": [{"index_patterns": [pattern], "allowed_actions": ["read"], **limits}]}
        officer.cluster.request("PUT", "_plugins", "_security", "api", "roles", "clerk", body=role)

    officer.create({"p0": CATALOGUE["p0"]}).request("PUT", "_alias", "counter")
    for pattern, limits, advice in [
        ("shop-*", {"fls": ["~desc*"]}, r'add "~dssm\.\*" to its fls'),
        ("counter", {"masked_fields": ["description::SHA-256"]}, "add"),
        ("/shop-[0-9]/", {"fls": ["~description", "~dssm"]}, "add"),
        ("shop-2", {"fls": ["title", "dssm.*"]}, r"take what matches dssm\.\* out"),
    ]:
        give_the_clerk(pattern, **limits)
        with refused(f"Nothing was changed: the role 'clerk' hides or masks 'description'.* so {advice}"):
            checker.deploy(model)
    assert "dssm" not in str(officer.request("GET", "_mapping"))

    manager.deploy(model)
    assert "roles were not checked" in caplog.text
    with refused("Nothing was written: the role 'clerk'"):
        checker.backfill()
    for limits in ({"fls": ["title"]}, {"fls": ["~price"]}, {"fls": ["~description", "~dssm.*"]}):
        give_the_clerk("shop-2", **limits)
        assert checker.backfill().remaining == 0
    [hit] = clerk.search(docvalue_fields=[model.manifest.vector_field])["hits"]["hits"]
    assert (hit["_source"].get("dssm", {}), hit.get("fields")) == ({}, None)
    officer.cluster.delete("_plugins", "_security", "api", "roles", "clerk")
    officer.destroy()


@pytest.mark.modes("plugin", "script")
def test_each_command_works_with_its_documented_roles_and_a_shopper_changes_nothing(
    shop_of, model, other_model, tmp_path, scripted, admin
):
    def search(user, **body):
        if not scripted:
            return shop_of(user).search(**body)
        with wrap(shop_of("application" if user == "shopper" else user).cluster.client) as client:
            return client.search(index="shop", body={"query": match(), **body})

    shopper, trainer, inspector, backfiller, manager = map(shop_of, ["shopper", *STAFF])
    judgments, template = tmp_path / "judgments.csv", QueryTemplate(QUERY)
    judgments.write_text("query,doc_id,grade\n" + "".join(f"{s['title']},{id},1\n" for id, s in CATALOGUE.items()))
    bm25 = ranking(shopper.search())

    manager.deploy(model)
    assert train(trainer.cluster, "shop", template, judgments, FIELDS, tmp_path / "model").train_queries
    assert backfiller.backfill().written == len(CATALOGUE)
    assert inspector.verify() == [(len(CATALOGUE), 0, 0)]
    assert evaluate(inspector.cluster, "shop", template, judgments).models
    experimenting.start(manager.cluster, "shop", interleave=True)
    assert search("shopper", ext={"dssm": {"client_id": "1"}})["ext"]["dssm"]["arm"] == "interleaved"
    experimenting.stop(manager.cluster, "shop")
    manager.enable()
    assert bm25 != ranking(search("shopper")) == ranking(search("admin"))
    assert repair(manager.cluster, "shop").model == model.manifest.id

    for change in (
        lambda user: user.deploy(other_model),
        lambda user: disable(user.cluster, "shop"),
        lambda user: user.cluster.request("PUT", ".dssm-models", "_doc", model.manifest.id, body={}),
        lambda user: user.cluster.request("DELETE", "_component_template", "dssm_deployment-shop"),
    ):
        for user in (shopper, inspector):
            with pytest.raises(EngineError, match="not permitted"):
                change(user)

    rollback(manager.cluster, "shop")
    remove(manager.cluster, "shop")
    remove_all(manager.cluster, "shop")
    assert backfiller.backfill().written == len(CATALOGUE)
