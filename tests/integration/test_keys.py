"""Clicks, overrides and judgments know a document by its key, which a product's variants share."""

import json
import tomllib

import pytest

from sites import COLLAPSED, MAPPINGS, TEXTS, VARIANTS, Site, filtered, first_variant, number_of, skus, wishes
from support import FIELDS, dssm, ids, match, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
WANTED = wishes(4)


def refreshed(site, model, **options):
    site.serve(model).log(1, WANTED, **options).refresh()
    return site


def assert_every_size_is_as_wanted(site):
    assert [site.first_products(**size) for size in ({}, {"size": "small"}, {"size": "large"})] == [WANTED] * 3


@pytest.mark.parametrize(
    ("id_field", "id_of"), [("sku", str), ("number", number_of), ("sku", first_variant)], ids=["word", "number", "_id"]
)
def test_variants_share_their_clicks_whichever_id_the_log_has(new_site, click_model, id_field, id_of):
    site = new_site(shards=2, id_field=id_field).serve(click_model)
    assert not site.first_products().items() & WANTED.items()
    site.log(1, WANTED, id_of=id_of).refresh()
    assert_every_size_is_as_wanted(site)
    assert site.index.status(verify=True).problems == []


def test_variants_whose_text_differs_keep_their_own_text_scores(new_site, learnt_model):
    sku = WANTED["blue hat"]
    small, large = first_variant(sku), first_variant(sku).replace("small", "large")
    other_text = {large: VARIANTS[large] | {"title": "blue mug", "description": "tin"}}
    twin = {"twin": other_text[large] | {"sku": "unclicked"}}
    site = refreshed(new_site(VARIANTS | other_text | twin, id_field="sku"), learnt_model)

    # The twin has the large one's text, and the small one has its clicks.
    clicked = dict(ranking(site.shop.search(query=match("blue hat"), size=400)))
    assert clicked[large] > 1.5 * clicked["twin"]
    factors = site.shop.factors(query=match("blue cup"))
    assert factors[large] > 1.2 * factors[small]


def test_a_document_with_no_value_is_known_by_its_id(new_site, click_model):
    sku = WANTED["blue hat"]
    bare = {key: value for key, value in VARIANTS[first_variant(sku)].items() if key != "number"}
    documents = {id: source for id, source in VARIANTS.items() if source["sku"] != sku} | {"bare": bare}
    site = new_site(documents, id_field="number")
    refreshed(site, click_model, id_of=lambda one: "bare" if one == sku else number_of(one))
    assert site.first_products() == WANTED
    site.index.add_override("blue lamp", "bare")
    assert ids(site.shop.search(query=match("blue lamp")))[0] == "bare"


@pytest.mark.parametrize(("id_field", "id_of"), [("sku", str), ("number", number_of)], ids=["word", "number"])
def test_expansion_adds_the_variant_of_a_clicked_product_that_the_filter_allows(new_site, click_model, id_field, id_of):
    wanted = WANTED | {"blue hat": WANTED["red rug"]}
    site = new_site(id_field=id_field).serve(click_model, expand=True)
    site.log(1, wanted, id_of=id_of).refresh()
    body = {"query": filtered("blue hat", size="large"), "size": 200}
    added = set(ids(site.shop.search(**body))) - set(ids(site.shop.bm25(**body)))
    assert first_variant(WANTED["red rug"]).replace("small", "large") in added
    assert all(id.endswith("large") for id in added)


@pytest.fixture
def rebuild(new_shop):
    def rebuild(site, alias):
        renamed = {f"new-{number}": source for number, source in enumerate(VARIANTS.values())}
        rebuilt = new_shop(documents=renamed, mappings=MAPPINGS)
        moves = [
            {"remove": {"index": site.shop.name, "alias": alias}},
            {"add": {"index": rebuilt.name, "alias": alias}},
        ]
        site.shop.cluster.request("POST", "_aliases", body={"actions": moves})

    return rebuild


def test_a_rebuilt_index_keeps_its_clicks_and_overrides(new_site, click_model, rebuild, tmp_path):
    old = new_site()
    site = refreshed(Site(old.alias("live"), tmp_path / "live", id_field="sku"), click_model)
    site.index.add_override("red mug", "sku000")
    rebuild(old, site.shop.name)
    assert_every_size_is_as_wanted(site)
    assert site.first_products(["red mug"]) == {"red mug": "sku000"}
    assert (site.index.status().problems, site.retrain(full=False).refused) == ([], False)


def test_clicks_that_a_rebuild_has_lost_fail_the_check_and_the_next_run(new_site, click_model, rebuild, node, tmp_path):
    old = new_site()
    site = refreshed(Site(old.alias("live"), tmp_path / "live"), click_model, id_of=first_variant)
    check = ("status", "--check", "--index", site.shop.name, "--url", node.url)
    assert dssm(*check).returncode == 0
    rebuild(old, site.shop.name)
    failed = dssm(*check)
    assert (failed.returncode, "their clicks are lost" in failed.stdout + failed.stderr) == (1, True)
    assert site.retrain(full=False).refused


def test_a_part_of_the_index_has_not_lost_the_clicks_of_the_rest(new_site, click_model):
    site = refreshed(new_site(id_field="sku"), click_model)
    assert site.connection.index(site.alias("one-brand", brand="brand1").name).status().problems == []


