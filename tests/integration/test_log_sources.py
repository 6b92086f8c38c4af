"""Logs in the cluster's own indexes, and a web server's log under `retrain`."""

import json
import threading

import pytest

from dssm_reranker import Connection
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.retraining import watch
from learners import COLUMNS, Reader, Traffic, append, as_csv, clients_of, search, without_a_node
from support import eventually, index_documents, refused
from web_servers import URLS, ecs_records, nginx, requests_of
from weeks import TEXTS, Weeks

SEARCHES = Traffic(queries=12, an_hour=10).searches(0, 12)


@pytest.fixture
def write(cluster):
    """Adds records to an index, which is deleted afterwards."""
    written = {}

    def add(index, records):
        cluster.find(index) or cluster.request("PUT", index, body={"settings": {"number_of_shards": 2}})
        first = written.setdefault(index, 0)
        index_documents(cluster, index, ((str(id), record) for id, record in enumerate(records, first)))
        written[index] += len(records)

    yield add
    cluster.delete(",".join(written), ignore_unavailable=True)


def as_records(searches):
    """Only a result that was clicked has the field `clicked`."""
    records = [dict(zip(COLUMNS, row, strict=True)) for rows in searches for row in rows]
    return [{name: value for name, value in record.items() if value} for record in records]


def test_indexes_give_what_a_file_gives(cluster, write, tmp_path):
    write("site-clicks-1", as_records(SEARCHES[:50]))
    write("site-clicks-2", as_records(SEARCHES[50:]))
    (tmp_path / "log.csv").write_bytes(as_csv(SEARCHES))
    for name, log in (("a.tsv", "index:site-clicks-*"), ("b.tsv", tmp_path / "log.csv")):
        Connection(cluster).judge_clicks(log, out=tmp_path / name)
    assert read_judgments(tmp_path / "a.tsv") == read_judgments(tmp_path / "b.tsv")
    with refused("no index or alias 'nothing-"):
        Connection(cluster).judge_clicks("index:nothing-*", out=tmp_path / "c.tsv")


@pytest.mark.parametrize("as_documents", [as_records, lambda searches: ecs_records(requests_of(searches))])
def test_indexes_are_read_on_from_where_they_were_left(cluster, write, tmp_path, monkeypatch, as_documents):
    without_a_node(monkeypatch)
    reader = Reader(tmp_path / "none", cluster=cluster, indexes=["site-log-*"], **URLS)
    unclicked = search(12, "u7", "nothing good", None, ["p1", "p2"])
    for index, some in (("1", SEARCHES[:60]), ("1", SEARCHES[60:90]), ("2", SEARCHES[90:])):
        write(f"site-log-{index}", as_documents(some))
        reader.learn()
    reader.learn()
    write("site-log-2", as_documents([unclicked]))
    assert (reader.learn().clicks, reader.learn().clicks, reader.learn().cleaned) == (0, 0, None)
    assert reader.clients() == clients_of(SEARCHES)


def test_an_index_with_no_times_is_not_followed(cluster, write, tmp_path, monkeypatch):
    without_a_node(monkeypatch)
    write("site-untimed", [{"query": "mug", "doc_id": "p1"}])
    with refused("no time of day.*--column timestamp=HEADER"):
        Reader(tmp_path / "none", cluster=cluster, indexes=["site-untimed"]).learn()


@pytest.mark.any_engine
def test_a_watcher_serves_the_clicks_in_a_growing_access_log(shop, click_model, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "PAUSE_SECONDS", 0.05)
    weeks, log = Weeks(shop, tmp_path), tmp_path / "logs/access.log"
    weeks.config.write_text(weeks.config.read_text().replace("logs/*.csv", "logs/"))
    weeks.configure(*(f"{key} = {json.dumps(pattern)}" for key, pattern in URLS.items()))
    shop.deploy(click_model).enable()
    append(log, nginx(requests_of([*weeks.searches(1), *weeks.searches(2)])).encode())
    assert weeks.retrain(full=False).promoted
    old, new = weeks.change_a_wish()
    assert weeks.first_hit() == old

    stop = threading.Event()
    watcher = threading.Thread(target=Connection(shop.cluster).watch, args=[weeks.config], kwargs={"stop": stop})
    watcher.start()
    try:
        clicks = [search(14 * 24 + number / 3600, f"u{number}", TEXTS[0], new) for number in range(150)]
        append(log, nginx(requests_of(clicks)).encode())
        eventually(lambda: weeks.first_hit() == new)
    finally:
        stop.set()
        watcher.join()
