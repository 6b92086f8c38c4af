"""OpenSearch's hybrid query and its processors, on a node that has the neural-search plugin."""

import contextlib
import functools
import json
from base64 import b64encode

import pytest

from dssm_encoder import Bundle
from dssm_reranker import Connection
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.deployment.target import Target
from dssm_reranker.operations import experimenting
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.windows import find_windows
from nodes import connect, neural_node
from remote_models import embedding, relevance, remote_models
from support import CATALOGUE, FIELDS, PROPERTIES, Shop, ids, match, ndjson, ranking, refused
from weeks import Weeks

pytestmark = pytest.mark.modes("plugin", "script")

DOCUMENTS = {id: source | {"look": embedding(id)} for id, source in CATALOGUE.items()}
LOOK = {"type": "knn_vector", "dimension": 4, "method": {"name": "hnsw", "engine": "lucene"}}
INDEX = {"documents": DOCUMENTS, "mappings": {"properties": PROPERTIES | {"look": LOOK}}}
KNN = {"knn": {"look": {"vector": embedding("blue cup"), "k": 15}}}
CHEAP = {"range": {"price": {"lt": 500}}}
OFF = {"ext": {"dssm": {"enabled": False}}}
COMBINERS = {
    "min_max": {"normalization-processor": {"combination": {"parameters": {"weights": [0.7, 0.3]}}}},
    "l2": {"normalization-processor": {"normalization": {"technique": "l2"}}},
    "rrf": {"score-ranker-processor": {"combination": {"technique": "rrf"}}},
}
RULED = {"function_score": {"query": match(), "functions": [{"filter": CHEAP, "weight": 1.2}]}}


@pytest.fixture(scope="module")
def node_for():
    """In the place of the nodes that all tests share."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(mode):
            node = stack.enter_context(neural_node(mode))
            cluster = stack.enter_context(connect(node, mode))
            for name, combiner in COMBINERS.items():
                cluster.request("PUT", "_search", "pipeline", name, body={"phase_results_processors": [combiner]})
            return node, cluster, stack.enter_context(remote_models(cluster))

        yield start


@pytest.fixture
def models(node_for, mode):
    return node_for(mode)[2]


@pytest.fixture(params=[1, 3], ids=["one shard", "three shards"])
def shop(cluster, learnt_model, request):
    """Tests that share it don't change it."""
    return _live(cluster, learnt_model.path, request.param)


@functools.cache
def _live(cluster, path, shards):
    settings = {"knn": True, "soft_deletes.retention.operations": 10_000}
    return (
        Shop(cluster, f"hybrid-{shards}").create(shards=shards, settings=settings, **INDEX).go_live(Bundle.open(path))
    )


def hybrid(*lists, depth=None):
    return {"hybrid": {"queries": list(lists)} | ({"pagination_depth": depth} if depth else {})}


def search(shop, query, pipeline="min_max", **body):
    return shop.search({"search_pipeline": pipeline}, query=query, **body)


def as_reranked(shop, query, **body):
    """A query that gives each hit the score that it has in a plain search, and that nothing reranks."""
    scores = ranking(shop.search(query=query, size=200, **body))
    assert scores != ranking(shop.bm25(query=query, size=200))
    constants = [{"constant_score": {"filter": {"term": {"_id": id}}, "boost": score}} for id, score in scores]
    return {"bool": {"should": constants}}


def scores(response):
    return pytest.approx(dict(ranking(response)), rel=1e-3, abs=1e-5)


def test_the_texts_list_has_the_models_scores_and_the_knn_list_its_own(shop):
    def normalised(response):
        found = dict(ranking(response))
        least, most = min(found.values()), max(found.values())
        return {id: (score - least) / (most - least) or 0.001 for id, score in found.items()}

    text, near = normalised(shop.search(size=200)), normalised(shop.bm25(query=KNN, size=200))
    expected = {id: 0.7 * text.get(id, 0) + 0.3 * near.get(id, 0) for id in text | near}
    with shop.counting() as counts:
        found = search(shop, hybrid(match(), KNN), size=200)
    assert (expected, counts) == (scores(found), {"reranked": 1})
    assert found["hits"]["total"]["value"] == len(expected)


@pytest.mark.parametrize("pipeline", COMBINERS)
@pytest.mark.parametrize("text", [match(), RULED], ids=["plain", "ruled"])
def test_a_short_page_is_combined_from_the_best_of_a_whole_window(shop, pipeline, text):
    found = search(shop, hybrid(text, KNN), pipeline, size=5)
    assert dict(ranking(found)) == scores(search(shop, hybrid(as_reranked(shop, text), KNN), pipeline, size=5, **OFF))
    assert ranking(found) != ranking(search(shop, hybrid(text, KNN), pipeline, size=5, **OFF))


