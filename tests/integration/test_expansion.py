"""Expansion and rescue: which documents a search gains, and which rules still hold."""

import base64
import json
import random
import string

import numpy as np
import pytest

from dssm_encoder import Encoder
from dssm_reranker.demo.dataset import index_documents
from dssm_reranker.operations import experimenting
from support import CATALOGUE, CLICKED, cluster_settings, eventually, ids, match, ndjson, ranking, refused

pytestmark = [pytest.mark.modes("plugin", "script"), pytest.mark.usefixtures("can_backfill")]
UNKNOWN = "cup"
"""No document has it, and the model has learnt that it is a mug."""
BORROWED = "p0"
"""The favourite of a logged query that is like it."""
EXPANDED = {"ext": {"dssm": {"expand": True}}}
GAINING = {"expand": True, "words": UNKNOWN}
"""With these options, the search for blue things gains mugs of other colours."""
RESCUED = {"ext": {"dssm": {"rescue": True}}}


def neighbours(model, words):
    """By ONNX Runtime's own vectors. None is so near the bar that rounding could matter."""
    encoder = Encoder(model.path)
    cosines = encoder.encode_documents(list(CATALOGUE.values())) @ encoder.encode_queries([words])[0]
    margins = cosines - model.manifest.expansion.familiar_cosine
    assert np.abs(margins).min() > 0.003
    return {id for id, margin in zip(CATALOGUE, margins, strict=True) if margin > 0}


def gained(model, words=UNKNOWN):
    return neighbours(model, words) | {BORROWED}


def added(response):
    return {hit["_id"] for hit in response["hits"]["hits"] if "dssm_added" in hit.get("matched_queries", ())}


def test_a_search_gains_its_clicked_documents_and_neighbours_and_they_are_marked(learnt, learnt_model):
    near = gained(learnt_model)
    assert {CATALOGUE[id]["title"].split()[-1] for id in near - {BORROWED}} == {"mug"}
    assert ids(learnt.search(query=match(UNKNOWN))) == []
    found = learnt.search(query=match(UNKNOWN), size=100, **EXPANDED)
    assert set(ids(found)) == added(found) == near

    assert ids(learnt.search(query=match("mw3"), **EXPANDED)) == list(CLICKED["mw3"])

    own = set(ids(learnt.bm25(size=100)))
    found = learnt.search(size=200, **EXPANDED)
    assert set(ids(found)) == own | neighbours(learnt_model, "blue cup")
    assert "p100" not in ids(found), "it has under 5% of this query's clicks"
    found = learnt.search(size=200, ext={"dssm": GAINING})
    assert set(ids(found)) == own | near
    assert added(found) == near - own != set()


@pytest.mark.parametrize(
    "query",
    [
        {"query_string": {"query": "blue~ cup~", "fields": ["title"], "default_operator": "AND"}},
        {"query_string": {"query": "blue* AND cup*", "fields": ["title"], "analyze_wildcard": True}},
        {"query_string": {"query": r"descr\*:(blue cup) OR tit\*:(blue cup)^2", "default_operator": "AND"}},
        {"query_string": {"query": "blue (cup", "fields": ["title"], "escape": True, "default_operator": "AND"}},
        {"simple_query_string": {"query": "blue* + cup*", "fields": ["title"]}},
    ],
    ids=lambda query: next(iter(query.values()))["query"],
)
def test_a_query_string_that_is_only_words_gains_what_plain_words_do(learnt, learnt_model, query):
    own = set(ids(learnt.bm25(query=query, size=200)))
    assert added(learnt.search(query=query, size=200, **EXPANDED)) == gained(learnt_model, "blue cup") - own != set()