@pytest.mark.parametrize(("id_field", "id_of"), [("sku", str), ("number", number_of)], ids=["word", "number"])
def test_an_override_takes_a_key_or_an_id_and_holds_for_every_variant(new_site, click_model, id_field, id_of):
    site = refreshed(new_site(shards=2, id_field=id_field), click_model, id_of=id_of)
    outsider = WANTED["red rug"]
    site.index.add_override("blue hat", str(id_of(outsider)))
    site.index.add_override("blue hat", first_variant(WANTED["blue hat"]), last=True)
    for size in ("small", "large"):
        page = skus(site.shop.search(query=filtered("blue hat", size=size), size=200))
        assert (page[0], page[-1]) == (outsider, WANTED["blue hat"])
    assert [one.id for one in site.index.overrides().overrides] == [str(id_of(one)) for one in (page[0], page[-1])]
    assert site.index.why("blue hat", first_variant(outsider)).override == "first"
    with refused(f"no document with the {id_field} or _id 'nothing'"):
        site.index.add_override("blue hat", "nothing")

    site.index.remove_override("blue hat", first_variant(outsider))
    site.index.remove_override("blue hat", str(id_of(WANTED["blue hat"])))
    assert_every_size_is_as_wanted(site)


def test_an_override_by_id_spreads_to_the_variants_once_there_is_an_id_field(new_site, click_model):
    site = new_site(id_field="sku").serve(click_model)
    site.index.add_override("red mug", "p0-small")
    assert site.first_products(["red mug"], size="large") != {"red mug": "sku000"}
    site.log(1, WANTED).refresh()
    assert site.first_products(["red mug"], size="large") == {"red mug": "sku000"}


def test_why_and_eval_rank_a_product_where_its_search_does(new_site, click_model, tmp_path):
    site = refreshed(new_site(id_field="sku"), click_model)
    query, sku = site.folder / "query.json", WANTED["blue hat"]
    bm25 = {text: skus(site.shop.bm25(query=match(text), **COLLAPSED)).index(WANTED[text]) + 1 for text in TEXTS}
    for name in (sku, first_variant(sku).replace("small", "large")):
        why = site.index.why("blue hat", name, query=query)
        assert (why.before.rank, why.after.rank) == (bm25["blue hat"], 1)
        assert {part.signal: part.value for part in why.parts}["clicks"] > 0.8

    judgments = tmp_path / "judgments.csv"
    judgments.write_text("query,doc_id,grade\n" + "".join(f"{text},{sku},1\n" for text, sku in WANTED.items()))
    scores = site.index.evaluate(query=query, judgments=judgments)
    assert scores.bm25["MRR"] == pytest.approx(sum(1 / rank for rank in bm25.values()) / len(bm25))
    assert scores.models[0].metrics["MRR"] == 1


def test_a_model_that_is_trained_by_hand_keeps_its_clicks_by_key(new_site, small_tables, tmp_path):
    site = new_site().log(1, WANTED).log(2, WANTED)
    judgments = tmp_path / "judgments.tsv"
    site.connection.judge_clicks(
        sorted(site.folder.glob("logs/*")), out=judgments, index=site.shop.name, id_field="sku"
    )
    options = {"query": site.folder / "query.json", "fields": FIELDS, "id_field": "sku"}
    site.index.deploy(site.index.train(judgments=judgments, out=tmp_path / "model", **options))
    site.index.enable()
    assert_every_size_is_as_wanted(site)
    assert site.index.status().problems == []


@pytest.mark.modes("plugin")
@pytest.mark.parametrize(
    ("id_of", "collapses", "id_field"),
    [
        (str, False, "sku"),
        (number_of, True, "number"),
        (first_variant, True, "sku"),
        (first_variant, False, None),
        (None, True, "sku"),
    ],
    ids=["the log's", "the log's before the collapse's", "the collapse's", "_id", "with no log"],
)
def test_init_finds_the_id_field(new_site, id_of, collapses, id_field):
    site = new_site()
    if id_of:
        site.log(1, WANTED, searches=50, id_of=id_of)
    if not collapses:
        (site.folder / "query.json").write_text(json.dumps({"query": match("%SearchText%")}))
    site.connection.init(site.config, index=site.shop.name, force=True)
    assert tomllib.loads(site.config.read_text()).get("id_field") == id_field


@pytest.mark.modes("plugin")
@pytest.mark.any_engine
def test_an_id_field_with_no_doc_values_is_refused_with_those_that_would_do(new_site, click_model):
    site = new_site(id_field="description").serve(click_model).log(1, WANTED, searches=50)
    with refused("'description' is not a keyword or a whole number.*number, price, size, sku"):
        site.retrain()


def test_an_interleaved_page_shows_each_product_once_though_the_arms_prefer_other_variants(new_site, model):
    mugs = {
        id: source | {"title": source["title"].replace("hat", "mug mug")} if id.endswith("large") else source
        for id, source in VARIANTS.items()
    }
    site = new_site(mugs)
    site.shop.deploy(model)
    body = {"query": match("blue cup"), **COLLAPSED}
    arms = [site.shop.bm25(size=100, **body), site.shop.search(size=100, ext={"dssm": {"model": "v1"}}, **body)]
    assert set(ids(arms[0])) != set(ids(arms[1]))

    site.index.start_experiment(interleave=True)
    for client in "abcd":
        body["ext"] = {"dssm": {"client_id": client}}
        whole = site.shop.search(size=100, **body)
        assert (whole["ext"]["dssm"]["arm"], sorted(skus(whole))) == ("interleaved", sorted(skus(arms[0])))
        pages = [site.shop.search(**body, **{"from": start}) for start in (0, 10)]
        assert ids(pages[0]) + ids(pages[1]) == ids(whole)[:20]
