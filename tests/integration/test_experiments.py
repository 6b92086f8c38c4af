"""Experiments on a real node."""

import pytest

from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.demo.simulation import Users, live
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.life_cycle import disable, rollback
from dssm_reranker.operations.removal import remove, remove_all
from dssm_reranker.query.template import QueryTemplate
from support import CATALOGUE, QUERY, dssm, dssm_json, ids, ndjson, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
QUERIES = [
    JudgedQuery(
        colour, f"{colour} cup", {id: 1 for id, s in CATALOGUE.items() if s["title"].split()[::2] == [colour, "mug"]}
    )
    for colour in ("blue", "red", "green")
]


@pytest.fixture
def ready(new_shop, model):
    shop = new_shop(shards=2).deploy(model)
    shop.backfill()
    return shop


def search(shop, client, **body):
    return shop.search(ext={"dssm": {"client_id": client}}, **body)


def teams(response):
    return [hit["fields"]["dssm_arm"][0] for hit in response["hits"]["hits"]]


def test_java_and_python_put_each_client_in_the_same_arm_which_serves_and_is_named(ready, model):
    id = model.manifest.id
    rankings = {"a": ranking(ready.bm25()), "b": ranking(ready.search(ext={"dssm": {"model": id}}))}
    started = experimenting.start(ready.cluster, ready.name, ["a=bm25:3", f"b={id}:5", "c=bm25:2"])
    seen = []
    for client in ["é", "東京😀", "007", 7, "x" * 5000, *map(str, range(200))]:
        response, arm = search(ready, client), started.experiment.assign(str(client)).name
        assert response["ext"]["dssm"] == {"experiment": started.experiment.name, "arm": arm}
        assert (ranking(response), set(teams(response))) == (rankings.get(arm, rankings["a"]), {arm})
        seen.append(arm)
    assert 70 < seen.count("b") < 135
    by_option = [(arm, ready.search(ext={"dssm": {"arm": arm}})) for arm in "abc"]
    by_url = [(arm, ready.search({"search_pipeline": pipeline})) for arm, pipeline in started.pipelines.items()]
    for arm, response in by_option + by_url:
        assert (ranking(response), response["ext"]["dssm"]["arm"]) == (rankings.get(arm, rankings["a"]), arm)


def test_a_search_with_no_id_gets_the_control_and_one_that_cannot_be_reranked_keeps_its_arm(ready, model):
    experiment = experimenting.start(ready.cluster, ready.name, [model.manifest.id, "bm25"]).experiment
    for response in (ready.search(), search(ready, ""), search(ready, None)):
        assert "ext" not in response
        assert ranking(response) != ranking(ready.bm25())
    assert ranking(ready.search(ext={"dssm": {"client_id": "1", "enabled": False}})) == ranking(ready.bm25())
    body = {"sort": "price", "aggs": {"top": {"max": {"field": "price"}}}}
    response, plain = search(ready, "1", **body), ready.bm25(**body)
    assert (ids(response), response["aggregations"]) == (ids(plain), plain["aggregations"])
    assert response["ext"]["dssm"]["arm"] == experiment.assign("1").name


@pytest.mark.parametrize("end", [experimenting.stop, disable, rollback, remove_all])
def test_every_way_back_ends_an_experiment_and_its_pipelines_keep_answering(ready, model, end):
    started = experimenting.start(ready.cluster, ready.name)
    assert experimenting.start(ready.cluster, ready.name) == started
    for change in (ready.enable, lambda: remove(ready.cluster, ready.name)):
        with refused("dssm ab stop"):
            change()
    end(ready.cluster, ready.name)
    responses = [search(ready, str(client)) for client in range(10)]
    responses += [ready.search({"search_pipeline": pipeline}) for pipeline in started.pipelines.values()]
    for response in (*responses, ready.search(ext={"dssm": {"arm": model.manifest.id}})):
        assert (ranking(response), response.get("ext")) == (ranking(ready.bm25()), None)


def test_a_model_rolled_back_from_an_experiment_does_not_return_with_a_plain_enable(ready):
    experimenting.start(ready.cluster, ready.name)
    rollback(ready.cluster, ready.name)
    with refused("rolled back"):
        ready.enable()


