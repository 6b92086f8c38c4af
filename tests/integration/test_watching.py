"""`retrain --watch`: it keeps the clicks fresh, beside another watcher and beside an operator."""

import contextlib
import itertools
import re
import subprocess
import sys
import threading
import time
import urllib.request
from datetime import timedelta

import pytest

from dssm_reranker import Config, Connection
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import store, upkeep
from dssm_reranker.retraining import refresh, towers, watch
from learners import append, as_csv, search
from support import eventually
from weeks import TEXTS, Weeks, train_at_once

pytestmark = pytest.mark.any_engine

_HASTY = "import dssm_cli.main as cli, dssm_reranker.retraining.watch as watch; watch.PAUSE_SECONDS = 0.2; cli.main()"
_clients = itertools.count()


@pytest.fixture
def weeks(shop, click_model, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "PAUSE_SECONDS", 0.05)
    return Weeks(shop, tmp_path).serve(click_model)


def click(weeks, key, count=40):
    """Appends the clicks of some new clients, each a second after the one before."""
    numbers = list(itertools.islice(_clients, count))
    searches = [search(14 * 24 + number / 3600, f"new-{number}", TEXTS[0], key) for number in numbers]
    append(weeks.folder / "logs/week-2.csv", as_csv(searches, header=False))


def deployment_of(weeks):
    return store.read_all(weeks.shop.cluster)[weeks.shop.name].deployment


