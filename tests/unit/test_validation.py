"""What validation chooses and claims, on generated hits whose true signals are known."""

from dataclasses import replace

import numpy as np
import pytest
from blank_corpus import blank_corpus
from scipy import stats

from dssm_encoder.clicks.table import NO_CLICKS
from dssm_encoder.scoring.rule import MAX_MERIT, ScoringRule
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.difference import Difference, Sample
from dssm_reranker.training.candidates import Candidates
from dssm_reranker.training.random_labels import could_be_random
from dssm_reranker.training.served import Served
from dssm_reranker.training.setting import Setting, numeric_fields
from dssm_reranker.training.validation import Validation, ValidationResult
from dssm_reranker.training.windows import WindowHit

DEPTH = 10
CORPUS = blank_corpus(DEPTH)
HITS = [WindowHit(str(rank), 10 / (1 + rank) ** 0.3) for rank in range(DEPTH)]
DEFAULTS = {"cosine": 0.3, "coverage": 1.5}
ASSUMED = Setting.of(0.0, DEFAULTS, ScoringRule())
LOG_BM25 = np.log([hit.score for hit in HITS])


def candidates_of(queries):
    return Candidates(queries, {query.text: HITS for query in queries}, CORPUS, NO_CLICKS)


def validate(truth, *, texts=600, seed=0, new=None, clicks=0, shares=(1.0,), held_out=False):
    """Each text's user chooses a hit by a softmax of `truth(signals)`. With `clicks`, so many users do, as in a log."""
    random = np.random.default_rng(seed)
    signals = {}
    for share in shares:
        cosine, coverage, own, popularity, price = random.random((5, texts, DEPTH), np.float32)
        signals[share] = {
            "cosine": cosine,
            "coverage": coverage,
            "clicks": own * bool(clicks),
            "popularity": popularity,
            "field price": 100 * price,
        }
    logits = truth(signals[max(shares)]) + random.gumbel(size=(clicks or 1, texts, DEPTH))
    counts = (logits.argmax(axis=2)[..., None] == np.arange(DEPTH)).sum(axis=0)
    queries = [
        JudgedQuery(str(text), str(text), {str(rank): 1}, counts[text, rank], bool(clicks), counts[text, rank])
        for text, rank in zip(*counts.nonzero(), strict=True)
    ]
    clients = np.array([query.clients for query in queries])
    is_new = np.zeros(len(queries), bool) if new is None else new
    return Validation(
        candidates=candidates_of(queries),
        signals=signals,
        template=ScoringRule(numeric=numeric_fields({"price": signals[max(shares)]["field price"]}, ["price"])),
        defaults=DEFAULTS,
        sample=Sample(clients.astype(float), clients),
        dev=np.ones(len(queries), bool) if held_out else ~is_new,
        groups={"known": ~is_new, "new": is_new},
        by_time=bool(clicks),
        held_out=held_out,
    ).run(replace(ASSUMED, label_share=1))


def test_where_only_clicks_help_the_cosine_gets_no_weight():
    setting = validate(lambda signals: 8 * signals["clicks"] - signals["cosine"], texts=60, clicks=20).setting
    assert setting.rule["cosine"] == 0 < setting.rule["clicks"] * setting.weight


def test_only_the_signals_that_users_follow_get_a_weight_and_a_number_can_count_against():
    result = validate(lambda signals: 6 * signals["coverage"] - 2 * np.log1p(signals["field price"]))
    rule = result.setting.rule
    assert result.evidence == "sure"
    assert {name for name, value in rule.coefficients.items() if value > 0.1} == {"coverage", "field price"}
    assert rule["popularity"] == 0
    assert rule.numeric[0].best < rule.numeric[0].worst


def test_clicks_get_a_weight_only_where_they_predict_later_clicks():
    assert validate(lambda signals: 5 * signals["clicks"], texts=60, clicks=20).setting.rule["clicks"] > 0
    assert validate(lambda signals: 5 * signals["cosine"], texts=60, clicks=20).setting.rule["clicks"] == 0


@pytest.mark.parametrize("as_log", [{"texts": 60}, {"texts": 12, "clicks": 15}], ids=["labels", "a log"])
def test_on_shuffled_labels_a_significant_gain_is_seldom_claimed_and_the_defaults_stay(as_log):
    """No order is better than any other, and the best of all the settings would often pass a t-test."""
    runs = 60
    results = [validate(lambda _: 0, seed=seed, shares=(0.0, 1.0), **as_log) for seed in range(runs)]
    assert sum(result.evidence == "sure" for result in results) <= 0.05 * runs
    assert sum(result.setting == ASSUMED for result in results) >= 0.95 * runs
    assert np.mean([result.gain.mean for result in results]) == pytest.approx(0, abs=0.012)