@pytest.mark.modes("plugin")
@pytest.mark.parametrize(
    ("arms", "message"),
    [
        (["bm25"], "two arms"),
        (["bm25", "bm25"], "name of its own"),
        (["bm25:0", "b=bm25:1"], "share"),
        (["bm25", "other"], "not 'other'"),
    ],
)
def test_wrong_arms_are_refused(live, arms, message):
    with refused(message):
        experimenting.start(live.cluster, live.name, arms)


@pytest.mark.modes("script")
def test_a_model_needs_no_backfill_to_be_an_arm(shop, model):
    experimenting.start(shop.cluster, shop.deploy(model).name, ["bm25", f"new={model.manifest.id}"])
    assert ids(shop.search(ext={"dssm": {"arm": "new"}})) != ids(shop.bm25())


def test_an_interleaved_page_is_a_fair_draft_whose_pages_join_up(ready, model):
    id = model.manifest.id
    rankings = {"bm25": ids(ready.bm25(size=30)), id: ids(ready.search(size=30, ext={"dssm": {"model": id}}))}
    experimenting.start(ready.cluster, ready.name, interleave=True)
    first_picks = []
    for client in map(str, range(40)):
        whole = search(ready, client, size=30)
        pages = [search(ready, client, **{"from": start}) for start in (0, 10, 20)]
        assert [hit for page in pages for hit in ranking(page)] == ranking(whole)
        assert (whole["ext"]["dssm"]["arm"], whole["hits"]["total"]) == ("interleaved", ready.bm25()["hits"]["total"])
        for rank, (hit, team) in enumerate(zip(ids(whole), teams(whole), strict=True)):
            assert hit == next(free for free in rankings.get(team, rankings[id]) if free not in ids(whole)[:rank])
            assert abs(teams(whole)[:rank].count("bm25") - teams(whole)[:rank].count(id)) <= 1
        first_picks.append(next(team for team in teams(whole) if team != "both"))
    assert 8 < first_picks.count("bm25") < 32
    with ready.counting() as counts:
        assert "ext" not in search(ready, "1", sort="price")
        assert "ext" not in search(ready, "1", stored_fields="_none_")
    assert not counts["error"]
    assert search(ready, "1", query={"match": {"title": "nothing"}})["hits"]["hits"] == []
    both = ready.request(
        "POST",
        "_msearch",
        body=ndjson({}, QUERY, {}, {"query": {"match": {"title": "cup red"}}, "ext": {"dssm": {"client_id": "1"}}}),
    )
    assert set(teams(both["responses"][1])) >= {"bm25", id}


@pytest.mark.parametrize("interleave", [False, True])
@pytest.mark.needs("search pipelines")
def test_the_teams_own_processors_run_once_in_every_arm(new_shop, cluster, model, interleave):
    theirs = {
        "request_processors": [{"filter_query": {"query": {"range": {"price": {"gte": 500}}}}}],
        "response_processors": [{"rename_field": {"field": "sku", "target_field": "code"}}],
    }
    cluster.request("PUT", "_search", "pipeline", "filtering", body=theirs)
    shop = new_shop().go_live(model)
    shop.request("PUT", "_settings", body={"search.default_pipeline": "filtering"})
    pipelines = experimenting.start(cluster, shop.name, interleave=interleave).pipelines.values()
    for response in [search(shop, "1"), *(shop.search({"search_pipeline": name}) for name in pipelines)]:
        assert len(teams(response)) == 10
        assert all(hit["_source"]["price"] >= 500 and "code" in hit["_source"] for hit in response["hits"]["hits"])


