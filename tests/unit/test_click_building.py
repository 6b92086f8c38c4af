"""What gets into a click table's base, and into the deltas on top of it."""

import itertools
import math
import random

import numpy as np
import pytest

from click_tables import borrowed_by, hash_of, part_with, table_of, with_delta
from dssm_encoder.clicks import building, similar
from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.clicks.table import UNFADED, ClickTable
from dssm_encoder.text.alphabet import current_alphabet

QUERIES = [f"query {number}" for number in range(6)]
TENANTS = [None, "acme", "zeta"]
KEYS = ["a", "b", "c", "é😀"]


def clicked(table, query, context=None):
    return list(table.clicked(hash_of(query), context))


def clicks_in(table):
    """Works back from the signals to the counts. A signal is sqrt(count / (most + 4))."""
    counts = {}
    for query, tenant in itertools.product(QUERIES, TENANTS):
        signals = table.clicked(hash_of(query), tenant)
        most_and_4 = 4 / (1 - max(signals.values(), default=0) ** 2)
        counts |= {(query, tenant, key): signal**2 * most_and_4 for key, signal in signals.items()}
    return counts


def entries(counts):
    return [(*name, count) for name, count in counts.items()]


@pytest.mark.parametrize("seed", range(10))
def test_any_chain_of_deltas_reads_as_the_latest_counts_do(seed):
    draws = random.Random(seed)
    rows = list(itertools.product(QUERIES, TENANTS))
    table, expected = table_of(is_shared=False), {}
    for _ in range(8):
        share_left, changed = draws.choice([1, 0.99, 0.5]), draws.sample(rows, 4)
        delta = {(*row, key): draws.choice([0, 200]) * draws.random() for row in changed for key in KEYS}
        table = with_delta(table, entries(delta), shares_left=(share_left, 1, 1))
        expected = {pair: count * share_left for pair, count in expected.items()} | delta
        assert clicks_in(table) == pytest.approx({pair: n for pair, n in expected.items() if n}, rel=2**-8)


@pytest.mark.parametrize("count", [1e-30, 0.013, 255.9, 3e9])
def test_a_count_of_any_size_keeps_8_bits(count):
    row = part_with([("mug", None, "a", [count, count / 3, 0])]).row(hash_of("mug"))
    assert row == {"a": pytest.approx([count, count / 3, 0], rel=2**-8, abs=0)}


def test_only_a_delta_has_what_has_no_clicks_and_then_one_pair_for_a_row():
    gone = [("mug", None, key, 0) for key in KEYS], [(None, "a", 0)]
    assert not part_with(*gone)
    assert part_with(*gone, is_delta=True).pairs == 1


def test_a_prefix_borrows_by_the_cosine_of_trigrams_if_that_is_higher():
    table = table_of([("blue mug", None, "a", 3)])
    # "blue mu" has 6 of the 8 trigrams, and one more. A completion's similarity is at least 0.8.
    for text, similarity in (("bl", 0.8), ("blue mu", 6 / math.sqrt(7 * 8))):
        lent = similarity**6 * 3 / 4
        assert borrowed_by(table, text) == pytest.approx({"a": math.sqrt(lent / (lent + 0.5))})


def test_past_the_limit_on_lenders_the_least_clicked_go(monkeypatch):
    monkeypatch.setattr(similar, "MAX_QUERIES", 2)
    table = table_of([("blue mug", None, "a", 3), ("blue hat", None, "b", 2), ("blue pan", None, "c", 9)])
    assert (list(borrowed_by(table, "blu")), clicked(table, "blue hat")) == (["c", "a"], ["b"])


def test_no_part_has_the_text_of_a_query_or_a_context():
    table = table_of([("embarrassing", "northern", "sku-1", 5)], [("northern", "sku-1", 5)], is_shared=False)
    base, delta = (part.content for part, _ in with_delta(table, [("confidential", "southern", "sku-2", 5)]).parts)
    assert (b"sku-1" in base, b"sku-2" in delta) == (True, True)
    assert not [word for word in (b"embarr", b"confid", b"north", b"south") if word in base + delta]


def test_spelling_a_query_in_many_ways_gives_a_client_no_more_say():
    clicks = [("mug" + "!" * marks, None, "bad", 1) for marks in range(30)] + [("mug", None, "good", 9)]
    base = building.base_of_texts([(text, key, count) for text, _, key, count in clicks], {}, current_alphabet())
    assert clicked(ClickTable([(base, UNFADED)]), "mug") == ["good", "bad"]


def test_a_query_keeps_its_best_documents_and_its_own_signs():
    table = table_of([("c++", None, f"d{number}", number + 1) for number in range(50)])
    assert clicked(table, " c++ ") == [f"d{number}" for number in range(49, 17, -1)]
    assert clicked(table, "c#") == clicked(table, "c") == []


def ever_more_clicked(count):
    """Each query has one document, with a long key and one click more than the last. They come in no order."""
    clicks = [(f"query {number}", None, f"{number:020}", number + 1) for number in range(count)]
    return random.Random(0).sample(clicks, count)


def kept_of(table, count):
    return [number for number in range(count) if clicked(table, f"query {number}")]


def test_past_the_limit_on_pairs_the_least_clicked_go(monkeypatch):
    monkeypatch.setattr(building, "MAX_PAIRS", 30)
    assert kept_of(table_of(ever_more_clicked(100)), 100) == list(range(70, 100))


def test_past_the_limit_on_bytes_the_least_clicked_pairs_go_and_the_room_is_used(monkeypatch):
    monkeypatch.setattr(building, "MAX_BYTES", 4000)
    monkeypatch.setattr(similar, "MAX_QUERIES", 10)
    clicks = ever_more_clicked(1000)
    table = table_of(clicks, [entry[1:] for entry in clicks[:50]])
    [(base, _)], nothing = table.parts, part_with()
    kept = kept_of(table, 1000)
    assert 3900 < len(base.content) - len(nothing.content) <= 4000
    assert kept == list(range(kept[0], 1000))


def test_past_the_limit_on_popular_documents_the_least_clicked_go(monkeypatch):
    monkeypatch.setattr(building, "MAX_POPULAR", 3)
    table = table_of(popularity=[(None, "a", 9), (None, "b", 3), (None, "c", 99)])
    assert table.popularity(hashes_of(["a", "b", "c"]), None) == pytest.approx(np.log([10, 1, 100]) / np.log(112))
