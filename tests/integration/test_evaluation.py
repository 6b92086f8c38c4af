"""`dssm eval`: its scores, the files that it writes, and its page."""

import csv
import json
import re

import ir_measures
import pytest

from browser import MARKUP, seen_on_a_phone
from dssm_reranker import Connection
from support import CATALOGUE, QUERY, dssm, dssm_json, ids, match, shared_data


def test_a_trec_run_scores_as_trec_eval_says():
    folder = shared_data("formats/trec")
    answers = {
        name: float(value)
        for name, topic, value, *_ in map(str.split, (folder / "out.test.aq").open())
        if topic == "all" and name in ("ndcg_cut_10", "recip_rank")
    }
    scores = dssm_json("eval", "--judgments", folder / "qrels.test", "--score-run", folder / "results.test")["metrics"]
    assert (round(scores["nDCG@10"], 4), round(scores["MRR"], 4)) == (answers["ndcg_cut_10"], answers["recip_rank"])


@pytest.fixture
def call(shop, node, model, tmp_path):
    """`dssm eval` of a model that is not enabled, with markup in a query and a title."""
    shop.put("p9", CATALOGUE["p9"] | {"title": f"blue tin mug {MARKUP}"})
    shop.deploy(model).backfill()
    mugs = {id: source["title"] for id, source in CATALOGUE.items() if "mug" in source["title"]}
    rows = []
    for text, frequency in ((f"blue cup {MARKUP}", 9), ("red cup", 1), ("green cup", 1)):
        colour = text.split()[0]
        rows += [(text, id, 1.5, frequency) for id, title in mugs.items() if title.startswith(colour)]
    with (tmp_path / "test.csv").open("w") as file:
        csv.writer(file).writerows([("query", "doc_id", "grade", "frequency"), *rows])
    (tmp_path / "query.json").write_text(json.dumps(QUERY))
    files = ("--query", tmp_path / "query.json", "--judgments", tmp_path / "test.csv")
    return ("eval", "--index", shop.name, "--url", node.url, *files)


def test_runs_give_other_tools_the_same_scores_and_a_floor_fails_the_build(call, model, tmp_path):
    result = dssm_json(*call, "--runs", tmp_path / "runs", "--fail-below", "bm25")
    [scored] = result["models"]
    assert [scored["segments"][name]["queries"] for name in ("head", "tail")] == [1, 2]
    assert scored["judged"] > result["bm25_judged"]
    for name, metrics in (("bm25", result["bm25"]), (model.manifest.id, scored["metrics"])):
        qrels = ir_measures.read_trec_qrels(str(tmp_path / "runs/qrels.txt"))
        run = ir_measures.read_trec_run(str(tmp_path / f"runs/{name}.run"))
        busy, *others = (scored.value for scored in sorted(ir_measures.iter_calc([ir_measures.nDCG @ 10], qrels, run)))
        assert (9 * busy + sum(others)) / 11 == pytest.approx(metrics["nDCG@10"])
    (tmp_path / "test.csv").write_text("query,doc_id,grade\nblue cup,p0,1\n")
    assert dssm(*call, "--fail-below", "0.99").returncode == 1


def test_an_index_that_allows_few_hits_is_scored_on_those(call, shop):
    before = dssm_json(*call)
    shop.request("PUT", "_settings", body={"index.max_result_window": 50})
    assert dssm_json(*call)["bm25"]["nDCG@10"] == before["bm25"]["nDCG@10"]


def test_judgments_from_clicks_score_only_what_was_shown(call, shop, tmp_path):
    def score(*options):
        result = dssm_json(*call, *options)
        return result["shown_only"], result["models"][0]["metrics"]["MRR"]

    rows = [f"blue cup,{id},1,5\n" for id in ids(shop.bm25()) if "mug" not in CATALOGUE[id]["title"]]
    (tmp_path / "test.csv").write_text("query,doc_id,grade,looks\n" + "".join(rows))
    by_default, shown = score()
    with_flag, every = score("--all-hits")
    assert (by_default, with_flag) == (True, False)
    assert shown > every, "the mugs that the model lifts were never shown, so they must not count against it"


@pytest.mark.any_engine
def test_the_page_lists_what_users_get_for_the_queries_that_matter_most(call, shop, tmp_path):
    rows = ["red cup,p79,1,1,1", "green cup,p129,1,40,400", "green cup,p139,1,40,400"]
    (tmp_path / "test.csv").write_text("\n".join(["query,doc_id,grade,looks,frequency", *rows]))
    dssm_json(*call, "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    helped = page.partition("Most helped")[2]
    assert re.findall("<h4><bdi>(.*)</bdi> <small>(.*)</small>", helped)[0] == ("green cup", "400 searches")
    listed = helped.partition("<small>Reranked</small>")[2].partition("</ol>")[0]
    shop.enable()
    assert re.findall(r"<bdi>(p\d+)</bdi>", listed) == ids(shop.search(query=match("green cup")))


@pytest.mark.any_engine
def test_search_shows_a_collapsed_query_as_it_is_served(call, shop, node, tmp_path):
    collapse = {"field": "brand"}
    (tmp_path / "query.json").write_text(json.dumps(QUERY | {"collapse": collapse}))
    shown = dssm_json("search", "blue cup", "--index", shop.name, "--url", node.url, "--query", tmp_path / "query.json")
    shop.enable()
    assert [hit["id"] for hit in shown["reranked"]] == ids(shop.search(collapse=collapse))
    assert shown["reranked"][0]["title"].split()[2] == "mug"


@pytest.mark.modes("plugin", "script")
def test_under_a_collapse_eval_and_why_take_a_hit_for_its_whole_group(learnt, tmp_path):
    def brands(response):
        return [CATALOGUE[id]["brand"] for id in ids(response)]

    collapse = {"collapse": {"field": "brand"}}
    before, after = learnt.bm25(**collapse), learnt.search(**collapse)
    shown = ids(after)[1]
    brand = CATALOGUE[shown]["brand"]
    hidden = next(id for id in CATALOGUE if CATALOGUE[id]["brand"] == brand and id not in ids(before) + ids(after))
    rank_before = brands(before).index(brand) + 1
    assert rank_before != 2

    index = Connection(learnt.cluster).index(learnt.name)
    (tmp_path / "test.csv").write_text(f"query,doc_id,grade\nblue cup,{hidden},1\n")
    report = index.evaluate(query=QUERY | collapse, judgments=tmp_path / "test.csv")
    assert (report.bm25["MRR"], report.models[0].metrics["MRR"]) == pytest.approx((1 / rank_before, 1 / 2))
    why = index.why("blue cup", hidden, query=QUERY | collapse)
    assert (why.before.rank, why.after.rank, why.after.shown_as) == (rank_before, 2, shown)
    assert why.after.score == pytest.approx(after["hits"]["hits"][1]["_score"])
    assert index.why("blue cup", shown, query=QUERY | collapse).after.shown_as is None


@pytest.mark.any_engine
def test_in_a_browser_the_page_shows_markup_as_text(call, tmp_path):
    dssm_json(*call, "--html", tmp_path / "report.html")
    seen = seen_on_a_phone(tmp_path / "report.html")
    assert f"blue cup {MARKUP}" in seen["text"]
    assert f"blue tin mug {MARKUP}" in seen["text"]
    assert (seen["text"].startswith("Model"), len(seen["pictures"])) == (True, 2)
