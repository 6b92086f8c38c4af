"""Options that several commands take, and the connection that they describe."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dssm_reranker as dssm
from dssm_cli import console

LOCAL = "http://localhost:9200"

Url = Annotated[str, Option(envvar="DSSM_URL", help="The cluster. Credentials come from the environment.")]
Index = Annotated[str, Option(help="An index, alias, pattern or comma-separated list.")]
Query = Annotated[Path | None, Option(help="Your search body. [default: the model's own]")]
Words = Annotated[str, Argument(help="What a user would type.")]
Judgments = Annotated[Path, Option(help="A table with query, doc_id and grade.")]
Model = Annotated[str | None, Option(help="A deployed model's name or id. Needed only where several could be meant.")]
Topics = Annotated[Path | None, Option(help="For judgments that name queries by id: each id and its query text.")]
EveryMatch = Annotated[bool, Option("--every-match", help="For a model that will rerank every match, not a window.")]
Html = Annotated[Path | None, Option(help="Also write the report to this page.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Context = Annotated[str | None, Option(help="The store or tenant whose clicks count.")]
IdField = Annotated[str | None, Option(help="The field that holds a document's key, such as a product's id.")]


@contextlib.contextmanager
def connected(url: str, *, quiet: bool = False) -> Iterator[dssm.Connection]:
    """Gives a connection whose calls show their progress, until the block ends."""
    # The engine warns whenever a wildcard reaches one of its own indexes.
    warnings.filterwarnings("ignore", "this request accesses system indices")
    with console.progress(quiet=quiet) as progress:
        yield dssm.connect(url, progress=progress)
