import contextlib
import functools
import itertools
import os

import numpy as np
import pytest
from hypothesis import settings

from dssm_encoder import Bundle, Encoder
from dssm_encoder.clicks.building import base_of_texts
from dssm_encoder.clicks.own import OwnClicks
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.vocabulary import Vocabulary
from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.scoring.rule import NumericField, ScoringRule
from dssm_encoder.text.field_text import field_texts
from dssm_encoder.training.example import Example
from dssm_encoder.training.recipes import RECIPES
from dssm_reranker.operations.removal import remove_all
from nodes import connect, start_node
from sites import MAPPINGS, VARIANTS, Site
from support import CATALOGUE, CLICKED, FIELDS, POPULAR, QUERY, Shop, small

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest.register_assert_rewrite("restricted_users")

_numbers = itertools.count()
_ON_ELASTICSEARCH = {"plugin": "elasticsearch", "script": "elasticsearch-script"}


@pytest.fixture(scope="session", autouse=True)
def no_settings_from_outside():
    """A developer's DSSM_URL or credentials must not lead a test to a real cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - {"DSSM_CACHE"}:
            if name.startswith(("DSSM_", "AWS_")) and not name.startswith("DSSM_TEST_"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def version():
    return os.environ.get("DSSM_TEST_VERSION", "3.5.0")


@pytest.fixture(scope="session")
def node_for(version):
    """Gives the node of a mode, and its connection. Each starts when it is first needed."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(mode):
            node = stack.enter_context(start_node(version, mode))
            return node, stack.enter_context(connect(node, mode))

        yield start


def pytest_generate_tests(metafunc):
    """The mark `modes` runs a test with the plugin, or through the library on a node without it, or both.

    An integration test also runs on Elasticsearch, in the modes `elasticsearch` and `elasticsearch-script`.
    """
    if "mode" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("modes")
        modes = list(mark.args if mark else ["plugin"])
        is_integration = metafunc.definition.path.parent.name == "integration"
        depends_on_engine = is_integration and not metafunc.definition.get_closest_marker("any_engine")
        if depends_on_engine and not os.environ.get("DSSM_TEST_CONTAINERS"):
            modes += [_ON_ELASTICSEARCH[mode] for mode in modes if mode in _ON_ELASTICSEARCH]
        metafunc.parametrize("mode", modes)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Groups the tests for parallel workers, so that no node is started twice."""
    for item in items:
        mode = item.callspec.params.get("mode") if hasattr(item, "callspec") else None
        shares_a_node = "node_for" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group(mode if mode and shares_a_node else item.path.stem))


@pytest.fixture
def node(node_for, mode):
    return node_for(mode)[0]


@pytest.fixture
def cluster(node_for, mode, request):
    connection = node_for(mode)[1]
    if (needs := request.node.get_closest_marker("needs")) and connection.engine.name == "Elasticsearch":
        pytest.skip(f"this build of Elasticsearch lacks {needs.args[0]}")
    return connection


@pytest.fixture
def has_knn(cluster):
    if cluster.engine.name == "OpenSearch" and "opensearch-knn" not in str(cluster.request("GET", "_cat", "plugins")):
        pytest.skip("set DSSM_TEST_KNN_ZIP to the k-NN plugin's zip, as .ci/run does")


@pytest.fixture
def can_backfill(mode, request):
    """Without the plugin, a backfill fills only a k-NN index."""
    if mode.endswith("script"):
        request.getfixturevalue("has_knn")


@pytest.fixture
def small_tables(monkeypatch):
    for architecture, recipe in RECIPES.items():
        monkeypatch.setitem(RECIPES, architecture, small(recipe, rows=8191))


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Trains a real model with a small table. It learns that a cup is a mug."""
    # Here, so that the unit tests run without torch.
    from dssm_encoder.training.export import export
    from dssm_encoder.training.loop import Loop
    from dssm_encoder.training.trainer import fit_examples, untrained

    @functools.cache
    def make(architecture="bag", fields=FIELDS, seed=0, weight=2.0, input="trigrams"):
        documents = [field_texts(source, fields) for source in CATALOGUE.values()]
        towers = untrained(small(RECIPES[architecture].with_input(input)), documents, seed)
        titles = [source["title"] for source in CATALOGUE.values()]
        examples = [
            Example(
                f"{colour} cup",
                {at: 1 for at, title in enumerate(titles) if colour in title and "mug" in title},
                {at: 1 for at, title in enumerate(titles) if colour in title},
            )
            for colour in ("blue", "red", "green")
        ]
        fit_examples(towers, towers.document_bags(documents), examples, Loop(seed), epochs=1)
        out = tmp_path_factory.mktemp("model")
        known = Known().plus(id for id, source in CATALOGUE.items() if "mug" in source["title"])
        return export(towers, out, fields=fields, weight=weight, neutral=0.1, query=QUERY, known=known), towers

    return make


