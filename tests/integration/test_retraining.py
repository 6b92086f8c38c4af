"""`init` and `retrain`, on generated weeks of traffic: when it trains, and what it leaves to an operator."""

import json
import tomllib
from itertools import islice
from unittest.mock import Mock

import pytest

import weeks as faults
from dssm_reranker import HELD, Connection
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.deployment import store
from dssm_reranker.retraining import towers
from sites import wishes
from support import CATALOGUE, dssm, match, refused
from weeks import TEXTS, Weeks, train_at_once

pytestmark = pytest.mark.any_engine


@pytest.fixture
def weeks(shop, click_model, tmp_path):
    return Weeks(shop, tmp_path).serve(click_model)


@pytest.fixture
def trainings(make_model, monkeypatch):
    return train_at_once(monkeypatch, make_model()[1])


@pytest.fixture
def untrained(shop, trainings, tmp_path):
    """No model has served, and there is no log."""
    return Weeks(shop, tmp_path)


@pytest.mark.modes("plugin", "script")
def test_init_and_retrain_are_all_it_takes_and_old_towers_are_trained_anew(shop, small_tables, tmp_path):
    weeks = Weeks(shop, tmp_path).write(1).write(2)
    (tmp_path / "query.json").unlink()
    connection = Connection(shop.cluster)
    with refused("exists already. Edit it, or add --force"):
        connection.init(weeks.config, index=shop.name)
    assert connection.init(weeks.config, index=shop.name, force=True).wrote_query
    written = tomllib.loads(weeks.config.read_text())
    assert (written["fields"], written["logs"]) == (["title", "description"], ["logs/*"])

    first = weeks.retrain()
    assert (first.promoted, first.kind, first.name) == (True, "training", "v1")
    assert weeks.first_hits() == weeks.wanted
    [model] = weeks.index.status().models
    assert (str(model.log), bool(model.vectors)) == ("2026-03-02 to 2026-03-15", False)

    if not shop.scripted:
        weeks.configure("train_every_days = 10")
        assert [weeks.write(week).retrain().kind for week in (3, 4)] == ["refresh", "training"]
        assert (weeks.first_hits(), weeks.index.status().problems) == (weeks.wanted, [])


@pytest.mark.modes("plugin", "script")
def test_a_refresh_keeps_the_model_and_the_settings(weeks, click_model):
    weeks.index.enable(weight=2.5, window=60)
    weeks.index.add_override(TEXTS[1], weeks.pages[TEXTS[1]][-1])
    assert not weeks.retrain().promoted
    weeks.change_a_wish()
    result = weeks.write(3, islice(weeks.searches(3, 8400, TEXTS[:1]), 100)).retrain()
    assert (result.promoted, result.kind, result.uploaded.is_delta) == (True, "refresh", True)
    assert weeks.first_hits() == weeks.wanted | {TEXTS[1]: weeks.pages[TEXTS[1]][-1]}
    status = weeks.index.status()
    assert [(model.id, model.weight) for model in status.models] == [(click_model.manifest.id, 2.5)]
    assert (status.ranking.window, status.problems) == (60, [])


def test_a_first_log_with_a_broken_end_is_refused_and_its_broken_days_are_never_trained_on(untrained, trainings):
    weeks = untrained.write(1).write(2)
    result = weeks.write(3, faults.neighbouring_tile(weeks.searches(3))).retrain()
    assert (result.refused, result.model, trainings) == (True, None, [])
    result = weeks.write(4).retrain()
    assert (result.promoted, weeks.first_hits()) == (True, weeks.wanted)
    assert {f"2026-03-{day}" for day in range(16, 23)} <= result.left_out.keys()
    assert trainings[0].clicks == pytest.approx(result.clicks, rel=0.01)


def test_the_towers_get_a_sample_of_many_queries_and_the_table_gets_them_all(untrained, trainings, monkeypatch):
    monkeypatch.setattr(towers, "_MOST_QUERIES", 8)
    result = untrained.write(1).write(2).retrain()
    assert (trainings[0].written[0].queries, result.promoted) == (8, True)
    assert untrained.first_hits() == untrained.wanted


