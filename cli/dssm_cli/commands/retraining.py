"""The two commands that a team needs: one writes dssm.toml, and the other runs on a schedule."""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from dssm_cli import console
from dssm_cli.defaults import config_of
from dssm_cli.options import LOCAL, AsJson, Url, connected
from dssm_cli.views import retraining as views


def init(
    index: Annotated[str | None, Option(help="An index or alias. [default: the cluster's only one]")] = None,
    query: Annotated[Path | None, Option(help="Your search body. [default: query.json, written if missing]")] = None,
    fields: Annotated[
        str, Option(help="The fields to embed. [default: chosen from the index]", show_default=False)
    ] = "",
    logs: Annotated[list[str] | None, Option(metavar="PATTERN", help="Such as 'logs/*.csv'; repeatable.")] = None,
    config: Annotated[Path, Option(envvar="DSSM_CONFIG", help="The file to write.")] = Path("dssm.toml"),
    force: Annotated[bool, Option("--force", help="Replace that file if it is there.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Look at an index, and write dssm.toml."""
    with connected(url) as cluster:
        result = cluster.init(config, index=index, query=query, fields=fields, logs=logs or (), force=force)
    console.show(result, as_json, views.initialised)


def retrain(
    context: Context,
    full: Annotated[
        bool | None, Option("--full/--refresh", help="Train new towers, or only renew the clicks. [default: as due]")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Accept logs that fail their checks, or that contradict earlier clicks.")
    ] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Learn from the logs, and promote the result if it passes every check. Exits with 1 if it is refused."""
    config = config_of(context)
    with connected(url) as cluster:
        result = cluster.retrain(config, full=full, force=force)
    console.show(result, as_json, lambda result: views.retrained(result, config.index))
    if result.refused:
        raise Exit(1)
