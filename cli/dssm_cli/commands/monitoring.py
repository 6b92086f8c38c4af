"""The command that Prometheus reads."""

import contextlib
from typing import Annotated

from typer import Option

from dssm_cli import console
from dssm_cli.options import LOCAL, Url, connected


def metrics(
    port: Annotated[int | None, Option(min=0, max=65535, help="Answer scrapes here. [default: print once]")] = None,
    host: Annotated[str, Option(help="The address to listen on. It speaks plain HTTP.")] = "127.0.0.1",
    url: Url = LOCAL,
) -> None:
    """Give Prometheus the plugin's searches, by index and model."""
    with connected(url, quiet=True) as cluster, contextlib.suppress(KeyboardInterrupt):
        if port is None:
            print(cluster.metrics(), end="")
        else:
            cluster.serve_metrics(host=host, port=port, on_ready=lambda at: console.say(f"Serving metrics at {at}"))
