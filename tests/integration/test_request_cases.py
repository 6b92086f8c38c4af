"""The cases of tests/cases/ that are about a request, on a real node in each mode."""

import pytest

from dssm_reranker.experiments.team_draft import coin_seed, draft
from dssm_reranker.operations import experimenting
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.serving.hiding import hide_vectors
from shared_cases import body_of, each_case, request_of
from support import FIELDS, ids, match, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")


def on_node(condition):
    return lambda case: case.get("on_node", True) and condition(case)


def is_skipped_by_its_body(case):
    return case["outcome"] != "reranked" and "url" not in case


def is_sorted_by_score_alone(case):
    return (
        case["outcome"] == "reranked" and case["body"].keys() == {"sort"} and case["name"].startswith("sort by score")
    )


def assert_passes_through(live, case, reason):
    # `Shop.search` adds a query to a body that has none.
    with live.counting() as counts:
        response = live.request("POST", "_search", body=request_of(case))
    plain = live.cluster.plain_search(live.name, body_of(case))
    if live.scripted:
        hide_vectors(plain)
    assert (response["hits"], response.get("aggregations")) == (plain["hits"], plain.get("aggregations"))
    assert counts == {reason: 1}


@each_case("query_text", "queries", where=on_node(lambda case: "text" in case))
def test_the_query_text_is_found(live, case, version):
    if case.get("needs_opensearch_3") and version.startswith("2"):
        pytest.skip("OpenSearch 2 has no such query")
    query = case["query"]
    told = ranking(live.search(query=query, ext={"dssm": {"words": case["text"]}}))
    assert ranking(live.search(query=query)) == told != ranking(live.bm25(query=query))


@each_case("query_text", "queries", where=on_node(lambda case: "skipped" in case))
def test_a_request_with_no_clear_query_text_passes_through_and_is_counted(live, case):
    assert_passes_through(live, {"body": {"query": case["query"]}}, case["skipped"])


@each_case("request_shapes", where=on_node(is_skipped_by_its_body))
def test_a_request_that_cannot_be_reranked_passes_through_and_is_counted(live, case):
    assert_passes_through(live, case, case["outcome"])


@each_case("request_shapes", where=on_node(lambda case: not is_skipped_by_its_body(case)))
def test_any_other_request_succeeds_and_is_counted_as_its_case_says(live, case):
    with live.counting() as counts:
        assert ranking(live.search(case.get("url"), **request_of(case)))
    assert counts == {case["outcome"]: 1}


@each_case("request_shapes", where=on_node(is_sorted_by_score_alone))
def test_a_sort_by_score_alone_is_reranked(live, case):
    assert ranking(live.search(**case["body"])) == ranking(live.search())


def test_both_modes_toss_the_same_coin_for_an_interleaved_page(shop, model):
    shop.deploy(model).backfill()
    rankings = ids(shop.bm25()), ids(shop.search(ext={"dssm": {"model": model.manifest.id}}))
    experiment = experimenting.start(shop.cluster, shop.name, interleave=True).experiment
    for client_id in map(str, range(5)):
        picks = draft(*rankings, coin_seed(experiment.name, client_id, rankings[0][0]))
        page = shop.search(ext={"dssm": {"client_id": client_id}})
        assert ids(page) == [rankings[pick.team][pick.rank] for pick in picks]


def test_words_with_no_features_keep_bm25s_order(live):
    query = {"bool": {"should": [match("!!!"), {"term": {"brand": "brand1"}}]}}
    with live.counting() as counts:
        assert ranking(live.search(query=query)) == ranking(live.bm25(query=query)) != []
    assert counts == {"no_features": 1}


@pytest.mark.parametrize("words", ['12" pan', "a:b (c", "AND", "\\", "1 > 2 / x", "%SearchText% {{x}}"])
def test_the_users_words_stay_text_in_a_query_string(live, words):
    template = QueryTemplate(
        {"query": {"query_string": {"query": "(%SearchText%) OR sku:sku001", "fields": ["title"]}}}
    )
    assert "p1" in dict(ranking(live.search(**template.fill(words), size=100)))


def test_a_template_that_would_be_skipped_is_refused_with_the_way_out():
    with refused("Add _score"):
        QueryTemplate({"query": match("%SearchText%"), "sort": "price"}).check_rerankable(FIELDS)
    in_a_filter = {"query": {"constant_score": {"filter": match("%SearchText%")}}}
    QueryTemplate(in_a_filter | {"ext": {"dssm": {"words": "%SearchText%"}}}).check_rerankable(FIELDS)
    with refused("no full-text clause that scores.*words"):
        QueryTemplate(in_a_filter).check_rerankable(FIELDS)
