"""Scripts read `--json`, so a key that a release has printed stays. formats/json-keys.json lists those of cc10078."""

import json

import pytest

from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.demo.simulation import Users, live
from dssm_reranker.query.template import QueryTemplate
from support import CATALOGUE, FORMATS, QUERY, dssm_json

KEYED_BY_DATA = ("skipped", "left_out", "pipelines", "dropped", "read")
"""Objects whose keys depend on what happened."""


def paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in paths(item, f"{prefix}[]")}
    if not isinstance(value, dict) or prefix.endswith(KEYED_BY_DATA):
        return set()
    below = {f"{prefix}.{key}".lstrip("."): child for key, child in value.items()}
    return {path for name, child in below.items() for path in (name, *paths(child, name))}


def printed_keys(shop, node, model, other_model, folder):
    """Runs each command that ends by itself, but `demo`, which has a test of its own."""
    judged = {id: 1 for id, source in CATALOGUE.items() if source["title"].endswith("mug")}
    queries = [JudgedQuery(colour, f"{colour} cup", judged) for colour in ("blue", "red", "green")]
    rows = "".join(f"{source['title']},{id},1\n" for id, source in CATALOGUE.items())
    (folder / "judgments.csv").write_text(f"query,doc_id,grade\n{rows}")
    (folder / "query.json").write_text(json.dumps(QUERY))
    (folder / "texts.txt").write_text("blue mug\nred hat\n")
    where, query = ("--index", shop.name, "--url", node.url), ("--query", folder / "query.json")
    judgments, log = ("--judgments", folder / "judgments.csv"), folder / "log.csv"
    printed = {}

    def run(command, *arguments):
        printed[command] = sorted(paths(dssm_json(*command.split(), *arguments)))

    run("train", *where, *query, *judgments, "--fields", "title", "--epochs", 1, "--out", folder / "model")
    run("deploy", model.path, *where)
    run("backfill", *where)
    run("eval", *where, *query, *judgments)
    run("search", "blue cup", *where, *query)
    run("enable", *where)
    shop.deploy(other_model).backfill()
    run("ab start", *where)
    run("status", *where, "--verify")
    Users(1000, 400).write_log(log, queries, live(shop.application, shop.name, QueryTemplate(QUERY)))
    run("ab report", log, *where)
    run("ab stop", *where)
    run("ab plan", "--baseline", 0.3, "--clients-per-day", 100)
    run("clicks", log, *where, "--out", folder / "clicks.tsv")
    run("disable", *where)
    run("rollback", *where)
    run("remove", "--all", *where)
    run("explain", model.path, "blue cup", "blue mug")
    run("similar", model.path, "blue cup", "--among", folder / "texts.txt")
    run("plugin build", "--opensearch-home", node.distribution.home, "--out", folder / "plugin.zip")
    return printed


@pytest.mark.modes("plugin")
def test_every_command_still_prints_its_released_keys(shop, node, model, other_model, tmp_path):
    released = json.loads((FORMATS / "json-keys.json").read_text())
    printed = printed_keys(shop, node, model, other_model, tmp_path)
    assert {command: set(keys) - set(printed[command]) for command, keys in released.items()} == {
        command: set() for command in printed
    }
