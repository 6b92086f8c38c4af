"""OpenSearch's security plugin, with the roles in docs/roles.yml, on a node with a managed domain's limits."""

import contextlib
import functools
import json
import os
import re
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import restricted_users
from dssm_encoder import DssmError
from dssm_plugin import LocalNode
from dssm_reranker import counts, wrap
from dssm_reranker.backends.client import caches
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import index_documents
from dssm_reranker.errors import EngineError
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.evaluate import evaluate
from dssm_reranker.operations.life_cycle import disable, repair, rollback
from dssm_reranker.operations.removal import remove, remove_all
from dssm_reranker.operations.status import status
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.on_index import train
from nodes import QUICK_START, knn_plugin
from opensearch_users import STAFF, configure
from restricted_users import BY_TITLE, CHEAP, TITLES, WHOLE
from support import (
    CATALOGUE,
    FIELDS,
    PROPERTIES,
    QUERY,
    Shop,
    assert_same_order,
    cluster_settings,
    eventually,
    expected_factors,
    ids,
    match,
    ndjson,
    ranking,
    refused,
)

MANAGED_DOMAIN = {"http.max_content_length": "10mb", "rest.action.multi.allow_explicit_index": False}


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
    settings = {f"plugins.security.{key}": value for key, value in settings.items()} | MANAGED_DOMAIN
    node = LocalNode(
        version, settings=settings, other_plugins=[Path(archive), *knn_plugin(version)], java_options=QUICK_START
    )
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
        shop.ca_cert = str(config / "ca.pem")
        yield shop


@pytest.fixture
def cluster(shop_of):
    return shop_of("admin").cluster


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


@pytest.mark.parametrize("user", ["hides_price", "masks_brand"])
def test_a_backfill_stops_before_it_erases_what_its_user_cannot_see(shop_of, admin, model, user):
    before = admin.deploy(model).request("GET", "_mapping")
    with refused(r"Nothing was written: your role hides or masks.*plugin works"):
        shop_of(user).backfill()
    assert (admin.get("p0"), admin.request("GET", "_mapping")) == (CATALOGUE["p0"], before)


@pytest.mark.parametrize("stored", [False, True])
def test_a_role_is_ranked_by_what_it_may_see_and_never_fills_the_cache_for_others(shop_of, admin, model, stored):
    admin.go_live(model) if stored else admin.deploy(model).enable()
    with cluster_settings(admin.cluster, {"dssm.cache.size": "0b"}):
        assert admin.activity().cache.vectors == 0
    with cluster_settings(admin.cluster, {"dssm.encoding_budget": "1m"}):
        assert shop_of("hides_description").factors(**BY_TITLE) == expected_factors(model, TITLES, "useful cup")
        masked = {hit["_id"]: hit["_source"] for hit in shop_of("masks_description").bm25(size=60)["hits"]["hits"]}
        assert shop_of("masks_description").factors(**BY_TITLE) == expected_factors(model, masked, "useful cup")
        for user in ("lists_fields", "hides_price", "masks_brand", "admin"):
            before = admin.activity().restricted_hits
            assert shop_of(user).factors(**BY_TITLE) == expected_factors(model, WHOLE, "useful cup")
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


def give_the_clerk(shop_of, *permissions):
    role = {"index_permissions": [{"allowed_actions": ["read"]} | one for one in permissions]}
    shop_of("officer").cluster.request("PUT", "_plugins", "_security", "api", "roles", "clerk", body=role)


def go_live_with_neighbours(shop_of, model):
    checker = shop_of("checker").deploy(model)
    assert checker.backfill().written == len(CATALOGUE)
    checker.enable()


@pytest.mark.modes("script")
@pytest.mark.parametrize("shards", [1, 3])
def test_users_who_share_a_client_are_each_ranked_by_what_they_may_see(shop_of, admin, model, shards):
    admin.destroy()
    admin.create(shards=shards).deploy(model).enable()
    with restricted_users.one_wrapped_client(shop_of("application")) as shop_as:
        restricted_users.assert_no_user_is_ranked_by_what_another_has_read(shop_as, model)
        masked = {hit["_id"]: hit["_source"] for hit in shop_of("masks_description").bm25(size=60)["hits"]["hits"]}
        for user, seen in {"masks_description": masked, "lists_fields": WHOLE, "masks_brand": WHOLE}.items():
            assert shop_as(user).factors(model=model, **BY_TITLE) == expected_factors(model, seen, "useful cup")


