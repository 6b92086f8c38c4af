"""What gets into a click table's base, and into the deltas on top of it."""

import itertools
import math
import random

import numpy as np
import pytest

from click_tables import contents_of, hash_of, refreshed, table_of
from dssm_encoder.clicks import building
from dssm_encoder.clicks.hashes import hashes_of

QUERIES = [f"query {number}" for number in range(6)]
TENANTS = [None, "acme", "zeta"]
KEYS = ["a", "b", "c", "é😀", ""]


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


def popularity_in(table):
    counts = {}
    for tenant in TENANTS:
        logs = table.popularity(hashes_of(KEYS), tenant) * table.popularity_span(tenant)
        counts |= {(tenant, key): math.expm1(log) for key, log in zip(KEYS, logs, strict=True) if log}
    return counts


def entries(counts):
    return [(*name, count) for name, count in counts.items()]


def drifted(counts, names, share_left, draws):
    """The counts after they have faded, and some have come, gone, or changed by about the tolerance or by much."""
    kept_share, changed_share = draws.choice([0, 0.5, 0.9, 1, 1]), draws.choice([0, 0.1, 0.5])
    after = {name: count * share_left for name, count in counts.items() if draws.random() < kept_share}
    for name in names:
        if draws.random() < changed_share:
            factor = draws.choice([0.5, 0.97, 0.985, 1.015, 1.03, 3])
            after[name] = after[name] * factor if name in after else draws.uniform(0.5, 200)
    return after


@pytest.mark.parametrize("seed", range(30))
def test_any_chain_of_deltas_reads_as_the_whole_table_does_within_2_percent(seed):
    draws = random.Random(seed)
    pairs, documents = list(itertools.product(QUERIES, TENANTS, KEYS)), list(itertools.product(TENANTS, KEYS))
    clicks = {pair: draws.uniform(0.5, 200) for pair in draws.sample(pairs, 30)}
    popularity = {document: draws.uniform(0.5, 200) for document in draws.sample(documents, 8)}
    table = table_of(entries(clicks), entries(popularity), is_shared=False)

    for _ in range(8):
        share_left = draws.choice([1, 0.99, 0.5])
        clicks = drifted(clicks, pairs, share_left, draws)
        popularity = drifted(popularity, documents, share_left, draws)
        table = refreshed(table, entries(clicks), entries(popularity), share_left=share_left)
        assert clicks_in(table) == pytest.approx(clicks, rel=0.0201)
        assert popularity_in(table) == pytest.approx(popularity, rel=0.0201)


def test_changes_within_the_tolerance_do_not_add_up_past_it():
    table = table_of([("query 0", None, "a", 100)], [(None, "a", 100)])
    for count in 100 * 1.015 ** np.arange(1, 9):
        table = refreshed(table, [("query 0", None, "a", count)], [(None, "a", count)])
        assert clicks_in(table)["query 0", None, "a"] == pytest.approx(count, rel=0.02)
        assert popularity_in(table)[None, "a"] == pytest.approx(count, rel=0.02)


def test_a_delta_has_nothing_of_counts_that_only_faded_or_hardly_changed():
    def counts(factor):
        clicks = [(f"query {number}", None, f"d{number}", factor * (number + 1)) for number in range(500)]
        return clicks, [entry[1:] for entry in clicks]

    [nothing] = contents_of(table_of())
    table = table_of(*counts(1))
    assert contents_of(refreshed(table, *counts(0.5 * 1.01), share_left=0.5))[-1] == nothing

    clicks, popularity = counts(0.5)
    base, delta = contents_of(refreshed(table, [*clicks, ("new", None, "d7", 3)], popularity, share_left=0.5))
    assert len(nothing) < len(delta) < len(base) / 50


def test_a_row_that_is_gone_is_taken_out_only_once():
    emptied = refreshed(table_of([("mug", None, "a", 5)], [(None, "a", 5)]))
    assert clicked(emptied, "mug") == []
    assert contents_of(refreshed(emptied))[-1:] == contents_of(table_of())


def test_no_part_has_the_text_of_a_query_or_a_context():
    table = table_of([("embarrassing", "northern", "sku-1", 5)], [("northern", "sku-1", 5)], is_shared=False)
    base, delta = contents_of(refreshed(table, [("confidential", "southern", "sku-2", 5)]))
    assert (b"sku-1" in base, b"sku-2" in delta) == (True, True)
    assert not [word for word in (b"embarr", b"confid", b"north", b"south") if word in base + delta]


def test_spelling_a_query_in_many_ways_gives_a_client_no_more_say():
    clicks = [("mug" + "!" * marks, None, "bad", 1) for marks in range(30)] + [("mug", None, "good", 9)]
    assert clicked(table_of(clicks), "mug") == ["good", "bad"]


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
    clicks = ever_more_clicked(1000)
    table = table_of(clicks, [entry[1:] for entry in clicks[:50]])
    [base], [nothing] = contents_of(table), contents_of(table_of())
    kept = kept_of(table, 1000)
    assert 3900 < len(base) - len(nothing) <= 4000
    assert kept == list(range(kept[0], 1000))


def test_past_the_limit_on_popular_documents_the_least_clicked_go(monkeypatch):
    monkeypatch.setattr(building, "MAX_POPULAR", 2)
    table = table_of(popularity=[(None, "a", 9), (None, "b", 3), (None, "c", 99)])
    assert table.popularity(hashes_of(["a", "b", "c"]), None) == pytest.approx([0.5, 0, 1])
