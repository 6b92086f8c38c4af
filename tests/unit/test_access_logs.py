"""Web servers' logs. Each must give what the same searches give as a plain table of clicks."""

import gzip
from dataclasses import replace
from datetime import datetime, timedelta

import duckdb
import pytest

import dssm_reranker
from dssm_reranker.data.judgments import read_judgments
from learners import Reader, Traffic, append, as_csv, clients_of, search, without_a_node
from support import ROOT, Notes, dssm_json, ndjson, refused
from web_servers import (
    SITE,
    URLS,
    Request,
    apache_with_hosts,
    caddy,
    cloudfront,
    ecs,
    iis,
    nginx,
    nginx_behind_a_proxy,
    requests_of,
)

SEARCHES = Traffic(queries=12, an_hour=10, clients=40).searches(0, 30)
REQUESTS = requests_of(SEARCHES)
SERVERS = [nginx, nginx_behind_a_proxy, apache_with_hosts, iis, cloudfront, ecs, caddy]
NOON = datetime(2026, 6, 9, 12)


@pytest.fixture
def judge(tmp_path):
    """Gives each query's grades. The result and the notes are kept as its attributes."""

    def run(log, name="access.log", **options):
        (tmp_path / name).write_bytes(log if isinstance(log, bytes) else log.encode())
        run.notes = Notes()
        connection = dssm_reranker.Connection(None, run.notes)
        run.result = connection.judge_clicks(tmp_path / name, out=tmp_path / "out.tsv", **URLS | options)
        return {judged.text: judged.grades for judged in read_judgments(tmp_path / "out.tsv")}

    return run


@pytest.fixture
def logs(tmp_path, monkeypatch):
    without_a_node(monkeypatch)
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def visit(search_url="/search?q=mug", document_url="/product/a", address="192.0.2.1", site=SITE, **of_both):
    click = Request(NOON + timedelta(seconds=5), address, document_url, site + search_url, **of_both)
    return [Request(NOON, address, search_url, **of_both), click]


def test_the_command_finds_both_pairs_and_nothing_else(tmp_path):
    urls = ("--search-url", URLS["search_url"], "--document-url", URLS["document_url"])
    result = dssm_json("clicks", ROOT / "tests/exports/logs/access-combined.log", *urls, "--out", tmp_path / "out.tsv")
    grades = {judged.text: judged.grades for judged in read_judgments(tmp_path / "out.tsv")}
    assert (result["searches"], grades) == (4, {"blue cup": {"sku-2": 3}, "red teapot": {"sku-7": 3}})


@pytest.mark.parametrize("server", SERVERS)
def test_each_servers_log_gives_the_grades_and_the_times_of_a_table(judge, tmp_path, server):
    one_for_each_client = {(rows[0][1], rows[0][3]): rows for rows in SEARCHES}
    searches = [rows for rows in one_for_each_client.values() if any(row[-1] for row in rows)]
    clicks = [[row for row in rows if row[-1]] for rows in searches]
    expected = judge(as_csv(clicks, ("timestamp", "client_id", "query", "doc_id")))
    times = read_judgments(tmp_path / "out.tsv")[0].log_times
    crawler = visit(agent="Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)")
    assert judge(server(requests_of(searches) + crawler)) == expected
    assert read_judgments(tmp_path / "out.tsv")[0].log_times == times


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("access.log.2.gz", lambda text: gzip.compress(text.encode())),
        ("access.log", lambda text: text.encode("utf-16")),
        ("access.log", lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode()),
        ("access.log", lambda text: b"\0\0\xff\xfe junk /search\n".join([text.encode()] * 2) + text.encode()[:70]),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(judge, name, saved):
    log = nginx(visit() + visit("/search?q=pan", "/product/b"))
    assert judge(saved(log), name) == {"mug": {"a": 3}, "pan": {"b": 3}}


@pytest.mark.parametrize(
    ("patterns", "urls", "pair"),
    [
        (("/?s={query}", "/p/{slug}-{id}.html"), ("/?type=x&s=a%2Bb+c", "/p/red-mug-7.html?x=1"), ("a+b c", "7")),
        (("/*/find/{query}", "/**/{id}-*/"), ("/de/find/caf%C3%A9", "/de/cups/7-red-mug"), ("café", "7")),
        (("/find/{query}", "/p/{id}"), ("/find/node.js", "/p/7"), ("node.js", "7")),
        (("/i.php?r=a/s&f[q]={query}", "/i.php?id={id}"), ("/i.php?f%5Bq%5D=x&r=a%2Fs", "/i.php?id=7"), ("x", "7")),
        (("/поиск?q={query}", "/d/{id:path}"), ("/%D0%BF%D0%BE%D0%B8%D1%81%D0%BA?q=x", "/d/a/b%20c"), ("x", "a/b c")),
        (tuple(URLS.values()), ("/Search/?faq=no&Q=100%2525", "/Product/A+b;jsessionid=1"), ("100%25", "A+b")),
        (tuple(URLS.values()), (r"/search?q=12\"+caf\xc3\xa9", "/product/a"), ('12" café', "a")),
    ],
)
def test_a_pattern_finds_the_query_and_the_id(judge, patterns, urls, pair):
    assert judge(nginx(visit(*urls)), search_url=patterns[0], document_url=patterns[1]) == {pair[0]: {pair[1]: 3}}


