"""A small catalogue, and an index of it that tests can drive."""

import base64
import contextlib
import dataclasses
import functools
import itertools
import json
import re
import struct
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from dssm_encoder import DssmError, Encoder
from dssm_reranker import counts, wrap
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import index_documents
from dssm_reranker.deployment import registry, store
from dssm_reranker.deployment.target import Target
from dssm_reranker.hints import in_cli_terms
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.removal import remove_all
from dssm_reranker.operations.status import status
from dssm_reranker.query.clause import Clause
from dssm_reranker.query.text import find_query_text
from dssm_reranker.serving.hiding import hide_vectors

ROOT = Path(__file__).parents[1]
FIELDS = ("title", "description")
QUERY = {"query": {"multi_match": {"query": "%SearchText%", "fields": ["title^2", "description"]}}}
FORMATS = Path(__file__).with_name("formats")
FORMAT_1, FORMAT_2 = FORMATS / "bundle-1", FORMATS / "bundle-2"
FORMAT_1_DOCUMENT, FORMAT_1_COSINE = {"title": "Blue mug", "description": "tin"}, 0.8062055
"""Its cosine with "blue cup", by the release that wrote the bundle."""
PROPERTIES = {
    "title": {"type": "text", "fields": {"keyword": {"type": "keyword"}}},
    "description": {"type": "text"},
    "brand": {"type": "keyword"},
    "sku": {"type": "keyword"},
    "price": {"type": "integer"},
}
CATALOGUE = {
    f"p{number}": {
        "title": f"{colour} {material} {thing}",
        "description": "a fine " + "very " * (number % 7) + f"useful {thing}",
        "brand": f"brand{number % 9}",
        "sku": f"sku{number:03}",
        "price": (number * 37) % 1000,
    }
    for number, (colour, material, thing) in enumerate(
        itertools.product(
            ("blue", "red", "green"),
            ("tin", "oak", "glass", "steel", "clay", "wool"),
            ("hat", "lamp", "pan", "rug", "chair", "bowl", "vase", "desk", "shelf", "mug"),
        )
    )
}

CLICKED = {"blue cup": {"p0": 48, "p9": 6, "p100": 2}, "mw3": {"p100": 30, "p7": 3}}
POPULAR = {"p0": 100, "p5": 20, "p100": 40}
"""What the model `learnt_model` remembers."""


def small(recipe, rows=2003):
    return dataclasses.replace(recipe, featuriser=recipe.featuriser.model_copy(update={"rows": rows}))


def match(words="blue cup"):
    return {"multi_match": {"query": words, "fields": ["title^2", "description"]}}