def test_totals_facets_pages_and_sorts_agree_with_the_hits(learnt):
    gaining = {"ext": {"dssm": GAINING}}
    facets = {"aggs": {"brands": {"terms": {"field": "brand"}}}} | gaining
    whole = learnt.search(size=200, **facets)
    assert whole["hits"]["total"]["value"] == len(ids(whole)) > learnt.bm25()["hits"]["total"]["value"]
    assert learnt.search(size=0, **facets)["aggregations"] == whole["aggregations"]
    for bucket in whole["aggregations"]["brands"]["buckets"][:3]:
        chosen = {"bool": {"must": match(), "filter": {"term": {"brand": bucket["key"]}}}}
        assert len(ids(learnt.search(query=chosen, size=200, **gaining))) == bucket["doc_count"]
    pages = [ranking(learnt.search(size=25, **{"from": start}, **gaining)) for start in (0, 25, 50, 75)]
    assert [hit for page in pages for hit in page] == ranking(whole)
    by_sku = learnt.search(size=200, sort="sku", **gaining)
    assert ids(by_sku) == sorted(ids(whole), key=lambda id: CATALOGUE[id]["sku"])
    every_match = learnt.search(size=200, ext={"dssm": GAINING | {"every_match": True}})
    assert dict(ranking(every_match)) == pytest.approx(dict(ranking(whole)), rel=1e-5)


CHEAP = {"range": {"price": {"lt": 500}}}
TEXT = match(UNKNOWN)
WRAPPED = {
    "wrapper": {"query": base64.b64encode(json.dumps({"bool": {"must": TEXT, "filter": CHEAP}}).encode()).decode()}
}


@pytest.mark.parametrize(
    "request_",
    [
        {"query": {"bool": {"must": TEXT, "filter": CHEAP}}},
        {"query": {"bool": {"must": [TEXT, CHEAP]}}},
        {"query": {"bool": {"should": [TEXT, CHEAP], "minimum_should_match": 2}}},
        {"query": {"bool": {"must": TEXT, "must_not": {"range": {"price": {"gte": 500}}}}}},
        {"query": {"bool": {"must": {"dis_max": {"queries": [TEXT, {"term": {"sku": "x"}}]}}, "filter": CHEAP}}},
        {"query": {"bool": {"must": {"simple_query_string": {"query": UNKNOWN}}, "filter": CHEAP}}},
        {"query": {"function_score": {"query": {"bool": {"must": TEXT, "filter": CHEAP}}, "weight": 2}}},
        pytest.param(
            {
                "query": {
                    "script_score": {"query": {"bool": {"must": TEXT, "filter": CHEAP}}, "script": {"source": "_score"}}
                }
            },
            marks=pytest.mark.needs("Painless"),
        ),
        {"query": {"boosting": {"positive": WRAPPED, "negative": CHEAP, "negative_boost": 0.5}}},
        {"query": TEXT, "post_filter": CHEAP},
    ],
    ids=lambda request: json.dumps(request)[10:70],
)
@pytest.mark.parametrize("how", [EXPANDED, RESCUED], ids=["expanded", "rescued"])
def test_every_filter_holds(learnt, learnt_model, request_, how):
    near = gained(learnt_model)
    cheap = {id for id in near if CATALOGUE[id]["price"] < 500}
    assert set() < cheap < near
    assert set(ids(learnt.search(**request_, size=100, **how))) == cheap


@pytest.mark.parametrize("how", [EXPANDED, RESCUED], ids=["expanded", "rescued"])
@pytest.mark.needs("search pipelines")
def test_a_search_pipelines_filter_holds_whether_it_is_named_or_inline(learnt, learnt_model, how):
    pipeline = {"request_processors": [{"filter_query": {"query": CHEAP}}]}
    learnt.cluster.request("PUT", "_search", "pipeline", "only-cheap", body=pipeline)
    named = learnt.search({"search_pipeline": "only-cheap"}, query=TEXT, size=100, **how)
    inline = learnt.search(query=TEXT, size=100, search_pipeline=pipeline, **how)
    learnt.cluster.delete("_search", "pipeline", "only-cheap")
    cheap = {id for id in gained(learnt_model) if CATALOGUE[id]["price"] < 500}
    assert set(ids(named)) == set(ids(inline)) == cheap


