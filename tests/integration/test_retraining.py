"""`init` and `retrain`, on generated weeks of traffic."""

import contextlib
import itertools
import json
import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event
from types import SimpleNamespace

import pytest

import weeks as faults
from dssm_encoder.scoring.rule import ScoringRule
from dssm_encoder.training.export import export
from dssm_reranker import Connection
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.deployment import registry, store
from dssm_reranker.retraining import run
from dssm_reranker.retraining.job import Job
from dssm_reranker.training.by_time import memory_of
from support import CATALOGUE, FIELDS, QUERY, Dying, Interrupted, dssm, eventually, match, refused, serving
from weeks import START, TEXTS, Weeks

pytestmark = pytest.mark.any_engine


@pytest.fixture
def weeks(shop, learnt_model, tmp_path):
    """A model that was made by hand serves, and has been refreshed with two weeks."""
    shop.deploy(learnt_model)
    shop.enable()
    weeks = Weeks(shop, tmp_path).write(1).write(2)
    assert retrain(weeks).promoted
    return weeks


@pytest.fixture
def untrained(shop, make_model, tmp_path, monkeypatch):
    """No model has served, and there is no log. A training takes no time, and finds only the clicks of use."""

    def train(job, judged, _):
        towers, rule = make_model()[1], ScoringRule(cosine=0, clicks=2)
        memory = memory_of(read_judgments(judged.written[0].path), towers.hashing.alphabet)
        model = export(
            towers, job.scratch / "model", fields=FIELDS, weight=2, neutral=0, query=QUERY, rule=rule, memory=memory
        )
        return SimpleNamespace(weight=2), model

    monkeypatch.setattr(Job, "train", train)
    return Weeks(shop, tmp_path)


def retrain(weeks, **options):
    return Connection(weeks.shop.cluster).retrain(weeks.config, **options)


def index(weeks):
    return Connection(weeks.shop.cluster).index(weeks.shop.name)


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

    first = retrain(weeks)
    assert (first.promoted, first.kind, first.name) == (True, "training", "v1")
    assert weeks.first_hits() == weeks.wanted
    [model] = index(weeks).status().models
    assert (str(model.log), bool(model.vectors)) == ("2026-03-02 to 2026-03-15", False)

    if not shop.scripted:
        weeks.config.write_text(weeks.config.read_text() + "train_every_days = 10\n")
        assert [retrain(weeks.write(week)).kind for week in (3, 4)] == ["refresh", "training"]
    weeks.config.write_text(weeks.config.read_text().replace(', "description"', ""))
    assert retrain(weeks).kind == "training"
    status = index(weeks).status()
    assert (weeks.first_hits(), status.problems) == (weeks.wanted, [])
    assert (status.models[-1].fields, bool(status.models[-1].vectors)) == (("title",), False)


@pytest.mark.modes("plugin", "script")
def test_a_refresh_keeps_the_vectors_and_the_settings_and_old_models_retire(weeks, learnt_model):
    index(weeks).enable(weight=2.5, window=60)
    index(weeks).add_override(TEXTS[0], weeks.pages[TEXTS[0]][-1])
    assert not retrain(weeks).promoted
    results = [retrain(weeks.write(week)) for week in (3, 4)]
    assert [(one.promoted, one.kind, one.retired) for one in results] == [
        (True, "refresh", ()),
        (True, "refresh", ("v1",)),
    ]
    assert weeks.first_hits() == weeks.wanted | {TEXTS[0]: weeks.pages[TEXTS[0]][-1]}
    status = index(weeks).status()
    assert [(model.name, model.weight) for model in status.models] == [("v2", 2.5), ("v3", 2.5), ("v4", 2.5)]
    assert {model.vector_field for model in status.models} == {learnt_model.manifest.vector_field}
    assert status.ranking.window == 60
    assert [event.action for event in status.history] == ["enabled", "promoted", "enabled", "promoted", "promoted"]


def assert_a_broken_third_week_is_refused(weeks, *more_faults):
    """The first three faults show with or without a serving model."""
    for fault, reason in (
        (faults.a_twentieth, "searches each, against a usual 300"),
        (faults.other_ids, "Only 0% of the clicks are on documents that the index has"),
        (faults.flood, "They look like bots"),
        *more_faults,
    ):
        result = retrain(weeks.write(3, fault(weeks.searches(3))))
        assert (result.refused, result.promoted, reason in result.reason) == (True, False, True), result.reason


