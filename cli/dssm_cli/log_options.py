"""The options of every command that reads click logs."""

from __future__ import annotations

from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

import dssm_reranker as dssm

Files = Annotated[
    list[str] | None,
    Argument(metavar="[LOG]...", help="Files, folders, s3:// or gs:// URLs, index:PATTERN, or - for standard input."),
]
SearchUrl = Annotated[str | None, Option(help="For a web server's log, such as '/search?q={query}'.")]
DocumentUrl = Annotated[str | None, Option(help="Such as '/product/{id}'.")]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="START/END", help="Leave out a range of time, such as 2026-03-01T10:00/2026-03-02; repeatable."),
]
Ubi = Annotated[bool, Option("--ubi", help="Read the cluster's ubi_queries and ubi_events.")]
UbiIndexes = Annotated[str | None, Option(help="Read UBI from these indexes instead, comma-separated.")]
Columns = Annotated[list[str] | None, Option(metavar="ROLE=HEADER", help="Such as doc_id=item.sku; repeatable.")]
Actions = Annotated[
    list[str] | None, Option(metavar="NAME=MEANING", help="Such as tile_tap=click or purchase=5; repeatable.")
]
KeepBots = Annotated[bool, Option("--keep-bots", help="Drop no client as a bot.")]
OnlyClicks = Annotated[bool, Option("--only-clicks", help="Each row is a click, though no column says so.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2026.")]


def log_options(
    files: Files,
    ubi: bool,
    ubi_indexes: str | None,
    columns: Columns,
    dates: Dates,
    actions: Actions,
    only_clicks: bool,
    search_url: str | None,
    document_url: str | None,
    exclude: Exclude,
) -> dssm.LogOptions:
    """Checks them, and gives them as the API takes them."""
    if not (files or ubi or ubi_indexes):
        raise BadParameter("Give log files, or --ubi to read the cluster's UBI indexes.")
    return {
        "ubi": ubi,
        "ubi_indexes": ubi_indexes,
        "headers": _pairs(columns, "--column", "doc_id=sku"),
        "dates": dates,
        "actions": _pairs(actions, "--action", "tile_tap=click"),
        "only_clicks": only_clicks,
        "search_url": search_url,
        "document_url": document_url,
        "exclude": [one.split("/") for one in exclude or ()],
    }


def _pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str]:
    pairs = {}
    for pair in given or ():
        name, _, value = pair.partition("=")
        if not value:
            raise BadParameter(f"Write it as {example}.", param_hint=flag)
        pairs[name.strip().lower()] = value
    return pairs
