"""Commands that read logs: `clicks`, and the experiments under `ab`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, BadParameter, Option

from dssm_cli.options import LOCAL, AsJson, Html, Index, Url, connect

if TYPE_CHECKING:
    from dssm_reranker.clicks.logs.reading import Logs

ab = typer.Typer(help="Run an A/B test, or interleave.", no_args_is_help=True, rich_markup_mode=None)

Files = Annotated[list[Path] | None, Argument(metavar="[LOG]...", help="UBI exports, or tables.")]
Ubi = Annotated[bool, Option("--ubi", help="Read the cluster's ubi_queries and ubi_events.")]
UbiIndexes = Annotated[str | None, Option(help="Read UBI from these indexes instead, comma-separated.")]
Columns = Annotated[list[str] | None, Option(metavar="ROLE=HEADER", help="Such as doc_id=sku; repeatable.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2026.")]
Metric = Annotated[
    Literal["ctr", "rr", "conversion"],
    Option(help="The primary one: click-through, reciprocal rank of the first click, or conversion."),
]


def clicks(
    out: Annotated[Path, Option(help="The judgments file to write.")],
    files: Files = None,
    index: Annotated[str | None, Option(help="Check the log's ids against this index.")] = None,
    id_field: Annotated[str | None, Option(help="The keyword field that holds those ids. [default: _id]")] = None,
    split: Annotated[
        datetime | None, Option(metavar="DATE", help="Searches from this day (UTC) on go to NAME.later.tsv.")
    ] = None,
    keep_bots: Annotated[bool, Option("--keep-bots", help="Drop no client as a bot.")] = False,
    ubi: Ubi = False,
    ubi_indexes: UbiIndexes = None,
    column: Columns = None,
    dates: Dates = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Turn click logs into judgments."""
    from dssm_cli import console
    from dssm_cli.views import clicks as click_views
    from dssm_reranker.clicks.judging import judge_clicks

    if id_field and not index:
        raise BadParameter("--id-field needs --index.")
    logs = _logs(files, ubi, ubi_indexes, column, dates)
    with console.progress() as progress:
        result = judge_clicks(
            connect(url), logs, out, index=index, id_field=id_field, split=split, keep_bots=keep_bots, progress=progress
        )
    console.show(result, as_json, click_views.judged)


@ab.command()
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
    clients: Annotated[int, Option(min=1, help="The planned size, from dssm ab plan.")] = 10_000,
    force: Annotated[bool, Option("--force", help="Skip the checks of coverage and of the models' query.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Share the index's clients among arms."""
    from dssm_cli import console
    from dssm_cli.views import clicks as click_views
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import experimenting

    with console.progress() as progress:
        result = experimenting.start(
            connect(url),
            index,
            arm or (),
            name=name,
            metric=metric,
            interleave=interleave,
            clients=clients,
            force=force,
            progress=progress,
        )
    for started in result.experiment.arms:
        index_views.warn_of_weight(started.model, started.weight)
    console.show(result, as_json, lambda result: click_views.started(result, index))


@ab.command()
def report(
    index: Index,
    files: Files = None,
    name: Annotated[str | None, Option(help="The experiment. [default: the latest]")] = None,
    html: Html = None,
    ubi: Ubi = False,
    ubi_indexes: UbiIndexes = None,
    column: Columns = None,
    dates: Dates = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Say ship, stop or keep going. Safe to read every day."""
    from dssm_cli import console
    from dssm_cli.views import clicks as click_views
    from dssm_reranker.operations import experimenting

    logs = _logs(files, ubi, ubi_indexes, column, dates)
    with console.progress() as progress:
        result = experimenting.report(connect(url), index, logs, name=name, html=html, progress=progress)
    console.show(result, as_json, lambda result: click_views.report(result, index))


@ab.command()
def stop(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """End the experiment. Everyone gets what served before it."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import experimenting

    console.show(experimenting.stop(connect(url), index), as_json, index_views.serving)


@ab.command()
def plan(
    files: Files = None,
    effect: Annotated[float, Option(min=0.0001, help="The least gain worth finding: 0.05 is 5% more.")] = 0.05,
    metric: Metric = "ctr",
    baseline: Annotated[float | None, Option(min=0, max=1, help="With no log: the metric's mean today.")] = None,
    clients_per_day: Annotated[float | None, Option(min=0.01, help="New ones. [default: from the log]")] = None,
    share: Annotated[list[int] | None, Option(min=1, help="Of each arm, the control first. [default: 1, 1]")] = None,
    ubi: Ubi = False,
    ubi_indexes: UbiIndexes = None,
    column: Columns = None,
    dates: Dates = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Say how many clients and days an A/B test needs."""
    from dssm_cli import console
    from dssm_cli.views import clicks as click_views
    from dssm_reranker.experiments.sample_size import Traffic, plan
    from dssm_reranker.operations.experimenting import measure_traffic

    if (baseline is None) != bool(files or ubi or ubi_indexes):
        raise BadParameter("Give either a recent log, or --baseline.")
    if share and len(share) < 2:
        raise BadParameter("Give --share once for each arm.")
    if baseline is None:
        with console.progress() as progress:
            traffic = measure_traffic(connect(url), _logs(files, ubi, ubi_indexes, column, dates), metric, progress)
    else:
        traffic = Traffic.at_most(baseline)
    result = plan(traffic, effect, share or (1, 1), clients_per_day)
    console.show(result, as_json, lambda result: click_views.plan(result, metric, baseline is not None))


def _logs(files: list[Path] | None, ubi: bool, indexes: str | None, columns: list[str] | None, dates: Dates) -> "Logs":
    from dssm_reranker.clicks.logs.reading import Logs

    if not (files or ubi or indexes):
        raise BadParameter("Give log files, or --ubi to read the cluster's UBI indexes.")
    pairs = [column.partition("=") for column in columns or ()]
    if not all(header for _, _, header in pairs):
        raise BadParameter("Write it as doc_id=sku.", param_hint="--column")
    headers = {role.strip().lower(): header for role, _, header in pairs}
    return Logs(files or (), indexes or ("ubi_queries,ubi_events" if ubi else None), headers, dates)
