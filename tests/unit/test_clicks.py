"""Click logs in each format, and the grades that they give."""

import csv
import datetime
import gzip
import json
import os
import signal
import sys
import threading

import pytest

from dssm_reranker.clicks.judging import judge_clicks
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.database import temporary_database
from dssm_reranker.data.judgments import read_judgments
from support import Notes, dssm, dssm_json, ndjson, refused, shared_data
from ubi_records import event, query

HEADER = "query_id,client_id,query,doc_id,position,clicked,timestamp\n"
SHOWN = HEADER + (
    "1,ann,Cup,p1,1,0,2026-05-13T10:00:00Z\n"
    "2,ann,mug,p1,1,0,2026-05-13T10:01:00Z\n"
    "2,ann,mug,p9,2,1,2026-05-13T10:01:00Z\n"
    "3,bob,null,007,1,1,2026-06-02T09:00:00Z\n"
)


@pytest.fixture
def judge(tmp_path):
    """Gives the result, and the grades as `train` reads them."""

    def run(*contents, cluster=None, columns=None, dates=None, **options):
        files = [tmp_path / f"log{number}" for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content.encode())
        result = judge_clicks(cluster, Logs(files, None, columns or {}, dates), tmp_path / "out.tsv", **options)
        return result, {query.text: query.grades for query in read_judgments(tmp_path / "out.tsv")}

    return run


def test_grades_are_what_a_result_earned_over_how_often_it_was_examined(judge):
    result, grades = judge(SHOWN)
    best = 1 / (0.5 + 1)
    assert grades == {
        "cup": {"p9": 3 * (1 / 2) / best, "p1": 0},
        "mug": {"p9": 3, "p1": 0},
        "null": {"007": 3 * (1 / 2) / best},
    }
    assert (result.searches, result.clicks, result.reworded, result.bias.estimated) == (3, 2, 1, False)


def respelt(form):
    """The log `SHOWN`, with each time written by the function `form`."""
    rows = []
    for line in SHOWN.splitlines()[1:]:
        rest, _, time = line.rpartition(",")
        rows.append(f'{rest},"{form(datetime.datetime.fromisoformat(time))}"\n')
    return HEADER + "".join(rows)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffClicks in May\r\n\r\n" + SHOWN.replace(",", ";").replace("\n", "\r\n;;;;;;\r\n"),
        SHOWN.replace(HEADER, HEADER.upper().replace("_", " ")),
        SHOWN.replace(",0,2026", ",FALSE,2026").replace(",1,2026", ",True,2026"),
        SHOWN.replace("p1,1", "p1,0").replace("p9,2", "p9,1").replace("007,1", "007,0"),
        SHOWN + SHOWN.removeprefix(HEADER),
        ndjson(*csv.DictReader(SHOWN.splitlines())),
        *(
            respelt(lambda time, form=form: time.strftime(form))
            for form in ("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%b %d, %Y @ %H:%M:%S.000")
        ),
        respelt(lambda time: f"{time:%Y%m%d%H%M%S}.0"),
        respelt(lambda time: time.astimezone(datetime.timezone(datetime.timedelta(hours=-11)))),
        respelt(lambda time: int(time.timestamp())),
        respelt(lambda time: int(time.timestamp() * 1000)),
        respelt(lambda time: time.timestamp() / 86400 + 25569),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(judge, content):
    split = datetime.datetime(2026, 6, 2, 8, 59)
    assert judge(content, split=split)[1] == judge(SHOWN, split=split)[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHOWN.replace("doc_id", "sku"), "no column doc_id.*--column doc_id=HEADER"),
        (SHOWN.replace(",0,2026", ",maybe,2026"), "Row 1 .* 'maybe' for clicked"),
        (SHOWN.replace("p9,2", "p9,top"), "Row 3 .* 'top' for position"),
        (SHOWN.replace("2026-06-02T09:00:00Z", "soon"), "Row 4 .* 'soon' for timestamp"),
        (SHOWN.replace(",1,2026", ",0,2026"), "no click"),
        (HEADER + "1,ann,mug,p1,1,1,01/02/2026\n", "--dates day-first"),
        ("query_id,query,doc_id,tapped\n" + "".join(f"1,mug,p{n},0\n" for n in range(5)), "--column clicked=HEADER"),
        ("query,doc_id,clicks\nmug,p1,1.200\n", "'1.200' for clicks"),
    ],
)
def test_a_bad_log_gets_a_message_that_names_the_cause_and_writes_nothing(judge, tmp_path, content, message):
    with refused(message):
        judge(content)
    assert not (tmp_path / "out.tsv").exists()


