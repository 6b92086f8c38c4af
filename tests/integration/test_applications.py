"""Searches as real applications write them. tests/searches/ has bodies that are shaped after some."""

import functools
import json
from pathlib import Path

import pytest

import dssm_reranker
from dssm_encoder import Bundle
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.status import status
from support import CATALOGUE, PROPERTIES, Shop, ids, match, ndjson, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
SEARCHES = sorted(Path(__file__).parents[1].glob("searches/*.json"))
TIE_BREAK = {"sort": ["_score", {"sku": "desc"}]}
TEXT = {"type": "text", "fields": {form: {"type": "text"} for form in ("search", "ngram", "whitespace")}}


@functools.cache
def _store(cluster, path):
    """Its brand is analysed text, so only the documents show that it is a facet."""
    added = {"group": {"type": "keyword"}, "conversions": {"type": "nested", "properties": {"count": {"type": "long"}}}}
    documents = {}
    for number, source in enumerate(CATALOGUE.values()):
        documents[str(number)] = source | {
            "description": f"{source['title']}, {source['description']}",
            "brand": ("Acme", "Other")[number % 3 // 2],
            "lang": "en",
            "in_stock": number % 5 > 0,
            "entity_id": number,
            "group": f"g{number // 2}",
            "conversions": [{"count": number % 7}],
        }
    properties = PROPERTIES | added | dict.fromkeys(("title", "description", "brand"), TEXT)
    return Shop(cluster, "store").create(documents, 2, mappings={"properties": properties}).go_live(Bundle.open(path))


@pytest.mark.parametrize("path", SEARCHES, ids=lambda path: path.stem)
def test_an_application_s_search_is_reranked_on_what_the_user_typed(cluster, make_model, path):
    store = _store(cluster, make_model(fields=("title", "brand"))[0].path)
    body = json.loads(path.read_text()) | {"track_scores": True}
    with store.counting() as counts:
        found = ranking(store.search(**body))
    assert counts == {"reranked": 1}
    assert found == ranking(store.search(**body, ext={"dssm": {"words": "blue cup"}})) != ranking(store.bm25(**body))


@pytest.mark.parametrize("options", [{}, {"window": 20}, {"every_match": True}])
def test_pages_of_a_tie_break_sort_join_up_by_from_and_by_search_after(live, options):
    request = {"query": match("blue red cup"), **TIE_BREAK, "ext": {"dssm": options}}
    whole = live.search(size=200, **request)["hits"]["hits"]
    assert [hit["sort"] for hit in whole] == sorted((hit["sort"] for hit in whole), reverse=True)
    assert len(whole) == 120
    assert [hit["_id"] for hit in whole] != ids(live.bm25(size=200, query=request["query"], **TIE_BREAK))
    by_from = [
        hit for start in range(0, 120, 17) for hit in live.search(size=17, **request, **{"from": start})["hits"]["hits"]
    ]
    walked, after = [], {}
    while hits := live.search(size=17, **request, **after)["hits"]["hits"]:
        walked, after = walked + hits, {"search_after": hits[-1]["sort"]}
    assert by_from == walked == whole


def test_a_tie_break_collapse_and_top_hits_see_the_scores_of_a_plain_search(live):
    scores = dict(ranking(live.search(size=60)))
    best_by_brand = {}
    for id, score in scores.items():
        best_by_brand.setdefault(CATALOGUE[id]["brand"], score)
    assert dict(ranking(live.search(size=60, track_scores=True, **TIE_BREAK))) == pytest.approx(scores)

    collapsed = live.search(collapse={"field": "brand", "inner_hits": {"name": "rest", "size": 2}})["hits"]["hits"]
    assert {hit["_source"]["brand"]: hit["_score"] for hit in collapsed} == pytest.approx(best_by_brand)
    inner = dict(pair for hit in collapsed for pair in ranking(hit["inner_hits"]["rest"]))
    assert inner == pytest.approx({id: scores[id] for id in inner})

    by_brand = {"terms": {"field": "brand"}, "aggs": {"top": {"top_hits": {"size": 1}}}}
    buckets = live.search(size=0, aggs={"by": by_brand})["aggregations"]["by"]["buckets"]
    assert {bucket["key"]: ranking(bucket["top"])[0][1] for bucket in buckets} == pytest.approx(best_by_brand)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [({}, "reranked"), ({"sort": "price"}, "sort"), ({"ext": {"dssm": {"enabled": False}}}, "switched_off")],
)
def test_a_collapse_with_inner_hits_is_counted_once_and_they_follow_its_ranking(live, body, outcome):
    with live.counting() as counts:
        hits = live.search(collapse={"field": "brand", "inner_hits": {"name": "rest"}}, **body)["hits"]["hits"]
    assert counts == {outcome: 1}
    bm25 = dict(ranking(live.bm25(size=60)))
    kept_bm25 = [score == pytest.approx(bm25[id]) for hit in hits for id, score in ranking(hit["inner_hits"]["rest"])]
    assert set(kept_bm25) == {outcome != "reranked"}