@contextlib.contextmanager
def watching(weeks, state=".dssm"):
    """Runs a watcher in a thread, and gives the list of its results."""
    config = Config.read(weeks.config).model_copy(update={"state": weeks.folder / state})
    stop, results = threading.Event(), []
    options = {"stop": stop, "on_result": results.append}
    thread = threading.Thread(target=Connection(weeks.shop.cluster).watch, args=[config], kwargs=options)
    thread.start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def watcher_process(weeks, node, *flags):
    command = [sys.executable, "-c", _HASTY, "retrain", "--watch", "--url", node.url, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=weeks.folder, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_process_serves_new_clicks_answers_prometheus_and_stops_on_sigterm(weeks, node):
    _, new = weeks.change_a_wish()
    with watcher_process(weeks, node, "--metrics-port", "0") as process:
        url = process.stderr.readline().split()[-1]
        assert "no click that is new" in process.stdout.readline()
        click(weeks, new)
        assert "Refreshed with 40 new clicks" in process.stdout.readline()
        assert weeks.first_hit() == new
        with urllib.request.urlopen(url) as answer:
            metrics = dict(re.findall(r"^dssm_watch_(\S+) (\S+)", answer.read().decode(), re.MULTILINE))
        assert float(metrics["clicks_total"]) == 40
        assert float(metrics["last_success_timestamp_seconds"]) == pytest.approx(time.time(), abs=30)
        process.terminate()
        assert (process.wait(15), process.stderr.read()) == (0, "")
    assert deployment_of(weeks).refreshing.watcher is None


def test_sigterm_ends_a_training_and_leaves_nothing_behind(weeks, node, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with watcher_process(weeks.configure("train_every_days = 0"), node) as process:
        eventually(lambda: list(scratch.glob("dssm-retrain-*/judgments.tsv")))
        time.sleep(2)
        process.terminate()
        assert process.wait(25) == 0
        assert "Traceback" not in process.stderr.read()
    assert (list(scratch.glob("dssm-*")), len(deployment_of(weeks).models)) == ([], 1)
    assert weeks.index.status().problems == []


def test_a_second_watcher_stands_by_and_takes_over_and_with_none_the_clicks_are_stale(weeks, monkeypatch):
    old, new = weeks.change_a_wish()
    with contextlib.ExitStack() as second:
        with watching(weeks) as of_first:
            eventually(lambda: of_first)
            of_second = second.enter_context(watching(weeks, "elsewhere"))
            click(weeks, new)
            eventually(lambda: weeks.first_hit() == new and of_second)
            assert {one.reason for one in [*of_second, weeks.retrain()]} == {"A watcher keeps the clicks fresh."}
        click(weeks, old, 200)
        eventually(lambda: weeks.first_hit() == old)

    assert weeks.index.status().problems == []
    monkeypatch.setattr(upkeep, "LEASE", timedelta())
    assert "The clicks are stale: no watcher has run" in weeks.index.status().problems[0]
    weeks.retrain()
    assert weeks.index.status().problems == []


def test_a_watcher_that_was_killed_is_replaced_once_its_lease_is_over(weeks, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(watch, "record", lambda *_: None)
        with watching(weeks) as results:
            eventually(lambda: results)
    _, new = weeks.change_a_wish()
    click(weeks, new)
    with watching(weeks) as results:
        assert eventually(lambda: results)[0].reason == "A watcher keeps the clicks fresh."
        for module in (upkeep, refresh):
            monkeypatch.setattr(module, "LEASE", timedelta(seconds=1))
        eventually(lambda: weeks.first_hit() == new)


def test_it_starts_from_nothing_and_clicks_go_on_while_it_trains(shop, make_model, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(watch, "_SLOW_WORK_SECONDS", 0)
    trainings, may_end = train_at_once(monkeypatch, make_model()[1]), threading.Event()
    fit = towers.fit
    monkeypatch.setattr(towers, "fit", lambda *given: (not trainings or may_end.wait(60)) and fit(*given))

    weeks = Weeks(shop, tmp_path).configure("train_every_days = 0")
    with watching(weeks) as results:
        eventually(lambda: any("No click log matches" in one.reason for one in results))
        weeks.write(2).write(1)
        eventually(lambda: any(one.name == "v1" for one in results))
        _, new = weeks.change_a_wish()
        click(weeks, new)
        eventually(lambda: weeks.first_hit() == new)
        may_end.set()
        eventually(lambda: any(one.name == "v2" for one in results))
    assert (weeks.first_hits(), weeks.index.status().problems) == (weeks.wanted, [])


class Interleaving(Cluster):
    """Has `other` run to its end before its write number `write` to the deployment."""

    def __init__(self, cluster, write, other):
        super().__init__(cluster.client)
        self.writes_left, self.other = write, other

    def request(self, method, *path, **options):
        if method == "PUT" and path[0] in (store.INDEX, "_component_template"):
            self.writes_left -= 1
            if self.writes_left == -1:
                self.other()
        return super().request(method, *path, **options)


def test_a_command_and_a_refresh_both_hold_whichever_write_of_one_the_other_comes_before(weeks):
    cluster, key = weeks.shop.cluster, weeks.wanted[TEXTS[0]]
    clicks, weights = deployment_of(weeks).tables[-1].parts[-1].through, itertools.count(3, 0.5)

    def assert_both_hold(weight):
        deployment = deployment_of(weeks)
        assert (deployment.serving.weight, deployment.tables[-1].parts[-1].through) == (weight, clicks)

    for write, weight in zip(range(3), weights, strict=False):
        click(weeks, key, 1)
        clicks += 1
        Connection(Interleaving(cluster, write, weeks.retrain)).index(weeks.shop.name).enable(weight=weight)
        assert_both_hold(weight)
    for write, weight in zip(range(7), weights, strict=False):
        click(weeks, key, 1)
        clicks += 1
        weeks.retrain(Interleaving(cluster, write, lambda weight=weight: weeks.index.enable(weight=weight)))
        weeks.retrain()
        assert_both_hold(weight)


@pytest.mark.modes("plugin", "script")
def test_an_operators_commands_succeed_while_it_publishes_and_bring_back_no_old_clicks(weeks, other_model):
    operator, key = weeks.index, weeks.wanted[TEXTS[0]]
    commands = [
        lambda: operator.deploy(other_model.path),
        lambda: operator.add_override(TEXTS[1], weeks.pages[TEXTS[1]][-1]),
        lambda: operator.start_experiment(),
        lambda: operator.stop_experiment(),
        lambda: operator.enable(model="v2"),
        lambda: operator.rollback(),
    ]

    def latest_clicks():
        return deployment_of(weeks).tables[-1].parts[-1].through

    with watching(weeks) as results:
        for command in commands:
            before = latest_clicks()
            click(weeks, key, 1)
            eventually(lambda before=before: deployment_of(weeks).next_table or latest_clicks() > before)
            command()
            assert latest_clicks() >= before
            eventually(lambda before=before: latest_clicks() == before + 1)
    status = operator.status(verify=True)
    assert (status.serving, status.overrides, status.problems) == (status.models[0].id, 1, [])
    assert not any(result.refused for result in results)
