"""Events as trackers write them: with no search id, with JSON in a cell, or with a mark for each missing value."""

import csv
import io
import json

import duckdb
import pytest

from dssm_encoder.text.query_key import query_key
from dssm_reranker.clicks.judging import judge_clicks
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.judgments import read_judgments
from learners import Reader, append, without_a_node
from support import ROOT, Notes, ndjson, refused

LOGS = ROOT / "tests/exports/logs"
BOTH_PAIRS = {("blue cup", "sku-2"), ("red teapot", "sku-7")}
EVENTS = "timestamp,client_id,action,query,doc_id\n"


@pytest.fixture
def judge(tmp_path):
    """Takes paths or contents, and gives the number of searches and the pairs that are graded above 0."""

    def run(*logs, **options):
        files = [tmp_path / f"log{number}" if isinstance(log, str) else log for number, log in enumerate(logs)]
        for file, log in zip(files, logs, strict=True):
            if isinstance(log, str):
                file.write_text(log)
        result = judge_clicks(None, Logs(files, **options), tmp_path / "out.tsv", progress=Notes())
        judged = read_judgments(tmp_path / "out.tsv")
        return result.searches, {(one.text, id) for one in judged for id, grade in one.grades.items() if grade}

    return run


def events(*rows):
    """Each row is a time of day, and then the other cells."""
    return EVENTS + "".join(f"2026-06-09 {row}\n" for row in rows)


def as_table(*rows):
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "searches", "pairs"),
    [
        ("snowplow.jsonl", 4, BOTH_PAIRS),
        ("signals.csv", 6, BOTH_PAIRS),
        ("segment.jsonl", 5, BOTH_PAIRS),
        ("posthog.csv", 4, BOTH_PAIRS),
        ("wikimedia-na.csv", 6, {("blue cup", "4102"), ("red teapot", "4107")}),
    ],
)
def test_an_export_needs_no_option(judge, name, searches, pairs):
    assert judge(LOGS / name) == (searches, pairs)


@pytest.mark.parametrize("name", ["snowplow.jsonl", "signals.csv", "segment.jsonl", "posthog.csv"])
def test_an_export_that_arrives_in_pieces_gives_the_same_clicks(tmp_path, monkeypatch, name):
    without_a_node(monkeypatch)
    monkeypatch.setattr("dssm_reranker.learning.following._SAMPLE_LINES", 4)
    lines = (LOGS / name).read_bytes().replace(b"sku-", b"p").splitlines(keepends=True)
    (tmp_path / "logs").mkdir()
    reader = Reader(tmp_path / "logs")
    for piece in (b"".join(lines[:4]), *lines[4:]):
        append(tmp_path / "logs" / name, piece)
        reader.learn()
    assert reader.clients() == {("blue cup", "p2"): 3 if name == "signals.csv" else 2, ("red teapot", "p7"): 2}


def test_named_columns_give_what_the_usual_names_give(judge):
    snowplow = {
        "query": "unstruct_event_com_snowplowanalytics_snowplow_site_search_1.terms",
        "doc_id": "unstruct_event_com_snowplowanalytics_snowplow_link_click_1.elementId",
        "query_id": "contexts_com_snowplowanalytics_snowplow_web_page_1.id",
    }
    assert judge(LOGS / "snowplow.jsonl", columns=snowplow) == (4, BOTH_PAIRS)
    signals = (LOGS / "signals.csv").read_text().replace("type,target", "what,value")
    assert judge(signals, columns={"query": "value", "doc_id": "value", "action": "what"}) == (6, BOTH_PAIRS)
    with refused("both queries and documents in value.*--column action=HEADER"):
        judge(signals, columns={"query": "value", "doc_id": "value"}, only_clicks=True)


@pytest.mark.parametrize("words", ['["blue", "cup"]', "['blue', 'cup']", "{blue,cup}", '{"blue cup"}'])
def test_a_list_of_words_in_a_cell_is_one_query(judge, words):
    assert judge(as_table(["query", "doc_id"], [words, "a"]))[1] == {("blue cup", "a")}


def test_a_log_tells_queries_apart_as_judgments_and_overrides_do(judge):
    texts = [" Blue\u00a0 CUP", "CAFE\u0301", "cafe", "\u0645\u06cc\u200c\u0631\u0648\u0645", "C++"]
    log = ndjson(*({"query": text, "doc_id": "a"} for text in texts))
    assert judge(log)[1] == {(query_key(text), "a") for text in texts}


def test_a_click_joins_only_its_own_clients_last_search_and_only_soon_after(judge):
    log = events(
        "10:00:00,ann,search,cup,",
        "10:05:00,ann,search,pan,",
        "10:05:01,bob,search,mug,",
        "10:05:09,ann,click,,a",
        "10:04:00,bob,click,,too-early",
        "11:00:00,bob,click,,too-late",
        "12:00:00,cy,search,hat,",
        "12:00:05,cy,search,,",
        "12:00:09,cy,click,,after-an-empty-search",
    )
    assert judge(log)[1] == {("pan", "a")}


