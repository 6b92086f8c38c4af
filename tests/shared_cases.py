"""Reads tests/cases/, where each rule that exists in both Java and Python has one file of cases.

A case with `only` is for one mode. One with `"on_node": false` needs something that the tests' nodes lack.
"""

import json
import math
from pathlib import Path

import pytest

from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.scoring.rule import ScoringRule
from dssm_encoder.scoring.signals import SIGNALS
from dssm_reranker.query.place import TextPlace
from dssm_reranker.query.template import QueryTemplate
from support import match


def read(rule):
    return json.loads((Path(__file__).with_name("cases") / f"{rule}.json").read_text(encoding="utf-8"))


def each_case(rule, section="cases", where=lambda case: True):
    """Runs a test for each case in one list of a rule's file."""
    cases = [case for case in read(rule)[section] if where(case)]
    return pytest.mark.parametrize("case", [pytest.param(case, id=case["name"], marks=_needs(case)) for case in cases])


def _needs(case):
    return pytest.mark.needs("Painless") if '"script":' in json.dumps(case) else ()


def rule_of(case):
    """The scoring rule of a case, with its defaults filled in."""
    return ScoringRule(**case.get("rule", {}))


def signals_of(case):
    """The value of every signal, by its name. One that a case leaves out is 0."""
    return dict.fromkeys(SIGNALS, 0) | case["signals"]


def place_of(case):
    """Where a case's query.json and facets say that the query text goes."""
    facets = case.get("facets", ())
    return QueryTemplate({"query": case["template"]}).place(facets) if "template" in case else TextPlace(facets=facets)


def in_mode(mode):
    return lambda case: case.get("only", mode) == mode


def body_of(case):
    """The search body of a case, without its options."""
    body = {"query": match()} | case["body"]
    return {key: value for key, value in body.items() if value is not None}


def request_of(case):
    """The search body of a case, with its options."""
    ext = {"ext": {"dssm": case["options"]}} if "options" in case else {}
    return body_of(case) | ext


def search_by_client(case):
    """Turns a case of arms.json into a search like those of skip_reasons.json."""
    [experiment] = [one for one in read("arms")["experiments"] if one["name"] == case["experiment"]]
    return {"body": {}, "options": {"client_id": case["client_id"]}, "experiment": experiment}


def arms_of(experiment, model_id):
    """The arms of a case's experiment, as a deployment has them. Each serves the model, unless it says `bm25`."""
    arms = []
    for arm in experiment["arms"]:
        ranking = {"model": None, "weight": None} if arm.get("bm25") else {"model": model_id, "weight": 1.0}
        arms.append({"name": arm["name"], "share": arm["share"], **ranking})
    return arms


def query_string_of(case):
    """The clause of a case, whose text may be wrapped or repeated to reach a limit."""
    written = "(" * case.get("groups", 0) + case["written"] * case.get("times", 1) + ")" * case.get("groups", 0)
    return {case.get("kind", "query_string"): {"query": written, **case.get("options", {})}}


def page_of(case, picks):
    """Spells out a draft's (team, rank, agreed) as team_drafts.json does: each document, then who chose it."""
    page = []
    for team, rank, agreed in picks:
        ranking = ("first", "second")[team]
        page.append([case[ranking][rank], "both" if agreed else ranking])
    return page


def manifest_of(case):
    """The parts of a manifest from which a curve is worked out."""
    expansion = Expansion(**case.get("expansion", {}))
    return {"rule": rule_of(case).model_dump(), "expansion": expansion.model_dump(), "spread": case.get("spread")}


def click_signals_of(case):
    """Each clicked document's signal, by the manual's formula."""
    return {id: math.sqrt(count / (max(case["clicks"].values()) + 4)) for id, count in case["clicks"].items()}


def found_rules_of(case):
    return {"exist": case["exist"], "text": case["text"], "rules_inside": case.get("rules_inside", False)}
