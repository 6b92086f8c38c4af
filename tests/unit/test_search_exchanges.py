"""The searches that a client or gateway sends for one of its caller's, to an engine whose answers are written here."""

import json
from decimal import Decimal
from types import SimpleNamespace

import pytest

from dssm_encoder import Encoder
from dssm_reranker.deployment.parts import DeployedModel, Ranking, Step
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.exchange import Request, Response, run
from dssm_reranker.serving.search_exchanges import multi_search, single_search
from dssm_reranker.serving.snapshot import Snapshot
from support import FORMAT_2

TEXT = {"match": {"title": "blue mug"}}
PLAIN = {"query": TEXT, "_source": False}
WITH_A_RULE = {"query": {"bool": {"must": TEXT, "should": {"term": {"brand": "acme"}}}}}


@pytest.fixture
def catalog():
    encoder = Encoder(FORMAT_2)
    manifest = encoder.manifest
    deployment = Deployment(
        name="shop",
        mode="script",
        models=[DeployedModel.of(manifest)],
        steps=[Step(model=manifest.id, weight=1, ranking=Ranking())],
        enabled=True,
    )
    index = SimpleNamespace(name="shop", deployment="shop", max_window=10_000, max_hits=10_000)
    snapshot = Snapshot({"shop": deployment}, {manifest.id: encoder}, {"shop": [index]})
    return SimpleNamespace(snapshot=snapshot, counts=Counts())


def alone(catalog, body):
    return single_search(catalog, Request("POST", "/shop/_search", {}, json.dumps(body).encode()), "shop")


def in_an_msearch(catalog, body):
    return multi_search(catalog, Request("POST", "/shop/_msearch", {}, f"{{}}\n{json.dumps(body)}\n".encode()), "shop")


def body_of(request):
    return json.loads(request.body.splitlines()[-1])


def in_yaml(request):
    """Stands for an answer that isn't JSON. It shows which search it answers."""
    return Response(200, None, original=body_of(request))


@pytest.mark.parametrize("number", [float, Decimal], ids=["as a client reads scores", "as the gateway does"])
def test_a_search_with_rules_is_reranked(catalog, number):
    sent = []

    def send(request):
        sent.append(body_of(request))
        hits = [{"_index": "shop", "_id": id, "_score": number(score)} for id, score in (("a", "2.5"), ("b", "1.5"))]
        return Response(200, {"_shards": {"failed": 0}, "hits": {"hits": hits}})

    run(alone(catalog, WITH_A_RULE), send)
    assert '"text_scores": [1.5, 2.5]' in json.dumps(sent[-1])


@pytest.mark.parametrize("exchange", [alone, in_an_msearch])
def test_a_survey_that_cannot_be_read_is_not_taken_for_the_callers_answer(catalog, exchange):
    assert run(exchange(catalog, WITH_A_RULE), in_yaml).original == WITH_A_RULE


@pytest.mark.parametrize("exchange", [alone, in_an_msearch])
def test_a_search_that_takes_one_step_is_reranked_whatever_format_its_answer_has(catalog, exchange):
    assert "rescore" in run(exchange(catalog, PLAIN), in_yaml).original


def test_a_partial_answer_is_not_replaced_by_the_error_of_its_second_try(catalog):
    partial = {"_shards": {"failed": 1}, "hits": {"hits": [{"_id": "a", "_score": 1.5}]}}
    answers = iter([Response(200, partial, "the hits"), Response(429, {"error": "busy"}, "the error")])
    response = run(alone(catalog, PLAIN), lambda request: next(answers))
    assert (response.status, response.json, response.edited) == (200, partial, True)
