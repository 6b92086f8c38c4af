"""What must hold on either engine for users whose roles hide documents or fields.

Each check takes `shop_as`, which gives the index as a user reaches it: through the plugin, a client or the gateway.
"""

import base64
import contextlib
import json
import os
import subprocess

from opensearchpy import OpenSearch

from dssm_reranker import wrap
from dssm_reranker.cluster.connection import Cluster
from generated_rules import RULE, times
from sites import MAPPINGS, VARIANTS, Site, wishes
from support import (
    CATALOGUE,
    PROPERTIES,
    Shop,
    assert_same_order,
    dssm_command,
    eventually,
    expected_factors,
    ids,
    match,
)

PASSWORD = "only-for-this-test"
CHEAP = {"range": {"price": {"lt": 500}}}
"""What the role `sees_cheap` lets through."""
BY_TITLE = {"query": {"match": {"title": "blue"}}, "ext": {"dssm": {"words": "useful cup"}}}
WHOLE = {id: source for id, source in CATALOGUE.items() if "blue" in source["title"]}
TITLES = {id: {"title": source["title"]} for id, source in WHOLE.items()}


class _AsUser(Cluster):
    def __init__(self, client, user):
        super().__init__(client)
        self.headers = {"authorization": "Basic " + base64.b64encode(f"{user}:{PASSWORD}".encode()).decode()}

    def request(self, method, *path, **options):
        return super().request(method, *path, headers=self.headers, **options)


def _shops_of(client):
    def shop_as(user):
        shop = Shop(_AsUser(client, user), "shop")
        shop.scripted = True
        return shop

    return shop_as


@contextlib.contextmanager
def one_wrapped_client(application):
    """An application's client, which passes each of its users' credentials on."""
    with wrap(application.cluster.client) as client:
        yield _shops_of(client)


@contextlib.contextmanager
def one_gateway(url, **environment):
    """It runs as the user `application`."""
    environment |= {"DSSM_USER": "application", "DSSM_PASSWORD": PASSWORD}
    command = dssm_command("serve", "--port", 0, "--url", url, "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        try:
            yield _shops_of(OpenSearch(json.loads(process.stdout.readline())["url"]))
        finally:
            process.terminate()


def assert_no_user_is_ranked_by_what_another_has_read(shop_as, model):
    """The users take turns with the same search, so each finds the others' texts, vectors and pre-query cached."""
    seen = {"admin": WHOLE, "hides_description": TITLES, "hides_price": WHOLE}
    for user in (*seen, *reversed(seen)):
        factors = shop_as(user).factors(model=model, **BY_TITLE)
        assert factors == expected_factors(model, seen[user], "useful cup"), user

    # With anyone else's window, some of these hits would be left outside it.
    small_window = {"size": 30, "ext": {"dssm": {"window": 30}}}
    admin, query = shop_as("admin"), match("blue very")
    expected = admin.search(query={"bool": {"must": query, "filter": CHEAP}}, **small_window)
    assert ids(admin.search(query=query, **small_window)) != ids(expected)
    assert_same_order(shop_as("sees_cheap").search(query=query, **small_window), expected)


def assert_no_copy_or_stored_field_gives_hidden_text_away(admin, shop_as, model):
    """The search names only the copy, and the description is stored, but not in the source."""
    copied = {"type": "text", "copy_to": "all"}
    properties = PROPERTIES | {"title": copied, "description": copied | {"store": True}, "all": {"type": "text"}}
    admin.destroy()
    admin.create(mappings={"_source": {"excludes": ["description"]}, "properties": properties}).deploy(model).enable()
    search = BY_TITLE | {"query": {"match": {"all": "blue"}}}
    with shop_as() as as_user:
        for user, seen in (("admin", WHOLE), ("hides_description", TITLES), ("admin", WHOLE)):
            assert as_user(user).factors(model=model, **search) == expected_factors(model, seen, "useful cup"), user


def assert_nothing_hidden_is_added(shop_as):
    for words in ("cup", "mw3"):
        request = {"query": match(words), "size": 100, "ext": {"dssm": {"expand": True}}}
        everything = set(ids(shop_as("admin").search(**request)))
        cheap = {id for id in everything if CATALOGUE[id]["price"] < 500}
        found = shop_as("sees_cheap").search(**request)
        assert set() < cheap < everything
        assert (set(ids(found)), found["hits"]["total"]["value"]) == (cheap, len(cheap))
        assert ids(shop_as("hides_title").search(**request)) == []


def assert_hidden_documents_are_ranked_as_a_filter_would_be(shop_as):
    text = match("blue very cup")
    brand = {"term": {"brand": "brand1"}}
    queries = [text, times(1.5, text), RULE["a should"](text, brand, 0.5), RULE["boosting"](text, brand, 2)]
    searches = [{"query": query, "ext": {"dssm": {"window": window}}} for query in queries for window in (15, 200)]
    for query in (match("mw3"), match("cup"), times(1.5, match("blue cup"))):
        searches.append({"query": query, "ext": {"dssm": {"expand": True}}})
    added = set()
    for search in searches:
        for order in ({}, {"sort": ["_score", "sku"], "track_scores": True}):
            request = search | order | {"size": 180}
            filtered = {"bool": {"must": search["query"], "filter": CHEAP}}
            expected = shop_as("admin").search(**request | {"query": filtered})
            found = shop_as("sees_cheap").search(**request)
            assert ids(expected)
            assert_same_order(found, expected)
            assert _added(found) == _added(expected), request
            added |= _added(found)
    assert added


def _added(response):
    return {hit["_id"] for hit in response["hits"]["hits"] if "dssm_added" in hit.get("matched_queries", ())}


def assert_a_manager_can_refresh_a_filtered_alias(admin, manager, model, folder):
    """`admin` and `manager` are connections. The roles cover every name that starts with shop."""
    index = Shop(admin, "shop-variants").create(VARIANTS, mappings=MAPPINGS)
    alias = Site(index, folder / "whole").alias("south", stores="south")
    site = Site(Shop(manager, alias.name), folder / "south", id_field="sku", context="store", context_field="stores")
    site.serve(model).log(1, wishes(3), searches=1200).log(1, wishes(5), store="south").refresh()
    assert (site.first_products(), site.index.status().problems) == (wishes(5), [])
    site.index.remove_all()
    index.destroy()


def assert_a_new_role_is_noticed(clerk, model, hide_the_description):
    """After that, the clerk first reads documents that were never cached, which say nothing of the change."""
    assert clerk.factors(model=model, **BY_TITLE) == expected_factors(model, WHOLE, "useful cup")
    hide_the_description()
    eventually(lambda: "description" not in clerk.search(query=match("red"))["hits"]["hits"][0]["_source"])
    titles = expected_factors(model, TITLES, "useful cup")
    eventually(lambda: clerk.search(query=match("red")) and clerk.factors(model=model, **BY_TITLE) == titles, 10)
