"""The list of commands, and the one place where errors are printed.

Commands import the library when they run, so that `dssm --help` is quick.
"""

import json
import signal
import sys
from types import FrameType

import typer

from dssm_cli import click_commands, gateway_command, index_commands, model_commands, node_commands, relevance_commands

app = typer.Typer(
    help="Better search results, learned from your own clicks, at the cost of plain BM25.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, and so secrets.
)
for command in (
    click_commands.clicks,
    model_commands.train,
    index_commands.deploy,
    index_commands.backfill,
    index_commands.enable,
    index_commands.disable,
    index_commands.rollback,
    index_commands.repair,
    index_commands.remove,
    index_commands.status,
    relevance_commands.search,
    relevance_commands.eval,
    model_commands.explain,
    model_commands.similar,
    gateway_command.serve,
    node_commands.demo,
    node_commands.node,
):
    app.command()(command)
app.add_typer(click_commands.ab, name="ab")
app.add_typer(node_commands.plugin, name="plugin")


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(number, _unwind)
    try:
        app(prog_name="dssm")
    except Exception as error:
        from dssm_cli.console import plain
        from dssm_encoder.errors import DssmError
        from dssm_plugin.errors import NodeError

        if not isinstance(error, DssmError | NodeError | OSError):
            raise
        message = (
            f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)
        )
        print(f"Error: {plain(message)}", file=sys.stderr)
        if "--json" in sys.argv:
            print(json.dumps({"error": message}))
        sys.exit(1)


def _unwind(number: int, _: FrameType | None) -> None:
    """Leave as on Ctrl-C, so that a local node is stopped."""
    sys.exit(128 + number)
