import base64
import contextlib
import hashlib
import itertools
import json

import pytest

from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import registry, store
from dssm_reranker.errors import NotPermitted, Overtaken
from dssm_reranker.operations import experimenting
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.evaluate import evaluate
from dssm_reranker.operations.life_cycle import disable, enable, repair, rollback
from dssm_reranker.operations.removal import remove, remove_all
from dssm_reranker.operations.status import status
from dssm_reranker.query.template import QueryTemplate
from proxy import proxy
from support import CATALOGUE, PROPERTIES, QUERY, Dying, Interrupted, Shop, eventually, ids, ranking, refused, serving

pytestmark = pytest.mark.modes("plugin", "script")
ALL = len(CATALOGUE)


def wiring(shop):
    cluster = shop.cluster
    lists = [("_ingest", "pipeline"), *[("_search", "pipeline")] * cluster.engine.has_search_pipelines]
    templates = {template["name"] for template in cluster.find("_component_template")["component_templates"]}
    return shop.request("GET", "_settings"), templates, *(cluster.find(*path) for path in lists)


def reload_models(shop):
    """Makes the node forget the deployment's models, and read them again, as a restart would."""
    path = ("_component_template", f"dssm_deployment-{shop.name}")
    [published] = shop.cluster.find(*path)["component_templates"]
    shop.cluster.delete(*path)
    shop.cluster.request(
        "PUT", *path, body={key: published["component_template"][key] for key in ("template", "_meta")}
    )


def stored_documents(cluster, model):
    cluster.request("POST", registry.INDEX, "_refresh")
    listing = cluster.request("GET", registry.INDEX, "_search", size=1000, _source=False)
    return [id for id in ids(listing) if id.startswith(model.manifest.id)]


def test_a_second_model_takes_over_and_a_rollback_holds(shop, cluster, model, other_model):
    first, second = model.manifest.id, other_model.manifest.id
    shop.go_live(model, weight=3).deploy(other_model)
    assert serving(shop) == first
    assert shop.enable().model == serving(shop) == second
    assert (rollback(cluster, shop.name).weight, serving(shop)) == (3, first)
    assert shop.deploy(other_model).enable().model == first
    disable(cluster, shop.name)
    assert shop.enable().model == serving(shop) == first
    assert rollback(cluster, shop.name).model is serving(shop) is None
    with refused("nothing to roll back"):
        rollback(cluster, shop.name)
    with refused(r"--model.*rolled back"):
        shop.enable()
    assert shop.enable(model=second).model == serving(shop) == second


def test_a_model_of_weight_0_does_not_replace_a_good_one(shop, model, make_model):
    useless = make_model(seed=2, weight=0)[0]
    shop.go_live(model).deploy(useless).backfill()
    with refused(f"is no use.*{model.manifest.id} goes on serving"):
        shop.enable()
    assert serving(shop) == model.manifest.id
    assert shop.enable(model=useless.manifest.id, weight=1).model == serving(shop) == useless.manifest.id


def test_old_models_retire_and_take_no_part_unless_they_are_named(shop, cluster, make_model, tmp_path):
    models = [make_model(weight=weight)[0] for weight in (1.0, 2.0, 3.0, 4.0)]
    shop.go_live(models[0])
    assert [shop.deploy(model).enable().retired for model in models[1:]] == [(), (), ("v1",)]
    rollback(cluster, shop.name)
    states = [(model.name, model.state) for model in status(cluster, shop.name).models]
    assert states == [("v2", "previous"), ("v3", "serving"), ("v4", "rolled back")]

    (tmp_path / "test.csv").write_text("query,doc_id,grade\nblue cup,p9,1\n")

    def evaluated(*named):
        result = evaluate(cluster, shop.name, QueryTemplate(QUERY), tmp_path / "test.csv", models=named)
        return [model.name for model in result.models]

    assert (evaluated(), evaluated("v4", "v2")) == (["v3"], ["v4", "v2"])
    arms = experimenting.start(cluster, shop.name).experiment.arms
    assert [arm.model for arm in arms] == [models[2].manifest.id, None]


