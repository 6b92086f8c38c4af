"""Stores, tenants and filtered aliases, which share one index and rank it differently."""

import pytest

from sites import TEXTS, VARIANTS, Site, filtered, skus, wishes
from support import ids, match, ndjson, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
NORTH, SOUTH = wishes(3), wishes(5)
STORES = {"id_field": "sku", "context": "store", "context_field": "stores"}
TENANTS = STORES | {"share_clicks": False}


@pytest.fixture
def stores(new_site, click_model):
    """The south is the smaller, and has never searched for the last text."""
    site = new_site(shards=2, **STORES).serve(click_model)
    site.log(1, NORTH, searches=1200).log(1, wishes(5, TEXTS[:-1]), store="south", searches=500).refresh()
    return site


def test_each_store_gets_its_own_favourite_however_its_search_names_it(stores):
    south = SOUTH | {TEXTS[-1]: NORTH[TEXTS[-1]]}
    for store, wanted in (("north", NORTH), ("south", south)):
        assert stores.first_products(context=store) == wanted
        assert stores.first_products(stores=store) == wanted
        assert stores.first_products(through=stores.alias(store, stores=store).name) == wanted
    assert stores.first_products() == stores.first_products(context="a new store") == NORTH
    assert stores.first_products(context="south", stores="north") == south

    text, alias = TEXTS[0], f"{stores.shop.name}-south"
    for body, wanted in (
        ({"post_filter": {"terms": {"stores": ["south"]}}}, SOUTH),
        ({"post_filter": {"terms": {"stores": ["south", "north"]}}}, NORTH),
        ({"query": {"function_score": {"query": filtered(text, stores="south"), "weight": 2}}}, SOUTH),
        ({"query": {"bool": {"must": match(text), "should": {"term": {"stores": "south"}}}}}, NORTH),
    ):
        assert skus(stores.shop.search(**{"query": match(text)} | body))[0] == wanted[text], body
    together = ndjson({"index": alias}, {"query": match(text)}, {}, {"query": match(text)})
    answers = stores.shop.request("POST", "_msearch", body=together)["responses"]
    assert [skus(answer)[0] for answer in answers] == [SOUTH[text], NORTH[text]]

    query = stores.folder / "query.json"
    for why in (
        stores.index.why(text, SOUTH[text], query=query, context="south"),
        stores.connection.index(alias).why(text, SOUTH[text], query=query),
    ):
        assert (why.after.rank, {part.signal: part.value for part in why.parts}["clicks"] > 0.8) == (1, True)
    assert stores.index.why(text, SOUTH[text], query=query).after.rank == 2


def test_a_context_may_be_a_number(new_site, click_model):
    documents = {id: source | {"price": [7, 12]} for id, source in VARIANTS.items()}
    site = new_site(documents, **STORES | {"context_field": "price"}).serve(click_model)
    site.log(1, NORTH, store=7, searches=1200).log(1, SOUTH, store=12, searches=500).refresh()
    for store in (12, "12"):
        assert site.first_products(context=store) == site.first_products(price=store) == SOUTH
    assert site.first_products(through=site.alias("12", price=12).name) == SOUTH


def everything_served(site, tenant):
    return [ranking(site.shop.search(query=filtered(text, stores=tenant), size=200)) for text in [*TEXTS, "green mug"]]


def test_one_tenants_clicks_change_neither_the_order_nor_the_expansion_of_another(new_site, click_model):
    outsiders = {text: "sku179" if text.startswith("blue") else "sku058" for text in TEXTS}
    sites = []
    for south, searches in ((SOUTH, 400), (outsiders, 1500)):
        site = new_site(**TENANTS).serve(click_model, expand=True)
        site.log(1, NORTH).log(1, south, store="south", searches=searches).refresh()
        sites.append(site)

    assert [site.first_products(stores="north") for site in sites] == [NORTH, NORTH]
    assert sites[0].first_products(stores="south") == SOUTH
    assert "p179-small" in dict(everything_served(sites[1], "south")[0])
    for one, other in zip(*(everything_served(site, "north") for site in sites), strict=True):
        assert dict(one) == pytest.approx(dict(other), rel=1e-5)

    without_clicks = new_site().serve(click_model, expand=True)
    if without_clicks.shop.scripted:  # A refresh has filled the others' k-NN indexes.
        without_clicks.shop.backfill()
    for options in ({}, {"ext": {"dssm": {"context": "a new tenant"}}}):
        found, expected = (site.shop.search(query=match(TEXTS[0]), **options) for site in (sites[1], without_clicks))
        assert ranking(found) == ranking(expected)


def test_no_rollback_or_deploy_brings_shared_clicks_back_to_tenants(stores, learnt_model):
    stores.configure(**TENANTS).refresh()
    assert stores.first_products(TEXTS[-1:], stores="south") != wishes(3, TEXTS[-1:])
    with refused("no refresh to roll back"):
        stores.index.rollback("refresh")
    with refused("has learnt from clicks"):
        stores.shop.deploy(learnt_model)


