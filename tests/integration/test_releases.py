"""How an operator controls a release: a dry run, a rollback that holds, a time that is cut out, and an export."""

import json
import os
import shutil

import pytest

import weeks as faults
from browser import MARKUP, RIGHT_TO_LEFT, seen_on_a_phone
from dssm_reranker import HELD, Connection
from sites import COLLAPSED, MAPPINGS, TEXTS, VARIANTS, skus, wishes
from support import Shop, dssm, match, ranking, refused
from weeks import Weeks, train_at_once

BUSIEST = faults.TEXTS[0]


@pytest.fixture
def weeks(shop, click_model, tmp_path):
    return Weeks(shop, tmp_path).serve(click_model)


@pytest.fixture
def trainings(make_model, monkeypatch):
    return train_at_once(monkeypatch, make_model()[1])


def everything(weeks):
    """All that a run could change, in the cluster and on disk."""
    cluster = weeks.shop.cluster
    hidden = cluster.request("GET", ".dssm-*", "_stats", "indexing", expand_wildcards="all")["_all"]["total"]
    files = {path: path.read_bytes() for path in weeks.folder.rglob("*") if path.is_file() and path.suffix != ".html"}
    return hidden.get("indexing", {}).get("index_total"), cluster.request("GET", "_component_template"), files


def first_hits(preview):
    return {one.query_text: [hits[0].id for hits in one.lists.values()] for one in preview.examples}


@pytest.mark.modes("plugin", "script")
def test_a_dry_run_changes_nothing_and_shows_what_the_next_run_serves(weeks):
    old, new = weeks.change_a_wish()
    before = everything(weeks.write(3))
    rehearsed = weeks.retrain(dry_run=True)
    assert everything(weeks) == before
    assert (rehearsed.promoted, rehearsed.would_promote, weeks.first_hit()) == (False, True, old)
    assert {check.passed for check in rehearsed.checks} == {True}
    assert {text: pair for text, pair in first_hits(rehearsed.preview).items() if len(set(pair)) > 1} == {
        BUSIEST: [old, new]
    }
    assert rehearsed.preview.served_gain.low > 0

    real = weeks.retrain(html=weeks.folder / "run.html")
    assert (real.promoted, real.clicks, real.checks) == (True, rehearsed.clicks, rehearsed.checks)
    served = weeks.served()
    for one in rehearsed.preview.examples:
        assert [hit.id for hit in one.lists["after"]][:3] == served[one.query_text][:3]


@pytest.mark.any_engine
def test_a_dry_run_of_a_broken_log_or_of_a_training_records_nothing(weeks, trainings):
    before = everything(weeks)
    rehearsed = weeks.retrain(dry_run=True, full=True)
    assert (rehearsed.would_promote, rehearsed.kind, everything(weeks)) == (True, "training", before)
    assert rehearsed.latest.candidate > rehearsed.latest.bm25

    before = everything(weeks.write(3, faults.neighbouring_tile(weeks.searches(3))))
    rehearsed = weeks.retrain(dry_run=True, html=weeks.folder / "run.html")
    assert (rehearsed.refused, rehearsed.would_promote, everything(weeks)) == (True, False, before)
    assert [check.name for check in rehearsed.checks if not check.passed] == ["The tracker is sound"]
    assert "run dssm retrain --force once" in (weeks.folder / "run.html").read_text()


@pytest.mark.any_engine
def test_a_first_dry_run_deploys_nothing_and_its_page_fits_a_phone_with_any_text(shop, trainings, tmp_path):
    weeks = Weeks(shop, tmp_path)
    renamed = {BUSIEST: f"{RIGHT_TO_LEFT} {BUSIEST}", faults.TEXTS[1]: f"{faults.TEXTS[1]} {MARKUP}"}
    for week in (1, 2):
        searches = weeks.searches(week)
        weeks.write(week, [[[*row[:3], renamed.get(row[3], row[3]), *row[4:]] for row in rows] for rows in searches])
    weeks.write(3, [[["2026-03-15 12:00:00", "loner", "q", "blue secret", 1, "p9", 1]]])
    before = everything(weeks)
    assert weeks.retrain(dry_run=True, html=tmp_path / "run.html").would_promote
    assert (everything(weeks), weeks.index.status().models) == (before, [])

    seen = seen_on_a_phone(tmp_path / "run.html")
    assert seen["text"].startswith(f"The training of {shop.name} would pass")
    assert (MARKUP.lower() in seen["text"], "secret" in seen["text"]) == (True, False)
    assert seen["right_to_left"] == [renamed[BUSIEST]]