def test_enable_asks_which_model_when_two_could_be_meant(shop, model, other_model):
    shop.deploy(model).deploy(other_model)
    with refused("Say which model"):
        shop.enable(force=True)
    shop.enable(model=model.manifest.id, force=True)
    with refused("Say which model"):
        shop.enable(weight=1, force=True)
    assert serving(shop) == model.manifest.id


@pytest.mark.parametrize(
    "pin", [{"nonsense": {}}, {"term": {"price": "x"}}, {"terms": {"sku": {"index": "a", "id": "1"}}}]
)
def test_a_filter_that_cannot_run_is_refused(live, pin):
    with refused("pin filter"):
        live.enable(pin=pin)


def test_a_filter_is_not_blamed_when_the_user_may_not_search(live, node):
    def forbid_the_trial_search(request):
        is_the_trial = request.path.startswith(f"/{live.name}/_search")
        return (403, b'{"error": "no permissions"}') if is_the_trial else None

    with proxy(node, forbid_the_trial_search) as url, pytest.raises(NotPermitted) as raised:
        enable(Cluster.connect(url), live.name, pin={"term": {"brand": "brand1"}})
    assert "filter" not in str(raised.value)


def test_a_removed_model_is_deleted_and_unloaded(shop, cluster, model, make_model):
    spare = make_model(seed=7)[0]
    shop.deploy(model).enable()
    shop.deploy(spare)
    with refused("is serving"):
        remove(cluster, shop.name, model=model.manifest.id)
    assert stored_documents(cluster, spare)
    assert remove(cluster, shop.name).models == (spare.manifest.id,)
    assert not stored_documents(cluster, spare)
    assert serving(shop) == model.manifest.id
    loaded = shop.application.catalog.snapshot.encoders if shop.scripted else nodes.node_stats(cluster)[0]["models"]
    assert spare.manifest.id not in loaded


@pytest.mark.modes("plugin")
def test_a_removed_models_vectors_go_in_the_next_backfill(shop, cluster, model, make_model):
    spare = make_model(seed=7)[0]
    shop.go_live(model).deploy(spare).backfill()
    remove(cluster, shop.name)
    assert status(cluster, shop.name).retired_vectors == ALL == shop.backfill().written
    assert (shop.vector("p0", spare), len(shop.vector("p0", model))) == (None, model.manifest.dimensions)
    disable(cluster, shop.name)
    remove(cluster, shop.name)
    assert (shop.backfill().written, shop.get("p0"), shop.backfill().written) == (ALL, CATALOGUE["p0"], 0)


def test_remove_all_restores_everything_but_the_mapping(shop, cluster, model, live):
    before = wiring(shop)
    remove_all(shop.go_live(model).cluster, shop.name)
    assert wiring(shop) == before
    assert serving(live) == model.manifest.id  # It shares the model.
    assert remove_all(cluster, shop.name).models == ()
    if not shop.scripted:
        assert (shop.backfill().written, shop.get("p0"), shop.backfill().written) == (ALL, CATALOGUE["p0"], 0)
    assert serving(shop.deploy(model)) is None