def test_only_a_document_that_was_opened_from_the_sites_own_search_is_a_click(judge):
    [_, click] = visit()
    others = [
        replace(click, url="/product/missing", status=404),
        replace(click, url="/product/asked-about", method="HEAD"),
        replace(click, url="/product/b/reviews"),
        replace(click, url="/product/b.png"),
        replace(click, url="/product/c", referrer=f"{SITE}/research?q=mug"),
        *[replace(click, url="/product/d", referrer="https://engine.example/search?q=cheap+mug")] * 5,
    ]
    assert judge(nginx(visit() + others)) == {"mug": {"a": 3}}
    assert "engine.example" in judge.notes.notes[0]


def test_searches_that_a_cache_answered_lose_no_click(judge):
    cached = visit("/search?q=pan", "/product/b", site="https://www.shop.example")[1:]
    assert judge(nginx(visit() + cached)) == {"mug": {"a": 3}, "pan": {"b": 3}}

    foreign = visit(site="https://engine.example")[1:]
    with refused("hardly any of those searches.*--search-url 'https://shop.example/search"):
        judge(nginx(cached))
    assert judge(nginx(cached + foreign), search_url=SITE + URLS["search_url"]) == {"pan": {"b": 3}}


@pytest.mark.parametrize("agent", ["curl/8.5.0", "python-requests/2.32", "-", "Mozilla/5.0 (compatible; GPTBot/1.2)"])
def test_a_program_is_dropped_by_its_user_agent(judge, agent):
    log = nginx(visit() + visit("/search?q=spam", agent=agent))
    assert (list(judge(log)), judge.result.dropped["by bots"]) == (["mug"], 1)
    assert list(judge(log, keep_bots=True)) == ["mug", "spam"]


def test_a_scraper_with_a_browsers_user_agent_is_dropped_by_its_pace(judge):
    scraper = [one for number in range(300) for one in visit(f"/search?q=spam{number}", address="203.0.113.9")]
    assert judge(nginx(REQUESTS + scraper)) == judge(nginx(REQUESTS))


def test_people_behind_a_proxy_that_hides_them_are_not_taken_for_a_bot(judge):
    agents = ["Mozilla/5.0 Chrome/140"] * 300 + [f"Mozilla/5.0 Firefox/{number}" for number in range(20)]
    visits = [visit(f"/search?q=w{number}", address="10.0.0.2", agent=agent) for number, agent in enumerate(agents)]
    assert len(judge(nginx(one for pair in visits for one in pair))) == 320
    assert "X-Forwarded-For" in judge.notes.notes[0]


PREFETCHED = [one for n in range(30) for id in "abcde" for one in visit(f"/search?q=w{n}", f"/product/{id}")]


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (nginx(visit()), {"search_url": None}, "web server's log.*--search-url '/search.q={query}'"),
        (ecs(visit()), {"search_url": None}, "web server's log"),
        (nginx(visit()), {"search_url": "/search#q={query}"}, "--search-url needs {query}"),
        (nginx(visit()), {"search_url": "/find?q={query}"}, "no request like /find"),
        (nginx(visit()), {"document_url": "/item/{id}"}, "These were: /product/a. Correct --document-url"),
        (nginx(replace(one, referrer=SITE) for one in visit()), {}, "Referrer-Policy"),
        ("".join(line.partition(" 512 ")[0] + " 512\n" for line in nginx(visit()).splitlines()), {}, "no referrers"),
        (iis(visit()).replace("cs(Referer)", "cs(Cookie)"), {}, r"log cs\(Referer\)"),
        (nginx(PREFETCHED), {}, "in advance"),
    ],
    ids=range(9),
)
def test_a_log_that_gives_no_sound_click_gets_a_message_that_names_the_cause(judge, log, options, message):
    with refused(message):
        judge(log, **options)


def test_a_trackers_urls_become_ids(judge):
    log = f"query,doc_id\nmug,{SITE}/product/a?ref=1\nmug,/product/a\nmug,/about\npan,b\n"
    assert {text: list(grades) for text, grades in judge(log).items()} == {"mug": ["a"], "pan": ["b"]}


