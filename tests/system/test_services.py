"""The systemd units and the Kubernetes manifests: their own validators take them, and their commands run."""

import contextlib
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import urllib.request

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from dssm_plugin.conda import install
from dssm_plugin.node import free_port
from support import ROOT, dssm_command, eventually, running

UNITS = sorted((ROOT / "deploy/systemd").iterdir())
MANIFESTS = ROOT / "deploy/kubernetes"


def objects():
    found = [one for file in MANIFESTS.iterdir() for one in yaml.safe_load_all(file.read_text())]
    return {one["kind"]: one for one in found}


def command_of(kind):
    return objects()[kind]["spec"]["template"]["spec"]["containers"][0]["command"]


def exec_start(name):
    return shlex.split(re.search("ExecStart=(.*)", (ROOT / "deploy/systemd" / name).read_text())[1])


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_systemd_has_no_complaint(unit, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")

    def complaints(text):
        (tmp_path / unit.name).write_text(text.replace("/opt/dssm/bin/dssm", sys.executable))
        said = subprocess.run(["systemd-analyze", "verify", tmp_path / unit.name], capture_output=True, check=False)
        return [line for line in said.stderr.decode().splitlines() if unit.name in line]

    assert complaints(unit.read_text()) == []
    assert complaints(unit.read_text().replace("Restart=always", "Restart=often"))


@pytest.fixture
def kubectl(tmp_path):
    """Talks to an API server of its own."""
    programs = install("kubernetes-1.34", ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]) / "bin"
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    token = secrets.token_hex()
    (tmp_path / "key.pem").write_bytes(pem)
    (tmp_path / "tokens.csv").write_text(f"{token},tester,1\n")
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [f"--listen-client-urls={store}", f"--advertise-client-urls={store}", f"--listen-peer-urls={peers}"]
    server = [
        *(f"--etcd-servers={store}", f"--secure-port={port}", "--cert-dir=certs", "--token-auth-file=tokens.csv"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"),
        "--service-account-issuer=tests",
    ]
    client = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--certificate-authority=certs/apiserver.crt"]

    def call(*arguments, **options):
        command = [programs / "kubectl", f"--kubeconfig={os.devnull}", "--cache-dir=cache", *client, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **options)

    with running(programs / "etcd", *etcd, cwd=tmp_path), running(programs / "kube-apiserver", *server, cwd=tmp_path):
        eventually(lambda: call("get", "namespace", "default").returncode == 0, 90)
        yield call


def test_kubernetes_takes_the_manifests_under_its_strictest_policy(kubectl):
    assert kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted").returncode == 0
    apply = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename")
    applied = kubectl(*apply, MANIFESTS)
    assert (applied.returncode, applied.stderr, len(applied.stdout.splitlines())) == (0, "", len(objects()))
    as_root = (MANIFESTS / "watcher.yaml").read_text().replace("runAsNonRoot: true", "runAsNonRoot: false")
    assert kubectl(*apply, "-", input=as_root).returncode == 1


@pytest.mark.modes("script")
@pytest.mark.parametrize(
    ("command", "route"),
    [
        (exec_start("dssm-watcher.service"), "/metrics"),
        (exec_start("dssm-gateway.service"), "/_dssm/health"),
        (command_of("StatefulSet"), "/metrics"),
        (command_of("Deployment"), "/_dssm/health"),
    ],
)
def test_each_command_answers_its_probe_and_stops_cleanly(command, route, node, tmp_path):
    for name, text in objects()["ConfigMap"]["data"].items():
        (tmp_path / name).write_text(text.replace("/var/lib/dssm", str(tmp_path)))
    port = free_port()
    here = {"9280": port, "9282": port, "0.0.0.0": "127.0.0.1", "/etc/dssm/dssm.toml": tmp_path / "dssm.toml"}
    arguments = [here.get(argument, argument) for argument in command[1:]]

    def status():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{route}") as answer:
            return answer.status

    with running(*dssm_command(*arguments), cwd=tmp_path, env=os.environ | {"DSSM_URL": node.url}) as process:
        assert eventually(status) == 200
    assert process.returncode == 0


def test_the_runbook_has_each_alert():
    [group] = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text())["groups"]
    listed = re.findall(r"^\| `(Dssm\w+)`", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(rule["alert"] for rule in group["rules"])
