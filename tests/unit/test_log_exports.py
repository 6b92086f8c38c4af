"""The logs that other tools export. Each must give what the same searches give as a plain table."""

import csv
import datetime
import gzip
import json

import duckdb
import pytest

from dssm_reranker.clicks.judging import judge_clicks
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.judgments import read_judgments
from support import ROOT, Notes, dssm, dssm_json, ndjson, refused
from ubi_records import event, query

LOGS = ROOT / "tests/exports/logs"
START = 1781000000

SEARCHES = [("u0", "blue cup", "b"), ("u1", "blue cup", "b"), ("u2", "blue cup", "c"), ("u3", "oak table", "a")]
"""A client, its query text, and the one that it clicked of the results a, b and c."""
PLAIN = "client_id,query,doc_id,position,clicked\n" + "".join(
    f"{client},{text},{id},{rank},{int(id == clicked)}\n"
    for client, text, clicked in SEARCHES
    for rank, id in enumerate("abc", 1)
)


@pytest.fixture
def judge(tmp_path):
    """Takes paths or contents, and gives the result and the grades."""

    def run(*logs, progress=None, **options):
        files = []
        for number, log in enumerate(logs):
            files.append(tmp_path / f"log{number}" if isinstance(log, str) else log)
            if isinstance(log, str):
                files[-1].write_text(log, encoding="utf-8")
        result = judge_clicks(None, Logs(files, **options), tmp_path / "out.tsv", progress=progress or Notes())
        return result, {judged.text: judged.grades for judged in read_judgments(tmp_path / "out.tsv")}

    return run


@pytest.mark.parametrize(
    ("name", "clicks", "grades"),
    [
        ("ga4.csv", 6, {"sku-1": 0, "sku-2": 3, "sku-3": 0, "sku-4": 0, "sku-5": 0}),
        ("ga4-report.csv", 31, {"sku-1": 0.1, "sku-2": 3, "sku-3": 0}),
        ("ga4-not-set.csv", 4, {"sku-1": 3}),
        ("algolia.jsonl", 4, {"sku-2": 3}),
        ("elastic-ba.jsonl", 3, {"sku-2": 3}),
        ("elastic-ba-hits.jsonl", 3, {"sku-2": 3}),
        ("metarank.jsonl", 3, {"sku-1": 0, "sku-2": 3}),
        ("matomo.csv", 4, {"sku-1": 3}),
    ],
)
def test_an_export_gives_its_clicks_with_no_option(judge, name, clicks, grades):
    result, found = judge(LOGS / name)
    assert (result.clicks, found) == (clicks, {"blue cup": grades})


@pytest.mark.parametrize("name", ["ubi-item-clicked.jsonl", "ubi-cr.jsonl", "nbsp.csv"])
def test_a_log_gives_the_same_grades_as_its_clean_table(judge, name):
    clean = (LOGS / "nbsp.csv").read_text(encoding="utf-8").replace("\xa0", " ")
    result, grades = judge(LOGS / name)
    assert (result.searches, result.clicks, grades) == (6, 6, judge(clean)[1])


def test_algolias_position_is_taken_from_its_list(judge, tmp_path):
    judge(LOGS / "algolia.jsonl")
    [row] = csv.DictReader((tmp_path / "out.tsv").read_text().splitlines(), delimiter="\t")
    assert float(row["looks"]) == 4 * 1 / 2


def test_ga4s_placeholders_are_counted(judge):
    assert judge(LOGS / "ga4-not-set.csv")[0].dropped["rows with (not set) or (other)"] == 3


def ga4_events():
    """As BigQuery exports them. Only the search's own event has the query text."""

    def record(name, client, second, page, items=(), **params):
        texts = {"page_location": page, **params}
        return {
            "event_timestamp": str((START + second) * 10**6),
            "event_name": name,
            "event_params": [{"key": key, "value": {"string_value": text}} for key, text in texts.items()]
            + [{"key": "ga_session_id", "value": {"int_value": "7"}}],
            "user_id": None,
            "user_pseudo_id": client,
            "items": [{"item_id": id, "item_list_index": str(index)} for id, index in items],
        }

    for client, text, clicked in SEARCHES:
        page = f"/search?q={text}"
        yield record("view_item_list", client, 0, page, [("a", 0), ("b", 1), ("c", 2)])
        yield record("view_search_results", client, 1, page, search_term=text)
        yield record("select_item", client, 5, page, [(clicked, "abc".index(clicked))])
        yield record("view_item", client, 6, "/product", [(clicked, "(not set)")])
        yield record("select_item", client, 9, "/home", [("promoted", 0)])