@pytest.mark.modes("script")
def test_users_who_share_a_gateway_are_each_ranked_by_what_they_may_see(shop_of, admin, has_knn, model, learnt_model):
    go_live_with_neighbours(shop_of, learnt_model)
    with restricted_users.one_gateway(admin.cluster.address, DSSM_CA_CERT=shop_of.ca_cert) as shop_as:
        restricted_users.assert_nothing_hidden_is_added(shop_as)
        admin.deploy(model).enable()
        eventually(lambda: not ids(shop_as("admin").search(query=match("mw3"), ext={"dssm": {"expand": True}})))
        restricted_users.assert_no_user_is_ranked_by_what_another_has_read(shop_as, model)


@pytest.mark.modes("plugin", "script")
def test_document_level_security_ranks_as_the_same_filter_in_the_query(
    shop_of, admin, can_backfill, learnt_model, mode
):
    if mode == "script":
        go_live_with_neighbours(shop_of, learnt_model)
    else:
        admin.deploy(learnt_model).enable()
    with ways_in(shop_of, mode) as shop_as:
        restricted_users.assert_hidden_documents_are_ranked_as_a_filter_would_be(shop_as)
        restricted_users.assert_nothing_hidden_is_added(shop_as)


def ways_in(shop_of, mode):
    """Returns a context manager, which gives the index as each user reaches it."""
    if mode == "script":
        return restricted_users.one_wrapped_client(shop_of("application"))
    return contextlib.nullcontext(functools.cache(shop_of))


@pytest.mark.modes("plugin", "script")
def test_no_copy_or_stored_field_gives_hidden_text_away(shop_of, admin, model, mode):
    restricted_users.assert_no_copy_or_stored_field_gives_hidden_text_away(admin, lambda: ways_in(shop_of, mode), model)


@pytest.mark.modes("plugin", "script")
def test_a_child_that_a_role_hides_has_no_part_in_its_parents_rank(shop_of, admin, model, mode):
    admin.destroy()
    relation = {"relation": {"type": "join", "relations": {"product": "offer"}}}
    parents = {id: source | {"price": 1, "relation": "product"} for id, source in WHOLE.items()}
    admin.create(parents, mappings={"properties": PROPERTIES | relation})
    for id in parents:
        child = {"relation": {"name": "offer", "parent": id}}
        admin.put(f"{id}-cheap", child | {"title": "blue", "price": 1}, routing=id)
    admin.put("dear", child | {"title": "secret", "description": "useful mug", "price": 900}, routing=id)
    admin.deploy(model).enable()
    search = BY_TITLE | {"query": {"has_child": {"type": "offer", "query": BY_TITLE["query"], "score_mode": "max"}}}
    with ways_in(shop_of, mode) as shop_as:
        whole = shop_as("admin")
        assert whole.factors(model=model, **search) == expected_factors(model, WHOLE, "useful cup")
        assert_same_order(shop_as("sees_cheap").search(**search, size=60), whole.search(**search, size=60))


@pytest.mark.modes("script")
def test_a_client_notices_that_a_role_has_changed(shop_of, admin, model, monkeypatch):
    monkeypatch.setattr(caches, "TRUSTED_SECONDS", 1)
    admin.deploy(model).enable()
    reading = {"index_patterns": ["shop"]}
    give_the_clerk(shop_of, reading)
    with restricted_users.one_wrapped_client(shop_of("application")) as shop_as:
        restricted_users.assert_a_new_role_is_noticed(
            shop_as("clerk"), model, lambda: give_the_clerk(shop_of, reading | {"fls": ["~description"]})
        )