def test_a_broken_week_is_refused_with_its_reason_and_is_never_learnt_from(weeks):
    before = weeks.served()
    assert_a_broken_third_week_is_refused(
        weeks,
        (faults.shuffled_clicks, "The serving model scores"),
        (faults.neighbouring_tile, "The serving model scores"),
    )
    assert weeks.served() == before
    assert "was refused" in index(weeks).status().problems[0]

    recovered = retrain(weeks.write(4))
    assert (recovered.promoted, len(recovered.left_out)) == (True, 7)
    later = retrain(weeks.write(5))
    assert (later.promoted, later.left_out) == (True, {})
    assert later.reason.startswith("Refreshed with 8,40")
    assert (weeks.first_hits(), index(weeks).status().problems) == (weeks.wanted, [])


def test_a_first_log_with_a_broken_end_is_refused_unless_forced(untrained):
    weeks = untrained.write(1).write(2)
    assert_a_broken_third_week_is_refused(weeks, (faults.no_clicks, "A search gets 0.00 clicks"))
    assert retrain(weeks.write(3, faults.a_twentieth(weeks.searches(3))), force=True).promoted
    assert retrain(weeks.write(4, faults.a_twentieth(weeks.searches(4)))).promoted


def test_a_broken_week_of_a_first_log_is_never_learnt_from(untrained):
    weeks = untrained
    weeks.wanted |= {text: weeks.pages[text][0] for text in TEXTS[::2]}
    weeks.write(1, faults.neighbouring_tile(weeks.searches(1))).write(2).write(3)
    first = retrain(weeks)
    assert list(first.left_out) == [f"2026-03-0{day}" for day in range(2, 9)]
    assert first.left_out["2026-03-02"].startswith("BM25 scores")
    assert first.reason.startswith("Trained on 4,20")
    assert retrain(weeks.write(4)).reason.startswith("Refreshed with 6,30")


@pytest.mark.parametrize("searches_a_week", [10, 100])
def test_a_quiet_first_log_is_not_taken_for_a_broken_one(untrained, searches_a_week):
    for week in range(1, 7):
        untrained.write(week, untrained.searches(week, searches_a_week))
    result = retrain(untrained)
    assert (result.promoted, result.left_out) == (True, {})


def test_a_new_numeric_field_causes_one_training_though_it_is_of_no_use(untrained):
    weeks = untrained.write(1).write(2)
    assert retrain(weeks).promoted
    weeks.config.write_text(weeks.config.read_text() + 'numeric_fields = ["price", "stock"]\ntrain_every_days = 999\n')
    assert retrain(weeks.write(3), force=True).kind == "training"
    assert retrain(weeks.write(4)).kind == "refresh"


@pytest.mark.modes("script")
@pytest.mark.usefixtures("has_knn")
def test_a_refresh_replaces_stale_neighbours_and_goes_on_if_it_cannot(weeks):
    shop = weeks.shop
    shop.backfill()
    shop.put("p0", {"title": "paper kite"})
    assert index(weeks).status(verify=True).models[-1].stale == 1
    result = retrain(weeks.write(3))
    assert (result.promoted, result.kind, result.backfill_error) == (True, "refresh", None)
    assert index(weeks).status(verify=True).models[-1].stale == 0

    shop.put("p0", CATALOGUE["p0"])
    [neighbours] = neighbour_index.existing(shop.cluster, store.read_all(shop.cluster)[shop.name].deployment)
    shop.cluster.request("PUT", neighbours, "_settings", body={"index.blocks.write": True})
    result = retrain(weeks.write(4))
    assert result.promoted
    assert "block" in result.backfill_error


def test_logs_that_have_lost_their_earlier_weeks_are_refused_unless_forced(weeks):
    for log in weeks.folder.glob("logs/*"):
        log.unlink()
    weeks.write(3, list(weeks.searches(3))[:600])
    assert "have only 600 searches" in retrain(weeks).reason
    assert retrain(weeks, force=True).promoted


