"""Java and Python read the same clicks from a base with deltas, and from a released bundle."""

import itertools
import json
import math
import random

import numpy as np
import pytest
from java_programs import java_program

from click_tables import for_java, hash_of, refreshed, table_of
from dssm_encoder import Encoder
from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.scoring.rule import numeric_signal
from support import CATALOGUE, FORMATS

RELEASED = FORMATS / "bundle-3"


@pytest.fixture(scope="module")
def java(version):
    with java_program("Hits.java", version, RELEASED) as ask:
        yield ask


@pytest.fixture(scope="module")
def encoder():
    return Encoder(RELEASED)


@pytest.fixture
def read(java, encoder):
    """Checks that both languages agree, and gives the signals and the popularity. No table is the bundle's own."""

    def in_both(table, query, context=None, keys=("a", "b", "c")):
        clicks = table or encoder.own_clicks
        clicked = clicks.clicked(hash_of(query), context)
        popularity = clicks.popularity(hashes_of(keys), context).tolist()
        in_java = java(rule="clicks", table=table and for_java(table), query=query, context=context, keys=keys)

        assert dict(in_java["clicked"]) == pytest.approx(clicked, abs=1e-6)
        assert in_java["popularity"] == pytest.approx(popularity, abs=1e-6)
        for signals in (list(clicked.values()), [signal for _, signal in in_java["clicked"]]):
            assert signals == sorted(signals, reverse=True)
        return clicked, popularity

    return in_both


def test_a_delta_replaces_some_rows_and_the_others_fade(read):
    base = table_of(
        [("mug", None, "a", 24), ("hat", None, "a", 8), ("hat", None, "b", 2), ("pan", None, "c", 6)],
        [(None, "a", 198), (None, "b", 18), (None, "c", 6)],
    )
    clicks = [("mug", None, "a", 12), ("hat", None, "b", 5), ("rug", None, "c", 4)]
    table = refreshed(base, clicks, [(None, "a", 99), (None, "b", 9)], share_left=0.5)

    assert read(table, "mug") == (pytest.approx({"a": math.sqrt(12 / 16)}), pytest.approx([1, 0.5, 0]))
    assert read(table, "hat")[0] == pytest.approx({"b": math.sqrt(5 / 9)})
    assert read(table, "rug")[0] == pytest.approx({"c": math.sqrt(4 / 8)})
    assert read(table, "pan")[0] == {}


def test_a_store_whose_own_clicks_are_gone_has_everyones_again(read):
    everyones = [("mug", None, "a", 12), ("mug", None, "b", 4)]
    table = table_of([*everyones, ("mug", "north", "b", 4)])
    assert read(table, "mug", "north")[0] == pytest.approx({"b": math.sqrt(10 / 14), "a": math.sqrt(6 / 14)})
    assert read(refreshed(table, everyones), "mug", "north")[0] == pytest.approx({"a": math.sqrt(12 / 16), "b": 0.5})


@pytest.mark.parametrize("is_shared", [True, False], ids=["stores", "tenants"])
@pytest.mark.parametrize("seed", range(3))
def test_both_agree_on_generated_tables(read, is_shared, seed):
    draws = random.Random(seed)
    queries, contexts = ["mug", "C++", "Blue, mug!", "c#"], [None, "north", "Süd", "İzmir", "ΟΔΟΣ", "7"]
    keys = ["a", "b", "é😀", "7", *(f"sku-{number}" for number in range(8))]
    pairs, documents = list(itertools.product(queries, contexts, keys)), list(itertools.product(contexts, keys))
    counts = {}
    table = None
    for share_left in (1, 0.8, 1, 0.3):
        counts = {name: count * share_left for name, count in counts.items() if draws.random() < 0.9}
        counts |= {name: draws.uniform(0.1, 90) for name in draws.sample(pairs, 15) + draws.sample(documents, 15)}
        clicks, popularity = ([(*name, n) for name, n in counts.items() if len(name) == size] for size in (3, 2))
        if table:
            table = refreshed(table, clicks, popularity, share_left=share_left)
        else:
            table = table_of(clicks, popularity, is_shared=is_shared)

    answers = [read(table, *asked, keys) for asked in itertools.product(queries, [*contexts, "NORTH", "süd", "west"])]
    assert sum(len(clicked) > 1 and any(popularity) for clicked, popularity in answers) > 5


@pytest.mark.parametrize("context", [None, "north"])
def test_a_released_bundle_has_its_clicks_in_every_context(read, context):
    """It was made from 48, 6 and 2 clicks for the query, and 100, 20 and 40 in all. It rounded popularity to 56ths."""
    clicked, popularity = read(None, "Blue  cup!", context, ["p0", "p5", "p100", "p1"])
    assert clicked == pytest.approx({"p0": (48 / 52) ** 0.5, "p9": (6 / 52) ** 0.5, "p100": (2 / 52) ** 0.5}, abs=1e-4)
    assert popularity == pytest.approx(np.log1p([100, 20, 40, 0]) / np.log1p(100), abs=1 / 56)
    assert read(None, "blue cup+", context)[0] == {}


@pytest.mark.parametrize("text", ["blue cup", "blue tin"])
def test_a_released_bundle_gives_the_merits_that_it_was_released_with(java, encoder, text):
    released = json.loads((FORMATS / "bundle-3-merits.json").read_text())[text]
    documents = [CATALOGUE[key] for key in released]
    stored = encoder.stored_vectors(list(map(encoder.texts_of, documents)))
    signals = encoder.signals(encoder.encode_search(text), stored, list(released))
    prices = {numeric_signal("price"): np.float32([document["price"] for document in documents])}
    in_python = encoder.manifest.rule.merit(signals | prices)
    in_java = [java(rule="hit", query=text, document=CATALOGUE[key], key=key)["merit"] for key in released]

    expected = pytest.approx(list(released.values()), abs=2e-4)
    assert (in_python.tolist(), in_java) == (expected, expected)
