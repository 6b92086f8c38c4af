"""Java and Python read the same clicks from a base with deltas, and from a released bundle."""

import itertools
import json
import math
import random
from typing import NamedTuple

import numpy as np
import pytest
from java_programs import java_program

from click_tables import for_java, table_of, with_delta
from dssm_encoder import Encoder
from dssm_encoder.clicks.building import ALL_DOCUMENTS
from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.clicks.table import Speeds
from dssm_encoder.scoring.rule import numeric_signal
from support import CATALOGUE, FORMAT_1, FORMATS

RELEASED = FORMATS / "bundle-3"


class Read(NamedTuple):
    clicked: dict
    borrowed: dict
    wanted: list
    popularity: list


@pytest.fixture(scope="module")
def java(version):
    with java_program("Hits.java", version, RELEASED) as ask:
        yield ask


@pytest.fixture(scope="module")
def encoder():
    return Encoder(RELEASED)


@pytest.fixture
def read(java, encoder):
    """Checks that both languages agree, and gives what they read. No table is the bundle's own."""

    def in_both(table, text, context=None, keys=("a", "b", "c")):
        query = encoder.encode_search(text, table, context)
        popularity = query.clicks.popularity(hashes_of(keys), context).tolist()
        in_java = java(rule="clicks", table=table and for_java(table), query=text, context=context, keys=keys)

        for name, signals in (("clicked", query.clicked), ("borrowed", query.borrowed)):
            assert dict(in_java[name]) == pytest.approx(signals, abs=1e-6), (name, text, context)
            for values in (list(signals.values()), [signal for _, signal in in_java[name]]):
                assert values == sorted(values, reverse=True)
        assert sorted(in_java["wanted"]) == sorted(query.wanted)
        assert in_java["popularity"] == pytest.approx(popularity, abs=1e-6)
        return Read(query.clicked, query.borrowed, query.wanted, popularity)

    return in_both


def test_a_delta_replaces_some_rows_and_the_others_fade(read):
    base = table_of(
        [("mug", None, "a", 24), ("hat", None, "a", 8), ("hat", None, "b", 2), ("pan", None, "c", 6)],
        [(None, "a", 14), (None, "b", 18), (None, "c", 6)],
    )
    clicks = [("hat", None, "b", 5), ("rug", None, "c", 4), ("pan", None, "c", 0)]
    popularity = [(None, "b", 15), (None, "c", 0), (None, ALL_DOCUMENTS, 63)]
    table = with_delta(base, clicks, popularity, shares_left=(0.5, 1, 1))

    assert read(table, "mug").clicked == pytest.approx({"a": math.sqrt(12 / 16)})
    assert read(table, "hat").clicked == pytest.approx({"b": math.sqrt(5 / 9)})
    assert read(table, "rug").clicked == pytest.approx({"c": math.sqrt(4 / 8)})
    assert read(table, "pan").clicked == {}
    assert read(table, "mug").popularity == pytest.approx(np.log([8, 16, 1]) / np.log(64))


def test_a_launch_leads_on_the_fast_speed_until_that_has_faded(read):
    table = table_of([("mug", None, "old", [72, 0, 0]), ("mug", None, "new", [24, 16, 8])])
    # The medium speed gives "old" 16 * 3/4 of 16 + 16, and the fast one halves that: 3/16 of the 96 clicks.
    assert read(table, "mug").clicked == pytest.approx({"new": math.sqrt(78 / 82), "old": math.sqrt(18 / 82)})

    later = with_delta(table, shares_left=(0.5, 1 / 3, 0))
    # Now it gets 16 * 3/4 of 16/3 + 16, which is 9/16 of the 48 that are left.
    assert read(later, "mug").clicked == pytest.approx({"old": math.sqrt(27 / 31), "new": math.sqrt(21 / 31)})


def test_a_store_whose_own_clicks_are_gone_has_everyones_again(read):
    table = table_of([("mug", None, "a", 12), ("mug", None, "b", 4), ("mug", "north", "b", 4)])
    assert read(table, "mug", "north").clicked == pytest.approx({"b": math.sqrt(10 / 14), "a": math.sqrt(6 / 14)})
    emptied = with_delta(table, [("mug", "north", "b", 0)])
    assert read(emptied, "mug", "north").clicked == pytest.approx({"a": math.sqrt(12 / 16), "b": 0.5})


