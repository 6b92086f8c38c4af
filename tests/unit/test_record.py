"""How trainings, refreshes and settings change a deployment's record, and what a rollback of each restores."""

import json
from datetime import UTC, datetime, timedelta

from dssm_encoder.clicks.table import Keying
from dssm_encoder.formats.manifest import Period
from dssm_reranker.deployment.parts import DeployedModel, Event, Ranking
from dssm_reranker.deployment.record import FORMAT, Deployment
from dssm_reranker.deployment.release import Release
from dssm_reranker.deployment.table_version import TablePart, TableVersion
from dssm_reranker.deployment.undoing import latest_change, rolling_back
from dssm_reranker.deployment.upkeep import Refreshing, Training
from dssm_reranker.experiments.definition import Experiment
from support import FORMATS, refused

NEW = Deployment(name="shop")
MARCH = datetime(2026, 3, 1, tzinfo=UTC)


def model_of(id, *, has_clicks=False):
    vectors = {"vector_field": f"dssm.{id}", "fields": ["title"], "dimensions": 16}
    return DeployedModel(id=id, weight=2, trained_weight=2, has_clicks=has_clicks, **vectors)


def version_of(*parts, **details):
    """It has the name of its last part."""
    described = [TablePart(id=part, size=1, sha256="0") for part in parts]
    return TableVersion(id=parts[-1], keying=Keying(), parts=described, pairs=1, **details)


def enabled(deployment, model):
    deployment = deployment.with_model(model)
    return deployment.enabling(deployment.model(model.id), deployment.ranking)


def trained(deployment, id):
    """The first training refreshes the clicks before its model serves."""
    deployment = deployment.with_model(model_of(id))
    return enabled(deployment if deployment.tables else refreshed(deployment, "base"), model_of(id))


def refreshed(deployment, *deltas):
    for delta in deltas:
        parts = [part.id for table in deployment.tables[-1:] for part in table.parts]
        deployment = deployment.with_table(version_of(*parts, delta))
    return deployment


def rolled_back(deployment):
    return rolling_back(deployment, latest_change(deployment))


def serves(deployment):
    """The model, and the version of the table that it reads. That is None if it reads its own clicks."""
    table = deployment.table_of(deployment.serving)
    return deployment.serving.id, table and table.id


def day(number):
    return MARCH + timedelta(days=number)


def event(action, number):
    return Event(time=day(number), action=action, detail=f"{action} {number}")


def released_record():
    puts = dict(json.loads((FORMATS / "deployment-2-script.json").read_text())["earlier"]["puts"])
    return puts[".dssm-deployments/_doc/earlier"]


def test_refreshes_never_retire_a_model():
    before = trained(trained(trained(NEW, "a"), "b"), "c")
    after = refreshed(before, *(f"delta {number}" for number in range(30)))
    assert (after.ids, after.history, serves(after)) == (["a", "b", "c"], ["a", "b", "c"], ("c", "delta 29"))
    assert serves(rolling_back(after, "training")) == ("b", "delta 29")


def test_a_fourth_training_retires_the_first_model():
    deployment = trained(trained(trained(trained(NEW, "a"), "b"), "c"), "d")
    assert deployment.stored == {"b", "c", "d", "base"}


def test_each_rollback_undoes_one_refresh_and_then_the_training():
    deployment = refreshed(trained(trained(NEW, "a"), "b"), "monday")
    undone = []
    for _ in range(2):
        change = latest_change(deployment)
        deployment = rolling_back(deployment, change)
        undone.append((change, *serves(deployment)))
    assert undone == [("refresh", "b", "base"), ("training", "a", "base")]
    assert deployment.state_of(deployment.model("b")) == "rolled back"


def test_only_the_last_two_refreshes_can_be_undone():
    deployment = rolled_back(rolled_back(refreshed(trained(NEW, "a"), "monday", "tuesday", "wednesday")))
    assert (serves(deployment), latest_change(deployment)) == (("a", "monday"), "training")
    with refused("no refresh to roll back"):
        rolling_back(deployment, "refresh")


def test_the_first_clicks_can_not_be_undone():
    with refused("no refresh to roll back"):
        rolling_back(trained(NEW, "a"), "refresh")


def test_the_refreshes_after_an_undone_training_stay_and_are_the_next_to_undo():
    deployment = rolling_back(refreshed(trained(trained(NEW, "a"), "b"), "monday"), "training")
    assert (serves(deployment), latest_change(deployment)) == (("a", "monday"), "refresh")


def test_undoing_a_training_keeps_the_clicks():
    deployment = trained(refreshed(trained(NEW, "a"), "monday"), "b")
    assert latest_change(deployment) == "training"
    assert serves(rolled_back(deployment)) == ("a", "monday")