def test_each_list_that_seeks_the_text_is_reranked_and_one_that_seeks_another_is_not(shop):
    title, constant = {"match": {"title": "blue cup"}}, {"match": {"description": "lamp"}}
    expected = hybrid(constant, as_reranked(shop, match()), as_reranked(shop, title), KNN)
    found = search(shop, hybrid(constant, match(), title, KNN), "l2", size=200)
    assert dict(ranking(found)) == scores(search(shop, expected, "l2", size=200, **OFF))


def test_pages_join_up_to_the_pagination_depth(shop):
    query = hybrid(match(), KNN, depth=12)
    pages = [ranking(search(shop, query, size=4, **{"from": start})) for start in (0, 4, 8)]
    expected = search(shop, hybrid(as_reranked(shop, match()), KNN, depth=12), size=12, **OFF)
    assert [id for page in pages for id, _ in page] == ids(expected)


def test_hits_beyond_the_window_follow_it_in_bm25s_order(shop):
    query, small = hybrid(match("blue tin"), {"match_none": {}}), {"ext": {"dssm": {"window": 5}}}
    found = search(shop, query, size=200, **small)
    assert ids(found)[:5] == ids(shop.search(query=match("blue tin"), size=5, **small))
    bm25 = dict(ranking(shop.bm25(query=match("blue tin"), size=200)))
    assert sorted(ids(found)) == sorted(bm25)
    last = [bm25[id] for id in ids(found)[40:]]
    assert last == sorted(last, reverse=True)


@pytest.mark.parametrize("where", ["lists", "post_filter", "alias"])
def test_the_window_is_of_the_hits_that_pass_a_filter(shop, where):
    """They are fewer than the window, and the hits of the text alone are more."""
    few = {"term": {"brand": "brand1"}}
    small = {"ext": {"dssm": {"window": 8}}}
    text = {"bool": {"must": match(), "filter": few}}
    near = {"bool": {"must": KNN, "filter": few}}
    expected = search(shop, hybrid(as_reranked(shop, text), near), size=50, **OFF)
    if where == "alias":
        shop.cluster.request("PUT", shop.name, "_alias", f"{shop.name}-few", body={"filter": few})
        found = search(Shop(shop.cluster, f"{shop.name}-few"), hybrid(match(), KNN), size=50, **small)
    elif where == "post_filter":
        found = search(shop, hybrid(match(), KNN), post_filter=few, size=50, **small)
    else:
        found = search(shop, hybrid(text, near), size=50, **small)
    assert dict(ranking(found)) == scores(expected)


def test_an_explanation_has_each_lists_own_score(shop):
    explaining = {
        "phase_results_processors": [COMBINERS["min_max"]],
        "response_processors": [{"hybrid_score_explanation": {}}],
    }
    explain = functools.partial(shop.search, search_pipeline=explaining, explain=True, size=200)
    found = explain(query=hybrid(match(), KNN))
    text, near = dict(ranking(shop.search(size=200))), dict(ranking(shop.bm25(query=KNN, size=200)))
    assert dict(ranking(found)) == scores(explain(query=hybrid(as_reranked(shop, match()), KNN), **OFF))
    for hit in found["hits"]["hits"]:
        explained = [part["details"][0]["value"] for part in hit["_explanation"]["details"]]
        assert explained == pytest.approx([one[hit["_id"]] for one in (text, near) if hit["_id"] in one], rel=1e-3)
    assert shop.scripted or "dssm model" in json.dumps(found)


def test_highlights_facets_and_named_queries_are_the_teams_own(shop):
    named = {"multi_match": match()["multi_match"] | {"_name": "text"}}
    extras = {"highlight": {"fields": {"title": {}}}, "aggs": {"brands": {"terms": {"field": "brand"}}}, "size": 200}

    def shown(response):
        hits = {hit["_id"]: (hit.get("highlight"), hit.get("matched_queries")) for hit in response["hits"]["hits"]}
        return hits, response["aggregations"]

    with shop.counting() as counts:
        found = search(shop, hybrid(named, KNN), **extras)
    assert (shown(found), counts) == (shown(search(shop, hybrid(named, KNN), **extras, **OFF)), {"reranked": 1})


@pytest.mark.parametrize("words", ["cup", "mw3"])
def test_expansion_adds_to_the_texts_list_and_marks_no_hit(shop, words):
    expand = {"ext": {"dssm": {"expand": True, "window": 200}}}
    found = search(shop, hybrid(KNN, match(words)), size=200, **expand)
    expected = search(shop, hybrid(KNN, as_reranked(shop, match(words), **expand)), size=200, **OFF)
    assert dict(ranking(found)) == scores(expected)
    assert set(ids(found)) > set(ids(search(shop, hybrid(KNN, match(words)), size=200)))
    assert "dssm_added" not in json.dumps(found)


