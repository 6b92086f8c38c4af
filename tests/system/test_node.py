import contextlib
import os
import signal
import socket
import subprocess
from types import SimpleNamespace

import pytest
from docker.utils import convert_port_bindings

from dssm_plugin.node import free_port
from dssm_reranker.cluster.connection import Cluster
from nodes import elasticsearch_home, on_loopback
from support import dssm, dssm_command, eventually


def is_open(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.mark.parametrize(("engine", "stop"), [("opensearch", signal.SIGINT), ("elasticsearch", signal.SIGTERM)])
def test_a_node_takes_writes_once_its_port_opens_and_leaves_no_process(version, engine, stop):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    which = ("--version", version) if engine == "opensearch" else ("--elasticsearch-home", elasticsearch_home())
    command = dssm_command("node", *which, "--port", port, "--no-plugin")
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            eventually(lambda: is_open(port), 240)
            cluster = Cluster.connect(url)
            # Not through `request`, which would try again.
            assert cluster.client.index(index="shop", body={"title": "mug"})["result"] == "created"
            [node] = cluster.request("GET", "_nodes", "process")["nodes"].values()
            assert "no plugin" in dssm("status", "--index", "shop", "--url", url).stderr
        finally:
            process.send_signal(stop)
    with pytest.raises(ProcessLookupError):
        os.kill(node["process"]["id"], 0)
    assert not is_open(port)


def test_a_free_port_is_not_handed_out_twice_and_can_be_bound():
    ports = [free_port() for _ in range(400)]
    assert len(set(ports)) == len(ports)
    with socket.create_server(("127.0.0.1", ports[0])):
        assert is_open(ports[0])


def test_a_port_in_use_is_named(node):
    assert f"Can't listen on port {node.port}" in dssm("node", "--port", node.port).stderr


def test_a_build_needs_an_installation(tmp_path):
    result = dssm("plugin", "build", "--opensearch-home", tmp_path, "--out", tmp_path / "plugin.zip")
    assert "has no lib/opensearch-" in result.stderr


def test_a_containers_port_is_bound_to_loopback_in_a_form_that_docker_takes():
    container = on_loopback(SimpleNamespace(ports={}), 9201)
    assert convert_port_bindings(container.ports) == {"9200/tcp": [{"HostIp": "127.0.0.1", "HostPort": "9201"}]}
