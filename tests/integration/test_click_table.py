"""The click table: refreshed, rolled back and swept up apart from the models."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from dssm_reranker import Connection
from dssm_reranker.deployment import registry
from dssm_reranker.errors import Overtaken
from sites import TEXTS, wishes
from support import Dying, Interrupted, Notes, Stop, StopAt, dssm, ids, match, ranking, refused

pytestmark = pytest.mark.modes("plugin", "script")
WEEKS = {week: wishes(4, TEXTS[: 8 + week]) for week in (1, 2, 3, 4)}
"""Each week, customers search for one more text."""


@pytest.fixture
def site(new_site, click_model):
    site = new_site(shards=2, id_field="sku").serve(click_model)
    site.log(1, WEEKS[1]).refresh()
    return site


def refresh(site, week):
    return site.log(week, WEEKS[week]).refresh()


def week_served(site):
    """The last one whose wishes are met, or 0."""
    first = site.first_products().items()
    return max((week for week, wanted in WEEKS.items() if wanted.items() <= first), default=0)


def in_registry(cluster):
    """Each model and each part of a table of which anything is stored."""
    cluster.request("POST", registry.INDEX, "_refresh")
    found = cluster.request("POST", registry.INDEX, "_search", body={"size": 1000, "_source": False})
    return {id.partition(":")[0] for id in ids(found)}


def test_a_refresh_uploads_only_what_changed_and_retires_no_model(site, model, other_model, click_model):
    for one in (model, other_model):
        site.serve(one)
    site.index.enable(model=click_model.manifest.id)
    before = [(one.id, one.state) for one in site.index.status().models]
    for week in (2, 3, 4):
        uploaded = site.log(week, wishes(4, TEXTS[7 + week : 8 + week])).refresh().uploaded
        # A delta may take the place of the earlier ones.
        assert (uploaded.is_delta, 0 < uploaded.pairs <= 6 * (week - 1)) == (True, True)
        assert week_served(site) == week
    status = site.index.status(verify=True)
    assert ([(one.id, one.state) for one in status.models], status.problems) == (before, [])


def test_a_model_reads_its_own_clicks_until_a_refresh_and_again_if_that_is_undone(new_site, learnt_model):
    site = new_site(id_field="sku").serve(learnt_model)
    before = ranking(site.shop.search(query=match(TEXTS[0])))
    refresh(site, 1)
    assert week_served(site) == 1
    assert site.index.rollback().undone == "refresh"
    assert ranking(site.shop.search(query=match(TEXTS[0]))) == before


def test_a_refresh_goes_on_during_an_experiment_and_reaches_its_arm(site):
    site.index.start_experiment(["old=bm25", "new=v1"], name="trial")
    text, wanted = list(WEEKS[2].items())[-1]
    refresh(site, 2)
    arms = [site.shop.search(query=match(text), ext={"dssm": {"arm": arm}}) for arm in ("old", "new")]
    assert [arm["ext"]["dssm"]["experiment"] for arm in arms] == ["trial", "trial"]
    assert ranking(arms[0]) == ranking(site.shop.bm25(query=match(text)))
    assert arms[1]["hits"]["hits"][0]["_source"]["sku"] == wanted
    assert [site.index.rollback().undone for _ in range(2)] == ["experiment", "refresh"]
    assert week_served(site) == 1


def test_each_rollback_undoes_the_latest_change_and_says_which(site, model, click_model):
    refresh(site, 2)
    site.index.enable(window=77)
    refresh(site, 3)
    site.serve(model)
    steps = []
    for _ in range(5):
        serving = site.index.rollback()
        steps.append((serving.undone, serving.name, serving.ranking.window == 77, week_served(site)))
    assert steps == [
        ("training", "v1", True, 3),
        ("refresh", "v1", True, 2),
        ("settings", "v1", False, 2),
        ("refresh", "v1", False, 1),
        ("training", None, False, 0),
    ]


def test_a_rollback_of_one_kind_leaves_the_other_and_a_run_brings_back_no_undone_clicks(site, learnt_model, node):
    def rollback(flag):
        said = dssm("rollback", flag, "--index", site.shop.name, "--url", node.url)
        site.shop.cluster.changed = True
        return said.stdout + said.stderr

    site.serve(learnt_model)
    refresh(site, 2)
    refresh(site, 3)
    assert "Undid the last training" in rollback("--training")
    assert (site.index.status().models[0].state, week_served(site)) == ("serving", 3)
    assert "Undid the last refresh. The clicks are now those of 2026-03-02 to 2026-03-15" in rollback("--refresh")
    assert (site.retrain(full=False).promoted, week_served(site)) == (False, 2)
    site.index.rollback("refresh")
    with refused("no refresh to roll back"):
        site.index.rollback("refresh")
    assert week_served(site) == 1


@pytest.mark.any_engine
def test_a_rollback_of_a_training_keeps_the_clicks(site, small_tables):
    result = site.log(2, WEEKS[2]).retrain(full=True)
    assert (result.promoted, result.kind, week_served(site)) == (True, "training", 2), result.reason
    assert (site.index.rollback().undone, week_served(site)) == ("training", 2)


def test_a_search_during_a_refresh_or_a_rollback_gets_one_whole_version(site):
    def scores():
        return tuple(ranking(site.shop.search(query=match(TEXTS[0]), size=40)))

    def keep_searching():
        seen = set()
        while not done.is_set():
            seen.add(scores())
        return seen

    done, versions = Event(), [scores()]
    with ThreadPoolExecutor() as threads:
        searches = threads.submit(keep_searching)
        try:
            for week in (2, 3):
                refresh(site, week)
                versions.append(scores())
            for earlier in (1, 0):
                site.index.rollback()
                assert scores() == versions[earlier]
        finally:
            done.set()
    assert len(set(versions)) == 3
    assert searches.result() <= set(versions)


def test_old_versions_are_swept_up_and_so_is_all_the_rest_with_the_deployment(new_site, cluster, click_model, live):
    registry.sweep(cluster)
    others = in_registry(cluster)
    site = new_site(id_field="sku").serve(click_model)
    refresh(site, 1)
    kept = in_registry(cluster)
    refresh(site, 2)
    assert in_registry(cluster) > kept
    site.index.rollback()
    assert in_registry(cluster) == kept
    site.index.remove_all()
    assert in_registry(cluster) == others


def test_what_a_killed_upload_left_is_swept_up_by_a_repair(site, make_model):
    abandoned = make_model(seed=26)[0]
    with pytest.raises(Stop):
        site.shop.deploy(abandoned, progress=StopAt("Uploading the model", 2))
    refresh(site, 2)  # It can't tell that from an upload that is under way.
    assert abandoned.manifest.id in in_registry(site.shop.cluster)
    site.index.repair()
    assert abandoned.manifest.id not in in_registry(site.shop.cluster)


def test_of_two_uploads_at_once_one_serves_and_the_other_is_swept_up(shop, new_shop, make_model, model):
    first, second = (make_model(seed=seed)[0] for seed in (26, 27))

    class Meanwhile(Notes):
        def __init__(self, action):
            self.action = action

        def advance(self, step, done, total):
            if (step, done) == ("Uploading the model", 2):
                self.action()

    shop.deploy(model).enable()
    with pytest.raises(Overtaken):
        shop.deploy(first, progress=Meanwhile(lambda: shop.deploy(second)))
    assert in_registry(shop.cluster) & {first.manifest.id, second.manifest.id} == {second.manifest.id}

    # Another deployment's sweep must not take an upload that is under way.
    shop.deploy(first, progress=Meanwhile(lambda: new_shop().deploy(model)))
    assert Connection(shop.cluster).index(shop.name).status(verify=True).problems == []


@pytest.mark.any_engine
def test_a_refresh_that_is_killed_at_any_write_serves_one_version_and_leaves_nothing_behind(site):
    cluster = site.shop.cluster
    before = in_registry(cluster)
    site.log(2, WEEKS[2])
    for life in itertools.count(1):
        with contextlib.suppress(Interrupted):
            Connection(Dying(cluster, life)).retrain(site.config, full=False)
            break
        assert week_served(site) in (1, 2)
    assert (life > 3, week_served(site), site.index.status(verify=True).problems) == (True, 2, [])
    assert len(in_registry(cluster) - before) == 1


@pytest.mark.any_engine
def test_clicks_that_are_missing_from_the_registry_are_reported_and_a_forced_run_restores_them(site):
    cluster = site.shop.cluster
    before = in_registry(cluster)
    refresh(site, 2)
    [part] = in_registry(cluster) - before
    cluster.request("DELETE", registry.INDEX, "_doc", f"{part}:clicks.bin:0", refresh=True)
    assert "are missing from .dssm-models" in site.index.status(verify=True).problems[0]
    assert site.retrain(full=False, force=True).promoted
    assert (week_served(site), site.index.status(verify=True).problems) == (2, [])
