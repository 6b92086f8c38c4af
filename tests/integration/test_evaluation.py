import csv
import json
import os
import shutil
import subprocess

import ir_measures
import pytest

from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.evaluation.comparison import head_and_tail
from support import CATALOGUE, QUERY, dssm, dssm_json, ids, refused, shared_data

MARKUP = "</h4></title><script>document.title = 'ran'</script><img src=x><b>{{ 7 * 7 }} &amp;"


def test_a_trec_run_scores_as_trec_eval_says():
    folder = shared_data("formats/trec")
    answers = {
        name: float(value)
        for name, topic, value, *_ in map(str.split, (folder / "out.test.aq").open())
        if topic == "all" and name in ("ndcg_cut_10", "recip_rank")
    }
    scores = dssm_json("eval", "--judgments", folder / "qrels.test", "--score-run", folder / "results.test")["metrics"]
    assert (round(scores["nDCG@10"], 4), round(scores["MRR"], 4)) == (answers["ndcg_cut_10"], answers["recip_rank"])


@pytest.mark.parametrize(
    "topics",
    [
        "7\tblue mug\n",
        "query_id,query\n7,blue mug\n",
        '{"_id": "7", "text": "blue mug"}\n',
        "<top>\n<num> Number: 7\n<title> blue mug\n\n<desc> Description:\nMugs.\n</top>\n",
    ],
)
def test_qrels_take_their_words_from_topics(tmp_path, topics):
    (tmp_path / "qrels").write_text("7 0 007 2\n\n7\tQ0\tNA\t-1\n")
    (tmp_path / "topics").write_text(topics)
    assert read_judgments(tmp_path / "qrels", topics=tmp_path / "topics") == [
        JudgedQuery("7", "blue mug", {"007": 2, "NA": 0})
    ]
    with refused("--topics"):
        read_judgments(tmp_path / "qrels")


def test_a_quepid_book_gives_the_mean_of_its_judges(tmp_path):
    (tmp_path / "book.csv").write_text("query,docid,Judge 1,Judge 2\nmug,a,3.0,2.0\nmug,b,,1.0\nunrated,,,\n")
    assert [query.grades for query in read_judgments(tmp_path / "book.csv")] == [{"a": 2.5, "b": 1}]


def test_real_quepid_and_workbench_exports_are_read():
    quepid = shared_data("formats/quepid/basic.csv")
    rated = {(row["query"], row["docid"]) for row in csv.DictReader(quepid.open()) if row["rating"]}
    assert {(query.text, id) for query in read_judgments(quepid) for id in query.grades} == rated
    first = read_judgments(shared_data("formats/workbench/judgments.json.gz"))[0]
    assert (first.text, first.grades["B07NCQWCQS"], first.grades["B07QLRTGVQ"]) == ("t towels kitchen", 100, 10)


def test_the_head_makes_half_of_the_searches():
    def head(*frequencies):
        segments = head_and_tail([JudgedQuery("", "", {}, frequency) for frequency in frequencies])
        return segments["head"].tolist() if segments else None

    assert (head(1, 30, 25, 20, 5), head(2, 1, 1, 1, 1), head(1, 1)) == (
        [False, True, True, False, False],
        [True, False, False, False, False],
        None,
    )


@pytest.fixture
def call(shop, node, model, tmp_path):
    """`dssm eval` of a model that is not enabled, with markup in a query and a title."""
    shop.put("p9", CATALOGUE["p9"] | {"title": f"blue tin mug {MARKUP}"})
    shop.deploy(model).backfill()
    rows = [
        (words, id, 1.5, frequency)
        for words, frequency in ((f"blue cup {MARKUP}", 9), ("red cup", 1), ("green cup", 1))
        for id, source in CATALOGUE.items()
        if source["title"].startswith(words[:3]) and "mug" in source["title"]
    ]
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
        [theirs] = ir_measures.calc_aggregate([ir_measures.nDCG @ 10], qrels, run).values()
        assert theirs == pytest.approx(metrics["nDCG@10"])
    (tmp_path / "test.csv").write_text("query,doc_id,grade\nblue cup,p0,1\n")
    assert dssm(*call, "--fail-below", "0.99").returncode == 1


def test_judgments_from_clicks_score_only_what_was_shown(call, shop, tmp_path):
    def score(*options):
        result = dssm_json(*call, *options)
        return result["shown_only"], result["models"][0]["metrics"]["MRR"]

    rows = [f"blue cup,{id},1,5\n" for id in ids(shop.bm25()) if "mug" not in CATALOGUE[id]["title"]]
    (tmp_path / "test.csv").write_text("query,doc_id,grade,looks\n" + "".join(rows))
    (by_default, shown), (with_flag, every) = score(), score("--all-hits")
    assert (by_default, with_flag) == (True, False)
    assert shown > every, "the mugs that the model lifts were never shown, so they must not count against it"


def test_in_a_browser_the_page_shows_markup_as_text(call, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    dssm_json(*call, "--html", tmp_path / "report.html")
    quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-first-run"]
    flags = ["--headless", f"--user-data-dir={tmp_path}/profile", *quiet, *(["--no-sandbox"] * (os.geteuid() == 0))]
    page = subprocess.run(
        [browser, *flags, "--dump-dom", (tmp_path / "report.html").as_uri()], capture_output=True, text=True, check=True
    ).stdout
    as_text = MARKUP.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert f"blue cup {as_text}" in page
    assert f"blue tin mug {as_text}" in page
    assert (page.count("<script"), page.count("<img"), page.count('src="data:image/svg')) == (0, 2, 2)
    assert page.index("<h1>Model") < page.index("<table")