def test_a_sorted_search_keeps_its_highlights_named_queries_and_nested_inner_hits(new_shop, model):
    nested = {"parts": {"type": "nested", "properties": {"name": {"type": "text"}}}}
    documents = {id: source | {"parts": [{"name": source["title"]}]} for id, source in CATALOGUE.items()}
    shop = new_shop(documents=documents, shards=2, mappings={"properties": PROPERTIES | nested}).go_live(model)
    in_parts = {"nested": {"path": "parts", "query": {"match": {"parts.name": "blue cup"}}, "inner_hits": {}}}
    text = {"bool": {"should": [match(), in_parts], "_name": "text"}}
    for query in (
        text,
        {"boosting": {"positive": text, "negative": {"term": {"sku": "sku000"}}, "negative_boost": 0.1}},
    ):
        [hit] = shop.search(query=query, size=1, highlight={"fields": {"title": {}}}, **TIE_BREAK)["hits"]["hits"]
        assert "mug" in hit["_source"]["title"]
        assert hit["highlight"]["title"][0].startswith("<em>blue</em>")
        assert (hit["matched_queries"], len(ids(hit["inner_hits"]["parts"]))) == (["text"], 1)


@pytest.mark.parametrize("highlighter", ["fvh", "plain"])
def test_a_sorted_search_is_highlighted_as_without_reranking(new_shop, model, highlighter):
    title = {"type": "text", "term_vector": "with_positions_offsets"}
    shop = new_shop(mappings={"properties": PROPERTIES | {"title": title}}).go_live(model)
    request = {
        "query": {"match_phrase": {"title": "blue tin"}},
        "highlight": {"type": highlighter, "fields": {"title": {}}},
    }
    reranked, plain = (
        {hit["_id"]: hit["highlight"] for hit in search(**request, **TIE_BREAK)["hits"]["hits"]}
        for search in (shop.search, shop.bm25)
    )
    assert reranked == plain != {}


@pytest.mark.modes("plugin")
def test_a_sorted_search_that_stops_counting_early_gets_the_same_hits(new_shop, model):
    sources = list(CATALOGUE.values())
    documents = {
        str(n): sources[n * 7 % 180] | {"sku": f"{n:05}", "description": "useful " + "x " * (n % 89)}
        for n in range(13_000)
    }
    shop = new_shop(documents=documents).go_live(model)
    shop.request("POST", "_forcemerge", max_num_segments=1)
    shop.request("POST", "_refresh")
    request = {"query": match("blue useful cup"), "post_filter": {"range": {"price": {"gt": 99}}}, **TIE_BREAK}
    for page in ({}, {"from": 30, "size": 40}):
        quick, whole = (shop.search(**request, **page, track_total_hits=count)["hits"] for count in (50, True))
        assert quick["hits"] == whole["hits"]
        assert (quick["total"]["relation"], whole["total"]["relation"]) == ("gte", "eq")


def test_each_search_of_a_multi_search_has_its_own_window(live):
    bodies = [
        {"query": match()},
        {"query": match("red cup"), **TIE_BREAK},
        {"query": match(), "collapse": {"field": "brand"}},
    ]
    answers = live.request("POST", "_msearch", body=ndjson(*(line for body in bodies for line in ({}, body))))
    assert [answer["hits"] for answer in answers["responses"]] == [live.search(**body)["hits"] for body in bodies]


def test_a_pre_query_stays_within_the_indexs_limit_on_hits(new_shop, model):
    shop = new_shop(settings={"max_result_window": 70}).go_live(model, window=500)
    assert "mug" in CATALOGUE[ids(shop.search(**TIE_BREAK))[0]]["title"]


def test_status_names_the_reason_and_the_remedy_once_most_of_an_indexs_searches_are_skipped(new_shop, model):
    shop, other = new_shop().go_live(model), new_shop().go_live(model)
    unclear = {"bool": {"should": [match("blue cup"), match("oak lamp")]}}
    for _ in range(12):
        shop.search()
        shop.search(query={"match_all": {}})
        shop.search(sort="price")
    assert status(shop.cluster, shop.name).problems == []
    for _ in range(13):
        shop.search(query=unclear)
    [problem] = status(shop.cluster, shop.name).problems
    assert all(part in problem for part in ("52% of searches", "ambiguous_words", '"words"'))
    assert status(other.cluster, other.name).problems == []


@pytest.mark.needs("Mustache")
def test_a_search_template_serves_as_the_query(live):
    shop = dssm_reranker.connect(live.cluster.client).index(live.name)
    expected = shop.search("blue cup", query={"query": match("%SearchText%")})
    source = {"query": match("{{words}}")}
    sized = json.dumps(source)[:-1] + ', "size": {{size}}}'
    live.cluster.request("PUT", "_scripts", "of-the-shop", body={"script": {"lang": "mustache", "source": sized}})
    stored = {"id": "of-the-shop", "params": {"words": "%SearchText%", "size": 5}}
    for template in (
        source,
        {"source": source},
        {"script": {"source": source}},
        stored,
        stored | {"params": {"size": 5}},
    ):
        assert shop.search("blue cup", query=template) == expected
    with refused("search template.*It has: size, words"):
        shop.search("blue cup", query={"id": "of-the-shop"})


def test_an_interleaved_page_works_its_aggregations_out_once(shop, model):
    shop.deploy(model).backfill()
    experimenting.start(shop.cluster, shop.name, interleave=True)

    def times_worked_out():
        [node] = shop.cluster.request("GET", "_nodes", "usage", "aggregations")["nodes"].values()
        return sum(node["aggregations"].get("stats", {}).values())

    prices = {"aggs": {"prices": {"stats": {"field": "price"}}}}
    shown = {"highlight": {"fields": {"title": {}}}, "_source": ["sku"], "from": 10}
    start = times_worked_out()
    expected = shop.bm25(**prices)["aggregations"]
    once = times_worked_out() - start
    page = shop.search(**prices, **shown, ext={"dssm": {"client_id": "1"}})
    assert times_worked_out() - start == 2 * once > 0
    assert page["aggregations"] == expected
    assert all(hit["_source"].keys() == {"sku"} and hit["highlight"] for hit in page["hits"]["hits"])