def elastic_events():
    for client, text, clicked in SEARCHES:
        search = {"query": text, "results": {"items": [{"document": {"id": id}} for id in "abc"]}}
        yield {"event": {"action": "page_view"}, "user": {"id": client}}
        yield {"event": {"action": "search"}, "user": {"id": client}, "search": search}
        click = {"search": {"query": text}, "document": {"id": clicked}}
        yield {"event": {"action": "search_click"}, "user": {"id": client}, **click}


def metarank_events():
    yield {"event": "item", "id": "e", "item": "a", "fields": [{"name": "colour", "value": ["blue"]}]}
    for client, text, clicked in SEARCHES:
        fields = [{"name": "source", "value": "search"}, {"name": "query", "value": text}]
        items = [{"id": id} for id in "abc"]
        yield {"event": "ranking", "id": f"r{client}", "user": client, "fields": fields, "items": items}
        yield {"event": "interaction", "id": "i", "ranking": f"r{client}", "type": "click", "item": clicked}


def algolia_events():
    for client, _, clicked in SEARCHES:
        common = {"eventName": "Hits", "userToken": client, "queryID": f"q{client}"}
        yield {"eventType": "view", **common, "objectIDs": ["a", "b", "c"], "positions": [1, 2, 3]}
        yield {"eventType": "click", **common, "objectIDs": [clicked], "positions": ["abc".index(clicked) + 1]}


ALGOLIA_SEARCHES = "queryID,query\n" + "".join(f"q{client},{text}\n" for client, text, _ in SEARCHES)
COUNTED_EVENTS = "Search term,Item ID,Item list position,Event name,Device category,Event count\n" + "".join(
    f"{text},{id},{rank},{name},{client},1\n"
    for client, text, clicked in SEARCHES
    for rank, id in enumerate("abc", 1)
    for name in ("view_item_list", "select_item")[: 1 + (id == clicked)]
)


@pytest.mark.parametrize(
    "logs",
    [
        pytest.param([ndjson(*ga4_events())], id="GA4's nested events"),
        pytest.param([COUNTED_EVENTS + "Grand total,Grand total,,,,16\n"], id="GA4's counts of events"),
        pytest.param([ndjson(*elastic_events())], id="Elastic"),
        pytest.param(
            [json.dumps({"took": 1, "hits": {"hits": [{"_source": one} for one in elastic_events()]}})],
            id="Elastic's search response",
        ),
        pytest.param([ndjson(*metarank_events())], id="Metarank"),
        pytest.param([json.dumps({"events": list(algolia_events())}), ALGOLIA_SEARCHES], id="Algolia and its searches"),
    ],
)
def test_a_tools_own_layout_gives_what_a_plain_table_gives(judge, logs):
    assert judge(*logs)[1] == judge(PLAIN)[1]


def test_ga4s_nested_events_are_read_from_parquet(judge, tmp_path):
    (tmp_path / "events.json").write_text(ndjson(*ga4_events()))
    duckdb.read_json(str(tmp_path / "events.json")).to_parquet(str(tmp_path / "events.parquet"))
    assert judge(tmp_path / "events.parquet")[1] == judge(PLAIN)[1]


def test_algolias_events_alone_ask_for_the_searches(judge):
    with refused("no column query.*as a second log"):
        judge(ndjson(*algolia_events()))


@pytest.mark.parametrize(("ids", "positions"), [('[""a"",""b""]', "[1,2]"), ("['a', 'b']", "[1, 2]"), ("a,b", "1,2")])
def test_lists_are_read_from_the_cells_of_a_csv_file(judge, ids, positions):
    log = f'eventType,query,objectIDs,positions\nclick,mug,"{ids}","{positions}"\n'
    assert judge(log)[1] == {"mug": {"b": 3, "a": 3 * (1 / 2) / (1 / 1.5)}}


