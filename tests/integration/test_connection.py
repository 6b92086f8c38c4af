"""TLS and credentials, through a proxy in front of a real node."""

import base64
import json
import os
import re
import ssl

import pytest
import trustme

from dssm_reranker.cluster.connection import Cluster
from proxy import proxy
from support import dssm, refused

pytestmark = pytest.mark.any_engine

PASSWORD = "pä55:w/rd"


def status(url, **environment):
    return dssm("status", "--index", "live", "--url", url, env=os.environ | environment)


def test_a_private_ca_and_a_client_certificate(live, node, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("operator.example")
    pems = {
        "DSSM_CA_CERT": authority.cert_pem,
        "DSSM_CLIENT_CERT": client.cert_chain_pems[0],
        "DSSM_CLIENT_KEY": client.private_key_pem,
    }
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    files = {name: str(tmp_path / name) for name in pems}
    with proxy(node, tls=context) as url:
        assert "set DSSM_CA_CERT" in status(url).stderr
        assert status(url, DSSM_CA_CERT=files["DSSM_CA_CERT"]).returncode == 1
        assert "reranked by" in status(url, **files).stdout


def test_basic_auth_works_and_no_password_is_printed(live, node):
    right = "Basic " + base64.b64encode(f"ops:{PASSWORD}".encode()).decode()
    with proxy(node, lambda request: None if request.headers["Authorization"] == right else (401, b"{}")) as url:
        assert "reranked by" in status(url, DSSM_USER="ops", DSSM_PASSWORD=PASSWORD).stdout
        refused = status(url.replace("//", "//ops:hunter2@"))
    assert "wants valid credentials" in refused.stderr
    for result in (refused, status(url.replace("//", "//ops:hunter2@")), status("http://ops:hunter2/@[")):
        assert result.returncode == 1
        assert "hunter2" not in result.stdout + result.stderr


def test_every_request_is_signed_for_aws(live, node):
    signatures = []
    with proxy(node, lambda request: signatures.append(request.headers["Authorization"])) as url:
        result = status(url, DSSM_AWS_REGION="eu-west-1", AWS_ACCESS_KEY_ID="key", AWS_SECRET_ACCESS_KEY="secret")
    assert "reranked by" in result.stdout
    assert all(re.match(r"AWS4-HMAC-SHA256 Credential=key/\d+/eu-west-1/es/", one) for one in signatures)


@pytest.mark.parametrize("answer", [b"<html>Sign in</html>", b"[]"])
def test_a_server_that_is_no_search_engine_is_named(node, answer):
    with proxy(node, lambda request: (200, answer)) as url:
        assert "is not a search engine" in status(url).stderr


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"number": "8.11.0", "build_flavor": "serverless"}, "Serverless collections and projects are not supported"),
        ({"number": "2.8.0", "distribution": "opensearch"}, "older than 2.9"),
    ],
)
def test_an_engine_that_cannot_work_is_named(live, node, described, message):
    greeting = json.dumps({"version": described}).encode()
    with proxy(node, lambda request: (200, greeting) if request.path == "/" else None) as url:
        assert message in status(url).stderr


def test_an_old_engine_that_hides_its_version_is_named(live, node):
    refusal = json.dumps({"error": "request [/live/_search] contains unrecognized parameter: [search_pipeline]"})
    with proxy(node, lambda request: (400, refusal.encode()) if "search_pipeline" in request.path else None) as url:
        assert "older than 2.9" in status(url).stderr


def test_amazons_serverless_is_refused_before_any_request():
    with refused("Serverless"):
        Cluster.connect("https://example.eu-west-1.aoss.amazonaws.com")