def test_clicks_that_come_during_the_first_training_are_learnt_once(untrained, monkeypatch):
    fit = towers.fit
    monkeypatch.setattr(towers, "fit", lambda *arguments: untrained.write(3) and fit(*arguments))
    untrained.write(1).write(2).retrain()
    logs = (untrained.folder / "logs").iterdir()
    clicks = sum(line.endswith(",1") for log in logs for line in log.read_text().splitlines())
    assert not untrained.retrain().promoted
    learnt = store.read_all(untrained.shop.cluster)[untrained.shop.name].deployment.tables[-1].parts[-1].through
    untrained.retrain(force=True, full=False)
    anew = store.read_all(untrained.shop.cluster)[untrained.shop.name].deployment.tables[-1].parts[-1].through
    assert learnt == anew == pytest.approx(clicks, rel=0.02)


@pytest.mark.parametrize("searches_a_week", [10, 100])
def test_a_quiet_first_log_is_not_taken_for_a_broken_one(untrained, searches_a_week):
    for week in range(1, 7):
        untrained.write(week, untrained.searches(week, searches_a_week))
    result = untrained.retrain()
    assert (result.promoted, result.left_out) == (True, {})


def test_a_log_of_too_few_queries_is_refused_in_the_logs_own_terms(untrained):
    result = untrained.write(1, untrained.searches(1, 500, TEXTS[:2])).retrain()
    assert (result.refused, result.reason) == (True, "The logs have clicks for only 2 queries, and a training needs 4.")


def test_a_new_numeric_field_causes_one_training_though_it_is_of_no_use(untrained):
    weeks = untrained.write(1).write(2)
    assert weeks.retrain().promoted
    weeks.configure('numeric_fields = ["price", "stock"]')
    assert [weeks.write(week).retrain().kind for week in (3, 4)] == ["training", "refresh"]


def test_a_due_training_that_raises_leaves_the_clicks_fresh_and_shows_until_one_succeeds(untrained, monkeypatch):
    weeks = untrained.write(1).write(2).configure("train_every_days = 7")
    assert weeks.retrain().promoted
    _, new = weeks.change_a_wish()
    with monkeypatch.context() as patch:
        patch.setattr(towers, "fit", Mock(side_effect=OSError("libtorch.so is missing")))
        result = weeks.write(3).retrain()
    assert (result.promoted, result.training_error) == (True, "OSError: libtorch.so is missing")
    assert weeks.first_hit() == new
    assert "libtorch.so is missing" in weeks.index.status().problems[0]
    assert (weeks.retrain().kind, weeks.index.status().problems) == ("training", [])


def test_towers_that_were_rolled_back_do_not_come_back_at_once(untrained):
    weeks = untrained.write(1).write(2).configure("train_every_days = 7")
    assert [weeks.retrain().name, weeks.write(3).retrain().name] == ["v1", "v2"]
    assert weeks.write(4).retrain(full=False).promoted
    assert weeks.index.rollback("training").undone == "training"
    assert (weeks.retrain().name, weeks.first_hits()) == ("v1", weeks.wanted)


def test_a_switch_to_tenants_trains_on_no_click_and_leaves_no_way_back_to_shared_ones(new_site, trainings):
    site = new_site(id_field="sku", context="store")
    for week in (1, 2):
        site.log(week, wishes(3), store="north").log(week, wishes(5), store="south")
    site.folder.joinpath("query.json").write_text(json.dumps({"query": match("%SearchText%")}))
    assert site.retrain().promoted
    result = site.configure(id_field="sku", context="store", share_clicks=False).retrain()
    assert (result.promoted, result.kind) == (True, "training"), result.reason
    assert [site.first_products(context=store) for store in ("north", "south", "east")] == [
        wishes(3),
        wishes(5),
        wishes(1),
    ]
    site.index.rollback()
    assert site.first_products(context="east") == wishes(1)


