"""The statistics of experiments, on simulated clients. benchmarks/verdicts.py measures their rates more finely."""

from datetime import UTC, datetime

import numpy as np
import pytest

from dssm_reranker.experiments.analysis import analyse
from dssm_reranker.experiments.definition import Arm, Experiment
from dssm_reranker.experiments.sample_size import Traffic, sample_size
from support import dssm, dssm_json

# Whether each of 1,000 clients clicked: a quarter of them, and half.
LOW = np.resize([1.0, 0, 0, 0], 1000)
HIGH = np.resize([1.0, 0], 1000)


def verdict(a, b, clients=2000, shares=(1, 1), conversions=(0, 0)):
    arms = [Arm(name=name, model=None, weight=None, share=share) for name, share in zip("ab", shares, strict=True)]
    started = datetime.now(UTC)
    experiment = Experiment(name="e", arms=arms, metric="ctr", interleaved=False, clients=clients, started=started)
    outcomes = {
        name: {"ctr": values, "rr": values / 2, "conversion": values * conversion}
        for name, values, conversion in zip("ab", (a, b), conversions, strict=True)
    }
    return analyse(experiment, outcomes, {})


def first_verdicts(rates, clients, days, runs):
    """Simulates experiments whose report is read every day, and yields the first verdict of each, or None."""
    rng = np.random.default_rng(0)
    for _ in range(runs):
        a, b = (rng.binomial(1, rate, clients // 2).astype(float) for rate in rates)
        sizes = np.linspace(0, clients // 2, days + 1).astype(int)[1:]
        daily = (verdict(a[:size], b[:size], clients).verdict for size in sizes)
        yield next((one for one in daily if one != "keep going"), None)


def test_daily_reports_on_equal_arms_seldom_give_a_verdict():
    assert sum(map(bool, first_verdicts((0.3, 0.3), 4000, 28, 200))) <= 10


def test_the_planned_size_finds_the_planned_effect_four_times_in_five():
    planned = sample_size(Traffic.at_most(0.3), 0.1, clients_per_day=1000)
    found = list(first_verdicts((0.3, 0.33), planned.clients, planned.days, 300)).count("ship")
    assert found / 300 == pytest.approx(0.8, abs=0.07)


def test_a_worse_arm_a_harmed_guardrail_and_a_mismatch_each_say_stop():
    assert verdict(LOW, HIGH).verdict == "ship"
    for report, reason in (
        (verdict(HIGH, LOW), "worse than a on click-through"),
        (verdict(LOW, HIGH, conversions=(1, 0.1)), "worse than a on conversion"),
        (verdict(LOW, HIGH[:700]), "mismatch"),
    ):
        assert (report.verdict, reason in report.reason) == ("stop", True)
    assert verdict(LOW, HIGH[:500], shares=(2, 1)).verdict == "ship"
    assert verdict(LOW[:20], HIGH[:20]).verdict == "keep going"


def test_a_metric_that_never_occurs_is_not_passed_off_as_measured():
    none = np.zeros(1000)
    assert "click-through is always 0" in verdict(none, none).reason
    assert "can't show conversion" in verdict(LOW, HIGH).reason
    assert "can't show" not in verdict(LOW, HIGH, conversions=(1, 1)).reason


def test_a_short_test_is_planned_with_the_spread_of_its_own_days():
    month = Traffic(0.3, 0.3, [10_000] * 28)
    week = sample_size(Traffic(0.3, 0.3, month.new_clients, {7: 0.45}), 0.05)
    assert week.days <= 7
    assert week.clients > 2 * sample_size(month, 0.05).clients


def test_a_plan_from_a_log_counts_returning_clients_once(tmp_path):
    rows = []
    for day in range(9):
        rows += [f"{day}-{n},{n + 10 * day},2026-05-{day + 1:02},{int(n % 4 == 0)}" for n in range(100)]
    (tmp_path / "log.csv").write_text("\n".join(["query_id,client_id,date,clicked", *rows]))
    planned = dssm_json("ab", "plan", tmp_path / "log.csv", "--effect", 0.3)
    assert planned["days"] == 1 + np.ceil((planned["clients"] - 100) / 10)
    assert dssm("ab", "plan").returncode == 2
