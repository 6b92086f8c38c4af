"""The commands, as a user runs them."""

import json
import subprocess
import sys

import pytest

from dssm_plugin.node import free_port
from support import CATALOGUE, QUERY, dssm, dssm_json, ids, match, ranking


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Customers say cup where the catalogue says mug."""
    folder = tmp_path_factory.mktemp("files")
    titles = {id: source["title"] for id, source in CATALOGUE.items()}
    rows = [
        f"{words.replace('mug', 'cup')},{id},1"
        for id, title in titles.items()
        for words in (title, f"{title} please")
        if "mug" in title
    ]
    (folder / "judgments.csv").write_text("\n".join(["query,doc_id,grade", *rows, "blue tin cup,gone,1"]))
    (folder / "other-ids.csv").write_text("query,doc_id,grade\n" + "".join(f"mug {n},{n},1\n" for n in range(20)))
    (folder / "no-grades.csv").write_text("query,doc_id\nmug,p1\n")
    (folder / "query.json").write_text(json.dumps(QUERY))
    (folder / "sorted.json").write_text(json.dumps(QUERY | {"sort": "price"}))
    (folder / "broken.json").write_text('{"query": ')
    return folder


@pytest.mark.modes("plugin", "script")
def test_the_four_commands_rerank_an_unchanged_search(shop, node, files, tmp_path, can_backfill):
    where = ("--index", shop.name, "--url", node.url)
    query, judgments = ("--query", files / "query.json"), ("--judgments", files / "judgments.csv")

    training = dssm("train", *where, *query, *judgments, "--fields", "title, description", "--out", tmp_path / "m")
    assert "1 of the 19 documents" in training.stderr
    assert all(words in training.stdout for words in ("BM25", "reranked", "Next: dssm deploy"))
    assert "Ranking has not changed" in dssm("deploy", tmp_path / "m", *where).stdout
    assert dssm_json("backfill", *where)["written"] == len(CATALOGUE)
    scores = dssm_json("eval", *where, *query, *judgments)
    assert scores["models"][0]["metrics"]["nDCG@10"] > scores["bm25"]["nDCG@10"] + 0.3
    before = shop.search(query=match("blue tin cup"))
    enabling = dssm("enable", *where)
    assert ("are reranked by" in enabling.stdout, "no plugin" in enabling.stderr) == (True, shop.scripted)
    shop.cluster.changed = True

    assert ids(before)[0] != ids(shop.search(query=match("blue tin cup")))[0] == "p9"
    assert "blue tin mug [p9]" in dssm("search", "blue tin cup", *where, *query, "--size", 1).stdout
    assert "serving" in dssm("status", "--verify", *where).stdout
    assert "plain BM25" in dssm("disable", *where).stdout
    shop.cluster.changed = True
    assert ranking(shop.search(query=match("blue tin cup"))) == ranking(before)
    assert ("To drop the stored vectors" in dssm("remove", "--all", *where).stdout) != shop.scripted


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--url", "closed", "No search engine answers"),
        ("--index", "nowhere", "no index or alias 'nowhere'"),
        ("--fields", "titel", "no field 'titel'"),
        ("--judgments", "other-ids.csv", "Only 0 of the 20 document ids"),
        ("--judgments", "no-grades.csv", "no column grade"),
        ("--judgments", "absent.csv", "no file absent.csv"),
        ("--query", "broken.json", "not valid JSON"),
        ("--query", "sorted.json", "would not be reranked: the sort"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_model(live, node, files, option, value, message):
    options = {"--url": node.url, "--index": live.name, "--fields": "title", "--out": "model"}
    options |= {"--judgments": "judgments.csv", "--query": "query.json"}
    options[option] = f"http://127.0.0.1:{free_port()}" if value == "closed" else value
    result = dssm("train", *(part for pair in options.items() for part in pair), "--json", cwd=files)
    assert result.returncode == 1
    assert message in json.loads(result.stdout)["error"]
    assert result.stderr.count("Error:") == 1
    assert not (files / "model").exists()


@pytest.mark.parametrize("output", [("--html", "qrels.txt"), ("--html", "link.json"), ("--runs", ".")])
def test_eval_refuses_to_write_over_its_own_input(live, node, tmp_path, output):
    inputs = {"qrels.txt": "q1 0 p9 1\n", "topics.tsv": "q1\tblue cup\n", "query.json": json.dumps(QUERY)}
    for name, text in inputs.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.json").symlink_to("query.json")
    options = ("--judgments", "qrels.txt", "--topics", "topics.tsv", "--query", "query.json", *output)
    assert (
        "would be overwritten" in dssm("eval", "--index", live.name, "--url", node.url, *options, cwd=tmp_path).stderr
    )
    assert {name: (tmp_path / name).read_text() for name in inputs} == inputs


def test_a_wrong_call_exits_with_2():
    assert dssm("backfill").returncode == 2


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "dssm_cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "onnxruntime", "numpy", "duckdb", "opensearchpy"}
