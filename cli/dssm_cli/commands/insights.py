"""The command that shows what a search gets wrong."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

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
from dssm_cli.options import LOCAL, AsJson, Html, IdField, Index, Query, Url, connected
from dssm_cli.views import insights as views


def insights(
    call: typer.Context,
    index: Index,
    files: Files = None,
    query: Query = None,
    context: Annotated[str | None, Option(help="Only the searches of this store or tenant.")] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="Only those from this day or time (UTC) on.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="Only those before this day or time.")] = None,
    size: Annotated[int, Option(min=1, max=1000, help="The most queries in each list.")] = 20,
    html: Html = None,
    synonyms: Annotated[Path | None, Option(help="Write the reformulations to this synonyms file.")] = None,
    id_field: IdField = None,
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
    """List the queries that fail or are rising, and what would help each."""
    config = call.obj if call.obj and call.obj.index == index else None
    if context and config and config.context:
        column = [f"context={config.context}", *(column or ())]
    options = log_options(
        files, ubi, ubi_indexes, column, dates, action, only_clicks, search_url, document_url, exclude
    )
    with connected(url) as cluster:
        result = cluster.index(index).insights(
            files or (),
            query=query,
            context=context,
            since=since,
            until=until,
            size=size,
            html=html,
            synonyms=synonyms,
            id_field=id_field,
            keep_bots=keep_bots,
            share_clicks=config.share_clicks if config else True,
            **options,
        )
    console.show(result, as_json, lambda result: views.insights(result, synonyms))
