"""The gateway, for clusters without the plugin."""

from typing import Annotated

from typer import Option

import dssm_reranker as dssm
from dssm_cli import console
from dssm_cli.options import LOCAL, AsJson, Url, connected
from dssm_cli.views import gateway as views


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 9280,
    host: Annotated[str, Option(help="The address to listen on. It speaks plain HTTP.")] = "127.0.0.1",
    max_body: Annotated[float, Option(min=0.001, metavar="MB", help="A larger request gets status 413.")] = 100,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Run a gateway that reranks searches, for a cluster without the plugin."""

    def on_ready(listening: "dssm.Listening") -> None:
        console.show(listening, as_json, views.ready)

    with connected(url, quiet=True) as cluster:
        cluster.serve(host=host, port=port, max_body=int(max_body * 2**20), on_ready=on_ready)
