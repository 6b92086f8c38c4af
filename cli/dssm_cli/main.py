"""The list of commands, and the one place where errors are printed.

The packages import their parts on first use, so `dssm --help` is quick.
"""

import gc
import json
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

import dssm_reranker as dssm
from dssm_cli import console
from dssm_cli.commands import (
    clicks,
    deployment,
    experiments,
    gateway,
    insights,
    models,
    monitoring,
    nodes,
    overrides,
    relevance,
    retraining,
)
from dssm_cli.defaults import Configured

app = typer.Typer(
    help="Better search results, learned from your own clicks, at the cost of plain BM25.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, and so secrets.
)
app.command()(retraining.init)
for command in (
    retraining.retrain,
    deployment.status,
    insights.insights,
    relevance.search,
    relevance.why,
    clicks.clicks,
    models.train,
    deployment.deploy,
    deployment.export,
    deployment.backfill,
    relevance.eval,
    deployment.enable,
    deployment.disable,
    deployment.rollback,
    deployment.repair,
    deployment.remove,
    monitoring.metrics,
    gateway.serve,
):
    app.command(cls=Configured)(command)
for command_without_a_cluster in (models.explain, models.similar, nodes.demo, nodes.node):
    app.command()(command_without_a_cluster)
app.add_typer(overrides.override, name="override")
app.add_typer(experiments.ab, name="ab")
app.add_typer(nodes.plugin, name="plugin")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"dssm-rerank {version('dssm-rerank')}")
        raise typer.Exit


@app.callback()
def _takes_version(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the release.")] = False,
) -> None:
    """Typer makes an option only from a function's signature."""


def main() -> None:
    """Runs the command line. An error that the user can put right is one line, and exit status 1."""
    gc.set_threshold(100_000)  # Training makes millions of lasting objects, which the default keeps going through.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(number, _unwind)
    try:
        app(prog_name="dssm")
    except Exception as error:
        from dssm_plugin import NodeError

        if not isinstance(error, dssm.DssmError | NodeError | OSError):
            raise
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        else:
            message = console.advise(str(error))
        print(f"Error: {console.plain(message)}", file=sys.stderr)
        if "--json" in sys.argv:
            print(json.dumps({"error": message}))
        sys.exit(1)


def _unwind(number: int, _: FrameType | None) -> None:
    """Leave as on Ctrl-C, so that a local node is stopped."""
    sys.exit(128 + number)
