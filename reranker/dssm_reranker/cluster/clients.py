"""Reaches a cluster as an application's client does, over connections of our own."""

from typing import Any

from opensearchpy import OpenSearch, Urllib3HttpConnection

from dssm_reranker.cluster.connection import PASS_THROUGH
from dssm_reranker.errors import InvalidInput

_POOL_SIZE = 16


def own_client(client: object) -> OpenSearch:
    """Makes a client with the hosts, credentials and TLS settings of one from opensearch-py or elasticsearch.

    It never sends a request again by itself, and shares no socket with the original.
    """
    options = _of_elasticsearch(client) if is_elasticsearch(client) else _of_opensearch(client)
    headers = {**(options.get("headers") or {}), PASS_THROUGH: "true"}
    options.update(headers=headers, max_retries=0, pool_maxsize=_POOL_SIZE)
    return OpenSearch(**options)


def is_elasticsearch(client: object) -> bool:
    """Tells which library a client is from. Raises for anything that is a client of neither."""
    transport = getattr(client, "transport", None)
    if hasattr(transport, "connection_class"):
        return False
    if hasattr(transport, "node_pool"):
        return True
    raise InvalidInput(f"A {type(client).__name__} is no client. Give one of opensearch-py, or of elasticsearch.")


def _of_opensearch(client: Any) -> dict[str, Any]:
    transport = client.transport
    is_async = hasattr(client, "__aenter__")
    connection_class = Urllib3HttpConnection if is_async else transport.connection_class
    return {**transport.kwargs, "hosts": transport.hosts, "connection_class": connection_class}


def _of_elasticsearch(client: Any) -> dict[str, Any]:
    """Its credentials are among its headers. Those that ask for a compatible API version are left behind."""
    nodes = [node.config for node in client.transport.node_pool.all()]
    given = {name.lower(): value for name, value in {**nodes[0].headers, **client._headers}.items()}
    headers = {name: value for name, value in given.items() if name not in ("accept", "content-type")}
    return {"hosts": [_host(node) for node in nodes], "headers": headers}


def _host(node: Any) -> dict[str, Any]:
    host = {"host": node.host, "port": node.port, "url_prefix": node.path_prefix, "use_ssl": node.scheme == "https"}
    if node.scheme != "https":
        return host
    if node.ssl_context:
        return host | {"ssl_context": node.ssl_context, "ssl_assert_fingerprint": node.ssl_assert_fingerprint}
    return host | {
        # A fingerprint stands in for a certificate authority.
        "verify_certs": node.verify_certs and not node.ssl_assert_fingerprint,
        "ssl_show_warn": node.ssl_show_warn and not node.ssl_assert_fingerprint,
        "ssl_assert_fingerprint": node.ssl_assert_fingerprint,
        "ssl_assert_hostname": node.ssl_assert_hostname,
        "ca_certs": node.ca_certs,
        "client_cert": node.client_cert,
        "client_key": node.client_key,
    }
