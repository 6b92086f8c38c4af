"""Where the tests' nodes come from: conda-forge, or with DSSM_TEST_CONTAINERS, that engine's image."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from dssm_encoder import DssmError
from dssm_plugin import LocalNode
from dssm_plugin.node import free_port
from dssm_reranker.cluster.connection import Cluster
from support import ROOT, Scripted, eventually

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:-AlwaysPreTouch"]
"""A test's node doesn't live long enough to repay the optimising compiler, or a heap that is claimed in advance."""
NEURAL_VERSION = "2.19.1"
"""The version of OpenSearch on which hybrid queries are tested."""


@dataclass(frozen=True)
class Container:
    port: int
    log: object

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


def elasticsearch_home():
    """The first of those in DSSM_TEST_ELASTICSEARCH_HOMES."""
    if not (homes := os.environ.get("DSSM_TEST_ELASTICSEARCH_HOMES")):
        pytest.skip("set DSSM_TEST_ELASTICSEARCH_HOMES to an installation of Elasticsearch, as .ci/run does")
    return homes.split(os.pathsep)[0]


def plugin_zips(name, version):
    """Lists that version's zip of one of OpenSearch's plugins, if it is in the folder of DSSM_TEST_KNN_ZIP."""
    archive = os.environ.get("DSSM_TEST_KNN_ZIP")
    return sorted(Path(archive).parent.glob(f"{name}-{version}.*.zip")) if archive else []


def knn_plugin(version):
    return plugin_zips("opensearch-knn", version)


def neural_node(mode):
    """Returns a context manager for a node that has hybrid queries. It can reach no model but one on loopback."""
    names = ("neural-search", "opensearch-knn", "opensearch-ml-plugin", "opensearch-job-scheduler")
    archives = [archive for name in names for archive in plugin_zips(name, NEURAL_VERSION)]
    if len(archives) < len(names):
        pytest.skip(f"put the zips of {', '.join(names)} {NEURAL_VERSION} beside DSSM_TEST_KNN_ZIP, as .ci/run does")
    machine_learning = {
        "trusted_connector_endpoints_regex": [r"^http://127\.0\.0\.1:\d+/.*$"],
        "connector.private_ip_enabled": True,
        "allow_registering_model_via_url": False,
        # With no node of that role, it runs no model itself, and so downloads neither one nor a library for one.
        "only_run_on_ml_node": True,
        "sync_up_job_interval_in_seconds": 1,
        "native_memory_threshold": 100,
        "jvm_heap_memory_threshold": 100,
        "disk_free_space_threshold": "0b",
    }
    settings = {f"plugins.ml_commons.{name}": value for name, value in machine_learning.items()}
    return LocalNode(
        NEURAL_VERSION, plugin=mode == "plugin", other_plugins=archives, settings=settings, java_options=QUICK_START
    )


def start_node(version, mode, settings=None):
    """Returns a context manager."""
    plugin = not mode.endswith("script")
    if engine := os.environ.get("DSSM_TEST_CONTAINERS"):
        return _container(engine, version, plugin)
    settings = {"path.repo": "tmp", **(settings or {})}
    if mode.startswith("elasticsearch"):
        return LocalNode(
            elasticsearch_home=elasticsearch_home(),
            plugin=plugin,
            settings=settings,
            java_options=QUICK_START,
        )
    knn = knn_plugin(version)
    return LocalNode(version, plugin=plugin, other_plugins=knn, settings=settings, java_options=QUICK_START)


def connect(node, mode):
    """Returns a context manager, which gives an operator's connection."""
    if not mode.endswith("script"):
        return contextlib.nullcontext(Cluster.connect(node.url))
    return contextlib.closing(Scripted(node.url))


@contextlib.contextmanager
def _container(engine, version, plugin):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.image import DockerImage

    with contextlib.ExitStack() as stack:
        if engine == "opensearch":
            image = f"opensearchproject/opensearch:{version}"
            settings = {"DISABLE_SECURITY_PLUGIN": "true", "DISABLE_INSTALL_DEMO_CONFIG": "true"}
            settings["OPENSEARCH_JAVA_OPTS"] = "-Xms1g -Xmx1g"
        else:
            version = os.environ.get("DSSM_TEST_ELASTICSEARCH_VERSION", "9.5.3")
            image = f"elasticsearch:{version}"
            settings = {"xpack.security.enabled": "false", "ES_JAVA_OPTS": "-Xms1g -Xmx1g"}
        if plugin:
            recipe = {"dockerfile_path": f"docker/{engine}.Dockerfile", "buildargs": {"VERSION": version}}
            image = str(stack.enter_context(DockerImage(ROOT, tag=f"dssm-test-{engine}:{version}", **recipe)))
        settings |= {"discovery.type": "single-node", "cluster.routing.allocation.disk.threshold_enabled": "false"}
        port = free_port()
        container = stack.enter_context(on_loopback(DockerContainer(image).with_envs(**settings), port))
        node = Container(port, lambda: b"".join(container.get_logs()).decode())
        eventually(lambda: is_up(node.url), 240)
        yield node


def on_loopback(container, port):
    """`with_bind_ports` takes no address, and would listen on all. Docker's own client, which gets these, does."""
    container.ports["9200/tcp"] = ("127.0.0.1", port)
    return container


def is_up(url):
    with contextlib.suppress(DssmError):
        return Cluster.connect(url).request("GET", "_cluster", "health", wait_for_status="yellow")
