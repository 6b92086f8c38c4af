"""How trainings, refreshes and settings change a deployment's record, and what a rollback of each restores."""

import json
from datetime import UTC, datetime

from dssm_encoder.clicks.table import Keying
from dssm_reranker.deployment.parts import DeployedModel, Ranking, UsualTraffic
from dssm_reranker.deployment.record import FORMAT, Deployment
from dssm_reranker.deployment.table_version import TablePart, TableVersion
from dssm_reranker.experiments.definition import Experiment
from support import FORMATS, refused

NEW = Deployment(name="shop")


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
    return enabled(deployment, model_of(id)).with_table(version_of(f"base of {id}", trained=id))


def refreshed(deployment, *deltas):
    for delta in deltas:
        parts = [part.id for table in deployment.tables[-1:] for part in table.parts]
        deployment = deployment.with_table(version_of(*parts, delta))
    return deployment


def rolled_back(deployment):
    return deployment.rolling_back(deployment.latest_change)


def serves(deployment):
    """The model, and the version of the table that it reads. That is None if it reads its own clicks."""
    table = deployment.table_of(deployment.serving)
    return deployment.serving.id, table and table.id


def released_record():
    puts = dict(json.loads((FORMATS / "deployment-2-script.json").read_text())["earlier"]["puts"])
    return puts[".dssm-deployments/_doc/earlier"]


def test_refreshes_never_retire_a_model():
    before = trained(trained(trained(NEW, "a"), "b"), "c")
    after = refreshed(before, *(f"delta {number}" for number in range(30)))
    assert (after.ids, after.history, serves(after)) == (["a", "b", "c"], ["a", "b", "c"], ("c", "delta 29"))
    assert serves(after.rolling_back("training")) == ("b", "delta 29")


def test_a_fourth_training_retires_the_first_model_and_its_table():
    deployment = trained(trained(trained(trained(NEW, "a"), "b"), "c"), "d")
    assert deployment.stored == {"b", "c", "d", "base of b", "base of c", "base of d"}


def test_each_rollback_undoes_one_refresh_and_then_the_training():
    deployment = refreshed(trained(trained(NEW, "a"), "b"), "monday")
    undone = []
    for _ in range(2):
        change = deployment.latest_change
        deployment = deployment.rolling_back(change)
        undone.append((change, *serves(deployment)))
    assert undone == [("refresh", "b", "base of b"), ("training", "a", "base of a")]
    assert deployment.state_of(deployment.model("b")) == "rolled back"


def test_only_the_last_two_refreshes_can_be_undone():
    deployment = rolled_back(rolled_back(refreshed(trained(NEW, "a"), "monday", "tuesday", "wednesday")))
    assert (serves(deployment), deployment.latest_change) == (("a", "monday"), "training")
    with refused("no refresh to roll back"):
        deployment.rolling_back("refresh")


def test_a_trainings_table_is_not_undone_as_a_refresh():
    with refused("no refresh to roll back"):
        trained(refreshed(trained(NEW, "a"), "monday"), "b").rolling_back("refresh")


def test_undoing_a_training_brings_back_the_clicks_that_served_before_it():
    deployment = trained(refreshed(trained(NEW, "a"), "monday"), "b")
    assert deployment.latest_change == "training"
    assert serves(rolled_back(deployment)) == ("a", "monday")


def test_undoing_the_first_training_switches_reranking_off():
    assert rolled_back(trained(NEW, "a")).serving is None


def test_undoing_settings_keeps_the_model_and_its_clicks():
    before = refreshed(trained(trained(NEW, "a"), "b"), "monday")
    changed = before.enabling(before.serving.but(weight=5), Ranking(expand=True))
    assert changed.latest_change == "settings"
    after = rolled_back(changed)
    assert (serves(after), after.serving.weight, after.ranking) == (("b", "monday"), 2, Ranking())


def test_undoing_a_refresh_keeps_later_settings():
    before = refreshed(trained(NEW, "a"), "monday")
    after = before.enabling(before.serving, Ranking(expand=True)).rolling_back("refresh")
    assert (serves(after), after.ranking.expand) == (("a", "base of a"), True)


def test_enabling_what_already_serves_leaves_the_refresh_as_the_latest_change():
    deployment = refreshed(trained(NEW, "a"), "monday")
    assert deployment.enabling(deployment.serving, deployment.ranking).latest_change == "refresh"


def test_a_rollback_notes_where_the_undone_logs_end_until_the_next_refresh():
    days = [datetime(2026, 3, day, tzinfo=UTC) for day in (1, 2)]
    deployment = trained(NEW, "a")
    for day in days:
        deployment = deployment.with_table(version_of(str(day), usual=UsualTraffic(read_until=day)))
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
    assert deployment.latest_change == "experiment"

    undone = deployment.rolling_back("refresh")
    assert (serves(undone), undone.experiment) == (("a", "base of a"), experiment)


def test_a_bundle_that_comes_with_clicks_reads_them_until_the_next_refresh():
    deployment = enabled(trained(NEW, "a"), model_of("b", has_clicks=True))
    assert serves(deployment) == ("b", None)
    assert serves(refreshed(deployment, "monday")) == ("b", "monday")
    assert serves(rolled_back(deployment)) == ("a", "base of a")


def test_it_needs_each_part_that_serves_or_can_be_rolled_back_to_or_is_on_its_way():
    deployment = refreshed(trained(NEW, "a"), "monday")
    assert deployment.stored == {"a", "base of a", "monday"}
    assert rolled_back(deployment).stored == {"a", "base of a"}

    under_way = deployment.but(next_table=version_of("loading"), uploading=["half there"])
    assert under_way.stored == deployment.stored | {"loading", "half there"}

    for base in ("first", "second", "third"):
        deployment = deployment.with_table(version_of(base))
    assert deployment.stored == {"a", "first", "second", "third"}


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
    assert serves(rolled_back(trained(released, "b"))) == (id, None)
