"""Indexes whose searched fields are not plain fields of `_source`: copies, aliases, stored fields and joins."""

import json
import tomllib

import pytest

from dssm_encoder import Encoder
from dssm_encoder.clicks.building import base_of_texts
from dssm_encoder.clicks.own import OwnClicks
from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.scoring.rule import ScoringRule
from dssm_encoder.text.alphabet import current_alphabet
from dssm_reranker import Connection
from dssm_reranker.operations.removal import remove_all
from index_shapes import FILTERED_JOINS, SHAPES, TEXT, Shape
from support import CATALOGUE, PROPERTIES, Shop, expected_factors, ids, ranking, refused
from weeks import TEXTS, Weeks

pytestmark = pytest.mark.modes("plugin", "script")
ABBREVIATION = "mw3"
"""No document has it, so only its clicks can answer it."""


def each(shapes, but=()):
    marks = {name: [pytest.mark.needs("parents and children")] * ("join" in str(one)) for name, one in shapes.items()}
    return [pytest.param(one, id=name, marks=marks[name]) for name, one in shapes.items() if name not in but]


def as_read(shape, products):
    """The catalogue's own texts, under the names of the shape's fields."""
    return {
        id: dict(zip(shape.fields, (product["title"], product["description"]), strict=False))
        for id, product in products.items()
    }


def factors(shop, shape, model):
    return shop.factors(model=model, **shape.asking("blue"), ext={"dssm": {"words": "blue cup"}})


def init(shop, folder, search, **options):
    (folder / "query.json").write_text(json.dumps(search))
    return Connection(shop.cluster).init(folder / "dssm.toml", index=shop.name, force=True, **options)


BLUE = {id: product for id, product in CATALOGUE.items() if "blue" in product["title"]}


@pytest.mark.parametrize("shape", each(SHAPES))
def test_init_and_retrain_need_no_option_and_their_gain_is_served_and_expands(new_shop, small_tables, tmp_path, shape):
    shop = shape.create(new_shop)
    weeks = Weeks(shop, tmp_path, shape.asking)
    weeks.pages[ABBREVIATION], weeks.wanted[ABBREVIATION] = ["p7", "p100", "p31"], "p100"
    for week in (1, 2):
        weeks.write(week, weeks.searches(week, texts=[*TEXTS[:9], ABBREVIATION, *TEXTS[9:]]))
    wanted = weeks.wanted.pop(ABBREVIATION)
    assert init(shop, tmp_path, shape.asking("%SearchText%")).fields == shape.fields

    result = weeks.retrain()
    assert result.promoted, result.reason
    assert result.trained.gain.low > 0
    assert result.trained.expansion_gain.mean > 0
    assert weeks.first_hits() == weeks.wanted
    assert weeks.index.search(TEXTS[0]).reranked[0].id == weeks.wanted[TEXTS[0]]
    assert weeks.index.why(TEXTS[0], weeks.wanted[TEXTS[0]])

    assert ids(shop.search(**shape.asking(ABBREVIATION))) == []
    shop.enable(expand=True)
    first = shop.search(**shape.asking(ABBREVIATION))["hits"]["hits"][0]
    assert (first["_id"], first["matched_queries"]) == (wanted, ["dssm_added"])
    assert (weeks.first_hits(), weeks.index.status().problems) == (weeks.wanted, [])


@pytest.mark.parametrize("shape", each(SHAPES, but=["parents-with-no-text", "query-string-field-pattern"]))
def test_a_hit_is_scored_by_the_text_that_it_has_now(new_shop, make_model, tmp_path, shape):
    model = shape.model(make_model, tmp_path)
    shop = shape.create(new_shop, shards=2)
    shop.deploy(model).enable()
    assert factors(shop, shape, model) == expected_factors(model, as_read(shape, BLUE))

    changed = {"p0": CATALOGUE["p9"]}
    shape.write(shop, changed)
    assert factors(shop, shape, model) == expected_factors(model, as_read(shape, BLUE | changed))


@pytest.mark.parametrize("shape", each(FILTERED_JOINS))
@pytest.mark.parametrize("how", ["expand", "rescue"])
def test_a_filter_inside_a_join_holds_for_added_documents(new_shop, make_model, tmp_path, shape, how):
    cheap, dear = "p1", "p20"
    assert CATALOGUE[cheap]["price"] < 500 < CATALOGUE[dear]["price"]
    clicks = base_of_texts([(ABBREVIATION, cheap, 30), (ABBREVIATION, dear, 30)], {}, current_alphabet())
    options = {"rule": ScoringRule(clicks=2), "clicks": OwnClicks(clicks.content), "expansion": Expansion(min_cosine=1)}
    shop = shape.create(new_shop, shards=2)
    assert init(shop, tmp_path, shape.asking("%SearchText%")).fields == shape.fields
    shop.deploy(shape.model(make_model, tmp_path / "model", **options)).enable(**{how: True})
    assert ids(shop.search(**shape.asking(ABBREVIATION))) == [cheap]

    found = shop.search(**shape.asking("blue"), size=100)
    assert set(ids(found)) == {id for id, product in BLUE.items() if product["price"] < 500}
    assert all(ids(inner) for hit in found["hits"]["hits"] for inner in hit["inner_hits"].values())