def ndjson(*lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def ranking(response):
    return [(hit["_id"], hit["_score"]) for hit in response["hits"]["hits"]]


def ids(response):
    return [hit["_id"] for hit in response["hits"]["hits"]]


def assert_same_order(found, expected, whole=None):
    """Hits whose scores all but tie may change places. `whole` is a longer answer that has each hit's score."""
    scores = dict(ranking(whole or expected))
    in_the_order_found = [scores.get(id) for id in ids(found)]
    assert in_the_order_found == pytest.approx([score for _, score in ranking(expected)], rel=2e-4), ids(found)


def unpack(stored):
    """Reads a stored vector as docs/reference.md describes it."""
    packed = base64.b64decode(stored + "==")  # Doc values come without padding.
    format, scale = struct.unpack_from("<Bf", packed)
    assert format == 1
    return scale * np.frombuffer(packed[13:], np.int8)


def expected_factors(model, documents, words="blue cup"):
    """By ONNX Runtime's cosines, as an approximation that allows for int8."""
    encoder = Encoder(model.path)
    cosines = encoder.encode_documents(list(documents.values())) @ encoder.encode_queries([words])[0]
    factors = np.exp(model.manifest.weight * (1 + cosines))
    return pytest.approx(dict(zip(documents, factors.tolist(), strict=True)), rel=0.01)


@contextlib.contextmanager
def cluster_settings(cluster, settings):
    cluster.request("PUT", "_cluster", "settings", body={"persistent": settings})
    try:
        yield
    finally:
        cluster.request("PUT", "_cluster", "settings", body={"persistent": dict.fromkeys(settings)})


def serving(shop):
    """The model that a search really uses."""
    if shop.scripted:  # Its scores are constants, but the engine counts it under its model.

        def counted():
            stats = shop.cluster.request("GET", shop.name, "_stats", "search", groups="dssm-*-reranked")
            groups = stats["_all"]["total"]["search"].get("groups", {})
            return Counter({name.split("-")[1]: group["query_total"] for name, group in groups.items()})

        before = counted()
        shop.search()
        return next(iter(counted() - before), None)
    explanation = shop.search(explain=True)["hits"]["hits"][0]["_explanation"]
    named = re.search(r"dssm model (\w+):", json.dumps(explanation))
    return named and named[1]


def factors_of(scores, bm25, encoder, weight, words="blue cup"):
    """Recovers each hit's exp(weight * merit) from its text score."""
    _, gamma, scale = encoder.curve(encoder.encode_search(words), weight)
    return {id: float((score / scale) ** gamma / bm25[id]) for id, score in scores.items()}


@contextlib.contextmanager
def refused(pattern):
    """Expects one of our errors, whose message matches as the CLI prints it."""
    with pytest.raises(DssmError) as raised:
        yield raised
    assert re.search(pattern, in_cli_terms(str(raised.value))), raised.value


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def shared_data(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


def dssm_command(*arguments):
    return [sys.executable, "-m", "dssm_cli", *map(str, arguments)]


def dssm(*arguments, **options):
    result = subprocess.run(dssm_command(*arguments), capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def dssm_json(*arguments):
    result = dssm(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Notes:
    """A `Progress` that remembers."""

    def __init__(self):
        self.notes, self.steps = [], []

    def note(self, message):
        self.notes.append(message)

    def advance(self, step, done, total):
        self.steps.append((step, done, total))


class Stop(Exception):
    pass


class StopAt(Notes):
    """Interrupts the work."""

    def __init__(self, step, done):
        super().__init__()
        self.stop = step, done

    def advance(self, step, done, total):
        if (step, done) == self.stop:
            raise Stop


class Interrupted(BaseException):
    pass


class Dying(Cluster):
    """Stops, as a killed process would, before its write number `life`.

    A record that is written again, once it is published, changes nothing. To stop there is to stop after it.
    """

    def __init__(self, cluster, life):
        super().__init__(cluster.client)
        self.life, cluster.changed = life, True
        self._unconfirmed = None

    def request(self, method, *path, **options):
        confirms = False
        if (method, *path[:2]) == ("PUT", store.INDEX, "_doc"):
            confirms = options["body"] == self._unconfirmed
            self._unconfirmed = None if confirms else options["body"]
        if method in ("PUT", "DELETE") and path[0] != registry.INDEX and not confirms:
            self.life -= 1
        if self.life < 0:
            raise Interrupted
        return super().request(method, *path, **options)


class Scripted(Cluster):
    """An operator's connection to a node with no plugin. Its `application` sees each change at once."""

    def __init__(self, url):
        super().__init__(Cluster.connect(url).client, url)
        self.changed, self.application = False, _Application(self)

    def request(self, method, *path, **options):
        self.changed |= _is_a_change(method, path)
        self.application.catalog.note_request("/".join(("", *path)), refreshes="refresh" in options)
        return super().request(method, *path, **options)

    def close(self):
        self.application.client.close()


class _Application(Cluster):
    def __init__(self, operator):
        super().__init__(wrap(operator.client), operator.address)
        self.operator, self.catalog = operator, self.client.transport.catalog
        self.catalog.close()

    def request(self, method, *path, **options):
        if self.operator.changed:
            self.catalog.refresh()
        self.operator.changed = _is_a_change(method, path)
        return super().request(method, *path, **options)


def _is_a_change(method, path):
    return method in ("PUT", "DELETE") or path[:1] == ("_aliases",)


_encoder = functools.lru_cache(4)(registry.load)


class Shop:
    """Commands go to `cluster`. Searches and writes go to `application`, which is the same if there is a plugin."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.application, self.scripted = getattr(cluster, "application", cluster), isinstance(cluster, Scripted)

    def create(self, documents=CATALOGUE, shards=1, settings=None, mappings=None):
        body = {
            "settings": {"number_of_shards": shards, "number_of_replicas": 0, **(settings or {})},
            "mappings": {"properties": PROPERTIES, **(mappings or {})},
        }
        self.cluster.request("PUT", self.name, body=body)
        index_documents(self.cluster, self.name, documents.items())
        return self

    def destroy(self):
        with contextlib.suppress(DssmError):
            remove_all(self.cluster, self.name)
        self.cluster.delete(self.name)

    def deploy(self, model, **options):
        deploy(self.cluster, model.path, self.name, **options)
        return self

    def backfill(self, **options):
        return backfill(self.cluster, self.name, **options)

    def enable(self, **options):
        return enable(self.cluster, self.name, **options)

    def go_live(self, model, **options):
        self.deploy(model).backfill()
        self.enable(**options)
        return self

    def verify(self):
        """Each model's counts of vectors, missing and stale."""
        return [(m.vectors, m.missing, m.stale) for m in status(self.cluster, self.name, verify=True).models]

    def request(self, method, *path, **options):
        return self.application.request(method, self.name, *path, **options)

    def put(self, id, source, **params):
        return self.request("PUT", "_doc", id, body=source, refresh=True, **params)

    def get(self, id, **params):
        return self.request("GET", "_doc", id, **params)["_source"]

    def vector(self, id, model, **params):
        """The one that the index holds in doc values, which is what ranks."""
        field = model.manifest.vector_field
        self.cluster.request("POST", self.name, "_refresh")
        body = {"query": {"ids": {"values": [id]}}, "docvalue_fields": [field]}
        [hit] = self.cluster.plain_search(self.name, body, **params)["hits"]["hits"]
        [stored] = hit.get("fields", {}).get(field, [None])
        return stored and unpack(stored)

    def factors(self, params=None, *, model=None, **body):
        """Each hit's exp(weight * merit), in a search with no rule. A user who can't read the record gives `model`."""
        if self.scripted:
            plain = self.search(params, size=1000, **body | {"ext": {"dssm": {"enabled": False}}})
        else:
            plain = self.search((params or {}) | dict(self.cluster.engine.plain_search), size=1000, **body)
        bm25 = dict(ranking(plain))
        scores = dict(ranking(self.search(params, size=1000, **body)))
        if scores == bm25:
            return dict.fromkeys(scores, 1)
        options = body.get("ext", {}).get("dssm", {})
        if model:
            encoder, weight = Encoder(model.path), model.manifest.weight
        else:
            deployment = Target.find(self.cluster, self.name).require().deployment
            deployed = deployment.model(options["model"]) if "model" in options else deployment.serving
            encoder, weight = _encoder(self.cluster, deployed.id), deployed.weight
        words = options.get("words") or find_query_text(Clause(body.get("query", match())), FIELDS).text
        return factors_of(scores, bm25, encoder, options.get("weight", weight), words)

    def activity(self):
        return nodes.activity(nodes.node_stats(self.cluster))

    def bulk_update(self, id, partial):
        answer = self.request("POST", "_bulk", body=ndjson({"update": {"_id": id}}, {"doc": partial}), refresh=True)
        assert not answer["errors"]

    def search(self, params=None, **body):
        response = self.request("POST", "_search", body={"query": match(), **body}, **(params or {}))
        assert response["_shards"]["failed"] == 0
        return response

    def bm25(self, **body):
        response = self.cluster.plain_search(self.name, {"query": match(), **body})
        if self.scripted:
            hide_vectors(response)
        return response

    @contextlib.contextmanager
    def counting(self):
        """Gives a Counter that ends up with what was done meanwhile: `reranked`, and each reason for a skip."""

        def read():
            if self.scripted:
                done = counts(self.application.client).items()
                return Counter({name.removeprefix("skipped."): n for name, n in done})
            activity = self.activity()
            return Counter(activity.skipped, reranked=activity.reranked, rescued=activity.rescued)

        before, change = read(), Counter()
        yield change
        change.update(read() - before)