def test_a_later_page_of_elastics_hits_has_deeper_positions(judge):
    search = {"query": "mug", "page": {"current": 2, "size": 3}, "results": {"items": [{"document": {"id": "d"}}]}}
    click = {"event": {"action": "search_click"}, "user": {"id": "u"}, "search": search, "document": {"id": "d"}}
    other = {**click, "user": {"id": "v"}, "search": search | {"query": "pan", "page": {"current": 1, "size": 3}}}
    assert judge(ndjson(click, other))[1] == {"mug": {"d": 3}, "pan": {"d": 3 * (1 / 2) / (1 / 1.25)}}


def test_in_matomos_visits_only_the_page_right_after_a_search_can_be_its_click(judge):
    pages = [{"type": "action", "url": url} for url in ("/home", "/mug", "/about")]
    search = {"type": "search", "siteSearchKeyword": "mug"}
    log = json.dumps([{"visitorId": "v", "actionDetails": [pages[0], search, *pages[1:]]}])
    notes = Notes()
    with refused("no click"):
        judge(log, progress=notes)
    assert "'page_view'" in notes.notes[0]
    assert judge(log, actions={"page_view": "click"})[1] == {"mug": {"/mug": 3}}


def test_matomos_events_count_for_the_search_on_their_page(judge):
    clicks = [{"type": "event", "eventAction": "click", "eventName": id} for id in ("a", "b")]
    actions = [{"type": "search", "siteSearchKeyword": "mug"}, clicks[0], {"type": "action", "url": "/a"}, clicks[1]]
    assert judge(json.dumps([{"visitorId": "v", "actionDetails": actions}]))[1] == {"mug": {"a": 3}}


def test_algolias_purchase_counts_each_object_for_its_own_search(judge):
    cart = {"eventSubtype": "addToCart", "queryID": "1", "objectIDs": ["a", "b"], "objectData": [{"price": 1}] * 2}
    purchase = {"eventSubtype": "purchase", "objectIDs": ["c", "d"], "objectData": [{"queryID": "1"}, {"queryID": "2"}]}
    log = ndjson(*({"eventType": "conversion", **one} for one in (cart, purchase)))
    assert judge(log, "queryID,query\n1,mug\n2,pan\n")[1] == {"mug": {"a": 2, "b": 2, "c": 3}, "pan": {"d": 3}}


@pytest.mark.parametrize(
    "log",
    [
        "query_id,query,doc_id,clicked\n1,mug,11,12\n1,mug,12,12\n",
        ndjson({"query_id": 1, "query": "mug", "doc_id": [11, 12], "clicks": [12]}),
    ],
)
def test_the_id_of_the_clicked_result_is_not_taken_for_a_count(judge, log):
    with refused("documents' ids in click"):
        judge(log)


@pytest.mark.parametrize(
    ("log", "named"),
    [
        (LOGS / "unknown-click-header.csv", "selected"),
        ("query,doc_id,kind\nmug,a,seen\nmug,b,tapped\n", "kind"),
        ("query,doc_id,impressions,taps\nmug,a,90,1\n", "impressions, taps"),
        ("query,doc_id,Event count\nmug,a,90\n", "Event count"),
        ("query,doc_id,clicked_url\nmug,a,\nmug,b,/b\n", "clicked_url"),
        (ndjson({"query": "mug", "doc_id": "a", "user": {"chose": False}}), "user.chose"),
        (ndjson({"query": "mug", "doc_id": ["a", "b"]}), "doc_id"),
        (ndjson({"query": "mug", "doc_id": ["a", "b"], "clicked": 1}), "doc_id"),
    ],
)
def test_what_was_clicked_is_never_guessed(judge, log, named):
    with refused(f"{named}.*--column clicked=HEADER"):
        judge(log)


