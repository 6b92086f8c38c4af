"""When a retraining makes new towers, and what it keeps of the serving ones."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from opensearchpy import OpenSearch

import dssm_reranker as dssm
from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import SILENT
from dssm_encoder.scoring.rule import COSINE_ALONE, NumericField, ScoringRule
from dssm_encoder.training.recipes import RECIPES
from dssm_reranker.deployment.parts import UsualTraffic
from dssm_reranker.deployment.target import Target
from dssm_reranker.retraining import job, run
from dssm_reranker.retraining.config import Config

START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture
def weekly(tmp_path):
    config = Config(index="shop", train_every_days=7)
    return job.Job(None, Target("shop", [], None), config, None, None, tmp_path, SILENT)


@pytest.mark.parametrize(("hours_early", "is_due"), [(0, True), (11, True), (13, False), (24, False)])
def test_towers_are_due_though_a_log_ends_some_hours_early(weekly, hours_early, is_due):
    serving = SimpleNamespace(towers_log=Period(first=START, last=START))
    log = Period(first=START, last=START + timedelta(days=7, hours=-hours_early))
    assert weekly.towers_are_due(serving, log, None) == is_due


def test_new_towers_have_the_architecture_and_the_input_of_the_serving_ones(weekly, monkeypatch):
    recipe = RECIPES["dssm"].with_input("words")
    serving = SimpleNamespace(
        architecture="dssm", featuriser=recipe.featuriser, teacher=None, rule=COSINE_ALONE, fields=("title",)
    )
    monkeypatch.setattr(job, "train", Mock())
    monkeypatch.setattr(job, "Bundle", Mock())
    weekly.train(Mock(written=[Mock()]), serving)
    assert job.train.call_args.kwargs["config"].recipe == recipe


def needs_new_towers(weekly, config, *, teacher=None, used=(), tried=()):
    numeric = [NumericField(name=name, coefficient=0.25, worst=7, best=1, neutral=0.3) for name in used]
    rule = ScoringRule(clicks=1, numeric=numeric)
    serving = SimpleNamespace(weight=1, rule=rule, fields=("title",), query={}, teacher=teacher)
    configured = replace(weekly, config=config, template=SimpleNamespace(body={}))
    return configured.needs_new_towers(serving, UsualTraffic(numeric_fields=tried))


@pytest.mark.parametrize(
    ("wanted", "used", "tried", "is_needed"),
    [
        (["price"], [], [], True),
        (["price"], [], ["price"], False),
        (["price"], ["price"], [], False),
        (["price", "stock"], ["price"], ["price"], True),
        (["price"], ["price", "stock"], ["price", "stock"], True),
        ([], ["price"], ["price"], False),
    ],
)
def test_a_change_of_numeric_fields_needs_one_training(weekly, wanted, used, tried, is_needed):
    config = Config(index="shop", numeric_fields=wanted)
    assert needs_new_towers(weekly, config, used=used, tried=tried) == is_needed


def test_a_teachers_folder_is_the_same_from_any_working_folder(weekly, tmp_path, monkeypatch):
    (tmp_path / "teacher").mkdir()
    (tmp_path / "dssm.toml").write_text('index = "shop"\nteacher = "teacher"')
    monkeypatch.chdir(tmp_path)
    taught_by = Config.read("dssm.toml").teacher
    assert not needs_new_towers(weekly, Config.read("dssm.toml"), teacher="./teacher/")

    monkeypatch.chdir(tmp_path / "teacher")
    for path in (tmp_path / "dssm.toml", Path("../dssm.toml")):
        assert not needs_new_towers(weekly, Config.read(path), teacher=taught_by)
    assert needs_new_towers(weekly, Config.read("../dssm.toml"), teacher="intfloat/e5-small-v2")


def test_runs_share_a_lock_only_if_their_clients_reach_the_same_cluster():
    def lock_for(url):
        return run._lock(dssm.connect(OpenSearch(url)).cluster, "shop").lock_file

    assert lock_for("http://staging:9200") == lock_for("http://staging:9200") != lock_for("http://production:9200")