def test_a_gain_at_the_cost_of_new_documents_is_refused():
    is_new = np.arange(600) >= 450
    direction = np.where(is_new, -8, 8)[:, None]
    result = validate(lambda signals: direction * signals["cosine"], new=is_new)
    assert result.setting.strengths == ASSUMED.strengths
    assert validate(lambda signals: 8 * signals["cosine"], new=is_new).setting.strengths["cosine"] > 3


def test_the_fit_moves_from_the_defaults_toward_the_truth_as_labels_gather():
    def truth(signals):
        return 2 * (LOG_BM25 + 4 * signals["cosine"] + 1.5 * signals["coverage"])

    few, many = (
        np.mean([validate(truth, texts=texts, seed=seed).setting.strengths["cosine"] for seed in range(5)])
        for texts in (20, 2000)
    )
    assert DEFAULTS["cosine"] + 0.5 < few < 3
    assert many == pytest.approx(4, abs=0.3)


def test_labels_that_bear_out_bm25_alone_undo_the_defaults():
    result = validate(lambda _: 20 * LOG_BM25, texts=300)
    assert result.is_fitted
    assert result.setting.strengths.get("coverage", 0) < 0.1


@pytest.mark.parametrize("lists_the_irrelevant", [False, True])
def test_random_grades_for_bm25s_first_hits_are_not_taken_for_praise_of_bm25(lists_the_irrelevant):
    def look_random(chances):
        random = np.random.default_rng(0)
        judged = dict.fromkeys(map(str, range(10)), 0) if lists_the_irrelevant else {}
        chosen = random.choice(10, 500, p=np.divide(chances, sum(chances)))
        queries = [JudgedQuery(str(at), str(at), judged | {str(rank): 1}) for at, rank in enumerate(chosen)]
        return could_be_random(candidates_of(queries), [], Sample.weighted(np.ones(500)))

    assert look_random([1] * 10)
    assert not look_random([2] * 5 + [1] * 5)


@pytest.mark.parametrize("relevant", [5, 10])
def test_judgments_that_list_all_of_bm25s_first_hits_are_not_taken_for_random(relevant):
    queries = [JudgedQuery(str(at), str(at), dict.fromkeys(map(str, range(relevant)), 1)) for at in range(30)]
    assert not could_be_random(candidates_of(queries), [], Sample.weighted(np.ones(30)))


def test_a_few_judgments_that_agree_could_still_be_random():
    queries = [JudgedQuery(str(at), str(at), {"0": 1, "1": 0}) for at in range(4)]
    assert could_be_random(candidates_of(queries), [], Sample.weighted(np.ones(4)))


def test_a_setting_keeps_the_strengths_that_it_is_given_within_the_rules_bound():
    strengths = {"cosine": 0.5, "clicks": 16}
    setting = Setting.of(1, strengths, ScoringRule())
    assert setting.rule.largest_merit <= MAX_MERIT
    assert {name: setting.weight * setting.rule.coefficients[name] for name in strengths} == pytest.approx(
        strengths, rel=0.01
    )


def test_the_quick_ndcg_is_trec_evals():
    random = np.random.default_rng(0)
    grades = [
        dict(zip(map(str, random.choice(15, 6)), random.integers(4, size=6).tolist(), strict=True)) for _ in range(40)
    ]
    candidates = candidates_of([JudgedQuery(str(n), str(n % 30), graded) for n, graded in enumerate(grades)])
    scores = candidates.scores(random.random(candidates.bm25.shape, np.float32), 2)
    assert candidates.ndcg(scores) == pytest.approx(candidates.metrics(scores)["nDCG@10"])


def test_counted_observations_are_tested_as_if_each_were_listed():
    changes, counts = np.array([0.3, -0.2, 0.1, 0]), np.array([5, 2, 9, 4])
    gain = Difference.between(np.zeros(4), changes, Sample(3.0 * counts, counts))
    expected = stats.ttest_1samp(np.repeat(changes, counts), 0)
    assert (gain.p_value, gain.low, gain.wins) == pytest.approx(
        (expected.pvalue, expected.confidence_interval().low, 14)
    )


@pytest.mark.parametrize(("on_the_node", "evidence", "weight"), [(0.4, "serves_worse", 0), (0.6, "sure", 3)])
def test_a_setting_is_judged_by_what_the_node_served(on_the_node, evidence, weight):
    sample, everyone = Sample.weighted(np.ones(20)), np.ones(20, bool)
    noise = np.resize([0.05, -0.05], 20)
    served = Served(sample, everyone, {"nDCG@10": np.full(20, 0.5)}, {"nDCG@10": on_the_node + noise})
    gain = Difference.between(np.zeros(20), 0.3 + noise, sample)
    offline = ValidationResult(Setting(1.0, 3.0), "sure", gain=gain, could_be_random=False)
    result = served.judging(offline, {})
    assert (result.evidence, result.setting.weight) == (evidence, weight)
    assert result.gain.mean == pytest.approx(on_the_node - 0.5)
