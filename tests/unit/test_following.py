"""However a log is cut into batches, or rotated, each of its clicks is learnt, and only once."""

import gzip
import random
import shutil
from collections import Counter
from datetime import UTC, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from dssm_reranker.learning import following
from learners import (
    COLUMNS,
    START,
    Reader,
    Traffic,
    append,
    as_csv,
    as_json_lines,
    clicked,
    clients_of,
    search,
    settle,
    without_a_node,
)
from support import refused
from ubi_records import event, query

TRAFFIC = Traffic(queries=12, an_hour=10, clients=300)
SEARCHES = TRAFFIC.searches(0, 30)
FIRST, SECOND, THIRD = SEARCHES[:100], SEARCHES[100:200], SEARCHES[200:]
EXPORTS = Path(__file__).parents[1] / "exports/logs"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    without_a_node(monkeypatch)
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def clicks_in(searches):
    return [row for rows in searches for row in rows if row[-1]]


def as_records(searches):
    return as_json_lines(dict(zip(COLUMNS, row, strict=True)) for rows in searches for row in rows)


def as_ubi(searches):
    """A click has neither its query's text nor its client."""
    records = []
    for rows in searches:
        time, client, id, text, *_ = rows[0]
        records.append(query(id, text, [row[5] for row in rows], timestamp=time, client_id=client))
        records += [event(id, "click", row[5], row[4], timestamp=time) for row in clicks_in([rows])]
    return as_json_lines(records)


