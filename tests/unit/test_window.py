"""The window that training chooses."""

import numpy as np
import pytest
from blank_corpus import blank_corpus

from dssm_encoder.clicks.table import NO_CLICKS
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.deployment.format_1 import with_current_keys
from dssm_reranker.evaluation.difference import Sample
from dssm_reranker.training.candidates import Candidates
from dssm_reranker.training.setting import Setting
from dssm_reranker.training.window import smallest_window
from dssm_reranker.training.windows import WindowHit

HITS = [WindowHit(str(rank), 2 - rank / 100) for rank in range(100)]


def window(deepest, queries=600, page_size=10):
    """The model finds each query's answer, which BM25 ranks anywhere down to `deepest`."""
    answers = np.arange(queries) % deepest
    judged = [JudgedQuery(str(number), str(number), {str(rank): 1}) for number, rank in enumerate(answers)]
    candidates = Candidates(judged, {query.text: HITS for query in judged}, blank_corpus(len(HITS)), NO_CLICKS)
    merit = np.eye(100, dtype=np.float32)[answers]
    return smallest_window(candidates, merit, Setting(1.0, 1.0), Sample.weighted(np.ones(queries)), page_size)


@pytest.mark.parametrize(("deepest", "expected"), [(5, 30), (30, 30), (33, 50), (55, 100)])
def test_the_window_reaches_the_hits_that_give_the_gain(deepest, expected):
    assert window(deepest) == expected


def test_few_queries_or_long_pages_keep_a_larger_window():
    assert (window(5, queries=400), window(5, page_size=24), window(5, page_size=48)) == (100, 50, 100)


@pytest.mark.parametrize(("recorded", "expected"), [(100, None), (50, 50)])
def test_a_record_of_format_1_leaves_its_default_window_to_the_model(recorded, expected):
    record = {"models": [], "history": [], "own_final_pipeline": None, "own_search_pipeline": None}
    assert with_current_keys(record | {"ranking": {"window": recorded}})["ranking"] == {"window": expected}