@pytest.mark.any_engine
def test_a_rollback_holds_through_later_clicks_until_it_is_lifted_and_none_is_lost(weeks, node):
    old, new = weeks.change_a_wish()
    assert weeks.write(3).retrain().promoted
    assert weeks.index.rollback().held
    result = weeks.write(4).retrain(full=False)
    assert (result.promoted, result.reason, weeks.first_hit()) == (False, HELD, old)
    assert (weeks.index.status().held, weeks.index.status().problems) == (True, [])

    (weeks.folder / "logs/week-4.csv").unlink()
    assert "Lifted" in dssm("rollback", "--lift", "--index", weeks.shop.name, "--url", node.url).stdout
    assert (weeks.retrain(full=False).promoted, weeks.first_hit()) == (True, new)
    assert str(weeks.index.status().models[0].log) == "2026-03-02 to 2026-03-29"
    with refused("No rollback holds the clicks"):
        weeks.index.lift_rollback()


@pytest.mark.any_engine
def test_a_training_that_passes_ends_a_hold_and_one_that_is_merely_due_waits(weeks, trainings):
    old, new = weeks.change_a_wish()
    assert weeks.write(3).retrain(full=False).promoted
    weeks.index.rollback()
    assert (weeks.configure("train_every_days = 0").retrain().reason, weeks.first_hit()) == (HELD, old)
    assert weeks.retrain(full=True).promoted
    assert (weeks.index.status().held, weeks.first_hit()) == (False, new)


@pytest.mark.any_engine
@pytest.mark.parametrize("excluded", ['["2026-03-16", 2026-03-23]', '["2026-03-16T01:00+01:00", "2027-01-01"]'])
def test_exclude_takes_a_time_out_of_the_clicks_and_of_the_towers(weeks, trainings, excluded):
    served = weeks.served()
    _, new = weeks.change_a_wish()
    assert weeks.write(3).retrain(full=True).promoted
    assert weeks.first_hit() == new

    result = weeks.configure(f"exclude = [{excluded}]").retrain()
    assert (result.promoted, result.kind, str(result.log)) == (True, "training", "2026-03-02 to 2026-03-15")
    assert trainings[-1].clicks == pytest.approx(result.clicks, rel=0.01)
    assert weeks.first_hits() == {text: page[0] for text, page in served.items()}
    assert (weeks.retrain().promoted, len(trainings)) == (False, 2)


@pytest.mark.any_engine
def test_events_that_arrive_within_an_excluded_time_are_never_learnt(weeks):
    old, _ = weeks.change_a_wish()
    assert weeks.configure('exclude = [["2026-03-16", "2026-03-23"]]').retrain().promoted
    result = weeks.write(3).retrain()
    assert (result.promoted, result.refused, weeks.first_hit()) == (False, False, old)


@pytest.fixture
def staging(new_site, click_model):
    site = new_site(id_field="sku", context="store").serve(click_model, weight=3, window=40, expand=True)
    site.log(1, wishes(3)).log(1, wishes(5), store="south").refresh()
    assert site.log(2, wishes(3, TEXTS[:2]), searches=50).refresh().uploaded.is_delta
    site.index.add_override(TEXTS[3], "sku009")
    site.index.enable(bury={"term": {"sku": wishes(3)[TEXTS[4]]}})
    return site


@pytest.fixture
def production(node_for, mode):
    """It is on another node, in the other mode, and its documents have other ids."""
    if not os.environ.get("DSSM_TEST_KNN_ZIP"):
        pytest.skip("set DSSM_TEST_KNN_ZIP to the k-NN plugin's zip, as .ci/run does")
    cluster = node_for("script" if mode == "plugin" else "plugin")[1]
    shop = Shop(cluster, "production").create({f"x{id}": source for id, source in VARIANTS.items()}, mappings=MAPPINGS)
    yield shop
    shop.destroy()