def test_wrong_clocks_and_searches_with_no_time_are_left_out(weeks):
    searches = list(weeks.searches(3))
    for rows in searches[::50]:
        for row in rows:
            row[0] = row[0].replace("2026", "2028")
    untimed = [[["", *row[1:]] for row in rows] for rows in faults.neighbouring_tile(weeks.searches(9))]
    result = retrain(weeks.write(3, searches + untimed))
    assert result.reason == "Refreshed with 6,258 searches, from 2026-03-02 to 2026-03-22."
    assert retrain(weeks.write(4)).promoted


def test_a_log_with_no_times_and_no_clients_is_checked_file_by_file(shop, learnt_model, tmp_path):
    weeks = Weeks(shop, tmp_path)
    shop.deploy(learnt_model).enable()

    def after(week, searches):
        weeks.write(week, [[["", "", *row[2:]] for row in rows] for rows in searches])
        os.utime(tmp_path / f"logs/week-{week}.csv", (0, (START + timedelta(weeks=week)).timestamp()))
        return retrain(weeks)

    assert [after(week, weeks.searches(week)).promoted for week in (1, 2, 3)] == [True] * 3
    assert "may be bots" in after(4, faults.flood(weeks.searches(4))).reason
    assert "The serving model scores" in after(4, faults.neighbouring_tile(weeks.searches(4))).reason
    assert after(5, weeks.searches(5)).reason.startswith("Refreshed with 8,400 searches")


def test_a_change_that_is_forced_in_once_is_the_usual_from_then_on(weeks):
    quiet = list(weeks.searches(3))[::10]
    # Days are counted back from the log's end, so the last one has 9 searches of week 2 as well.
    assert "have 39 searches each, against a usual 300" in retrain(weeks.write(3, quiet[:30])).reason
    assert retrain(weeks, force=True).promoted
    assert [retrain(weeks.write(3, quiet[: 30 * days])).promoted for days in (3, 7)] == [True, True]


def test_a_launch_gets_through_though_it_triples_the_traffic(weeks):
    weeks.shop.put("new", CATALOGUE[weeks.wanted[TEXTS[0]]])
    weeks.pages[TEXTS[0]].insert(2, "new")
    weeks.wanted[TEXTS[0]] = "new"
    launch = [[[row[0], f"fan-{row[2]}", *row[2:]] for row in rows] for rows in weeks.searches(3, 4200, TEXTS[:1])]
    usual = [[[*row[:2], f"usual-{row[2]}", *row[3:]] for row in rows] for rows in weeks.searches(3)]
    assert retrain(weeks.write(3, launch + usual)).promoted
    assert weeks.first_hits() == weeks.wanted


def test_its_own_order_in_the_clicks_does_not_keep_a_better_result_down(weeks):
    """Users are shown what serves. Most come to want its fifth result, though the first still gets more clicks."""
    text = TEXTS[0]
    for week in (3, 4, 5):
        weeks.pages = weeks.served()
        if week == 3:
            old, new = weeks.wanted[text], weeks.pages[text][4]
        for_the_old = list(weeks.searches(week))
        weeks.wanted[text] = new
        for_the_new = list(weeks.searches(week))
        weeks.wanted[text] = old
        searches = [pair[number % 10 < 7] for number, pair in enumerate(zip(for_the_old, for_the_new, strict=True))]
        clicked = [row[5] for rows in searches for row in rows if row[3] == text and row[6]]
        assert week > 3 or clicked.count(old) > clicked.count(new)
        assert retrain(weeks.write(week, searches)).promoted
    assert weeks.first_hits()[text] == new


def test_it_leaves_alone_what_an_operator_has_decided(weeks):
    operator = index(weeks)
    assert retrain(weeks.write(3)).name == "v3"
    operator.rollback()
    assert (retrain(weeks).reason, operator.status().models[1].state) == (
        "The logs have no search that is new.",
        "serving",
    )
    weeks.write(4)
    operator.start_experiment()
    assert "is running" in retrain(weeks).reason
    operator.disable()
    assert "switched off" in retrain(weeks).reason
    assert operator.status().serving is None