def test_a_neural_query_is_encoded_once_and_takes_its_model_from_the_pipeline(shop, models):
    pipeline = {
        "request_processors": [{"neural_query_enricher": {"default_model_id": models.embedding}}],
        "phase_results_processors": [COMBINERS["min_max"]],
    }
    query = hybrid(match(), {"neural": {"look": {"query_text": "blue cup", "k": 15}}})
    models.calls.clear()
    found = shop.search(query=query, search_pipeline=pipeline, highlight={"fields": {"title": {}}})
    assert dict(ranking(found)) == scores(search(shop, hybrid(match(), KNN)))
    assert models.calls == [{"texts": ["blue cup"]}]


def cross_encoding(models):
    rerank = {"ml_opensearch": {"model_id": models.rerank}, "context": {"document_fields": ["title"]}}
    return {"phase_results_processors": [COMBINERS["min_max"]], "response_processors": [{"rerank": rerank}]}


@pytest.mark.parametrize("options", [{}, {"expand": True}, {"every_match": True}], ids=str)
@pytest.mark.parametrize(
    ("query", "context"),
    [
        (match(), {"query_text": "blue cup"}),
        (match(), {"query_text_path": "query.multi_match.query"}),
        (
            {"bool": {"must": {"match": {"title": "blue cup"}}}},
            {"query_text_path": "query.bool.must.0.match.title.query"},
        ),
        (hybrid(KNN, match()), {"query_text_path": "query.hybrid.queries.1.multi_match.query"}),
    ],
    ids=["text", "path", "path in short forms", "path in a hybrid query"],
)
def test_a_rerank_processor_gets_the_query_text_and_the_models_best_hits_once(shop, models, query, context, options):
    best = ids(search(shop, query, ext={"dssm": options}))
    ext = {"dssm": options, "rerank": {"query_context": context}}
    models.calls.clear()
    with shop.counting() as counts:
        found = shop.search(query=query, search_pipeline=cross_encoding(models), ext=ext)
    assert {id: relevance("blue cup", CATALOGUE[id]["title"]) for id in best} == scores(found)
    assert (len(models.calls), counts["reranked"], counts["error"]) == (1, 1, 0)


def test_a_rescue_goes_through_a_rerank_processor(shop, models):
    ext = {"dssm": {"rescue": True}, "rerank": {"query_context": {"query_text_path": "query.multi_match.query"}}}
    found = shop.search(query=match("glsas"), search_pipeline=cross_encoding(models), ext=ext)
    rescued = ids(shop.search(query=match("glsas"), ext={"dssm": {"rescue": True}}))
    assert {id: relevance("glsas", CATALOGUE[id]["title"]) for id in rescued} == scores(found) != {}


