"""Options that several commands take."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from dssm_reranker.cluster.connection import Cluster

LOCAL = "http://localhost:9200"

Url = Annotated[str, Option(envvar="DSSM_URL", help="The cluster. Credentials come from the environment.")]
Index = Annotated[str, Option(help="An index, alias, pattern or comma-separated list.")]
Query = Annotated[Path, Option(help="Your search body, with %SearchText% for the user's words.")]
Judgments = Annotated[Path, Option(help="A table with query, doc_id and grade.")]
Model = Annotated[str | None, Option(help="A deployed model's id. Needed only where several could be meant.")]
EveryMatch = Annotated[bool, Option("--every-match", help="For a query that collapses, or sorts on more than score.")]
Html = Annotated[Path | None, Option(help="Also write the report to this page.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def connect(url: str) -> "Cluster":
    from dssm_reranker.cluster.connection import Cluster

    # The engine warns whenever a wildcard reaches one of its own indexes.
    warnings.filterwarnings("ignore", "this request accesses system indices")
    return Cluster.connect(url)