@pytest.mark.modes("plugin")
@pytest.mark.any_engine
def test_the_towers_of_tenants_learn_nothing_from_their_clicks(new_site, small_tables):
    served = []
    for south in (SOUTH, wishes(6)):
        site = new_site(**TENANTS).log(1, NORTH).log(1, south, store="south")
        result = site.retrain()
        assert (result.promoted, result.kind) == (True, "training"), result.reason
        assert (site.first_products(stores="north"), site.first_products(stores="south")) == (NORTH, south)
        served.append(everything_served(site, "north"))
    for one, other in zip(*served, strict=True):
        assert dict(one) == pytest.approx(dict(other), rel=1e-5)


@pytest.fixture
def aliases(new_site, tmp_path):
    """The whole index, and an alias for each size."""
    whole = new_site(id_field="sku")
    sizes = [Site(whole.alias(size, size=size), tmp_path / size, id_field="sku") for size in ("small", "large")]
    return whole, *sizes


def test_each_filtered_alias_keeps_its_own_ranking(aliases, click_model):
    whole, small, large = aliases
    small.serve(click_model).log(1, NORTH).refresh()
    large.serve(click_model).log(1, SOUTH).refresh()
    small.index.add_override("red mug", "sku000")
    assert (small.first_products(), large.first_products()) == (NORTH, SOUTH)
    assert [site.first_products(["red mug"])["red mug"] == "sku000" for site in (small, large)] == [True, False]
    assert ranking(whole.shop.search()) == ranking(whole.shop.bm25())
    assert [site.index.status().problems for site in aliases] == [[], [], []]

    small.index.remove_all()
    assert ranking(small.shop.search()) == ranking(small.shop.bm25())
    assert (large.first_products(), large.index.status(verify=True).problems) == (SOUTH, [])


def test_an_alias_starts_from_a_copy_of_the_whole_indexs_deployment_and_leaves_that_alone(aliases, click_model, model):
    whole, small, large = aliases
    whole.serve(click_model).log(1, NORTH).refresh()
    whole.index.add_override("red mug", "sku000")
    small.shop.deploy(model)
    expected = NORTH | {"red mug": "sku000"}
    assert [site.first_products(expected) for site in aliases] == [expected] * 3

    small.index.enable()
    assert small.first_products() != NORTH
    assert [site.first_products(expected) for site in (whole, large)] == [expected] * 2
    assert [len(site.index.status().models) for site in aliases] == [1, 2, 1]
    whole.index.remove_all()
    small.index.rollback()
    assert small.first_products(expected) == expected


@pytest.mark.any_engine
def test_an_alias_whose_deploy_is_refused_goes_on_following_the_whole_index(aliases, click_model, make_model):
    whole, small, _ = aliases
    whole.serve(click_model)
    with refused("'colour'"):
        small.shop.deploy(make_model(fields=("title", "colour"))[0])
    whole.log(1, NORTH).refresh()
    assert small.first_products() == NORTH


@pytest.mark.modes("plugin")
@pytest.mark.any_engine
def test_the_first_retraining_of_an_alias_leaves_the_whole_indexs_ranking_alone(aliases, click_model, small_tables):
    whole, small, large = aliases
    whole.serve(click_model).log(1, NORTH).refresh()
    result = small.log(1, SOUTH).log(2, SOUTH).retrain()
    assert result.promoted, result.reason
    assert [site.first_products() for site in aliases] == [NORTH, SOUTH, NORTH]
    assert not large.index.status().problems


def test_the_backfills_of_two_aliases_keep_each_others_vectors(aliases, model, other_model, can_backfill):
    _, small, large = aliases
    small.shop.go_live(model)
    large.shop.go_live(other_model)
    assert [site.shop.backfill().written for site in (small, large)] == [0, 0]
    assert small.shop.verify() == large.shop.verify() == [(len(VARIANTS), 0, 0)]

    small.index.remove_all()
    large.shop.backfill()
    assert (large.shop.verify(), large.index.status().retired_vectors) == ([(len(VARIANTS), 0, 0)], 0)


@pytest.mark.modes("plugin")
@pytest.mark.parametrize("leaving", [0, 1])
def test_writes_get_the_vectors_that_two_aliases_shared_after_one_is_removed(aliases, model, leaving):
    whole, *sizes = aliases
    for site in sizes:
        site.shop.go_live(model)
    sizes.pop(leaving).index.remove_all()
    whole.shop.put("new", {"title": "blue mug"})
    assert sizes[0].shop.verify() == [(len(VARIANTS) + 1, 0, 0)]


@pytest.mark.modes("plugin")
def test_the_backfill_of_an_alias_leaves_a_rebuilt_index_to_the_deployment_of_the_whole(aliases, model):
    whole, small, _ = aliases
    cluster, name = whole.shop.cluster, whole.shop.name
    whole.shop.go_live(model)
    [mapping] = cluster.request("GET", name, "_mapping").values()
    cluster.delete(name)
    whole.shop.create(VARIANTS, mappings=mapping["mappings"])
    whole.alias("small", size="small")
    small.shop.deploy(model).backfill()
    assert ids(whole.shop.search()) != ids(whole.shop.bm25())
