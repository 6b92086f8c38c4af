"""Runs the gateway."""

import contextlib
import os
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.errors import InvalidInput, Unsupported
from dssm_reranker.serving.catalog import OWN_SECONDS, Catalog

_DRAIN_SECONDS = 25
"""Within the 30 that Kubernetes allows by default."""
_IDLE_SECONDS = 620
"""Longer than clients and load balancers keep an idle connection, so that none is closed under a request."""


@dataclass(frozen=True)
class Listening:
    """Says where a gateway that has just started listens, and what it has loaded."""

    url: str
    upstream: str
    models: list[str]
    problems: list[str]


def serve(cluster: Cluster, host: str, port: int, max_body: int, on_ready: Callable[[Listening], None]) -> None:
    """Runs the gateway in front of `cluster`, and calls `on_ready` once it has loaded the models and is listening.

    It returns after SIGTERM or SIGINT, once requests under way are answered. `max_body` is in bytes.
    """
    try:
        import uvicorn

        from dssm_reranker.serving.gateway import Gateway
    except ImportError:
        raise Unsupported("The gateway needs more packages. Install dssm-rerank with its extra [serve].") from None
    catalog = Catalog(lambda: Cluster(cluster.client, cluster.address, seconds=OWN_SECONDS))
    catalog.refresh()
    config = uvicorn.Config(
        Gateway(cluster.address, catalog, max_body).app,
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="on",
        log_level="warning",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    for number in (signal.SIGINT, signal.SIGTERM):  # Once it has drained, uvicorn sends the signal to these again.
        signal.signal(number, stop)
    with _listen(host, port) as listener, contextlib.closing(catalog.follow()):
        host_in_url = f"[{host}]" if _is_ipv6(host) else host
        bound_port = listener.getsockname()[1]
        url = f"http://{host_in_url}:{bound_port}"
        on_ready(Listening(url, cluster.address, sorted(catalog.snapshot.encoders), catalog.problems))
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InvalidInput(f"Can't listen on {host}, port {port}: {cause}. Check `host` and `port`.") from error


def _is_ipv6(host: str) -> bool:
    return ":" in host