@pytest.mark.modes("plugin", "script")
def test_a_holdout_stays_on_bm25_while_the_others_follow_each_promotion(weeks):
    shop = weeks.shop
    holdout = index(weeks).start_experiment(holdout=20).experiment
    client_in = {holdout.assign(str(client)).name: str(client) for client in range(50)}

    def first_hit(client):
        response = shop.search(query=match(TEXTS[0]), ext={"dssm": {"client_id": client}})
        return response["hits"]["hits"][0]["_id"]

    old, weeks.wanted[TEXTS[0]] = weeks.wanted[TEXTS[0]], weeks.pages[TEXTS[0]][5]
    assert retrain(weeks.write(3).write(4)).promoted
    assert first_hit(client_in["bm25"]) == shop.bm25(query=match(TEXTS[0]))["hits"]["hits"][0]["_id"]
    assert first_hit(client_in["reranked"]) == first_hit(None) == weeks.wanted[TEXTS[0]]
    index(weeks).rollback()
    assert (first_hit(client_in["reranked"]), index(weeks).status().experiment.name) == (old, holdout.name)


def test_a_run_that_is_killed_at_any_write_harms_nothing(weeks):
    shop, before = weeks.shop, serving(weeks.shop)
    weeks.write(3)
    for life in itertools.count():
        with contextlib.suppress(Interrupted):
            Connection(Dying(shop.cluster, life)).retrain(weeks.config)
            break
        status = index(weeks).status()
        assert serving(shop) == status.serving
        eventually(lambda: not index(weeks).status().problems)
        assert len(status.models) <= 3
    assert life > 3
    assert serving(shop) != before
    assert weeks.first_hits() == weeks.wanted


def test_of_two_runs_at_once_on_two_machines_at_most_one_promotes(weeks, monkeypatch):
    monkeypatch.setattr(run, "_lock", lambda *_: contextlib.nullcontext())
    weeks.write(3)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: retrain(weeks), range(2)))
    results.append(retrain(weeks))
    assert [result.promoted for result in results].count(True) == 1
    assert not any(result.refused for result in results)
    registry.load(weeks.shop.cluster, serving(weeks.shop))
    assert index(weeks).status().problems == []


class Pausing(Cluster):
    """Before its first write to `place` that has `text` in it, it says that it has `arrived`, and waits `until`."""

    def __init__(self, cluster, place, text, *, arrived, until):
        super().__init__(cluster.client)
        self.write, self.text, self.arrived, self.until = ("PUT", place), text, arrived, until

    def request(self, method, *path, **options):
        if (method, *path[:1]) == self.write and self.text in str(options.get("body")):
            self.arrived.set()
            assert self.until.wait(60)
        return super().request(method, *path, **options)


def test_a_run_that_reads_while_another_is_half_way_through_its_promotion_does_not_undo_it(weeks, monkeypatch):
    """The first has written its record and has yet to publish it, so the second sees the old model serve."""
    monkeypatch.setattr(run, "_lock", lambda *_: contextlib.nullcontext())
    cluster, config = weeks.shop.cluster, weeks.write(3).config
    half_way, has_read, has_ended = Event(), Event(), Event()
    first = Pausing(cluster, "_component_template", "Refreshed with 6,30", arrived=half_way, until=has_read)
    second = Pausing(cluster, store.INDEX, "", arrived=has_read, until=has_ended)
    with ThreadPoolExecutor(2) as pool:
        winner = pool.submit(Connection(first).retrain, config)
        winner.add_done_callback(lambda _: has_ended.set())
        assert half_way.wait(60)
        loser = Connection(second).retrain(config)
    assert (winner.result().promoted, loser.promoted, loser.refused) == (True, False, False)
    status = index(weeks).status()
    assert (serving(weeks.shop), status.problems) == (winner.result().model, [])
    assert [event.action for event in status.history] == ["enabled", "promoted", "promoted"]


def test_the_commands_take_their_defaults_from_the_file_and_a_refresh_needs_no_torch(weeks, node, monkeypatch):
    weeks.config.write_text(weeks.config.read_text() + f'url = "{node.url}"\n')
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
    assert (refusal.returncode, "run dssm retrain --force once. v3 goes on" in refusal.stdout) == (1, True)
    assert dssm("status", "--check", "--config", weeks.config).returncode == 1
    (weeks.folder / "logs/dssm.toml").write_text("indx = 1")
    assert "dssm.toml is wrong" in dssm("disable").stderr
    assert "plain BM25" in dssm("disable", "--index", weeks.shop.name, "--url", node.url).stdout
    (weeks.folder / "logs/dssm.toml").unlink()
    assert "There is no dssm.toml. Run dssm init" in dssm("retrain").stderr
