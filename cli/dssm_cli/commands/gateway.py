"""The gateway, for clusters without the plugin."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from dssm_cli.options import LOCAL, AsJson, Url, connect

if TYPE_CHECKING:
    from dssm_reranker.serving.server import Listening


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 9280,
    host: Annotated[str, Option(help="The address to listen on. It speaks plain HTTP.")] = "127.0.0.1",
    max_body: Annotated[float, Option(min=0.001, metavar="MB", help="A larger request gets status 413.")] = 100,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Run a gateway that reranks searches, for a cluster without the plugin."""
    from dssm_cli import console
    from dssm_reranker.serving import server

    server.serve(connect(url), host, port, int(max_body * 2**20), lambda ready: console.show(ready, as_json, _ready))


def _ready(result: "Listening") -> None:
    from dssm_cli.console import say

    say(
        f"Listening at {result.url}, in front of {result.upstream}. Send your application's requests here.",
        f"Models loaded: {', '.join(result.models) or 'none yet'}. Changes are followed with no restart.",
        f"See {result.url}/_dssm/health and /_dssm/metrics. Ctrl-C stops it.",
        *(f"Problem: {problem}" for problem in result.problems),
    )