def test_a_query_of_the_base_lends_its_latest_clicks_and_one_of_a_delta_lends_too(read):
    base = table_of([("blue mug", None, "a", 7), ("blue pan", None, "d", 7)])
    table = with_delta(base, [("blue mug", None, "b", 7), ("blue hat", None, "c", 7), ("blue pan", None, "d", 0)])
    lent = 0.8**6 * 7 / 8
    assert read(table, "blu").borrowed == pytest.approx(dict.fromkeys("bc", math.sqrt(lent / (lent + 0.5))))


def test_of_many_completions_the_five_most_clicked_lend(read):
    clicks = [(f"blue {thing}", None, thing, count) for count, thing in enumerate("abcdefgh", 1)]
    base = table_of(clicks[::2])
    assert list(read(table_of(clicks), "bl").borrowed) == list("hgfed")
    assert list(read(with_delta(base, clicks[1::2]), "bl").borrowed) == list("hgfed")


def test_both_break_a_tie_between_lenders_alike(read):
    clicks = [(f"blue {thing}", None, thing, 3) for thing in "abcdefghij"]
    assert len(read(with_delta(table_of(clicks[:5]), clicks[5:]), "bl").borrowed) == 5


def test_expansion_adds_only_what_has_borrowed_much(read):
    table = table_of([("blue mug", None, "a", 30), ("blue mug", None, "b", 1), ("blue mugs", None, "c", 2)])
    answer = read(table, "blue mugs")
    assert (list(answer.borrowed), answer.wanted) == (["a", "b"], ["c", "a"])


def test_a_model_whose_vectors_have_no_signature_borrows_too(version):
    table = table_of([("blue mug", None, "a", 30)])
    with java_program("Hits.java", version, FORMAT_1) as java:
        in_java = java(rule="clicks", table=for_java(table), query="blue mu", keys=[])
    assert in_java["wanted"] == Encoder(FORMAT_1).encode_search("blue mu", table).wanted == ["a"]


@pytest.mark.parametrize("is_shared", [True, False], ids=["stores", "tenants"])
@pytest.mark.parametrize("seed", range(3))
def test_both_agree_on_generated_tables(read, is_shared, seed):
    draws = random.Random(seed)
    queries = ["mug", "C++", "Blue, mug!", "c#", "größe 7", "mug mug", "wh-1000", "青い mug", "blue mug " * 20]
    queries += [f"blue {thing}" for thing in ("mugs", "jug", "rug", "hat", "tin mug", "mug tin")]
    typed = ["a", "bl", "blue m", "bleu mug", "mug blue", "mugs", "grösse", "wh-100", "青い mu", "blue mug " * 19]
    contexts = [None, "north", "Süd", "İzmir", "ΟΔΟΣ", "7"]
    keys = ["a", "b", "é😀", "7", *(f"sku-{number}" for number in range(8))]
    pairs, documents = list(itertools.product(queries, contexts, keys)), list(itertools.product(contexts, keys))

    def some(names, count):
        def clicks():
            slow = draws.choice([0, 2, 8, 90]) * draws.random()
            return [slow, slow * draws.random(), slow * draws.choice([0, 0.1])]

        return [(*name, clicks()) for name in draws.sample(names, count)]

    speeds = Speeds(priors=(draws.uniform(1, 30), draws.uniform(1, 30)))
    table = table_of(some(pairs, 150), some(documents, 40), is_shared=is_shared, speeds=speeds)
    for shares_left in ((0.9, 0.5, 0.01), (1, 1, 1), (0.5, 0.001, 0)):
        table = with_delta(table, some(pairs, 25), some(documents, 15), shares_left=shares_left)

    asked = itertools.product(queries + typed, [*contexts, "NORTH", "süd", "west"])
    answers = [read(table, text, context, keys) for text, context in asked]
    assert sum(len(one.clicked) > 1 and any(one.popularity) for one in answers) > 5
    assert sum(len(one.borrowed) > 1 for one in answers) > 20


@pytest.mark.parametrize("context", [None, "north"])
def test_a_released_bundle_has_its_clicks_in_every_context(read, context):
    """It was made from 48, 6 and 2 clicks for the query, and 100, 20 and 40 in all. It rounded popularity to 56ths."""
    clicked, _, _, popularity = read(None, "Blue  cup!", context, ["p0", "p5", "p100", "p1"])
    assert clicked == pytest.approx({"p0": (48 / 52) ** 0.5, "p9": (6 / 52) ** 0.5, "p100": (2 / 52) ** 0.5}, abs=1e-4)
    assert popularity == pytest.approx(np.log1p([100, 20, 40, 0]) / np.log1p(100), abs=1 / 56)
    assert read(None, "blue cup+", context).clicked == {}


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
