"""The options of every command that reads click logs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

import dssm_reranker as dssm

Files = Annotated[list[Path] | None, Argument(metavar="[LOG]...", help="UBI exports, or tables.")]
Ubi = Annotated[bool, Option("--ubi", help="Read the cluster's ubi_queries and ubi_events.")]
UbiIndexes = Annotated[str | None, Option(help="Read UBI from these indexes instead, comma-separated.")]
Columns = Annotated[list[str] | None, Option(metavar="ROLE=HEADER", help="Such as doc_id=sku; repeatable.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2026.")]


def log_options(files: Files, ubi: bool, ubi_indexes: str | None, columns: Columns, dates: Dates) -> dssm.LogOptions:
    """Checks them, and gives them as the API takes them."""
    if not (files or ubi or ubi_indexes):
        raise BadParameter("Give log files, or --ubi to read the cluster's UBI indexes.")
    headers = {}
    for column in columns or ():
        role, _, header = column.partition("=")
        if not header:
            raise BadParameter("Write it as doc_id=sku.", param_hint="--column")
        headers[role.strip().lower()] = header
    return {"ubi": ubi, "ubi_indexes": ubi_indexes, "headers": headers, "dates": dates}