def orders(shop):
    searches = [(text, {"context": store}) for text in TEXTS for store in ("north", "south")]
    return [skus(shop.search(query=match(text), ext={"dssm": own}, **COLLAPSED)) for text, own in searches]


@pytest.mark.any_engine
@pytest.mark.modes("plugin", "script")
def test_an_export_gives_the_same_order_on_another_cluster_and_one_rollback_undoes_it(
    staging, production, model, tmp_path
):
    index = Connection(production.cluster).index(production.name)
    production.deploy(model).enable(window=77)
    index.add_override(TEXTS[0], "xp19-small")
    before = orders(production)
    assert index.deploy(staging.index.export(tmp_path / "export")).is_export
    assert orders(production) == before

    index.enable()
    if production.scripted:
        index.backfill()
    assert orders(production) == orders(staging.shop) != before
    status = index.status(verify=True)
    assert (status.ranking, status.problems) == (staging.index.status().ranking, [])

    first = orders(production)
    assert staging.log(3, wishes(6), searches=5000).retrain(full=False, force=True).promoted
    staging.index.remove_override(TEXTS[3])
    index.deploy(staging.index.export(tmp_path / "export"))
    index.enable()
    assert orders(production) == orders(staging.shop) != first
    index.rollback()
    assert orders(production) == first
    index.rollback()
    assert [(one.query, one.id) for one in index.overrides().overrides] == [(TEXTS[0], "xp19-small")]
    assert orders(production) == before


def test_a_model_with_clicks_of_its_own_is_exported_too(shop, new_shop, learnt_model, node, tmp_path):
    other = new_shop()
    shop.deploy(learnt_model).enable(weight=4)
    where = ("--url", node.url, "--index")
    assert "dssm deploy" in dssm("export", "--out", tmp_path / "export", *where, shop.name).stdout
    assert "It is an export" in dssm("deploy", tmp_path / "export", *where, other.name).stdout
    other.enable()
    assert ranking(other.search(query=match())) == ranking(shop.search(query=match()))


@pytest.mark.any_engine
def test_an_export_that_is_damaged_or_does_not_fit_is_refused(staging, new_site, shop, click_model, tmp_path):
    folder = tmp_path / "export"
    staging.index.export(folder)
    index = Connection(shop.cluster).index(shop.name)
    spoilers = {
        "ranking.json": lambda file: file.unlink(),
        "table-1.bin": lambda file: file.write_bytes(file.read_bytes()[:-1] + b"?"),
        "table-0.bin": lambda file: file.write_bytes(b"cut"),
    }
    for name, spoil in spoilers.items():
        spoil(shutil.copytree(folder, tmp_path / name) / name)
        with refused("is damaged"):
            index.deploy(tmp_path / name)
    for taken in (click_model.path, staging.folder, staging.config):
        with refused("is not an earlier export"):
            staging.index.export(taken)

    others = new_site({id: source | {"sku": f"other-{id}"} for id, source in VARIANTS.items()})
    others.index.deploy(folder)
    with refused("most clicked documents"):
        others.index.enable()
    tenants = new_site(id_field="sku", context="store", share_clicks=False).serve(click_model)
    tenants.log(1, wishes(2)).refresh()
    with refused("shares none between its tenants"):
        tenants.index.deploy(folder)

    (folder / "ranking.json").write_text(json.dumps({"format": 2}))
    with refused("exported by a later release"):
        index.deploy(folder)


@pytest.mark.modes("plugin", "script")
def test_search_takes_a_context_and_expansion_while_reranking_is_off(staging, model):
    staging.serve(model).index.rollback()
    staging.index.disable()
    text, wanted = TEXTS[5], VARIANTS["p9-small"]["sku"]
    found = [staging.index.search(text, query=staging.folder / "query.json", context=one) for one in ("north", "south")]
    assert [VARIANTS[one.reranked[0].id]["sku"] for one in found] == [wishes(3)[text], wishes(5)[text]]
    assert (found[0].name, found[0].is_serving) == ("v1", False)

    staging.index.enable()
    staging.log(3, {"beaker": wanted, **wishes(3)}).refresh()
    staging.index.disable()
    assert staging.index.search("beaker", expand=False).reranked == []
    assert VARIANTS[staging.index.search("beaker", expand=True).reranked[0].id]["sku"] == wanted
