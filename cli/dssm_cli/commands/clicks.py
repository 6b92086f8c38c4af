"""The command that turns click logs into judgments."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Context, Option

import dssm_reranker as dssm
from dssm_cli import console
from dssm_cli.log_options import (
    Actions,
    Columns,
    Dates,
    DocumentUrl,
    Exclude,
    Files,
    KeepBots,
    OnlyClicks,
    SearchUrl,
    Ubi,
    UbiIndexes,
    log_options,
)
from dssm_cli.options import LOCAL, AsJson, IdField, Url, connected
from dssm_cli.views import clicks as views


def clicks(
    context: Context,
    out: Annotated[Path, Option(help="The judgments file to write.")],
    files: Files = None,
    index: Annotated[str | None, Option(help="Check the log's ids against this index.")] = None,
    id_field: IdField = None,
    split: Annotated[
        datetime | None, Option(metavar="DATE", help="Searches from this day (UTC) on go to NAME.later.tsv.")
    ] = None,
    keep_bots: KeepBots = False,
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
    """Turn click logs into judgments."""
    if id_field and not index:
        raise BadParameter("--id-field needs --index.")
    config = context.obj
    if config and not config.share_clicks and index == config.index:
        raise dssm.InvalidInput(
            "Judgments would mix the tenants' clicks, which share_clicks keeps apart. Run: `retrain()`"
        )
    options = log_options(
        files, ubi, ubi_indexes, column, dates, action, only_clicks, search_url, document_url, exclude
    )
    with connected(url) as cluster:
        result = cluster.judge_clicks(
            files or (), out=out, index=index, id_field=id_field, split=split, keep_bots=keep_bots, **options
        )
    console.show(result, as_json, views.judged)