def with_a_column(header, values):
    rows = [f"u{number},mug,d{number},{value}\n" for number, value in enumerate(values)]
    return f"client_id,query,doc_id,{header}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        *((header, ["1", "0", ""]) for header in ("price", "device", "country", "session", "page", "in_stock")),
        *((header, ["a", "b", ""]) for header in ("deviceType", "utm_source", "Page URL", "ip_address", "ab_group")),
        ("warehouse", ["north"] * 3),
        ("bm25", [number / 7 for number in range(1, 20)]),
        ("click_id", [f"c{number}" for number in range(20)]),
    ],
)
def test_a_log_of_clicks_may_have_ordinary_other_columns(judge, header, values):
    assert judge(with_a_column(header, values))[0].clicks == len(values)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("dwell", [*range(20), 0]),
        ("dwell", [*range(1, 20), ""]),
        ("at", [*range(1, 20), *["never"] * 30]),
        ("winner", [f"d{number}" for number in range(20)]),
        ("Typ", ["Anzeige", "Wahl"] * 10),
        ("type", ["impression"] * 3),
        ("user_choice", ["a", "b"]),
    ],
)
def test_a_column_whose_values_could_mark_the_clicks_is_named(judge, header, values):
    with refused(f"could say what was clicked: {header}"):
        judge(with_a_column(header, values))


def test_a_count_by_itself_is_of_clicks(judge):
    assert judge("query,doc_id,count\nmug,a,1200\nmug,b,300\n")[0].clicks == 1500
    with refused("could say what was clicked: kind"):
        judge("query,doc_id,kind,count\nmug,a,seen,90\nmug,b,tapped,3\n")


def test_an_event_with_a_count_of_0_did_not_happen(judge):
    assert judge("client_id,query,doc_id,action,count\nu,mug,a,click,0\nu,mug,b,click,2\n")[0].clicks == 1


def test_a_reports_rows_are_not_taken_for_single_clicks(judge):
    with refused("totals in Items added to cart"):
        judge("Search term,Item ID,Items added to cart\nmug,a,30\nmug,b,0\n")
    report = "Search term,Item ID,Event name,Total users\nmug,a,select_item,1\nmug,b,select_item,30\n"
    with refused("how often each event happened: Total users.*--column count=HEADER"):
        judge(report)
    assert judge(report, columns={"count": "Total users"})[0].clicks == 31


def test_ga4s_row_of_totals_is_skipped_in_any_language(judge):
    report = (LOGS / "ga4-report.csv").read_text().replace("Grand total", "Gesamtsumme")
    assert judge(report)[0].clicks == 31


def test_kibanas_dash_is_an_empty_cell(judge):
    header = "event.action,search.query,document.id,user.id,search.results.items.document.id,search.page.current\n"
    assert judge(header + 'search,mug,-,u,"a, b",1\nsearch_click,mug,b,u,-,-\n')[1] == {"mug": {"a": 0, "b": 3}}


def test_matomos_rows_for_other_and_unnamed_results_are_dropped(judge):
    rows = "x,mug,a,4\nx,mug,Others,9\nx,mug,Content Piece not defined,9\n"
    assert judge("Label,query,Content Piece,Content Interactions\n" + rows)[1] == {"mug": {"a": 3}}


def test_algolias_view_is_an_impression_where_each_row_has_one_object(judge):
    log = "eventType,userToken,query,objectID\nview,u,mug,a\nclick,u,mug,b\n"
    assert judge(log)[1] == {"mug": {"a": 0, "b": 3}}


def test_the_user_can_say_what_was_clicked(judge):
    grades = judge(LOGS / "unknown-click-header.csv", columns={"clicked": "selected"})[1]
    assert grades == {"blue cup": {"sku-1": 0, "sku-2": 3, "sku-3": 0}}
    assert judge("query,doc_id,shelf\nmug,a,7\n", only_clicks=True)[1] == {"mug": {"a": 3}}
    assert judge("query,doc_id,Country,product_title\nmug,a,FR,Mug\n")[1] == {"mug": {"a": 3}}


