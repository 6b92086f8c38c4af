"""The kinds of search that only Elasticsearch has, on a node with the plugin."""

import pytest

from support import CATALOGUE, PROPERTIES, ids, match, ranking

pytestmark = pytest.mark.modes("elasticsearch")
KNN = {"field": "look", "query_vector": [1, 0], "k": 5, "num_candidates": 20}


@pytest.fixture
def with_looks(new_shop, model):
    look = {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}
    documents = {id: source | {"look": [source["price"] / 8, 0.5]} for id, source in CATALOGUE.items()}
    return new_shop(documents=documents, mappings={"properties": PROPERTIES | {"look": look}}).go_live(
        model, expand=True
    )


def test_knn_and_retrievers_run_as_they_came_and_are_counted_once(with_looks):
    standard = {"standard": {"query": match()}}
    rescoring = {
        "rescorer": {"retriever": standard, "rescore": {"window_size": 20, "query": {"rescore_query": match("oak")}}}
    }
    for body in (
        {"knn": KNN},
        {"knn": KNN, "query": match()},
        *({"retriever": one} for one in (standard, {"knn": KNN}, rescoring)),
    ):
        with with_looks.counting() as counts:
            found = with_looks.request("POST", "_search", body=body)
        assert ranking(found) == ranking(with_looks.cluster.plain_search(with_looks.name, body)) != []
        assert counts == {"hybrid": 1}


def test_a_backfill_keeps_the_teams_dense_vectors(with_looks):
    [hit] = with_looks.bm25(query={"ids": {"values": ["p1"]}}, fields=["look"])["hits"]["hits"]
    assert (hit["fields"]["look"], with_looks.verify()) == ([37 / 8, 0.5], [(len(CATALOGUE), 0, 0)])


def test_a_point_in_time_is_reranked_page_by_page_and_a_runtime_field_filters_the_pre_query(live):
    point = live.request("POST", "_pit", keep_alive="30s")
    request = {"query": match(), "pit": {"id": point["id"]}, "sort": ["_score", "sku"], "size": 25}
    request |= {"runtime_mappings": {"price": {"type": "long"}}, "post_filter": {"range": {"price": {"lt": 900}}}}
    walked, after = [], {}
    while hits := live.application.request("POST", "_search", body=request | after)["hits"]["hits"]:
        walked, after = walked + [hit["_id"] for hit in hits], {"search_after": hits[-1]["sort"]}
    assert walked == [id for id in ids(live.search(sort=["_score", "sku"], size=100)) if CATALOGUE[id]["price"] < 900]
    assert "mug" in CATALOGUE[walked[0]]["title"]