@pytest.fixture(scope="session")
def model(make_model):
    return make_model()[0]


@pytest.fixture(scope="session")
def other_model(make_model):
    return make_model("dssm", seed=1, weight=1.0)[0]


@pytest.fixture(scope="session")
def learnt_model(make_model, tmp_path_factory):
    """The same towers as `model`, under a rule with every signal."""
    from dssm_encoder.training.export import export

    plain, towers = make_model()
    # The bar for neighbours goes where no cosine is near it, so that rounding can't matter.
    encoder = Encoder(plain.path)
    cosines = encoder.encode_documents(list(CATALOGUE.values())) @ encoder.encode_queries(["cup", "blue cup"]).T
    bars = np.linspace(0.3, 0.45, 151)
    bar = bars[np.abs(cosines.ravel() - bars[:, None]).min(axis=1).argmax()]
    clicks = [(query, id, count) for query, counts in CLICKED.items() for id, count in counts.items()]
    cheap = NumericField(name="price", coefficient=0.25, worst=7, best=1, neutral=0.3)
    return export(
        towers,
        tmp_path_factory.mktemp("learnt"),
        fields=FIELDS,
        weight=2,
        neutral=0.1,
        query=QUERY,
        rule=ScoringRule(coverage=0.25, clicks=1.5, popularity=0.5, numeric=[cheap], neutral_coverage=0.2),
        clicks=OwnClicks(base_of_texts(clicks, POPULAR, towers.hashing.alphabet).content),
        expansion=Expansion(min_cosine=0.6, familiar_cosine=bar, score=2),
        vocabulary=Vocabulary.of([["blue", "cup", "tin", "mug"]]),
    )


@pytest.fixture(scope="session")
def click_model(make_model, tmp_path_factory):
    """The same towers, under a rule in which clicks decide. It has none of its own, and finds no neighbours."""
    from dssm_encoder.training.export import export

    return export(
        make_model()[1],
        tmp_path_factory.mktemp("clicks"),
        fields=FIELDS,
        weight=2,
        neutral=0.1,
        query=QUERY,
        rule=ScoringRule(cosine=0.01, clicks=2, popularity=0.02),
        expansion=Expansion(score=4),
    )


@pytest.fixture
def new_shop(cluster):
    """Makes an index of the catalogue, and clears it away afterwards."""
    made = []

    def make(**options):
        made.append(Shop(cluster, f"shop-{next(_numbers)}"))
        return made[-1].create(**options)

    yield make
    for shop in made:
        shop.destroy()


@pytest.fixture
def shop(new_shop):
    return new_shop()


@pytest.fixture
def new_site(new_shop, tmp_path):
    """Makes an index of products with variants, and a dssm.toml with these keys. Its aliases go with it."""
    made = []

    def make(documents=VARIANTS, shards=1, **keys):
        shop = new_shop(documents=documents, shards=shards, mappings=MAPPINGS)
        made.append(shop)
        return Site(shop, tmp_path / shop.name, **keys)

    yield make
    for shop in made:
        for listed in shop.cluster.find(shop.name, "_alias").values():
            for alias in listed["aliases"]:
                remove_all(shop.cluster, alias)


@pytest.fixture
def live(cluster, model):
    """Three shards, reranked. Tests that share it don't change it."""
    return _live(cluster, model.path, "live")


@pytest.fixture
def learnt(cluster, learnt_model):
    """The same, reranked with every signal."""
    return _live(cluster, learnt_model.path, "learnt")


@functools.cache
def _live(cluster, path, name):
    # BM25 would shift between two searches of a test, when the engine drops the copies that the backfill deleted.
    keeps_deleted_copies = {"soft_deletes.retention.operations": 10_000}
    return Shop(cluster, name).create(shards=3, settings=keeps_deleted_copies).go_live(Bundle.open(path))
