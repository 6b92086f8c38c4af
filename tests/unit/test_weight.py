"""What is held out, and what is chosen on it."""

import numpy as np

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery, judged_documents
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.training.hold_out import hold_out
from dssm_reranker.training.weight import Choice, ValidationScores, choose_weight

QUERIES = [JudgedQuery(str(n), f"query {n}", {f"d{n // 3}": 2, f"d{n * 7 % 1000}": 1, "dull": 0}) for n in range(3000)]


def test_holding_out_loses_no_query_and_ignores_the_files_order():
    held = hold_out(QUERIES, seed=0)
    assert len(held.queries) == 300 <= len(held.cold_start_queries) < 330
    assert sorted(int(query.id) for query in held.train + held.queries + held.cold_start_queries) == list(range(3000))
    other = hold_out(QUERIES[::-1], seed=0)
    assert (other.queries, other.cold_start_queries) == (held.queries, held.cold_start_queries)
    assert hold_out(QUERIES, seed=1).queries != held.queries


def test_held_out_documents_are_in_no_training_query():
    held = hold_out(QUERIES, seed=0, at_random=False)
    trained = judged_documents(held.train)
    assert not held.queries
    assert trained.isdisjoint(held.documents)
    assert all(Known().plus(trained).seeks_new(query.grades) for query in held.cold_start_queries)


def test_enough_queries_seek_new_documents_even_where_each_has_many_relevant_ones():
    draws = np.random.default_rng(0).integers(2000, size=(1000, 20))
    queries = [JudgedQuery(str(n), str(n), dict.fromkeys(map(str, ids), 1)) for n, ids in enumerate(draws)]
    assert len(hold_out(queries, seed=0).cold_start_queries) >= 50


def test_what_an_earlier_model_learnt_is_not_held_out():
    old = QUERIES[:2000]
    held = hold_out(QUERIES, 0, Known().plus([f"d{n}" for n in range(500)], [query.text for query in old]))
    assert min(int(query.id) for query in held.queries + held.cold_start_queries) >= 2000
    assert min(int(id[1:]) for id in held.documents) >= 500


def scores(known, new, queries=400, noise=0.05):
    """`known` and `new` give the mean gain by label share and weight. Only the first kind is dev."""
    is_new = np.arange(2 * queries) >= queries
    wobble = noise * (-1) ** np.arange(2 * queries)
    reranked = {
        share: {weight: np.where(is_new, new[share][weight], gain) + wobble for weight, gain in gains.items()}
        for share, gains in known.items()
    }
    return ValidationScores(np.zeros(2 * queries), reranked, ~is_new, is_new)


def choose(scores, fallback=None, held_out=False):
    return scores.choose(fallback, from_clicks=False, held_out=held_out)


def test_the_weight_that_suits_known_documents_is_refused_if_it_hurts_new_ones():
    known = {1: {1: 0.03, 3: 0.05}}
    assert choose(scores(known, {1: {1: 0.01, 3: 0.001}})) == Choice(1, 3, "sure")
    assert choose(scores(known, {1: {1: 0.01, 3: -0.001}})) == Choice(1, 1, "sure")
    assert choose(scores(known, {1: {1: -0.001, 3: -0.02}})) == Choice(1, 0, "hurts_new")


def test_a_hold_out_counts_new_documents_as_much_as_known_ones():
    both = scores({0.5: {2: 0.04}, 1: {2: 0.05}}, {0.5: {2: 0.03}, 1: {2: 0.0001}})
    assert (choose(both).label_share, choose(both, held_out=True).label_share) == (1, 0.5)


def test_with_no_significant_gain_a_fallback_stands_only_if_it_loses_nothing():
    fallback = Choice(0, 0.5, "unsure")
    slight, loss = {0: {0.5: 0.001}}, {0: {0.5: -0.001}}
    assert choose(scores(slight, slight), fallback) == fallback
    assert choose(scores(slight, slight)).weight == choose(scores(loss, slight), fallback).weight == 0
    assert choose(scores(slight, loss), fallback).weight == 0


def test_the_weight_is_the_one_with_the_highest_lower_bound_or_0():
    noisy, significant = Difference(0.05, -0.01, 0.11, 0.1, 9, 5), Difference(0.02, 0.01, 0.03, 0.01, 6, 0)
    assert (choose_weight({1: significant, 3: noisy}), choose_weight({3: noisy})) == (1, 0)
    assert choose_weight({10: Difference.between(np.zeros(2), np.ones(2))}) == 0


def test_clicks_get_the_largest_usual_weight_that_is_as_good_as_the_best():
    def gains(means):
        return {weight: Difference(mean, mean - 0.004, mean + 0.004, 0.01, 9, 5) for weight, mean in means.items()}

    assert choose_weight(gains({1: 0.02, 2: 0.018, 2.5: 0.01}), from_clicks=True) == 2
    assert choose_weight(gains({1: 0.02, 2.5: 0.03, 10: 0.09}), from_clicks=True) == 2.5
    assert choose_weight(gains({1: 0.003, 10: 0.09}), from_clicks=True) == 0
