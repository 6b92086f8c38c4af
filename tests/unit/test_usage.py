"""From a log's clicks to the clicks that a model is trained with."""

import functools
import random
from datetime import datetime, timedelta

import pytest

from click_tables import hash_of
from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.formats.known import Known
from dssm_encoder.text.alphabet import current_alphabet
from dssm_reranker.clicks import judging
from dssm_reranker.clicks.judging import judge_clicks
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.training import by_time
from support import refused

START = datetime(2026, 3, 1)


@pytest.fixture
def judge(tmp_path):
    def run(header, rows):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "log.csv").write_text("\n".join(lines))
        result = judge_clicks(None, Logs([tmp_path / "log.csv"]), tmp_path / "out.tsv")
        return result, {query.text: query for query in read_judgments(tmp_path / "out.tsv")}

    return run


def clicks_of(queries):
    return by_time.clicks_of(list(queries), current_alphabet(), None).open()


def on_day(day):
    return START + timedelta(day)


def test_a_log_with_no_times_gives_the_same_judgments_in_any_folder_and_adds_to_its_namesake(tmp_path):
    logs = [tmp_path / folder / "log.csv" for folder in ("may", "june")]
    for log in logs:
        log.parent.mkdir()
        log.write_text("query,doc_id\n" + "".join(f"q{n % 7},d{n % 3}\n" for n in range(210)))
        judge_clicks(None, Logs([log]), log.with_name("out.tsv"))
    assert (tmp_path / "may/out.tsv").read_text() == (tmp_path / "june/out.tsv").read_text()
    assert judge_clicks(None, Logs(logs), tmp_path / "both.tsv").searches == 420


def test_clicks_lose_half_of_their_worth_in_a_week_so_a_new_document_can_overtake(judge):
    old = [("mug", "old", f"a{n}", on_day(0)) for n in range(41)]
    new = [("mug", "new", f"b{n}", on_day(14)) for n in range(13)]
    usage = judge("query,doc_id,client_id,timestamp", old + new)[1]["mug"].usage
    assert (usage["old"].clicks, usage["new"].clicks) == (40 / 4, 12)


def test_one_client_makes_no_signal_however_often_and_wherever_it_clicks(judge):
    people = [("mug", "good", f"c{n}", on_day(n)) for n in range(5)]
    fan = [(query, "liked", "fan", on_day(day)) for day in range(5) for query in ("mug", "cup", "pot")]
    queries = judge("query,doc_id,client_id,timestamp", people + fan)[1].values()
    clicks = clicks_of(queries)
    assert [list(clicks.clicked(hash_of(query), None)) for query in ("mug", "cup")] == [["good"], []]
    assert clicks.popularity(hashes_of(["good", "liked"]), None).tolist() == [1, 0]


def test_clicks_are_corrected_for_position_and_include_reformulations(judge):
    rows = []
    for n in range(100):
        rows += [(n, n, START, "mug", "top", 1, int(n < 30)), (n, n, START, "mug", "fourth", 4, int(30 <= n < 50))]
    for n in range(50, 60):
        rows.append((f"again{n}", n, START + timedelta(seconds=5), "beaker", "unshown", 1, 1))
    usage = judge("query_id,client_id,timestamp,query,doc_id,position,clicked", rows)[1]["mug"].usage
    expected = {"top": 29, "fourth": 19 * 101 / 26, "unshown": 9 * 2}
    assert {id: used.clicks for id, used in usage.items()} == pytest.approx(expected, abs=0.01)


def test_clicks_that_ignore_the_position_are_not_corrected_into_a_liking_for_the_last(judge):
    draws = random.Random(0)
    rows = [
        (n, f"q{n % 40}", f"d{n % 40}-{position}", position, int(draws.random() < 0.1))
        for n in range(2000)
        for position in range(1, 11)
    ]
    assert judge("query_id,query,doc_id,position,clicked", rows)[0].bias.propensities[9] > 0.9