def test_undoing_the_first_training_switches_reranking_off():
    assert rolled_back(trained(NEW, "a")).serving is None


def test_undoing_settings_keeps_the_model_and_its_clicks():
    before = refreshed(trained(trained(NEW, "a"), "b"), "monday")
    changed = before.enabling(before.serving.but(weight=5), Ranking(expand=True))
    assert latest_change(changed) == "settings"
    after = rolled_back(changed)
    assert (serves(after), after.serving.weight, after.ranking) == (("b", "monday"), 2, Ranking())


def test_undoing_a_refresh_keeps_later_settings():
    before = refreshed(trained(NEW, "a"), "monday")
    after = rolling_back(before.enabling(before.serving, Ranking(expand=True)), "refresh")
    assert (serves(after), after.ranking.expand) == (("a", "base"), True)


def test_enabling_what_already_serves_leaves_the_refresh_as_the_latest_change():
    deployment = refreshed(trained(NEW, "a"), "monday")
    assert latest_change(deployment.enabling(deployment.serving, deployment.ranking)) == "refresh"


def test_a_rollback_notes_where_the_undone_logs_end_until_the_next_refresh():
    days = [day(1), day(2)]
    deployment = trained(NEW, "a")
    for last in days:
        deployment = deployment.with_table(version_of(str(last), log=Period(first=MARCH, last=last)))
    deployment = rolled_back(rolled_back(deployment))
    assert (deployment.undone_until, refreshed(deployment, "later").undone_until) == (days[1], None)


def test_a_refresh_reaches_every_arm_of_an_experiment_and_can_be_undone_without_stopping_it():
    arms = [{"name": id, "share": 50, "model": id, "weight": 2} for id in "ab"]
    experiment = Experiment(
        name="test", arms=arms, metric="ctr", interleaved=False, clients=1, started=datetime.now(UTC)
    )
    testing = trained(NEW, "a").with_model(model_of("b", has_clicks=True)).starting(experiment)
    deployment = refreshed(testing, "monday")
    assert [deployment.table_of(model).id for model in deployment.models] == ["monday", "monday"]
    assert latest_change(deployment) == "experiment"

    undone = rolling_back(deployment, "refresh")
    assert (serves(undone), undone.experiment) == (("a", "base"), experiment)


def test_a_bundle_that_comes_with_clicks_reads_them_until_the_next_refresh():
    deployment = enabled(trained(NEW, "a"), model_of("b", has_clicks=True))
    assert serves(deployment) == ("b", None)
    assert serves(refreshed(deployment, "monday")) == ("b", "monday")
    assert serves(rolled_back(deployment)) == ("a", "base")


def test_it_needs_each_part_that_serves_or_can_be_rolled_back_to_or_is_on_its_way():
    deployment = refreshed(trained(NEW, "a"), "monday")
    assert deployment.stored == {"a", "base", "monday"}
    assert rolled_back(deployment).stored == {"a", "base"}

    under_way = deployment.but(next_table=version_of("loading"), uploading=["half there"])
    assert under_way.stored == deployment.stored | {"loading", "half there"}

    for base in ("first", "second", "third"):
        deployment = deployment.with_table(version_of(base))
    assert deployment.stored == {"a", "first", "second", "third"}


def test_the_history_is_in_order_has_each_event_once_and_only_the_last_of_a_run_of_refreshes():
    actions = ["refreshed", "refreshed", "enabled", "refreshed", "refused", "refreshed", "refreshed"]
    events = [event(action, number) for number, action in enumerate(actions)]
    noted = NEW.noting(*events[2:]).noting(*reversed(events[:4]))
    assert noted.events == tuple(events[number] for number in (1, 2, 3, 4, 6))


def test_a_watchers_refreshes_push_nothing_out_of_the_history():
    deployment = NEW.noting(event("promoted", 0))
    for number in range(1, 100):
        deployment = deployment.noting(event("refreshed", number))
    assert deployment.events == (event("promoted", 0), event("refreshed", 99))


def watched(deployment):
    """What a watcher makes of it while an operator's command runs."""
    under_way = {"next_table": version_of("loading"), "uploading_clicks": ["half there"]}
    later = refreshed(deployment, "monday").noting(event("refreshed", 2))
    return later.but(refreshing=Refreshing(watcher="w"), **under_way)


