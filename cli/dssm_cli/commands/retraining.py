"""The two commands that a team needs: one writes dssm.toml, and the other runs on a schedule."""

import functools
import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Context, Exit, Option

from dssm_cli import console
from dssm_cli.defaults import config_of
from dssm_cli.log_options import DocumentUrl, SearchUrl
from dssm_cli.options import LOCAL, AsJson, Html, Url, connected
from dssm_cli.views import retraining as views


def init(
    index: Annotated[str | None, Option(help="An index or alias. [default: the cluster's only one]")] = None,
    query: Annotated[Path | None, Option(help="Your search body. [default: query.json, written if missing]")] = None,
    fields: Annotated[
        str, Option(help="The fields to embed. [default: chosen from the index]", show_default=False)
    ] = "",
    logs: Annotated[list[str] | None, Option(metavar="PATTERN", help="Such as 'logs/*.csv'; repeatable.")] = None,
    search_url: SearchUrl = None,
    document_url: DocumentUrl = None,
    config: Annotated[Path, Option(envvar="DSSM_CONFIG", help="The file to write.")] = Path("dssm.toml"),
    force: Annotated[bool, Option("--force", help="Replace that file if it is there.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Look at an index, and write dssm.toml."""
    with connected(url) as cluster:
        result = cluster.init(
            config,
            index=index,
            query=query,
            fields=fields,
            logs=logs or (),
            search_url=search_url,
            document_url=document_url,
            force=force,
        )
    console.show(result, as_json, views.initialised)


def retrain(
    context: Context,
    full: Annotated[
        bool | None, Option("--full/--refresh", help="Train new towers, or only renew the clicks. [default: as due]")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Read the logs anew, and accept them though they fail their checks.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    html: Html = None,
    watch: Annotated[
        bool, Option("--watch", help="Follow the logs until stopped, and train when that is due.")
    ] = False,
    metrics_port: Annotated[int | None, Option(min=0, max=65535, help="Answer Prometheus here, under --watch.")] = None,
    host: Annotated[str, Option(help="The address that the metrics listen on.")] = "127.0.0.1",
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Learn from the logs, and promote the result if it passes every check. Exits with 1 if it is refused."""
    config = config_of(context)
    if watch and (full is not None or force or dry_run or html):
        raise BadParameter("--full, --refresh, --force, --dry-run and --html are for a single run, beside a watcher.")
    if metrics_port is not None and not watch:
        raise BadParameter("--metrics-port needs --watch.")
    if watch:
        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        show = functools.partial(console.show_line, as_json=as_json, for_people=views.watched)
        with connected(url) as cluster:
            cluster.watch(config, stop=stop, on_result=show, metrics_port=metrics_port, host=host)
        return

    with connected(url) as cluster:
        result = cluster.retrain(config, full=full, force=force, dry_run=dry_run, html=html)
    console.show(result, as_json, lambda result: views.retrained(result, config.index))
    if result.refused:
        raise Exit(1)