@pytest.mark.modes("script")
@pytest.mark.usefixtures("has_knn")
def test_a_refresh_replaces_stale_neighbours_and_goes_on_if_it_cannot(shop, learnt_model, tmp_path):
    weeks = Weeks(shop, tmp_path).serve(learnt_model)
    shop.backfill()
    shop.put("p0", {"title": "paper kite"})
    assert weeks.index.status(verify=True).models[-1].stale == 1
    result = weeks.write(3).retrain()
    assert (result.promoted, result.kind, result.backfill_error) == (True, "refresh", None)
    assert weeks.index.status(verify=True).models[-1].stale == 0

    shop.put("p0", CATALOGUE["p0"])
    [neighbours] = neighbour_index.existing(shop.cluster, store.read_all(shop.cluster)[shop.name].deployment)
    shop.cluster.request("PUT", neighbours, "_settings", body={"index.blocks.write": True})
    result = weeks.write(4).retrain()
    assert result.promoted
    assert "block" in result.backfill_error


def test_it_leaves_alone_what_an_operator_has_decided(weeks):
    old, new = weeks.change_a_wish()
    assert weeks.write(3).retrain().promoted
    assert weeks.index.rollback().undone == "refresh"
    assert (weeks.retrain().reason, weeks.first_hit()) == (HELD, old)

    weeks.index.lift_rollback()
    weeks.index.start_experiment()
    result = weeks.write(4).retrain(full=True)
    assert (result.promoted, result.kind, weeks.first_hit()) == (True, "refresh", new)
    assert "until the experiment is stopped" in result.training_error
    weeks.index.disable()
    assert "switched off" in weeks.retrain().reason
    assert weeks.index.status().serving is None


@pytest.mark.modes("plugin", "script")
def test_a_holdout_stays_on_bm25_while_the_others_follow_each_refresh(weeks):
    holdout = weeks.index.start_experiment(holdout=20).experiment
    client_in = {holdout.assign(str(client)).name: str(client) for client in range(50)}

    def first_hit(arm):
        return weeks.first_hit(ext={"dssm": {"client_id": client_in[arm]}})

    old, new = weeks.change_a_wish()
    assert weeks.write(3).retrain().promoted
    assert (first_hit("bm25"), first_hit("reranked")) == (weeks.pages[TEXTS[0]][0], new)
    weeks.index.rollback()
    assert (first_hit("reranked"), weeks.index.status().experiment.name) == (old, holdout.name)


def test_the_commands_take_their_defaults_from_the_file_and_a_refresh_needs_no_torch(weeks, node, monkeypatch):
    weeks.configure(f'url = "{node.url}"')
    monkeypatch.chdir(weeks.write(3).folder)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    refresh = dssm("retrain", "--json")
    assert json.loads(refresh.stdout)["promoted"] is True
    assert "duckdb" in refresh.stderr
    assert " torch" not in refresh.stderr
    monkeypatch.delenv("PYTHONPROFILEIMPORTTIME")

    advised = dssm("search", "blue-cup").stdout.partition("dssm why ")[2].split()
    assert "rank 1, score" in dssm("why", *advised).stdout
    assert "week-3.csv" in dssm("clicks", "--out", "all.tsv").stdout
    assert "week-3.csv" not in dssm("clicks", "logs/week-1.csv", "--out", "one.tsv").stdout
    assert dssm("status", "--check").returncode == 0

    weeks.write(4, faults.neighbouring_tile(weeks.searches(4)))
    monkeypatch.chdir(weeks.folder / "logs")
    refusal = dssm("retrain", "--config", weeks.config)
    assert (refusal.returncode, "run dssm retrain --force once. v1 goes on" in refusal.stdout) == (1, True)
    assert dssm("status", "--check", "--config", weeks.config).returncode == 1
    (weeks.folder / "logs/dssm.toml").write_text("indx = 1")
    assert "dssm.toml is wrong" in dssm("disable").stderr
    assert "plain BM25" in dssm("disable", "--index", weeks.shop.name, "--url", node.url).stdout
    (weeks.folder / "logs/dssm.toml").unlink()
    assert "There is no dssm.toml. Run dssm init" in dssm("retrain").stderr
