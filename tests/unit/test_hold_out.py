"""What is held out of training."""

import numpy as np

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery, judged_documents
from dssm_reranker.training.hold_out import hold_out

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