@pytest.mark.parametrize("server", [nginx, cloudfront, ecs])
def test_a_log_that_is_cut_anywhere_is_learnt_once(logs, server):
    content, reader = server(REQUESTS).encode(), Reader(logs, **URLS)
    for start in range(0, len(content), size := len(content) // 4 + 1):
        append(logs / "access.log", content[start : start + size])
        reader.learn()
    assert (reader.clients(), reader.learn().cleaned) == (clients_of(SEARCHES), None)


def test_a_lone_click_in_a_later_batch_counts_if_it_is_from_the_sites_own_search(logs, monkeypatch):
    reader = Reader(logs, **URLS)
    append(logs / "1.log", nginx(REQUESTS).encode())
    reader.learn()
    own, foreign = (requests_of([search(30, "u900", text, "p1")])[-1] for text in ("cached", "foreign"))
    append(logs / "2.log", nginx([own, replace(foreign, referrer="https://engine.example/search?q=x")]).encode())
    reader.learn()
    assert reader.clients() == clients_of(SEARCHES) | {("cached", "p1"): 1}


def test_a_new_file_with_no_search_yet_holds_nothing_up(logs):
    reader = Reader(logs, **URLS)
    append(logs / "1.log", nginx(REQUESTS).encode())
    reader.learn()
    append(logs / "2.log", iis([]).encode())
    append(logs / "3.log", b'192.0.2.1 - - [09/Jun/2026:12:00:00 +0200] "-" 400 0 "-" "-"\n')
    assert (reader.learn().clicks, len(reader.ledger.cursors), reader.notes.notes) == (0, 3, [])


def test_fields_that_are_named_anew_hold_for_later_batches(logs):
    reader = Reader(logs, **URLS)
    append(logs / "u_ex.log", (iis(REQUESTS[:400]) + iis(REQUESTS[400:600], with_port=False)).encode())
    reader.learn()
    append(logs / "u_ex.log", iis(REQUESTS[600:], with_port=False).split("\r\n", 2)[2].encode())
    reader.learn()
    assert reader.clients() == clients_of(SEARCHES)


def test_a_placeholder_gives_the_context(logs):
    in_stores = [one for store in ("north", "south") for one in visit(f"/{store}/search?q=mug", "/product/p1")]
    append(logs / "access.log", nginx(in_stores).encode())
    reader = Reader(logs, **URLS | {"search_url": "/{store}/search?q={query}", "columns": {"context": "store"}})
    reader.learn()
    contexts = reader.ask(lambda db: db.execute("SELECT DISTINCT context FROM state.events ORDER BY 1").fetchall())
    assert contexts == [("north",), ("south",)]


def test_the_state_has_no_address_and_nothing_that_tells_one_from_the_others(logs):
    append(logs / "access.log", nginx(REQUESTS).encode())
    readers = [Reader(logs, name=name, **URLS) for name in "ab"]
    clients = []
    for reader in readers:
        reader.learn()
        with duckdb.connect(reader.file) as db:
            tables = [db.execute(f"FROM {name}").fetchall() for (name,) in db.execute("SHOW TABLES").fetchall()]
            clients.append({int(client) for (client,) in db.execute("SELECT client FROM events").fetchall()})
        assert "198.18." not in str(tables)
    assert max(clients[0]) < 2**32 / 256
    assert len(clients[0] & clients[1]) < len(clients[0]) / 2


def test_a_recorded_error_quotes_no_address(logs):
    append(logs / "odd.log", b"198.18.0.1,2001:db8::7,GET\n")
    with refused(r"its first row has: \(an address\), \(an address\), GET"):
        Reader(logs).learn()


def test_clients_are_told_apart_in_a_log_with_no_field_for_the_user(judge):
    judge(nginx(visit() + visit(address="192.0.2.2")).replace(" - - [", " - ["))
    assert judge.result.searches == 2


ERRORS = [
    b'2026/06/09 12:00:01 [error] 31#31: *1 open() failed, client: 192.0.2.1, request: "GET /search?q=x HTTP/1.1"\n',
    b"[Tue Jun 09 12:00:01.123456 2026] [core:error] [pid 7] AH00126: Invalid URI, referer: /search?q=x\n",
]


@pytest.mark.parametrize("errors", ERRORS, ids=["nginx", "apache"])
def test_a_servers_whole_folder_can_be_followed(logs, errors):
    reader = Reader(logs, **URLS)
    append(logs / "access.log", nginx(REQUESTS).encode())
    append(logs / "access.log.2.gz", gzip.compress(b""))
    for _ in range(2):
        append(logs / "error.log", errors)
        reader.learn()
    assert (reader.clients(), reader.notes.notes) == (clients_of(SEARCHES), [])


@pytest.mark.parametrize(
    "time", ["09/Jun/2026:12:00:00 +0200", "[09/Jun/2026:12:00:00 +0200]", "09/Jun/2026:12:00:00.123 +0200"]
)
def test_a_json_log_may_have_each_requests_whole_line(judge, time):
    common = {"time_local": time, "remote_addr": "192.0.2.1", "status": "200", "http_referrer": f"{SITE}/search?q=mug"}
    lines = ["GET /search?q=mug HTTP/1.1", "GET /product/a HTTP/2.0", "POST /product/b HTTP/1.1"]
    assert judge(ndjson([common | {"request": line} for line in lines])) == {"mug": {"a": 3}}


def test_a_log_in_a_format_of_its_own_is_told_which_are_read(judge):
    wrapped = ndjson([{"log": line, "stream": "stdout"} for line in nginx(REQUESTS).splitlines()])
    for log in (wrapped, "2026-06-09T12:00:00 192.0.2.1 GET /search?q=mug 200\n" * 3):
        with refused("not a web server's log in the combined format"):
            judge(log)