def test_options_name_the_columns_and_the_order_of_dates(judge):
    log = "query,sku,date\nmug,p1,01/02/2026\npan,p2,02/01/2026\n"
    for dates, earlier in (("day-first", "pan"), ("month-first", "mug")):
        grades = judge(log, columns={"doc_id": "SKU"}, dates=dates, split=datetime.datetime(2026, 1, 15))[1]
        assert list(grades) == [earlier]


def test_clicks_alone_and_counts_give_what_shown_results_give(judge, tmp_path):
    clicks = [("a", 1)] * 30 + [("b", 2)] * 20 + [("c", 4)] * 2
    shown = ""
    for n, (clicked, _) in enumerate(clicks):
        for id, rank in (("a", 1), ("b", 2), ("c", 4)):
            shown += f"{n},c{n},mug,{id},{rank},{int(id == clicked)},\n"
    expected = judge(HEADER + shown)[1]
    assert expected["mug"]["b"] > expected["mug"]["a"] > expected["mug"]["c"]
    for log in (
        "query,doc_id,position\n" + "".join(f"mug,{id},{rank}\n" for id, rank in clicks),
        "query,doc_id,position,impressions,clicks\nmug,a,1,52,30\nmug,b,2.0,52,20\nmug,c,4.2,52,2\n",
        "query,doc_id,position,clicks\nmug,a,1,30\nmug,b,2,20\nmug,c,4,2\n",
    ):
        assert judge(log)[1] == expected
        assert read_judgments(tmp_path / "out.tsv")[0].frequency == 52


def test_a_log_with_no_positions_is_not_said_to_have_a_bias(tmp_path):
    (tmp_path / "log.csv").write_text("query,doc_id\nmug,a\nmug,b\n")
    said = dssm("clicks", tmp_path / "log.csv", "--out", tmp_path / "out.tsv")
    about_bias = [line for line in (said.stdout + said.stderr).splitlines() if "bias" in line.lower()]
    assert about_bias == ["Bias     not removed, as the log has no positions"]


def test_bots_and_repeats_do_not_outvote_people(judge):
    people = "".join(f"{n},c{n},mug,good,1,1,\n" for n in range(10))
    repeater = "".join(f"r{n},fan,mug,liked,1,1,\n" for n in range(50))
    bot = "".join(f"b{n},bot,mug {n % 2 or ''},spam,1,1,\n" for n in range(500))
    result, grades = judge(HEADER + people + repeater + bot)
    assert (result.dropped["by bots"], result.dropped["repeated"]) == (500, 49)
    assert grades == {"mug": {"good": 3, "liked": pytest.approx(3 * (1 / 2) / (10 / 11), abs=0.001)}}
    assert "spam" in judge(HEADER + people + bot, keep_bots=True)[1]["mug"]


def test_only_a_reformulation_by_the_same_client_and_soon_is_mined(judge):
    for log in (SHOWN.replace("10:01:00", "10:30:00"), SHOWN.replace("1,ann", "1,cy")):
        assert "cup" not in judge(log)[1]
    notes = Notes()
    without_times = "".join(line.rpartition(",")[0] + "\n" for line in SHOWN.splitlines())
    assert "cup" not in judge(without_times, progress=notes)[1]
    assert any("not mined" in note for note in notes.notes)


def test_a_split_keeps_later_traffic_out_of_the_first_file(judge, tmp_path):
    assert set(judge(SHOWN, split=datetime.datetime(2026, 6, 1))[1]) == {"cup", "mug"}
    assert [judged.text for judged in read_judgments(tmp_path / "out.later.tsv")] == ["null"]
    with refused("runs from 2026-05-13"):
        judge(SHOWN, split=datetime.datetime(2027, 1, 1))


def test_users_text_stays_text_in_a_spreadsheet_and_comes_back_whole(judge, tmp_path):
    texts = ["=cmd()", "'=quoted", "+1|x!", '12" pan', "-5"]
    grades = judge(ndjson(*({"query": text, "doc_id": text} for text in texts)))[1]
    assert grades == {text: {text: 3} for text in texts}
    with (tmp_path / "out.tsv").open() as file:
        for row in csv.reader(file, delimiter="\t"):
            assert not any(cell.startswith(("=", "+", "@")) for cell in row)


