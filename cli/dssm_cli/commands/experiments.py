"""The commands under `ab`, which run experiments."""

from typing import Annotated, Literal

import typer
from typer import BadParameter, Option

import dssm_reranker as dssm
from dssm_cli import console
from dssm_cli.defaults import Configured
from dssm_cli.log_options import (
    Actions,
    Columns,
    Dates,
    DocumentUrl,
    Exclude,
    Files,
    OnlyClicks,
    SearchUrl,
    Ubi,
    UbiIndexes,
    log_options,
)
from dssm_cli.options import LOCAL, AsJson, Html, Index, Url, connected
from dssm_cli.views import experiments as views
from dssm_cli.views.deployment import serving, warn_of_weight

ab = typer.Typer(help="Run an A/B test, or interleave.", no_args_is_help=True, rich_markup_mode=None)

Metric = Annotated[
    Literal["ctr", "rr", "conversion", "cart", "revenue"],
    Option(help="The primary one. ctr is click-through, and rr the reciprocal rank of the first click."),
]


@ab.command(cls=Configured)
def start(
    index: Index,
    arm: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]RANKER[:SHARE]",
            help="Such as bm25:90, then MODEL:10. The first is the control. [default: what serves, and the new model]",
        ),
    ] = None,
    name: Annotated[str | None, Option(help="Salts the assignment. [default: from the index and the date]")] = None,
    metric: Metric = "ctr",
    interleave: Annotated[bool, Option("--interleave", help="Mix two arms' hits on every page.")] = False,
    holdout: Annotated[
        int | None, Option(metavar="PERCENT", help="Keep so many clients on BM25, while retraining goes on.")
    ] = None,
    clients: Annotated[int, Option(min=1, help="The planned size, from dssm ab plan.")] = 10_000,
    force: Annotated[bool, Option("--force", help="Skip the checks of coverage and of the models' query.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Share the index's clients among arms."""
    with connected(url) as cluster:
        result = cluster.index(index).start_experiment(
            arm or (), name=name, metric=metric, interleave=interleave, holdout=holdout, clients=clients, force=force
        )
    for started in result.experiment.arms:
        warn_of_weight(started.model, started.weight)
    console.show(result, as_json, lambda result: views.started(result, index))


@ab.command(cls=Configured)
def report(
    index: Index,
    files: Files = None,
    name: Annotated[str | None, Option(help="The experiment. [default: the latest]")] = None,
    html: Html = None,
    search_url: SearchUrl = None,
    document_url: DocumentUrl = None,
    ubi: Ubi = False,
    ubi_indexes: UbiIndexes = None,
    column: Columns = None,
    action: Actions = None,
    only_clicks: OnlyClicks = False,
    dates: Dates = None,
    exclude: Exclude = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Say ship, stop or keep going. Safe to read every day."""
    options = log_options(
        files, ubi, ubi_indexes, column, dates, action, only_clicks, search_url, document_url, exclude
    )
    with connected(url) as cluster:
        result = cluster.index(index).report_experiment(files or (), name=name, html=html, **options)
    console.show(result, as_json, lambda result: views.report(result, index))


@ab.command(cls=Configured)
def stop(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """End the experiment. Everyone gets what served before it."""
    with connected(url) as cluster:
        result = cluster.index(index).stop_experiment()
    console.show(result, as_json, serving)


@ab.command(cls=Configured)
def plan(
    files: Files = None,
    effect: Annotated[float, Option(min=0.0001, help="The least gain worth finding: 0.05 is 5% more.")] = 0.05,
    metric: Metric = "ctr",
    baseline: Annotated[float | None, Option(min=0, max=1, help="With no log: the metric's mean today.")] = None,
    clients_per_day: Annotated[float | None, Option(min=0.01, help="New ones. [default: from the log]")] = None,
    share: Annotated[list[int] | None, Option(min=1, help="Of each arm, the control first. [default: 1, 1]")] = None,
    search_url: SearchUrl = None,
    document_url: DocumentUrl = None,
    ubi: Ubi = False,
    ubi_indexes: UbiIndexes = None,
    column: Columns = None,
    action: Actions = None,
    only_clicks: OnlyClicks = False,
    dates: Dates = None,
    exclude: Exclude = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Say how many clients and days an A/B test needs."""
    if baseline is not None and metric == "revenue":
        raise BadParameter("How much revenue varies is known only from a log. Give one in place of --baseline.")
    if (baseline is None) != bool(files or ubi or ubi_indexes):
        raise BadParameter("Give either a recent log, or --baseline.")
    shares = share or (1, 1)
    if baseline is None:
        options = log_options(
            files, ubi, ubi_indexes, column, dates, action, only_clicks, search_url, document_url, exclude
        )
        with connected(url) as cluster:
            result = cluster.plan_experiment(
                files or (), metric=metric, effect=effect, shares=shares, clients_per_day=clients_per_day, **options
            )
    else:
        result = dssm.plan_experiment(baseline, effect=effect, shares=shares, clients_per_day=clients_per_day)
    console.show(result, as_json, lambda result: views.plan(result, metric, baseline is not None))