def test_a_command_takes_a_watchers_clicks_and_keeps_its_own_change():
    read = trained(NEW, "a").noting(event("refreshed", 0))
    changed = enabled(read, model_of("b")).noting(event("enabled", 1))
    merged = changed.with_clicks_of(watched(read))
    assert (serves(merged), latest_change(merged), merged.refreshing.watcher) == (("b", "monday"), "training", "w")
    assert merged.stored == {"a", "b", "base", "monday", "loading", "half there"}
    assert [one.detail for one in merged.events] == ["refreshed 0", "enabled 1", "refreshed 2"]


def test_a_command_that_adds_no_step_leaves_a_watchers_refresh_as_the_latest_change():
    read = trained(NEW, "a")
    merged = read.with_model(model_of("b")).with_clicks_of(watched(read))
    assert (merged.ids, latest_change(merged.but(refreshing=Refreshing()))) == (["a", "b"], "refresh")
    assert latest_change(merged) == "training", "a watcher would redo the refresh"


def test_taking_the_clicks_makes_two_copies_equal_only_if_nothing_else_has_changed():
    read = trained(NEW, "a").noting(event("refreshed", 0))
    latest = watched(read).noting(event("refused", 3))
    assert read.with_clicks_of(latest) == latest
    for other in (latest.disabling(), trained(latest, "b"), latest.but(training=Training(flaw="failed"))):
        assert read.with_clicks_of(other) != other


def test_a_record_of_format_2_keeps_what_retraining_knew_of_the_serving_model():
    record = released_record()
    [model] = record["models"]
    broken = Period(first=day(1), last=day(2))
    usual = {"left_out": [broken], "changed_at": day(3), "read_until": day(5), "towers_refused_at": day(4)}
    models = [
        model | {"id": "older", "usual": {"numeric_fields": ["stock"]}},
        model | {"usual": usual | {"numeric_fields": ["price"]}},
        model | {"id": "by hand"},
    ]
    deployment = Deployment.model_validate(record | {"models": models, "events": [dict(event("refused", 6))]})
    assert [model.is_retrained for model in deployment.models] == [True, True, False]
    accepted = Period(first=day(3), last=day(5))
    assert deployment.refreshing == Refreshing(flaw="refused 6", left_out=[broken], accepted=accepted)
    assert deployment.training == Training(refused_at=day(4), numeric_fields=["price"])


def test_a_record_of_format_2_whose_refusal_has_healed_has_no_flaw():
    events = [dict(event("refused", 1)), dict(event("refreshed", 2))]
    deployment = Deployment.model_validate(released_record() | {"events": events})
    assert (deployment.refreshing, deployment.training) == (Refreshing(), Training())


def test_a_released_record_of_format_2_keeps_what_it_says():
    record = released_record()
    read = Deployment.model_validate(record).model_dump(mode="json", exclude_unset=True)
    for key in record.keys() - {"format", "models", "retired"}:
        assert read[key] == record[key], key


def test_a_released_record_keeps_its_model_and_overrides_and_is_written_in_the_current_format():
    deployment = Deployment.model_validate(released_record() | {"overrides": {"mug": {"first": ["p9"], "last": []}}})
    model = deployment.serving
    assert (model.id, model.name, model.weight, model.place.facets) == ("3df93441dd46", "v1", 1.5, ("brand", "sku"))
    assert (deployment.overrides["mug"].first, deployment.id_field) == (("p9",), None)
    assert (deployment.format, deployment.stored) == (FORMAT, {model.id})
    assert Deployment.model_validate_json(deployment.model_dump_json()) == deployment


def test_a_released_model_reads_its_own_clicks_until_a_refresh_and_again_after_a_rollback():
    released = Deployment.model_validate(released_record())
    id = released.serving.id
    assert serves(released) == (id, None)
    assert serves(refreshed(released, "monday")) == (id, "monday")
    assert serves(rolled_back(refreshed(released, "monday"))) == (id, None)
    assert serves(rolled_back(enabled(released, model_of("b", has_clicks=True)))) == (id, None)


def released(deployment, id):
    table = version_of("exported")
    release = Release(model=id, weight=2, ranking=Ranking(), overrides={}, id_field=None, table=table)
    deployment = deployment.with_model(model_of(id))
    return deployment.releasing(release, deployment.model(id), release.ranking)


def test_undoing_an_export_gives_a_model_its_own_clicks_back():
    deployment = released(enabled(NEW, model_of("a", has_clicks=True)), "b")
    assert (serves(deployment), serves(rolled_back(deployment))) == (("b", "exported"), ("a", None))


def test_a_hold_outlasts_an_export_and_its_rollback():
    held = rolled_back(refreshed(trained(NEW, "a"), "bad"))
    undone = rolled_back(released(held, "b"))
    assert (serves(undone), undone.undone_until) == (("a", "base"), held.undone_until)
    assert undone.undone_until
