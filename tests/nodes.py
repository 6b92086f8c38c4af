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


def knn_plugin(version):
    """Lists that version's zip of OpenSearch's k-NN plugin, if DSSM_TEST_KNN_ZIP names it or one beside it."""
    archive = os.environ.get("DSSM_TEST_KNN_ZIP")
    return sorted(Path(archive).parent.glob(f"opensearch-knn-{version}.*.zip")) if archive else []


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