def test_every_command_can_be_repeated_after_an_interruption_at_any_write(new_shop, cluster, model, other_model, live):
    first, second = model.manifest.id, other_model.manifest.id
    for life in itertools.count():
        shop, interruptions = new_shop(documents={"p0": CATALOGUE["p0"]}), 0
        before = wiring(shop)
        for command, expected in [
            (lambda c, index: deploy(c, model.path, index), None),
            (lambda c, index: enable(c, index, force=True), first),
            (lambda c, index: deploy(c, other_model.path, index), first),
            (lambda c, index: enable(c, index, force=True), second),
            (rollback, first),
            (remove, first),
            (disable, None),
            (remove_all, None),
        ]:
            try:
                command(Dying(cluster, life), shop.name)
            except Interrupted:
                interruptions += 1
                shop.put("p0", CATALOGUE["p0"])
                assert ids(shop.search()) == ["p0"]
                has_gone = command is remove and len(status(cluster, shop.name).models) == 1
                with refused("is serving") if has_gone else contextlib.nullcontext():
                    command(cluster, shop.name)
            if command is remove:
                template = cluster.request("GET", "_component_template", f"dssm-{shop.name}")
                assert other_model.manifest.vector_field.removeprefix("dssm.") not in str(template)
            assert (serving(shop), status(cluster, shop.name).problems) == (expected, [])
        assert wiring(shop) == before
        assert shop.name not in store.read_all(cluster)
        if not interruptions:
            break
    assert life > 4


@pytest.mark.modes("plugin")
def test_of_two_commands_at_once_one_wins_whole(shop, cluster, model):
    class Overtaking(Cluster):
        def request(self, method, *path, **options):
            if (method, *path[:1]) == ("PUT", "_component_template") and not hasattr(self, "overtaken"):
                self.overtaken = disable(cluster, shop.name)
            return super().request(method, *path, **options)

    with pytest.raises(Overtaken):
        enable(Overtaking(cluster.client), shop.go_live(model).name, weight=3, force=True)
    assert serving(shop) is status(cluster, shop.name).serving is None


def test_a_deploy_that_fails_leaves_nothing_behind(new_shop, node, make_model, live):
    model = make_model(seed=8)[0]
    shop = new_shop()
    before = wiring(shop)

    def refuse_the_template(request):
        refused = request.command == "PUT" and request.path == f"/_component_template/dssm-{shop.name}"
        return (400, b'{"error": "Limit of total fields"}') if refused and b"mappings" in request.body else None

    with proxy(node, refuse_the_template) as url, refused("Limit of total fields"):
        deploy(Cluster.connect(url), model.path, shop.name)
    assert wiring(shop) == before
    assert not stored_documents(shop.cluster, model)


@pytest.mark.modes("plugin")
def test_a_damaged_model_fails_open_and_a_deploy_mends_it(shop, cluster, node, make_model):
    model = make_model(seed=9)[0]
    id = model.manifest.id
    shop.go_live(model)
    cluster.request(
        "PUT",
        registry.INDEX,
        "_doc",
        f"{id}:weights.bin:0",
        body={"data": base64.b64encode(bytes(model.manifest.files["weights.bin"].size)).decode()},
        refresh=True,
    )
    reload_models(shop)
    eventually(lambda: "hash is wrong" in str(status(cluster, shop.name).problems))
    shop.put("new", {"title": "blue mug"})
    with shop.counting() as counts:
        assert ranking(shop.search()) == ranking(shop.bm25())
    assert (counts, status(cluster, shop.name).serving) == ({"model_not_ready": 1}, None)
    assert f"model [{id}] is not loaded" in node.log()
    assert (shop.deploy(model).backfill().written, serving(shop)) == (1, id)


@pytest.mark.modes("plugin")
def test_an_enable_that_cannot_load_its_model_leaves_ranking_off(shop, cluster, make_model):
    model = make_model(seed=10)[0]
    shop.deploy(model)
    cluster.request(
        "PUT", registry.INDEX, "_doc", f"{model.manifest.id}:weights.bin:0", body={"data": "AAAA"}, refresh=True
    )
    reload_models(shop)
    with refused("can't load model"):
        shop.enable()
    assert serving(shop.deploy(model)) is None


