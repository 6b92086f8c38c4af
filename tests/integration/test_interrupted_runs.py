"""A retraining that is killed, loses its cluster or its state, or meets another, loses no click and repeats none."""

import contextlib
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from dssm_reranker import Config, Connection
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import index_documents
from dssm_reranker.deployment import registry, store
from dssm_reranker.errors import Unavailable
from dssm_reranker.learning import learner
from learners import Reader, Traffic, clients_of, without_a_node
from support import Dying, Interrupted, eventually
from ubi_records import event, query
from weeks import Weeks, train_at_once

pytestmark = pytest.mark.any_engine


@pytest.fixture
def weeks(shop, click_model, tmp_path):
    return Weeks(shop, tmp_path).serve(click_model)


def deployment_of(weeks):
    return store.read_all(weeks.shop.cluster)[weeks.shop.name].deployment


def assert_each_click_serves_once(weeks):
    rows = [line for log in weeks.folder.glob("logs/*") for line in log.read_text().splitlines()]
    assert deployment_of(weeks).tables[-1].parts[-1].through == sum(row.endswith(",1") for row in rows)
    assert weeks.first_hits() == weeks.wanted
    eventually(lambda: not weeks.index.status().problems)


def leftovers(cluster):
    cluster.request("POST", registry.INDEX, "_refresh")
    hits = cluster.request("GET", registry.INDEX, "_search", size=1000, _source=False)["hits"]["hits"]
    used = {id for saved in store.read_all(cluster).values() for id in saved.deployment.stored}
    return {hit["_id"].partition(":")[0] for hit in hits} - used


@pytest.mark.parametrize("has_state", [True, False])
def test_a_refresh_that_is_killed_at_any_write_harms_nothing(weeks, has_state):
    either = weeks.change_a_wish()
    weeks.write(3)
    if not has_state:
        shutil.rmtree(weeks.folder / ".dssm")
    for life in itertools.count():
        with contextlib.suppress(Interrupted):
            weeks.retrain(Dying(weeks.shop.cluster, life))
            break
        assert weeks.first_hit() in either
    assert life > 3
    assert_each_click_serves_once(weeks)
    assert leftovers(weeks.shop.cluster) == set()


def test_a_first_training_that_is_killed_at_any_write_is_finished_by_the_next(shop, make_model, tmp_path, monkeypatch):
    train_at_once(monkeypatch, make_model()[1])
    weeks = Weeks(shop, tmp_path).write(1)
    for life in itertools.count(2, 5):
        with contextlib.suppress(Interrupted):
            weeks.retrain(Dying(shop.cluster, life))
            break
    assert_each_click_serves_once(weeks)
    assert (len(deployment_of(weeks).models), leftovers(shop.cluster)) == (1, set())


def test_a_refresh_that_fails_in_its_state_or_loses_the_cluster_is_made_good(weeks, monkeypatch):
    def fail(*_):
        raise Unavailable("It is away.")

    weeks.change_a_wish()
    for week, place in ((3, (learner, "hold_bursts")), (4, (registry, "upload_part"))):
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(*place, fail)
            weeks.write(week).retrain()
    assert weeks.retrain().promoted
    assert_each_click_serves_once(weeks)


def test_a_state_that_is_damaged_or_put_back_from_a_backup_is_made_good(weeks):
    [state] = weeks.folder.glob(".dssm/*.duckdb")
    backup = state.read_bytes()
    weeks.change_a_wish()
    assert weeks.write(3).retrain().promoted
    for week, content in ((4, backup), (5, backup[: len(backup) // 2]), (6, b"not a database")):
        state.write_bytes(content)
        assert weeks.write(week).retrain(full=False).promoted
        assert_each_click_serves_once(weeks)


def on_another_machine(weeks):
    return Config.read(weeks.config).model_copy(update={"state": weeks.folder / "elsewhere"})


@pytest.mark.parametrize("machines", [1, 2])
def test_two_runs_at_once_learn_each_click_once(weeks, machines):
    weeks.change_a_wish()
    configs = [weeks.write(3).config, weeks.config if machines == 1 else on_another_machine(weeks)]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(Connection(weeks.shop.cluster).retrain, configs))
    results.append(weeks.retrain())
    assert not any(result.refused for result in results)
    assert_each_click_serves_once(weeks)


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


def test_a_run_that_reads_while_another_is_half_way_through_its_switch_does_not_undo_it(weeks):
    """The first has written its record and has yet to publish it, so the second sees the old clicks serve."""
    weeks.change_a_wish()
    cluster, config = weeks.shop.cluster, weeks.write(3).config
    half_way, has_read, has_ended = Event(), Event(), Event()
    first = Pausing(cluster, "_component_template", "to 2026-03-22", arrived=half_way, until=has_read)
    second = Pausing(cluster, store.INDEX, "", arrived=has_read, until=has_ended)
    with ThreadPoolExecutor(2) as pool:
        winner = pool.submit(Connection(first).retrain, config)
        winner.add_done_callback(lambda _: has_ended.set())
        assert half_way.wait(60)
        loser = Connection(second).retrain(on_another_machine(weeks))
    assert (winner.result().promoted, loser.promoted, loser.refused) == (True, False, False)
    assert_each_click_serves_once(weeks)


def test_ubi_indexes_are_read_on_from_where_they_were_left_even_after_a_rollover(cluster, tmp_path, monkeypatch):
    without_a_node(monkeypatch)
    searches = Traffic(queries=12, an_hour=10).searches(0, 12)

    def write(kind, index, some):
        firsts = [rows[0] for rows in some]
        clicks = [row for rows in some for row in rows if row[-1]]
        queries = [query(id, text, timestamp=time, client_id=client) for time, client, id, text, *_ in firsts]
        events = [event(row[2], "click", row[5], row[4], timestamp=row[0]) for row in clicks]
        cluster.find(index) or cluster.request("PUT", index, body={"settings": {"number_of_shards": 2}})
        index_documents(cluster, index, ((one["query_id"], one) for one in (queries if kind == "queries" else events)))

    reader = Reader(tmp_path / "none", cluster=cluster, ubi_indexes="followed-*")
    try:
        write("queries", "followed-queries", searches[:80])
        write("events", "followed-events-1", searches[:40])
        reader.learn()
        write("events", "followed-events-1", searches[40:100])
        reader.learn()
        write("queries", "followed-queries", searches[80:])
        write("events", "followed-events-2", searches[100:])
        reader.learn()
        assert (reader.clients(), reader.learn().clicks, reader.learn().cleaned) == (clients_of(searches), 0, None)
    finally:
        cluster.delete("followed-queries,followed-events-1,followed-events-2", ignore_unavailable=True)