@pytest.mark.parametrize("options", [[], ["--interleave"]])
@pytest.mark.any_engine
def test_simulated_users_get_a_report_that_picks_the_better_arm(ready, node, model, tmp_path, options):
    where = ("--index", ready.name, "--url", node.url)
    assert "is running" in dssm("ab", "start", *where, "--clients", 500, "--metric", "rr", *options).stdout
    ready.cluster.changed = True
    engine = live(ready.application, ready.name, QueryTemplate(QUERY))
    log = Users(800, 1000).write_log(tmp_path / "log.csv", QUERIES, engine)
    report = dssm_json("ab", "report", log, *where, "--html", tmp_path / "report.html")
    assert (report["verdict"], report["winner"]) == ("ship", model.manifest.id)
    assert "<h1>Ship</h1>" in (tmp_path / "report.html").read_text()
    assert "Stopped the experiment" in dssm("ab", "stop", *where).stdout
    # The arm can be worked out from the client's id.
    log.write_text(log.read_text().replace(",arm,", ",other,", 1))
    assert dssm_json("ab", "report", log, *where)["arms"] == report["arms"]


@pytest.mark.modes("plugin")
def test_a_report_counts_clients_and_says_what_it_left_out(ready, tmp_path):
    name = experimenting.start(ready.cluster, ready.name, ["a=bm25", "b=bm25"]).experiment.name
    rows = [f"{n},busy,a,p1,1,1,0,{name}" for n in range(9)] + ["10,calm,a,p1,1,0,0,", "11,,a,p1,1,1,0,"]
    rows += ["12,torn,a,p1,1,1,0,", "13,torn,b,p1,1,1,0,", "14,old,b,p1,1,1,0,earlier", "15,lost,,p1,1,1,0,"]
    rows += ["16,buyer,B,p1,1,0,0,", "16,buyer,B,p2,4,1,1,", "17,buyer,b,,,0,0,"]
    header = "query_id,client_id,arm,doc_id,position,clicked,purchased,experiment"
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]))
    report = experimenting.report(ready.cluster, ready.name, Logs([tmp_path / "log.csv"]))
    assert [arm.means for arm in report.arms] == [
        {"ctr": 0.5, "rr": 0.5, "conversion": 0},
        {"ctr": 0.5, "rr": 0.125, "conversion": 0.5},
    ]
    assert (report.verdict, sum(report.left_out.values())) == ("keep going", 5)


@pytest.mark.modes("plugin")
def test_events_with_no_query_id_join_their_search_and_an_order_needs_no_document(ready, tmp_path):
    experimenting.start(ready.cluster, ready.name, ["a=bm25", "b=bm25"])
    events = ["ann,a,mug,impression,p1", "ann,a,mug,click,p1", "ann,a,mug,click,p2", "ann,a,hat,impression,p3"]
    events += ["bob,b,mug,impression,p1", "bob,b,mug,purchase,"]
    rows = [f"{event},2030-01-01 10:00:0{second}" for second, event in enumerate(events)]
    (tmp_path / "log.csv").write_text("\n".join(["client_id,arm,query,action,doc_id,time", *rows]))
    a, b = experimenting.report(ready.cluster, ready.name, Logs([tmp_path / "log.csv"])).arms
    assert (a.means["ctr"], a.means["conversion"], b.means["conversion"]) == (0.5, 0, 1)


@pytest.mark.modes("plugin")
@pytest.mark.any_engine
def test_a_holdout_tells_what_reranking_earns_in_percentages_with_what_is_not_ruled_out(ready, tmp_path):
    ready.enable()
    experimenting.start(ready.cluster, ready.name, holdout=50, metric="revenue", clients=1000)
    rows = []
    for arm, buyers in (("bm25", 100), ("reranked", 200)):
        for client in range(500):
            in_cart, bought = int(client < 250), int(client < buyers)
            rows.append(f"{arm}{client},{arm}{client},{arm},blue cup,p9,1,{in_cart},{in_cart},{bought},{bought * 12.5}")
    header = "query_id,client_id,arm,query,doc_id,position,clicked,add_to_cart,purchased,revenue"
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]))
    report = experimenting.report(ready.cluster, ready.name, Logs([tmp_path / "log.csv"]), html=tmp_path / "page.html")
    assert [(arm.means["revenue"], arm.means["cart"]) for arm in report.arms] == [(2.5, 0.5), (5, 0.5)]
    page = (tmp_path / "page.html").read_text()
    for wanted in ("<h1>Reranking pays</h1>", "by 100.0%", "is not ruled out", "blue tin mug"):
        assert wanted in page
