"""`dssm insights`, on a generated log in which each query has one known fault."""

import csv
import itertools
from datetime import datetime, timedelta

import pytest

from browser import MARKUP, RIGHT_TO_LEFT, seen_on_a_phone
from dssm_reranker import Connection
from support import QUERY, Notes, dssm, dssm_json, ids, match, refused

START = datetime(2026, 3, 2)
LONG = "w" * 300


class Log:
    """Four weeks of searches, each by a new client unless one is named."""

    def __init__(self, path):
        self.path, self.rows, self._numbers = path, [], itertools.count()

    def add(self, count, text, clicked=None, *, then=None, days=range(28), store="north", client=None):
        """`then` is a second text, for which the click is made."""
        for number in range(count):
            time = START + timedelta(days=days[number % len(days)], hours=number % 23, minutes=len(self.rows) % 50)
            who = client or f"c{next(self._numbers)}"
            for step, (typed, doc) in enumerate([(text, None), (then, clicked)] if then else [(text, clicked)]):
                head = [time + timedelta(seconds=20 * step), who, next(self._numbers), store, typed]
                self.rows += [[*head, "search", ""], *([[*head, "click", doc]] if doc else [])]
        return self

    def write(self):
        with self.path.open("w", newline="", encoding="utf-8") as file:
            header = ["timestamp", "client_id", "query_id", "store", "query", "action", "doc_id"]
            csv.writer(file).writerows([header, *self.rows])
        return self.path


@pytest.fixture
def pages(shop):
    return {text: ids(shop.bm25(query=match(text))) for text in ("blue hat", "red pan", "green rug", "mug")}


@pytest.fixture
def log(pages, tmp_path):
    log = Log(tmp_path / "log.csv")
    log.add(400, "blue hat", pages["blue hat"][0])
    log.add(84, "red pan", pages["red pan"][5])
    log.add(56, "bluemug", "p9")
    log.add(28, "unicorn")
    log.add(14, "beaker", pages["mug"][0], then="mug")
    log.add(10, "mu", pages["mug"][0], then="mug", store="south")
    log.add(42, "oak desk")
    log.add(30, "green rug", pages["green rug"][0], days=[26, 27])
    log.add(7, "steel lamp", "discontinued")
    return log.add(50, "my own secret", client="loner")


def insights(shop, log, **options):
    return Connection(shop.cluster).index(shop.name).insights(log.write(), **{"query": QUERY} | options)


def rows(findings):
    return [(one.query, one.searches, one.help, one.mended) for one in findings]


def test_with_nothing_deployed_each_fault_is_in_its_list_by_traffic_with_what_would_help(shop, log, pages):
    result = insights(shop, log)
    assert rows(result.no_results) == [
        ("bluemug", 56, "expansion", False),
        ("unicorn", 28, "missing product", False),
        ("beaker", 14, "synonym", False),
        ("mu", 10, "expansion", False),
    ]
    assert rows(result.no_clicks) == [("oak desk", 42, "missing product", False)]
    assert rows(result.buried) == [("red pan", 84, "reranking", False), ("steel lamp", 7, "missing product", False)]
    assert (result.buried[0].wanted, result.buried[0].rank) == (pages["red pan"][5], 6)
    assert [(one.query, one.reworded, one.searches) for one in result.reformulations] == [
        ("beaker", "mug", 14),
        ("mu", "mug", 10),
    ]
    assert [(one.query, one.searches, one.usual) for one in result.rising] == [("green rug", 30, 0)]
    assert "secret" not in repr(result)


@pytest.mark.modes("plugin", "script")
def test_it_says_what_the_serving_ranking_has_mended(shop, log, click_model, tmp_path):
    connection = Connection(shop.cluster)
    (tmp_path / "query.json").write_text('{"query": {"match": {"title": "%SearchText%"}}}')
    connection.init(tmp_path / "dssm.toml", index=shop.name, logs=log.write())
    shop.deploy(click_model).enable()
    assert connection.retrain(tmp_path / "dssm.toml", full=False).promoted

    result = insights(shop, log, query=None)
    assert rows(result.buried)[0] == ("red pan", 84, "reranking", True)
    assert rows(result.no_results)[0] == ("bluemug", 56, "expansion", False)
    shop.enable(expand=True)
    assert [one.query for one in insights(shop, log).no_results if one.mended] == ["bluemug", "beaker", "mu"]
    assert ids(shop.search(query=match("bluemug")))[0] == "p9"
    shop.enable(weight=0)
    assert rows(insights(shop, log).buried)[0] == ("red pan", 84, "override", False)


@pytest.mark.any_engine
def test_it_keeps_to_a_context_and_to_dates(shop, log):
    stores = {"context": "store"}
    assert rows(insights(shop, log, context="South", headers=stores).no_results) == [("mu", 10, "expansion", False)]
    week = insights(shop, log, since="2026-03-09", until="2026-03-16")
    assert (rows(week.no_results)[0][:2], str(week.log)) == (("bluemug", 14), "2026-03-09 to 2026-03-15")
    assert insights(shop, log, exclude=[("2026-03-09", "2026-03-16")]).no_results[0].searches == 42
    with refused("no search in 'east'. It has: north, south"):
        insights(shop, log, context="east", headers=stores)
    with refused("runs from 2026-03-02 to 2026-03-29"):
        insights(shop, log, since="2026-05-01")
    with refused("Write it as 2026-03-01"):
        insights(shop, log, since="03/09/2026")