def test_an_alias_filters_what_is_added_and_another_index_gains_nothing(learnt, learnt_model, new_shop):
    other = new_shop()
    learnt.request("PUT", "_alias", "learnt-cheap", body={"filter": CHEAP})
    search = {"query": TEXT, "size": 100} | EXPANDED
    lines = ndjson({"index": "learnt-cheap"}, search, {"index": f"{learnt.name},{other.name}"}, search)
    cheap, both = learnt.request("POST", "_msearch", body=lines)["responses"]
    learnt.request("DELETE", "_alias", "learnt-cheap")
    assert set(ids(cheap)) == {id for id in gained(learnt_model) if CATALOGUE[id]["price"] < 500}
    assert ids(both) == []


@pytest.mark.parametrize(
    "request_",
    [
        {"query": {"term": {"brand": "none"}}},
        {"query": {"bool": {"must": TEXT, "filter": {"term": {"brand": "none"}}}}},
        {"query": {"bool": {"must": [TEXT, {"match": {"brand": UNKNOWN}}]}}},
        {"query": {"bool": {"filter": TEXT}}},
        {"query": {"function_score": {"query": TEXT, "min_score": 0.001}}},
        {"query": {"query_string": {"query": "cup AND brand:brand1"}}},
        {"query": {"query_string": {"query": "title:cup brand:cup", "default_operator": "and"}}},
        {"query": {"simple_query_string": {"query": "cup -mug", "default_operator": "and"}}},
        {"query": {"match": {"sku": UNKNOWN}}},
        {"query": match("!!!")},
        {"query": TEXT, "min_score": 0.001},
        {"query": TEXT, "size": 0},
        {"query": TEXT, "sort": "_doc"},
    ],
    ids=lambda request: json.dumps(request)[10:80],
)
def test_what_may_be_a_filter_a_count_or_an_export_gains_nothing(learnt, request_):
    response = learnt.search(**request_, ext={"dssm": {"expand": True, "rescue": True}})
    assert (response["hits"]["total"]["value"], response.get("ext")) == (0, None)


def test_nonsense_gains_nothing(learnt):
    letters = random.Random(0)
    for _ in range(20):
        nonsense = " ".join("".join(letters.choices(string.ascii_lowercase, k=8)) for _ in range(2))
        assert ids(learnt.search(query=match(nonsense), ext={"dssm": {"expand": True, "rescue": True}})) == []


@pytest.mark.needs("the reindex module")
def test_writes_by_query_are_never_widened(shop, learnt_model):
    shop.go_live(learnt_model, expand=True, rescue=True)
    for route in ("_delete_by_query", "_update_by_query"):
        for limit in ({}, {"max_docs": 1}):
            assert shop.request("POST", route, body={"query": TEXT} | limit)["total"] == 0


def test_counts_and_scrolls_are_never_widened(shop, learnt_model):
    shop.go_live(learnt_model, expand=True, rescue=True)
    assert ids(shop.search(query=TEXT))
    assert shop.request("POST", "_count", body={"query": TEXT})["count"] == 0
    assert ids(shop.search({"scroll": "5s"}, query=TEXT)) == []
    assert ids(shop.search(query=TEXT, ext={"dssm": {"enabled": False}})) == []
    shop.enable(expand=False, rescue=False)
    assert ids(shop.search(query=TEXT)) == []


def test_an_arm_of_bm25_gains_nothing_and_a_rescued_arm_is_still_named(shop, learnt_model):
    shop.go_live(learnt_model, rescue=True)
    experimenting.start(shop.cluster, shop.name, ["bm25", f"new={learnt_model.manifest.id}"], name="trial")
    plain, rescued = (shop.search(query=TEXT, ext={"dssm": {"arm": arm}}) for arm in ("bm25", "new"))
    assert (ids(plain), plain["ext"]["dssm"]) == ([], {"experiment": "trial", "arm": "bm25"})
    assert rescued["ext"]["dssm"] == {"experiment": "trial", "arm": "new", "rescued": True}
    assert ids(rescued)


