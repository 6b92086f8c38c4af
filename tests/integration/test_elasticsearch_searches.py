"""The kinds of search that only Elasticsearch has."""

import json

import pytest

from support import CATALOGUE, PROPERTIES, ids, match, ranking, refused
from weeks import Weeks

pytestmark = pytest.mark.modes("elasticsearch")
in_both_modes = pytest.mark.modes("elasticsearch", "elasticsearch-script")
KNN = {"field": "look", "query_vector": [1, 0], "k": 15, "num_candidates": 200, "boost": 20}
CHEAP = {"range": {"price": {"lt": 500}}}
GLOBAL_STATISTICS = {"search_type": "dfs_query_then_fetch"}
"""A `knn` brings them with it."""


@pytest.fixture(params=[1, 3], ids=["one shard", "three shards"])
def with_looks(new_shop, learnt_model, request):
    look = {"type": "dense_vector", "dims": 2, "similarity": "l2_norm", "index_options": {"type": "flat"}}
    documents = {id: source | {"look": [source["price"] / 8, 0.5]} for id, source in CATALOGUE.items()}
    mappings = {"properties": PROPERTIES | {"look": look}}
    settings = {"soft_deletes.retention.operations": 10_000}
    return new_shop(documents=documents, shards=request.param, settings=settings, mappings=mappings).go_live(
        learnt_model
    )


def send(shop, body):
    return shop.request("POST", "_search", body=body)


@in_both_modes
def test_a_hit_scores_the_sum_of_its_reranked_text_and_its_own_knn_score(with_looks):
    near = dict(ranking(with_looks.cluster.plain_search(with_looks.name, {"knn": KNN, "size": 200})))
    ruled = {"function_score": {"query": match(), "functions": [{"filter": CHEAP, "weight": 1.2}]}}
    for body in (
        {},
        {"query": ruled},
        {"post_filter": CHEAP, "explain": True},
        {"sort": ["_score", "sku"], "track_scores": True},
        {"ext": {"dssm": {"expand": True, "window": 200}}},
    ):
        text = dict(ranking(with_looks.search(GLOBAL_STATISTICS, size=200, **body)))
        with with_looks.counting() as counts:
            found = with_looks.search(knn=KNN, size=200, **body)
        expected = {id: text.get(id, 0) + near.get(id, 0) for id in text | near}
        assert (dict(ranking(found)), counts["reranked"]) == (pytest.approx(expected, rel=1e-3), 1), body
        assert "dssm_added" not in json.dumps(found)
        for hit in found["hits"]["hits"] if "explain" in body else ():
            assert hit["_explanation"]["value"] == pytest.approx(hit["_score"], rel=1e-3)
        pages = [ids(with_looks.search(knn=KNN, size=4, **body, **{"from": start})) for start in (0, 4, 8)]
        assert [id for page in pages for id in page] == ids(found)[:12]


@in_both_modes
def test_a_standard_retriever_is_reranked_as_the_search_that_it_stands_for(with_looks):
    filtered = {"bool": {"must": match(), "filter": CHEAP}}
    for standard, plain in (
        ({}, {}),
        ({"filter": CHEAP, "_name": "text"}, {"query": filtered}),
        ({"collapse": {"field": "brand"}, "min_score": 1}, None),
        ({"sort": ["_score", "sku"], "search_after": [1e9, "a"]}, None),
    ):
        for options in ({}, {"ext": {"dssm": {"expand": True}}}):
            with with_looks.counting() as counts:
                found = send(with_looks, {"retriever": {"standard": {"query": match(), **standard}}, **options})
            written_out = standard if plain is None else plain
            assert (ranking(found), counts["reranked"]) == (ranking(with_looks.search(**written_out, **options)), 1)
            assert ids(found) != ids(with_looks.bm25(**written_out))


@in_both_modes
def test_other_retrievers_and_a_least_combined_score_run_as_they_came_and_are_counted_once(with_looks):
    rescore = {"window_size": 20, "query": {"rescore_query": match("oak")}}
    for body, reason in (
        ({"knn": KNN}, "no_words"),
        ({"knn": KNN, "query": match(), "min_score": 1}, "hybrid"),
        ({"retriever": {"knn": {key: KNN[key] for key in KNN.keys() - {"boost"}}}}, "hybrid"),
        ({"retriever": {"rescorer": {"retriever": {"standard": {"query": match()}}, "rescore": rescore}}}, "hybrid"),
    ):
        with with_looks.counting() as counts:
            found = send(with_looks, body)
        assert ranking(found) == ranking(with_looks.cluster.plain_search(with_looks.name, body)) != []
        assert counts == {reason: 1}


@in_both_modes
def test_retrain_takes_a_standard_retriever_and_refuses_what_it_cannot_replay(shop, small_tables, tmp_path):
    weeks = Weeks(shop, tmp_path).write(1).write(2)
    standard = {"standard": {"query": match("%SearchText%")}}
    for search, message in (
        ({"query": match("%SearchText%"), "knn": KNN}, "one vector.*Keep only the text's query"),
        ({"retriever": {"rrf": {"retrievers": [standard]}}}, "a query beside a knn"),
    ):
        (tmp_path / "query.json").write_text(json.dumps(search))
        with refused(message):
            weeks.retrain()
    (tmp_path / "query.json").write_text(json.dumps({"retriever": standard}))
    assert weeks.retrain().promoted
    assert weeks.first_hits() == weeks.wanted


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