@pytest.mark.any_engine
def test_a_query_that_one_client_typed_within_the_dates_is_not_shown(shop, log):
    log.add(1, "my own secret", days=[0])
    assert "my own secret" in repr(insights(shop, log))
    assert "my own secret" not in repr(insights(shop, log, since="2026-03-03"))


@pytest.mark.any_engine
def test_a_list_of_clicks_with_no_time_and_no_client_will_do(shop, tmp_path):
    (tmp_path / "clicks.csv").write_text("query,doc_id\n" + "bluemug,p9\n" * 30 + "rare,p9\n" * 3)
    notes = Notes()
    index = Connection(shop.cluster, notes).index(shop.name)
    result = index.insights(tmp_path / "clicks.csv", query=QUERY, only_clicks=True, html=tmp_path / "page.html")
    assert (rows(result.no_results), result.has_only_clicks) == ([("bluemug", 30, "expansion", False)], True)
    assert "no client_id" in notes.notes[-1]


@pytest.mark.any_engine
def test_a_result_that_was_shown_is_not_a_search_of_its_own(shop, tmp_path):
    counts = [f"blue hat,p{number},{10 * (number == 0)},100" for number in range(30)]
    once = [f"my own secret,p{number},0,1" for number in range(30)]
    (tmp_path / "counts.csv").write_text("\n".join(["query,doc_id,clicks,impressions", *counts, *once]))
    result = Connection(shop.cluster).index(shop.name).insights(tmp_path / "counts.csv", query=QUERY)
    assert (result.searches, result.replayed_queries, result.no_clicks, result.no_results) == (101, 1, [], [])


@pytest.mark.any_engine
def test_a_log_with_no_clicks_blames_no_query_for_that_and_tenants_are_never_pooled(shop, tmp_path):
    log = Log(tmp_path / "log.csv").add(9, "blue hat").add(5, "unicorn")
    result = insights(shop, log)
    assert (result.no_clicks, rows(result.no_results)) == ([], [("unicorn", 5, "missing product", False)])
    with refused("Give --context one of them"):
        insights(shop, log, share_clicks=False)


@pytest.mark.needs("the synonym filter")
def test_the_engine_takes_the_synonyms_and_then_finds_what_users_wanted(shop, new_shop, log, pages, tmp_path):
    log.add(5, "#1, a => b\\ cup", pages["mug"][0], then="mug")
    assert insights(shop, log, synonyms=tmp_path / "synonyms.txt").synonyms == 2
    rules = (tmp_path / "synonyms.txt").read_text().splitlines()
    assert rules[0] == "beaker => beaker, mug"

    filters = {"learnt": {"type": "synonym_graph", "synonyms": rules}}
    analyzers = {"default_search": {"tokenizer": "standard", "filter": ["lowercase", "learnt"]}}
    analyzers["default"] = {"type": "standard"}
    rebuilt = new_shop(settings={"analysis": {"filter": filters, "analyzer": analyzers}})
    assert ids(rebuilt.search(query=match("beaker"))) == pages["mug"]
    assert "beaker" not in [one.query for one in insights(rebuilt, log).no_results]


@pytest.mark.any_engine
def test_the_command_prints_the_lists_and_its_page_fits_a_phone_with_any_text(shop, node, log, pages, tmp_path):
    log.add(9, MARKUP).add(8, RIGHT_TO_LEFT, pages["mug"][0], then="mug").add(3, LONG).add(3, "\x1b[2Jzebra")
    (tmp_path / "query.json").write_text('{"query": {"match": {"title": "%SearchText%"}}}')
    (tmp_path / "dssm.toml").write_text(f'index = "{shop.name}"\nurl = "{node.url}"\nlogs = ["{log.write().name}"]\n')
    config = ("--config", tmp_path / "dssm.toml")
    printed = dssm("insights", *config, "--html", tmp_path / "page.html").stdout
    assert ("beaker -> mug" in printed, "dssm enable --expand" in printed, "\x1b" in printed) == (True, True, False)
    lists = {"no_results", "no_clicks", "buried", "reformulations", "rising"}
    assert all(len(found) == 1 for name, found in dssm_json("insights", *config, "--size", 1).items() if name in lists)
    assert "would be overwritten" in dssm("insights", *config, "--synonyms", log.path).stderr

    seen = seen_on_a_phone(tmp_path / "page.html")
    assert (MARKUP.lower() in seen["text"], LONG in seen["text"], "secret" in seen["text"]) == (True, True, False)
    assert (set(seen["right_to_left"]), len(seen["pictures"])) == ({RIGHT_TO_LEFT}, 1)