@pytest.mark.needs("parents and children")
def test_parents_get_the_same_scores_under_a_rule_and_a_sort_and_from_stored_vectors(
    new_shop, make_model, tmp_path, can_backfill
):
    shape = SHAPES["has-child"]
    shop = shape.create(new_shop, shards=2)
    model = shape.model(make_model, tmp_path)
    shop.deploy(model).enable()
    query = shape.asking("blue cup")["query"]
    scores = dict(ranking(shop.search(query=query, size=100)))
    assert scores != dict(ranking(shop.bm25(query=query, size=100)))
    by_score = {"sort": ["_score", "_doc"], "track_scores": True}
    for order in ({}, by_score):
        assert dict(ranking(shop.search(query=query, size=100, **order))) == pytest.approx(scores, rel=1e-4)
        halved = dict(
            ranking(shop.search(query={"function_score": {"query": query, "weight": 0.5}}, size=100, **order))
        )
        assert halved == pytest.approx({id: score / 2 for id, score in scores.items()}, rel=1e-4)

    shop.backfill()
    assert shop.verify() == [(len(CATALOGUE), 0, 0)]
    assert factors(shop, shape, model) == expected_factors(model, as_read(shape, BLUE))


@pytest.mark.modes("script")
@pytest.mark.usefixtures("can_backfill")
def test_the_neighbours_of_a_query_are_found_by_their_stored_fields(new_shop, make_model, tmp_path):
    shape = SHAPES["no-source"]
    model = shape.model(make_model, tmp_path)
    shop = shape.create(new_shop).go_live(model, expand=True)
    encoder = Encoder(model.path)
    cosines = (
        encoder.encode_documents(list(as_read(shape, CATALOGUE).values())) @ encoder.encode_queries(["blue tin mug"])[0]
    )
    found = ids(shop.search(**shape.asking("cup"), ext={"dssm": {"words": "blue tin mug"}}))
    assert found[0] == list(CATALOGUE)[cosines.argmax()]


@pytest.mark.modes("plugin")
@pytest.mark.parametrize(
    ("name", "given"), [("field-alias", "title"), ("copy-to", "_all_text"), ("pattern-of-multi-fields", "*.en")]
)
def test_a_name_in_fields_stands_for_the_text_behind_it(new_shop, small_tables, tmp_path, name, given):
    shape = SHAPES[name]
    shop = shape.create(new_shop)
    weeks = Weeks(shop, tmp_path, shape.asking).write(1).write(2)
    init(shop, tmp_path, shape.asking("%SearchText%"), fields=given)
    assert tomllib.loads(weeks.config.read_text())["fields"] == [given]
    assert weeks.retrain().promoted
    assert [list(model.fields) for model in weeks.index.status().models] == [shape.fields]
    assert weeks.write(3).retrain().kind == "refresh"


def test_retrain_follows_an_index_that_is_rebuilt_with_a_stored_title(new_shop, model, click_model, tmp_path):
    shape = SHAPES["source-excludes"]
    old, rebuilt = new_shop(), shape.create(new_shop)
    alias = Shop(old.cluster, f"{old.name}-alias")
    old.cluster.request("PUT", old.name, "_alias", alias.name)
    weeks = Weeks(alias, tmp_path).serve(click_model)
    alias.deploy(model)
    moves = [
        {"remove": {"index": old.name, "alias": alias.name}},
        {"add": {"index": rebuilt.name, "alias": alias.name}},
    ]
    old.cluster.request("POST", "_aliases", body={"actions": moves})
    assert weeks.retrain(full=False).kind == "refresh"
    search = shape.asking("blue") | {"ext": {"dssm": {"words": "blue cup", "model": model.manifest.id}}}
    assert alias.factors(model=model, **search) == expected_factors(model, BLUE)
    remove_all(old.cluster, alias.name)


@pytest.mark.modes("plugin")
def test_text_that_the_index_does_not_keep_is_named(new_shop, model, tmp_path):
    shape = SHAPES["source-excludes"]
    mappings = {"_source": {"excludes": ["title"]}, "properties": {"title": TEXT, "description": TEXT}}
    shop = Shape(mappings, shape.documents, shape.search, []).create(new_shop)
    chosen = init(shop, tmp_path, shape.asking("%SearchText%"))
    assert chosen.fields == ["description"]
    assert chosen.notes == ["The model can't read title: the index neither stores it nor has it in _source."]
    with refused("'title' neither in its _source nor as a stored field"):
        init(shop, tmp_path, shape.asking("%SearchText%"), fields="title")
    with refused("'title' neither in its _source nor as a stored field"):
        shop.deploy(model)


@pytest.mark.modes("plugin")
def test_a_context_field_that_no_search_can_filter_on_is_refused(new_shop, click_model, tmp_path):
    shop = new_shop(mappings={"properties": PROPERTIES | {"stores": {"type": "keyword"}}})
    weeks = Weeks(shop, tmp_path).serve(click_model).configure('context = "store"', 'context_field = "store"')
    with refused("context_field is 'store', but .* has no such field.*: stores"):
        weeks.retrain()