def assert_has_learnt(reader, searches):
    assert (reader.clients(), reader.ledger.clicks) == (clients_of(searches), len(clicks_in(searches)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", as_csv(SEARCHES)),
        ("a.jsonl", as_records(SEARCHES)),
        ("ubi.jsonl", as_ubi(SEARCHES)),
        ("a.csv.gz", gzip.compress(as_csv(SEARCHES), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_log_that_is_cut_anywhere_gives_the_table_of_one_read(logs, name, content):
    draws = random.Random(name)
    cuts = draws.sample(range(len(content) // 4, len(content)), 3)
    for inside in (b"2026-03-02 1", "к".encode()[:1]):
        cuts.append(content.find(inside, len(content) // 2) % len(content) + len(inside))
    reader = Reader(logs)
    for start, end in pairwise([0, *sorted(cuts), None]):
        append(logs / name, content[start:end])
        reader.learn()

    assert_has_learnt(reader, SEARCHES)
    in_batches, at_once = reader.table(), reader.anew().table()
    for text in TRAFFIC.texts:
        assert clicked(in_batches, text) == pytest.approx(clicked(at_once, text), abs=0.03)


def rename(log):
    log.rename(f"{log}.1")


def rename_by_date(log):
    log.rename(log.with_stem("clicks-20260302"))


def copy_and_truncate(log):
    shutil.copy(log, f"{log}.1")
    log.write_bytes(b"")


def compress(log):
    Path(f"{log}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


@pytest.mark.parametrize(
    ("rotate", "pattern"),
    [
        (rename, "clicks.csv*"),
        (rename, "clicks.csv"),
        (rename_by_date, "clicks.csv"),
        (copy_and_truncate, "clicks.csv"),
        (compress, "clicks.csv*"),
        (compress, "clicks.csv"),
    ],
)
def test_the_last_lines_of_a_rotated_file_are_learnt_under_any_name(logs, rotate, pattern):
    log, reader = logs / "clicks.csv", Reader(logs, pattern)
    append(log, as_csv(FIRST))
    reader.learn()
    append(log, as_csv(SECOND, header=False))
    rotate(log)
    append(log, as_csv(THIRD))
    reader.learn()
    assert_has_learnt(reader, SEARCHES)
    assert reader.learn().cleaned is None


def test_a_file_is_followed_from_its_header_alone_until_its_writer_lets_go(logs):
    log, reader = logs / "clicks.csv", Reader(logs, "*.csv")
    append(logs / "earlier.csv", as_csv(FIRST))
    append(log, as_csv([]))
    reader.learn()
    append(log, as_csv(SECOND, header=False))
    rename(log)
    append(log, as_csv([]))
    reader.learn()
    append(logs / "clicks.csv.1", as_csv(THIRD, header=False))
    reader.learn()
    assert_has_learnt(reader, SEARCHES)


def test_a_file_that_is_rotated_away_in_mid_run_is_found_under_its_new_name(logs, monkeypatch):
    log, reader = logs / "clicks.csv", Reader(logs, "*.csv")
    append(log, as_csv(FIRST))
    reader.learn()
    append(log, as_csv(SECOND, header=False))
    opened = following._open

    def rotate_and_open(path):
        if path == log and log.exists():
            rename(log)
        return opened(path)

    monkeypatch.setattr(following, "_open", rotate_and_open)
    reader.learn()
    assert_has_learnt(reader, FIRST + SECOND)


def test_a_file_that_the_pattern_no_longer_matches_is_left_alone(logs):
    reader = Reader(logs)
    append(logs / "live.csv", as_csv(FIRST))
    append(logs / "staging.csv", as_csv(SECOND))
    reader.learn()
    reader.pattern = "live.csv"
    append(logs / "staging.csv", as_csv(THIRD, header=False))
    assert reader.learn().clicks == 0


def test_a_late_file_counts_and_a_copy_does_not_and_a_missing_one_is_noticed(logs):
    reader, next_week = Reader(logs), Traffic(queries=12, an_hour=50).searches(170)
    append(logs / "3.csv", as_csv(THIRD))
    reader.learn()
    append(logs / "1.csv", as_csv(FIRST))
    append(logs / "overlapping.csv", as_csv(SEARCHES[50:250]))
    reader.learn()
    assert (reader.ledger.clicks, reader.notes.notes) == (len(clicks_in(SEARCHES)), [])
    append(logs / "4.csv", as_csv(next_week))
    reader.learn()
    assert_has_learnt(reader, SEARCHES + next_week)
    assert reader.notes.notes == ["The logs have no click between 2026-03-03 and 2026-03-09. A file may be missing."]


@pytest.mark.parametrize("first_to_grow", ["searches.csv", "clicks.csv"])
def test_searches_and_their_clicks_are_joined_across_files_and_batches(logs, first_to_grow):
    def parts(searches, **options):
        return {
            "searches.csv": as_csv([rows[:1] for rows in searches], COLUMNS[:4], **options),
            "clicks.csv": as_csv([clicks_in(searches)], ("timestamp", "query_id", "doc_id"), **options),
        }

    reader = Reader(logs)
    for name, content in parts(SEARCHES[:250]).items():
        append(logs / name, content)
    reader.learn()
    for name, content in sorted(parts(SEARCHES[250:], header=False).items(), key=lambda one: one[0] != first_to_grow):
        append(logs / name, content)
        reader.learn()
    assert_has_learnt(reader, SEARCHES)


@pytest.mark.parametrize("time_length", [19, 16, 10, 0], ids=["seconds", "minutes", "days", "no times"])
def test_clicks_with_no_id_count_one_for_each_row_though_some_are_alike(logs, time_length):
    rows = [[row[0][:time_length], *row[1:]] for row in clicks_in(SEARCHES) for _ in range(2)]
    columns = ("timestamp", "query", "doc_id")[not time_length :]
    reader = Reader(logs)
    for start, end in pairwise([0, 301, 403, None]):
        append(logs / "clicks.csv", as_csv([rows[start:end]], columns, header=not start))
        reader.learn()
    assert reader.clients() == Counter((row[3], row[5]) for row in rows)


def test_reports_of_counts_add_up_though_they_have_one_name_and_no_times(logs):
    reader = Reader(logs, "*/report.csv")
    for day, clicks in enumerate((7, 5)):
        report = logs / f"day-{day}/report.csv"
        report.parent.mkdir()
        report.write_text(f"query,doc_id,impressions,clicks\nmug,p1,40,{clicks}\nmug,p2,40,2\n")
        settle(report, START.replace(tzinfo=UTC) + timedelta(day))
        reader.learn()
    assert reader.clients() == {("mug", "p1"): 12, ("mug", "p2"): 4}


def test_a_last_line_with_no_end_waits_until_its_file_has_settled(logs, monkeypatch):
    reader = Reader(logs)
    append(logs / "a.csv", as_csv([*FIRST, search(11, "ann", "mug", "p1")]).rstrip())
    reader.learn()
    assert ("mug", "p1") not in reader.clients()
    monkeypatch.setattr(following, "_SETTLED_SECONDS", -1)
    assert (reader.learn().clicks, reader.learn().cleaned) == (1, None)


def test_a_line_that_a_dead_writer_left_half_written_stops_nothing(logs):
    reader = Reader(logs)
    append(logs / "a.csv", as_csv(FIRST) + b"2026-03-0")
    settle(logs / "a.csv")
    reader.learn()
    assert_has_learnt(reader, FIRST)


def test_a_malformed_line_is_named_by_its_row_and_nothing_is_lost_once_it_is_mended(logs):
    log, reader = logs / "a.csv", Reader(logs)
    append(log, as_csv(FIRST))
    reader.learn()
    append(log, b"yesterday,u1,q1,mug,1,p1,0\r\n" + as_csv(SECOND, header=False))
    with refused("Row 501 of .*a.csv has"):
        reader.learn()
    log.write_bytes(log.read_bytes().replace(b"yesterday", b"2026-03-02"))
    reader.learn()
    assert_has_learnt(reader, FIRST + SECOND)


def test_a_new_file_whose_first_records_lack_a_field_waits_and_holds_up_no_other(logs):
    reader = Reader(logs)
    append(logs / "a.jsonl", as_records(FIRST))
    reader.learn()
    append(logs / "a.jsonl", as_records(SECOND))
    append(logs / "b.jsonl", as_json_lines([{"timestamp": "2026-03-02 20:00:00", "query": "no hits"}]))
    reader.learn()
    assert_has_learnt(reader, FIRST + SECOND)
    append(logs / "b.jsonl", as_records(THIRD))
    reader.learn()
    assert_has_learnt(reader, SEARCHES)


def test_json_that_is_spread_over_lines_is_read_whole(logs):
    (logs / "a.json").write_text(
        '{"events": [\n{"query": "mug", "doc_id": "p1"},\n{"query": "mug", "doc_id": "p1"}\n]}'
    )
    assert Reader(logs).anew().clients() == {("mug", "p1"): 2}