def test_ubi_hit_lists_and_impressions_agree_and_purchases_weigh_most(judge):
    actions = [event("1", "click", 7, 1), event("1", "click", 7, 1), event("1", "hover", "a", 0)]
    actions += [event("2", "add_to_cart", "b", 0), event("3", "purchase", "c", 0)]
    pages = {"1": ["a", 7], "2": ["b"], "3": ["c"]}
    listed = [query(id, "mug", hits) for id, hits in pages.items()]
    older = ndjson(*listed).replace("hit_ids", "object_ids")
    bare = [query(id, "mug") for id in pages]
    impressions = []
    for id, hits in pages.items():
        impressions += [event(id, "impression", hit, rank) for rank, hit in enumerate(hits)]
    expected = {"mug": {"c": 3, "b": 2, "7": pytest.approx(4 / 3, abs=0.001), "a": 0}}
    assert judge(ndjson(*listed), ndjson(*actions) + '{"query_id": "cut sh')[1] == expected
    assert judge(older, json.dumps(actions, indent=2))[1] == expected
    assert judge(ndjson(*({"_index": "ubi", "_source": one} for one in bare + impressions + actions)))[1] == expected


@pytest.mark.parametrize(
    "content",
    [ndjson(query("1", "mug"), event("1", "tile_tap", "p1")), "query_id,query,doc_id,action\n1,mug,p1,tile_tap\n"],
)
def test_an_action_that_counts_for_nothing_is_named(judge, content):
    progress = Notes()
    with refused("no click"):
        judge(content, progress=progress)
    assert "'tile_tap' (1)" in progress.notes[0]


def test_json_reads_the_same_as_a_marked_list_and_under_ubis_names(judge):
    rows = list(csv.DictReader(SHOWN.splitlines()))
    renamed = ndjson(*rows).replace('"query"', '"user_query"').replace("doc_id", "document_id")
    assert judge("\ufeff" + json.dumps(rows, indent=1))[1] == judge(renamed)[1] == judge(SHOWN)[1]


@pytest.mark.parametrize("padding", [0, 40_000_000], ids=["small", "longer than a line may be"])
def test_ubi_lines_that_end_in_a_bare_carriage_return_are_read(judge, padding):
    hovers = [event("1", "hover", "a", note="x" * 100_000)] * (padding // 100_000)
    log = ndjson(query("1", "mug", ["a", "b"]), event("1", "click", "b", 2), *hovers)
    assert judge(log.replace("\n", "\r"))[1] == {"mug": {"b": 3, "a": 0}}


def test_a_broken_first_line_of_ubi_is_the_only_one_lost(judge):
    result, grades = judge('{"query_id": }\n' + ndjson(query("1", "mug"), event("1", "click", "b", 1)))
    assert (result.read[0].records["broken lines"], grades) == (1, {"mug": {"b": 3}})


def test_an_empty_ubi_query_id_is_no_id(judge):
    def log(id):
        return ndjson(*(event(id, "click", "ab"[n == 0], 1, client_id=n, user_query="mug") for n in range(9)))

    assert judge(log(""))[1] == judge(log(None))[1]


def test_the_real_ubi_export_is_read(tmp_path):
    export = shared_data("formats/ubi/bulk.ndjson.gz")
    result = dssm_json("clicks", export, "--out", tmp_path / "out.tsv")
    records = list(map(json.loads, gzip.decompress(export.read_bytes()).splitlines()))
    clicks = [record for record in records if record.get("action_name") == "click" and record.get("user_query")]
    grades = {judged.text: judged.grades for judged in read_judgments(tmp_path / "out.tsv")}
    assert result["read"][0]["records"]["queries"] == 473
    for click in clicks:
        query_text = " ".join(click["user_query"].lower().split())
        document = click["event_attributes"]["object"]["object_id"]
        assert grades[query_text][document]


def test_hit_lists_of_lucenes_numbers_are_left_out(judge):
    records = []
    for n in range(12):
        records += [query(str(n), "mug", ["0", "1"]), event(str(n), "click", "p1", 1)]
    notes = Notes()
    assert judge(ndjson(*records), progress=notes)[1] == {"mug": {"p1": 3}}
    assert "object_id_field" in notes.notes[0]


def test_a_signal_ends_a_long_query_with_what_its_handler_raises():
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with pytest.raises(SystemExit, match="143"), temporary_database() as db:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGTERM]).start()
            db.execute("SELECT max(hash(range)) FROM range(1_000_000_000_000)").fetchall()
    finally:
        signal.signal(signal.SIGTERM, usual)