def test_a_sale_counts_only_for_the_search_in_which_its_document_was_clicked(judge, tmp_path):
    clicks = ("10:00:00,ann,search,cup,", "10:00:05,ann,click,,a", "10:00:09,ann,click,,b")
    judge(events(*clicks, "10:10:00,ann,search,pan,", "10:11:00,ann,purchase,,a", "10:11:00,ann,purchase,,c"))
    assert [(one.text, one.grades) for one in read_judgments(tmp_path / "out.tsv")] == [("cup", {"a": 3, "b": 1})]


def test_dates_alone_join_no_click_to_a_search(judge):
    with refused("no click that joins"):
        judge(events(",ann,search,cup,", ",ann,search,pan,", ",ann,click,,a"))


def test_searches_and_clicks_in_two_files_are_joined_by_client_and_time(judge):
    searches = "time,user_id,query\n2026-06-09 10:00:00,ann,cup\n2026-06-09 10:00:01,bob,pan\n"
    clicks = "time,user_id,doc_id\n2026-06-09 10:00:05,ann,a\n2026-06-09 10:00:06,bob,b\n"
    assert judge(searches, clicks) == (2, {("cup", "a"), ("pan", "b")})


def test_json_in_a_cell_is_read_from_any_format(judge, tmp_path):
    rows = list(csv.DictReader((LOGS / "posthog.csv").read_text().splitlines()))
    duckdb.read_csv(str(LOGS / "posthog.csv"), all_varchar=True).to_parquet(str(tmp_path / "log.parquet"))
    unquoted = "".join("\t".join(row) + "\n" for row in [rows[0].keys(), *(row.values() for row in rows)])
    for log in (ndjson(*rows), tmp_path / "log.parquet", unquoted):
        assert judge(log) == (4, BOTH_PAIRS)


def test_a_client_and_a_time_are_found_beside_the_query(judge):
    def event(name, second, **more):
        return {"event": name, "properties": {"distinct_id": "u", "time": 1781000000 + second, **more}}

    assert judge(ndjson(event("Search", 0, search_term="cup"), event("Click", 5, item_id=7))) == (1, {("cup", "7")})


def test_a_products_own_fields_are_not_taken_for_those_of_the_event(judge):
    properties = {"query": "cup", "product_id": "a", "variant": "red", "count": "many", "rank": "top"}
    properties["user"] = {"position": "buyer", "time": "long"}
    assert judge(as_table(["event", "user", "properties"], ["click", "u", json.dumps(properties)]))[1] == {("cup", "a")}


@pytest.mark.parametrize("mark", ["\\N", "NULL", "null", "None", "NaN", "#N/A", "-"])
def test_any_mark_for_a_missing_value_reads_as_an_empty_cell(judge, mark):
    log = (LOGS / "wikimedia-na.csv").read_text()
    assert judge(log.replace("NA", mark)) == judge(log.replace("NA", ""))


def test_a_mark_is_kept_where_it_may_be_meant(judge):
    assert judge("query,doc_id\nnull,a\nna,b\nnan,NA\nNULL,c\n")[1] == {("null", "a"), ("na", "b"), ("nan", "NA")}
    assert judge(ndjson({"query": "NA", "doc_id": "a", "position": "NA"}))[1] == {("na", "a")}


@pytest.mark.parametrize("guest", ["0", "anonymous", "(not set)"])
def test_guests_who_share_a_user_id_are_told_apart_by_their_devices(judge, guest):
    log = events(
        f"10:00:00,{guest},search,blue cup,,phone",
        f"10:00:03,{guest},search,red teapot,,laptop",
        f"10:00:06,{guest},click,,sku-2,phone",
        f"10:00:09,{guest},click,,sku-7,laptop",
    )
    assert judge(log.replace("client_id", "user_id").replace("doc_id", "doc_id,anonymous_id")) == (2, BOTH_PAIRS)


@pytest.mark.parametrize(("written", "meant"), [(("7.0", "8.0"), ("7", "8")), (("7.0", "7.1"), ("7.0", "7.1"))])
def test_ids_lose_their_decimals_only_if_all_are_whole_numbers(judge, written, meant):
    log = events("10:00:00,ann,search,cup,", *(f"10:00:05,ann,click,cup,{id}" for id in written))
    assert judge(log) == (1, {("cup", id) for id in meant})


@pytest.mark.parametrize("envelope", ['{"batch": [%s]}', '{"next": null, "results": [%s]}'])
def test_events_are_found_in_a_batch_and_in_a_page_from_an_api(judge, envelope):
    records = (LOGS / "segment.jsonl").read_text().replace('"timestamp"', '"originalTimestamp"').splitlines()
    assert judge(envelope % ",".join(records)) == (5, BOTH_PAIRS)