def test_a_processor_that_reranks_by_a_field_gets_the_models_best_hits(shop):
    by_price = {"response_processors": [{"rerank": {"by_field": {"target_field": "price"}}}]}
    expected = {id: CATALOGUE[id]["price"] for id in ids(shop.search())}
    assert dict(ranking(shop.search(search_pipeline=by_price))) == expected


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ({"sort": ["_score"]}, "reranked"),
        ({"rescore": {"window_size": 20, "query": {"rescore_query": match("oak")}}}, "reranked"),
        ({"aggs": {"top": {"top_hits": {"size": 1}}}}, "reranked"),
        ({"ext": {"dssm": {"every_match": True}}}, "reranked"),
        ({"query": hybrid({"bool": {"should": [match(), KNN]}}, KNN)}, "reranked"),
        ({"query": {"wrapper": {"query": b64encode(json.dumps(hybrid(match(), KNN)).encode()).decode()}}}, "reranked"),
        ({"query": hybrid(match("zebra"), KNN)}, "reranked"),
        ({"query": hybrid(KNN, KNN)}, "no_words"),
        ({"query": {"bool": {"must": hybrid(match(), KNN)}}}, "hybrid"),
        ({"sort": "price"}, "sort"),
        ({"min_score": 0.1}, "hybrid"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_any_hybrid_search_finds_the_documents_that_it_did(shop, body, outcome):
    body = {"query": hybrid(match(), KNN), "size": 200} | body
    with shop.counting() as counts:
        found = search(shop, **body)
    plain = search(shop, **body | OFF)
    assert (sorted(ids(found)), counts) == (sorted(ids(plain)), {outcome: 1})
    assert outcome == "reranked" or ranking(found) == ranking(plain)


@pytest.fixture
def own_shop(new_shop):
    return new_shop(shards=2, settings={"knn": True, "search.default_pipeline": "min_max"}, **INDEX)


def test_an_arm_ranks_a_hybrid_search_under_a_default_pipeline_in_an_msearch_too(own_shop, model):
    body = {"query": hybrid(match(), KNN)}
    before = ranking(own_shop.search(**body))
    own_shop.deploy(model).backfill()
    treated = ranking(own_shop.search(**body, ext={"dssm": {"model": model.manifest.id}}))
    arms = experimenting.start(own_shop.cluster, own_shop.name).experiment.arms
    lines = [line for arm in arms for line in ({}, body | {"ext": {"dssm": {"arm": arm.name}}})]
    responses = own_shop.request("POST", "_msearch", body=ndjson(*lines))["responses"]
    assert list(map(ranking, responses)) == [before, treated] != [before, before]


def test_nested_documents_and_segments_that_are_searched_at_once_change_nothing(new_shop, model):
    documents = {id: source | {"parts": [{"name": "lid"}]} for id, source in DOCUMENTS.items()}
    properties = INDEX["mappings"]["properties"] | {"parts": {"type": "nested"}}
    settings = {"knn": True, "search.concurrent_segment_search.mode": "all"}
    shop = new_shop(documents=documents, settings=settings, mappings={"properties": properties})
    for id in ("p1", "p2", "p3"):
        shop.put(f"new-{id}", documents[id])
    shop.deploy(model).enable()
    expected = search(shop, hybrid(as_reranked(shop, match()), KNN), size=200, **OFF)
    assert dict(ranking(search(shop, hybrid(match(), KNN), size=200))) == scores(expected)


def test_an_override_leaves_a_hybrid_search_alone(own_shop, model):
    before = own_shop.go_live(model).search(query=hybrid(match(), KNN), size=200)
    Connection(own_shop.cluster).index(own_shop.name).add_override("blue cup", "p179")
    assert ids(own_shop.search())[0] == "p179"
    assert ranking(own_shop.search(query=hybrid(match(), KNN), size=200)) == ranking(before)


def test_retrain_learns_from_a_hybrid_search_and_the_gain_is_served(new_shop, models, small_tables, tmp_path):
    shop = new_shop(settings={"knn": True}, **INDEX)

    def hybrid_search(text):
        neural = {"neural": {"look": {"query_text": text, "model_id": models.embedding, "k": 15}}}
        return {"query": hybrid(neural, match(text), depth=50), "search_pipeline": "mostly-text"}

    combiner = {"normalization-processor": {"combination": {"parameters": {"weights": [0.1, 0.9]}}}}
    shop.cluster.request("PUT", "_search", "pipeline", "mostly-text", body={"phase_results_processors": [combiner]})
    weeks = Weeks(shop, tmp_path).write(1).write(2)
    weeks.search = hybrid_search
    (tmp_path / "query.json").write_text(json.dumps(hybrid_search("%SearchText%")))
    result = weeks.retrain()
    assert result.promoted, result.reason
    assert weeks.first_hits() == weeks.wanted
    assert weeks.index.why("blue hat", weeks.wanted["blue hat"]).after.rank == 1


def test_training_sees_the_texts_own_scores_and_why_the_rerank_processors(shop, models):
    path = {"rerank": {"query_context": {"query_text_path": "query.hybrid.queries.1.multi_match.query"}}}
    body = {"query": hybrid(CHEAP, match("%SearchText%")), "search_pipeline": cross_encoding(models), "ext": path}
    runner = QueryRunner(shop.cluster, Target.find(shop.cluster, shop.name), QueryTemplate(body))
    [window] = find_windows(runner, FIELDS, ["blue cup"], 100, "Searching", with_rules=True).values()
    assert {hit.id: hit.score for hit in window} == scores(shop.bm25(size=100))
    why = Connection(shop.cluster).index(shop.name).why("blue cup", "p0", query=body)
    assert why.after.score == pytest.approx(relevance("blue cup", CATALOGUE["p0"]["title"]))


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"query": hybrid(match("%SearchText%"), KNN), "search_pipeline": "l2"}, "one vector.*Keep only the text's"),
        ({"query": hybrid(match("%SearchText%"), CHEAP)}, 'Add "search_pipeline"'),
    ],
)
def test_retrain_refuses_a_hybrid_search_that_it_cannot_replay(new_shop, tmp_path, search, message):
    weeks = Weeks(new_shop(settings={"knn": True}, **INDEX), tmp_path).write(1).write(2)
    (tmp_path / "query.json").write_text(json.dumps(search))
    with refused(message):
        weeks.retrain()