def test_an_option_reaches_a_nested_field(judge):
    hits = [{"sku": "a", "tapped": False}, {"sku": "b", "tapped": True}]
    columns = {"query": "search.text", "doc_id": "results.sku", "clicked": "results.tapped"}
    assert judge(ndjson({"search": {"text": "mug"}, "results": hits}), columns=columns)[1] == {"mug": {"a": 0, "b": 3}}

    click = event("1", "click", "internal", 1)
    click["event_attributes"]["object"]["sku"] = "b"
    log = ndjson(query("1", "mug"), click)
    assert judge(log, columns={"doc_id": "event_attributes.object.sku"})[1] == {"mug": {"b": 3}}
    with refused("column event_attributes.place"):
        judge(log, columns={"position": "event_attributes.place"})


ACTIONS = [("a", "tile_tap"), ("b", "wishlist"), ("c", "addToCart"), ("c", "purchase"), ("d", "click")]


@pytest.mark.parametrize(
    "log",
    [
        "query_id,query,doc_id,action\n" + "".join(f"1,mug,{id},{name}\n" for id, name in ACTIONS),
        ndjson(query("1", "mug"), *(event("1", name, id) for id, name in ACTIONS)),
    ],
    ids=["table", "UBI"],
)
def test_actions_can_be_named_and_weighed(judge, log):
    actions = {"Tile Tap": "click", "wishlist": 1.5, "purchase": 5, "click": "ignore"}
    # The cart adds 1 to the purchase's 5.
    assert judge(log, actions=actions)[1] == {"mug": {"a": 3 * 1 / 6, "b": 3 * 1.5 / 6, "c": 3}}


@pytest.mark.parametrize("meaning", ["clik", "-1", "nan", "impression:2", ""])
def test_a_meaning_that_is_no_kind_and_no_weight_is_refused(judge, meaning):
    with refused("--action has .* for tap"):
        judge(PLAIN, actions={"tap": meaning})


@pytest.mark.parametrize("counts", [("1200", "300"), ("1,200", "300"), ("1\u202f200", "300"), ("1.200", "300,0")])
def test_counts_are_read_with_any_thousands_separator(judge, counts):
    assert judge("query;doc_id;clicks\nmug;a;{}\nmug;b;{}\n".format(*counts))[0].clicks == 1500


def test_parquet_gives_its_own_columns_and_whole_decimal_ids(tmp_path):
    log = tmp_path / "timestamp=2026-06-01/log.parquet"
    log.parent.mkdir()
    rows = "('mug', 123::DECIMAL(38, 9), TIMESTAMP '2026-05-01'), ('pan', 100, TIMESTAMP '2026-05-09')"
    duckdb.sql(f"FROM (VALUES {rows}) t(query, doc_id, timestamp)").to_parquet(str(log))
    judge_clicks(None, Logs([log]), tmp_path / "out.tsv", split=datetime.datetime(2026, 5, 5))
    halves = [read_judgments(tmp_path / name)[0].grades for name in ("out.tsv", "out.later.tsv")]
    assert halves == [{"123": 3}, {"100": 3}]


@pytest.mark.parametrize(
    ("name", "start"), [("log.csv.tsv", "query\t"), ("a.tsv.CSV", "query,"), ("a.csv.gz", "query,")]
)
def test_the_last_suffix_chooses_the_format_that_is_written(tmp_path, name, start):
    judge_clicks(None, Logs([LOGS / "ga4.csv"]), tmp_path / name)
    content = (tmp_path / name).read_bytes()
    assert (gzip.decompress(content) if name.endswith(".gz") else content).decode().startswith(start)


def test_the_command_says_which_column_it_took_for_what(tmp_path):
    arguments = ("clicks", LOGS / "algolia.jsonl", "--action", "click=2", "--out", tmp_path / "out.tsv")
    [read] = dssm_json(*arguments)["read"]
    assert (read["columns"]["doc_id"], read["unused"]) == ("objectIDs", ["eventName"])
    printed = dssm(*arguments).stdout
    assert "doc_id from objectIDs" in printed
    assert "unused eventName" in printed


def test_a_log_with_no_positions_gets_one_true_statement_of_the_bias(tmp_path):
    printed = dssm("clicks", LOGS / "ga4-report.csv", "--out", tmp_path / "out.tsv")
    lines = (printed.stdout + printed.stderr).splitlines()
    assert [line for line in lines if "bias" in line.lower()] == ["Bias     not removed, as the log has no positions"]