@pytest.mark.modes("script")
def test_a_serving_role_reads_no_vector_and_a_client_without_neighbours_still_expands(
    shop_of, admin, has_knn, learnt_model
):
    go_live_with_neighbours(shop_of, learnt_model)
    restricted = shop_of("hides_description").cluster
    [name] = admin.cluster.find("dssm-neighbours-*", "_settings", expand_wildcards="all")
    with refused("not permitted"):
        restricted.request("GET", name, "_search")
    with wrap(restricted.client) as client:
        found = client.search(index="shop", body={"query": match("blue cup"), "ext": {"dssm": {"expand": True}}})
        assert (ids(found)[0], counts(client)) == ("p0", {"reranked": 1, "expanded": 1, "neighbour_errors": 1})


@pytest.mark.modes("plugin", "script")
def test_a_backfill_keeps_within_a_managed_domains_limits(shop_of, admin, can_backfill, model):
    """The documents together are larger than a request may be."""
    admin.destroy()
    admin.create(documents={}, mappings={"dynamic": False})
    large = [(id, source | {"manual": "x" * 70_000}) for id, source in CATALOGUE.items()]
    with refused("explicit index"):
        admin.request("POST", "_bulk", body=ndjson({"index": {"_index": "shop"}}, {}))
    for half in (large[:90], large[90:]):
        index_documents(admin.cluster, "shop", half)
    assert shop_of("officer").deploy(model).backfill().written == len(CATALOGUE)


@pytest.mark.modes("script")
def test_no_knn_index_is_made_that_would_give_away_what_a_role_hides(shop_of, admin, has_knn, model):
    checker, filler = shop_of("checker"), shop_of("filler")
    admin.request("PUT", "_alias", "shop-counter")
    checker.deploy(model)
    assert "may not read the cluster's roles" in filler.backfill().not_filled
    vectors = {"index_patterns": ["dssm-*"]}
    for permissions in [
        [{"index_patterns": ["*"], "fls": ["~desc*"]}],
        [{"index_patterns": ["shop-counter"], "masked_fields": ["description::SHA-256"]}, vectors],
        [{"index_patterns": ["/sho[a-z]/"], "fls": ["title"]}, vectors],
        [{"index_patterns": ["shop"], "dls": json.dumps(CHEAP)}, vectors],
    ]:
        give_the_clerk(shop_of, *permissions)
        assert "the role 'clerk' hides part of shop" in checker.backfill().not_filled
    with refused("No k-NN index was filled: the role 'clerk'"):
        checker.deploy(model, knn=True).backfill()
    assert not admin.cluster.find("dssm-neighbours-*", "_settings", expand_wildcards="all")

    for permissions in [
        [{"index_patterns": ["shop"], "fls": ["~description"]}],
        [{"index_patterns": ["*"], "fls": ["~price"]}],
    ]:
        give_the_clerk(shop_of, *permissions)
        assert (checker.backfill().not_filled, checker.verify()) == (None, [(len(CATALOGUE), 0, 0)])
    shop_of("officer").cluster.delete("_plugins", "_security", "api", "roles", "clerk")


@pytest.mark.modes("plugin", "script")
def test_each_command_works_with_its_documented_roles_and_a_shopper_changes_nothing(
    shop_of, model, other_model, tmp_path, scripted, admin, can_backfill, caplog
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
    if scripted:
        assert shop_of("checker").backfill().written == len(CATALOGUE)
        backfiller = shop_of("filler")
        admin.request("DELETE", "_doc", "p179")
        admin.put("moved", CATALOGUE["p179"])
    assert backfiller.backfill().written == (1 if scripted else len(CATALOGUE))
    assert (backfiller if scripted else inspector).verify() == [(len(CATALOGUE), 0, 0)]
    assert status(inspector.cluster, "shop").models[0].vectors == len(CATALOGUE)
    assert evaluate(inspector.cluster, "shop", template, judgments).models
    assert ("shown with no neighbours" in caplog.text) == scripted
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
    if scripted:
        assert not admin.cluster.find("dssm-neighbours-*", "_settings", expand_wildcards="all")
    else:
        assert backfiller.backfill().written == len(CATALOGUE)


def test_the_documented_roles_can_refresh_a_filtered_alias(shop_of, click_model, tmp_path):
    admin, manager = (shop_of(user).cluster for user in ("admin", "manager"))
    restricted_users.assert_a_manager_can_refresh_a_filtered_alias(admin, manager, click_model, tmp_path)