@pytest.mark.needs("the reindex module")
@pytest.mark.modes("plugin")
def test_a_rebuilt_strict_index_follows_the_deployment_through_the_component_template(cluster, model, other_model):
    theirs = {"settings": {"number_of_replicas": 0}, "mappings": {"dynamic": "strict", "properties": PROPERTIES}}
    nights = (f"nightly-{night}" for night in itertools.count(1))

    def put_template(*components):
        body = {"index_patterns": ["nightly-*"], "template": theirs, "composed_of": components}
        cluster.request("PUT", "_index_template", "nightly", body=body)

    def rebuild():
        old, new = next(iter(cluster.find("_alias", "nightly"))), next(nights)
        body = {"source": {"index": old}, "dest": {"index": new}}
        assert cluster.request("POST", "_reindex", body=body, refresh=True)["created"] == ALL
        actions = [{"add": {"index": new, "alias": "nightly"}}, {"remove_index": {"index": old}}]
        cluster.request("POST", "_aliases", body={"actions": actions})

    put_template()
    Shop(cluster, "nightly-0").create().request("PUT", "_alias", "nightly")
    alias = Shop(cluster, "nightly")
    put_template(deploy(cluster, model.path, "nightly").component_template)
    rebuild()
    assert (alias.verify(), serving(alias)) == ([(ALL, 0, 0)], None)
    alias.enable()
    alias.deploy(other_model)
    rebuild()
    assert (alias.verify(), serving(alias)) == ([(ALL, 0, 0)] * 2, model.manifest.id)
    alias.enable()
    rebuild()
    assert serving(alias) == other_model.manifest.id
    rollback(cluster, "nightly")
    remove(cluster, "nightly")
    rebuild()
    assert (alias.verify(), serving(alias)) == ([(ALL, 0, 0)], model.manifest.id)
    remove_all(cluster, "nightly")
    alias.backfill()
    rebuild()
    [rebuilt] = alias.request("GET").values()
    assert "dssm" not in str(rebuilt)
    assert (rebuilt["mappings"]["dynamic"], alias.get("p0")) == ("strict", CATALOGUE["p0"])


@pytest.mark.modes("plugin")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest["files"]["weights.bin"].update(size=2**31), "weights.bin.size"),
        (lambda manifest: manifest["towers"]["query"]["table"].update(shape=[2**30, 128]), "shape"),
        (lambda manifest: manifest["towers"]["query"]["row_scales"].update(offset=2**30), "offset"),
    ],
)
def test_a_node_checks_sizes_and_shapes_before_it_allocates(cluster, model, live, change, message):
    manifest = model.manifest.model_dump(mode="json")
    change(manifest)
    text = json.dumps(manifest)
    for id in stored_documents(cluster, model):
        source = cluster.request("GET", registry.INDEX, "_source", id)
        source |= {"manifest": text, "sha256": hashlib.sha256(text.encode()).hexdigest()}
        cluster.request("PUT", registry.INDEX, "_doc", id.replace(model.manifest.id, "odd"), body=source)
    cluster.request("POST", registry.INDEX, "_refresh")  # Elasticsearch's nodes see nothing until then.
    cluster.request("PUT", "_ingest", "pipeline", "odd", body={"processors": [{"dssm_embed": {"models": ["odd"]}}]})
    try:
        with refused(f"can't load model odd: .*{message}"):
            nodes.wait_until_loaded(cluster, "odd")
    finally:
        cluster.delete("_ingest", "pipeline", "odd")
        registry.sweep(cluster)


@pytest.mark.modes("plugin")
@pytest.mark.needs("Painless")
def test_repair_moves_to_the_plugin_and_leaves_a_new_model_waiting(shop, cluster, model, other_model, monkeypatch):
    with monkeypatch.context() as before_it_is_installed:
        before_it_is_installed.setattr(nodes, "plugin_formats", lambda _: [("node", None)])
        shop.go_live(model).deploy(other_model)
        assert repair(cluster, shop.name).mode == "script"
    moved = repair(cluster, shop.name)
    assert (moved.mode, moved.model) == ("plugin", model.manifest.id)
    assert serving(shop) == model.manifest.id
    assert [one.state for one in status(cluster, shop.name).models] == ["serving", "new"]