def test_validation_learns_from_the_earlier_part_alone_and_is_scored_on_the_last_fifth(judge):
    rows = [("mug", "early" if day < 80 else "late", f"c{day}", on_day(day)) for day in range(100)]
    rows += [("launch", "late", "x", on_day(99))]
    queries = list(judge("query,doc_id,client_id,timestamp", rows)[1].values())
    earlier, recent = by_time.earlier_queries(queries), by_time.recent_clicks(queries, seed=0)
    assert [query.text for query in earlier] == ["mug"]
    assert max(earlier[0].grades, key=earlier[0].grades.get) == "early"
    assert list(clicks_of(earlier).clicked(hash_of("mug"), None)) == ["early"]
    assert {(query.text, *query.grades, query.clients) for query in recent} == {
        ("launch", "late", 1),
        ("mug", "late", 19),
    }
    assert by_time.has_seen_recent_part(Known().plus([], ["mug", "launch"]), earlier, recent)
    assert not by_time.has_seen_recent_part(Known().plus([], ["mug"]), earlier, recent)


def test_where_recent_clicks_fell_changes_nothing_in_the_earlier_part(judge):
    def earlier_part(recent_position):
        rows = [("mug", id, 1, f"{id}{day}", on_day(day)) for day in range(40) for id in "ab"]
        rows += [("mug", "b", recent_position, f"late{n}", on_day(50)) for n in range(19)]
        usage = judge("query,doc_id,position,client_id,timestamp", rows)[1]["mug"].usage
        return {id: (used.earlier_clicks, used.earlier_popularity) for id, used in usage.items()}

    assert earlier_part(1) == earlier_part(10)


def test_one_client_s_repeats_count_once_in_the_earlier_grades(judge):
    rows = [("mug", "good", f"c{n}", on_day(n)) for n in range(40)]
    rows += [("mug", "bad", "fan", START + timedelta(minutes=n)) for n in range(90)]
    usage = judge("query,doc_id,client_id,timestamp", rows)[1]["mug"].usage
    assert usage["bad"].earlier_grade < usage["good"].earlier_grade / 5


def test_counts_with_no_times_are_split_by_chance(judge):
    queries = judge("query,doc_id,clicks", [(f"q{n}", "d", 50) for n in range(40)])[1].values()
    assert sum(query.usage["d"].recent_clicks for query in queries) == pytest.approx(400, rel=0.15)
    for query in queries:
        used = query.usage["d"]
        assert (used.clicks, used.earlier_clicks + used.recent_clicks) == (49, 49)


def test_a_drawn_validation_set_keeps_the_busiest_queries_and_the_whole_weight(judge, monkeypatch):
    queries = list(judge("query,doc_id,clicks", [(f"q{n}", "d", 5 + 95 * (n < 5)) for n in range(600)])[1].values())
    whole = sum(pair.frequency for pair in by_time.recent_clicks(queries, seed=0))
    monkeypatch.setattr(by_time, "_MOST_QUERIES", 150)
    drawn = by_time.recent_clicks(queries, seed=0)
    assert len(drawn) == 150
    assert {f"q{n}" for n in range(5)} <= {pair.text for pair in drawn}
    assert sum(pair.frequency for pair in drawn) == pytest.approx(whole, rel=0.15)


def test_a_sample_of_the_queries_has_the_busiest_and_stands_for_all_the_clicks(judge, monkeypatch):
    def recent_clicks(queries):
        return sum(query.usage["d"].recent_clicks for query in queries.values())

    rows = [(f"q{n}", "d", 5 + 95 * (n < 5)) for n in range(2000)]
    _, whole = judge("query,doc_id,clicks", rows)
    monkeypatch.setattr(judging, "judge", functools.partial(judging.judge, most_queries=500))
    _, drawn = judge("query,doc_id,clicks", rows)
    assert len(drawn) == 500
    assert [drawn[f"q{n}"].usage for n in range(5)] == [whole[f"q{n}"].usage for n in range(5)]
    assert recent_clicks(drawn) == pytest.approx(recent_clicks(whole), rel=0.15)


def test_a_usage_column_that_is_no_count_is_named(judge, tmp_path):
    judge("query,doc_id,clicks", [("mug", "d", 7)])
    (tmp_path / "out.tsv").write_text((tmp_path / "out.tsv").read_text().replace("\t6.0\t", "\tmany\t", 1))
    with refused("'many' for clicks"):
        read_judgments(tmp_path / "out.tsv")
