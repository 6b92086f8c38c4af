"""The searches that a client or gateway sends for one of its caller's, to an engine whose answers are written here."""

import json
from decimal import Decimal
from types import SimpleNamespace

import pytest

from dssm_encoder import Encoder
from dssm_reranker.backends.client.caches import Caches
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
    index = SimpleNamespace(
        name="shop",
        deployment="shop",
        max_window=10_000,
        max_hits=10_000,
        uuid="1",
        shards=1,
        search_pipeline=None,
        alias_filter=None,
    )
    snapshot = Snapshot({"shop": deployment}, {manifest.id: encoder}, {"shop": [index]})
    return SimpleNamespace(snapshot=snapshot, counts=Counts(), caches=Caches())


def alone(catalog, body):
    return single_search(catalog, Request("POST", "/shop/_search", {}, json.dumps(body).encode()), "shop")


def in_an_msearch(catalog, body):
    return multi_search(catalog, Request("POST", "/shop/_msearch", {}, f"{{}}\n{json.dumps(body)}\n".encode()), "shop")


def body_of(request):
    return json.loads(request.body.splitlines()[-1])


def answer_to(request, number=float):
    """Has two hits, and shows which search it answers."""
    hits = [
        {"_index": "shop", "_id": title, "_seq_no": at, "_primary_term": 1, "_source": {"title": title}}
        | {"_score": number(score)}
        for at, (title, score) in enumerate((("blue hat", "2.5"), ("tin mug", "1.5")))
    ]
    return Response(200, {"_shards": {"failed": 0}, "hits": {"hits": hits}}, original=body_of(request))


def in_yaml(request):
    """Stands for an answer that isn't JSON. It shows which search it answers."""
    return Response(200, None, original=body_of(request))


@pytest.mark.parametrize("body", [PLAIN, WITH_A_RULE])
def test_scores_that_are_read_as_decimals_as_the_gateway_does_give_the_same_search(catalog, body):
    def last_sent(number):
        catalog.caches = Caches()
        return run(alone(catalog, body), lambda request: answer_to(request, number)).original

    assert last_sent(Decimal) == last_sent(float) != body


@pytest.mark.parametrize("exchange", [alone, in_an_msearch])
def test_a_pre_query_that_cannot_be_read_is_not_taken_for_the_callers_answer(catalog, exchange):
    assert run(exchange(catalog, WITH_A_RULE), in_yaml).original == WITH_A_RULE


def test_a_partial_answer_is_not_replaced_by_the_error_of_its_second_try(catalog):
    partial = {"_shards": {"failed": 1}, "hits": {"hits": [{"_id": "a", "_score": 1.5}]}}
    answers = iter([Response(200, partial, "the hits"), Response(429, {"error": "busy"}, "the error")])

    def send(request):
        return answer_to(request) if "seq_no_primary_term" in body_of(request) else next(answers)

    response = run(alone(catalog, PLAIN), send)
    assert (response.status, response.json, response.edited) == (200, partial, True)