def test_a_rescue_is_for_a_search_with_no_hits_and_finds_a_typo(learnt):
    assert learnt.search(**RESCUED) | {"took": 0} == learnt.search() | {"took": 0}
    for past_the_end in ({"from": 500}, {"from": 500, "track_total_hits": False}):
        assert "ext" not in learnt.search(**past_the_end, **RESCUED)

    with learnt.counting() as counts:
        found = learnt.search(query=match("bleu galss shlef"), **RESCUED)
    assert found["hits"]["hits"][0]["_source"]["title"] == "blue glass shelf"
    assert (found["ext"], added(found)) == ({"dssm": {"rescued": True}}, set(ids(found)))
    assert counts == {"reranked": 1, "rescued": 1}


def test_where_fuzzy_queries_are_forbidden_a_rescue_adds_the_rest(learnt, learnt_model):
    with cluster_settings(learnt.cluster, {"search.allow_expensive_queries": False}):
        assert set(ids(learnt.search(query=TEXT, size=100, **RESCUED))) == gained(learnt_model)


def test_a_nested_clause_is_widened_as_a_whole_and_keeps_its_inner_hits(new_shop, make_model):
    documents = {id: {"parts": [{"title": source["title"]}]} for id, source in CATALOGUE.items()}
    shop = new_shop(documents=documents, mappings={"properties": {"parts": {"type": "nested"}}})
    shop.go_live(make_model(fields=("parts.title",))[0], expand=True, force=True)

    text = {"match": {"parts.title": {"query": "blue tin mug x", "minimum_should_match": 3}}}
    found = shop.search(query={"nested": {"path": "parts", "query": text, "inner_hits": {}}}, size=100)
    with_inner_hits = {hit["_id"] for hit in found["hits"]["hits"] if hit["inner_hits"]["parts"]["hits"]["hits"]}
    assert with_inner_hits == {"p9"}
    assert added(found) == set(ids(found)) - {"p9"} != set()


@pytest.mark.modes("plugin")
def test_a_large_shard_finds_its_clear_neighbours_by_their_sketches(new_shop, learnt_model):
    shop = new_shop()
    filler = ((f"f{number}", {"title": f"item {number}"}) for number in range(12_000))
    index_documents(shop.cluster, shop.name, filler)
    shop.deploy(learnt_model).enable(expand=True)
    query = {"match": {"title": {"query": "blue tin mug x", "operator": "and"}}}
    found = eventually(lambda: set(ids(shop.search(query=query, size=100))))
    encoder = Encoder(learnt_model.path)
    cosines = encoder.encode_documents(list(CATALOGUE.values())) @ encoder.encode_queries(["blue tin mug x"])[0]
    by_id = dict(zip(CATALOGUE, cosines - learnt_model.manifest.expansion.familiar_cosine, strict=True))
    assert {id for id, margin in by_id.items() if margin > 0.15} <= found
    assert found & CATALOGUE.keys() <= {id for id, margin in by_id.items() if margin > -0.01}


@pytest.mark.modes("script")
def test_neighbours_come_with_a_backfill_and_a_stale_vector_adds_nothing(shop, learnt_model):
    near = gained(learnt_model)
    shop.deploy(learnt_model).enable(expand=True)
    assert (ids(shop.search(query=TEXT)), ids(shop.search(query=match("mw3")))) == ([BORROWED], list(CLICKED["mw3"]))
    shop.backfill()
    assert set(ids(shop.search(query=TEXT, size=100))) == near

    changed = min(near - {BORROWED})
    shop.put(changed, CATALOGUE["p0"])
    shop.put("new", CATALOGUE[changed])
    assert set(ids(shop.search(query=TEXT, size=100))) == near - {changed}
    assert (shop.backfill().written, shop.backfill().written) == (2, 0)
    shop.request("POST", "_refresh")
    assert set(ids(shop.search(query=TEXT, size=100))) == near - {changed} | {"new"}


@pytest.mark.modes("plugin")
def test_a_model_whose_search_could_gain_nothing_is_refused(shop, make_model):
    with refused("could gain no documents.*'brand'"):
        shop.deploy(make_model(fields=("brand", "title"))[0]).enable(expand=True)
