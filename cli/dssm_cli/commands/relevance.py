"""Commands that compare rankings."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

import dssm_reranker as dssm
from dssm_cli import console
from dssm_cli.options import (
    LOCAL,
    AsJson,
    Context,
    EveryMatch,
    Html,
    IdField,
    Index,
    Judgments,
    Model,
    Query,
    Topics,
    Url,
    Words,
    connected,
)
from dssm_cli.views import relevance as views
from dssm_cli.views.deployment import warn_of_weight


def eval(
    judgments: Judgments,
    index: Annotated[str | None, Option(help="An index, alias, pattern or comma-separated list.")] = None,
    query: Annotated[Path | None, Option(help="Your search body, with %SearchText% for the query text.")] = None,
    topics: Topics = None,
    model: Annotated[list[str] | None, Option(help="Repeatable. [default: what serves, and the new ones]")] = None,
    html: Html = None,
    runs: Annotated[Path | None, Option(help="Write TREC runs, qrels and topics to this folder.")] = None,
    fail_below: Annotated[
        str | None, Option(metavar="NUMBER|bm25", help="Exit with 1 if a model's nDCG@10 is below this.")
    ] = None,
    score_run: Annotated[Path | None, Option(help="Score this TREC run, in place of --index and --query.")] = None,
    shown_only: Annotated[
        bool | None,
        Option(
            "--shown-only/--all-hits", help="Leave out unjudged hits from below BM25's top 10. [default: for clicks]"
        ),
    ] = None,
    id_field: IdField = None,
    every_match: EveryMatch = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Score BM25 and the deployed models on judged queries."""
    if score_run:
        if index or query or topics or model or html or runs or fail_below or shown_only or every_match:
            raise BadParameter("--score-run takes only --judgments.")
        console.show(dssm.score_run(score_run, judgments), as_json, views.run_scores)
        return
    if not (index and query):
        raise BadParameter("Give --index and --query.")
    fail_below = fail_below and fail_below.lower()
    if fail_below and not re.fullmatch(r"bm25|0|0?\.\d+|1(\.0*)?", fail_below):
        raise BadParameter("Give an nDCG@10 from 0 to 1, or bm25.", param_hint="--fail-below")
    with connected(url) as cluster:
        result = cluster.index(index).evaluate(
            query=query,
            judgments=judgments,
            topics=topics,
            models=model or (),
            every_match=every_match,
            shown_only=shown_only,
            html=html,
            runs=runs,
            id_field=id_field,
        )
    for scored in result.models:
        warn_of_weight(scored.model, scored.weight)
    console.show(result, as_json, views.evaluation)
    if not fail_below:
        return
    failed = result.below(None if fail_below == "bm25" else float(fail_below))
    if failed:
        console.warn(f"Failed: the nDCG@10 of {', '.join(failed)} is below {fail_below}.")
        raise Exit(1)


def search(
    words: Words,
    index: Index,
    query: Query = None,
    model: Model = None,
    size: Annotated[int, Option(min=1, max=1000)] = 10,
    expand: Annotated[
        bool | None, Option("--expand/--no-expand", help="Add what the query text missed. [default: as enabled]")
    ] = None,
    context: Context = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Show one search by BM25 and reranked, side by side."""
    with connected(url) as cluster:
        result = cluster.index(index).search(words, query=query, model=model, size=size, expand=expand, context=context)
    warn_of_weight(result.model, result.weight)
    flags = {"--index": index, "--query": query, "--model": model, "--context": context}
    where = " ".join(f"{flag} {shlex.quote(str(value))}" for flag, value in flags.items() if value)
    console.show(result, as_json, lambda result: views.side_by_side(result, where))


def why(
    words: Words,
    id: Annotated[str, Argument(metavar="DOC_ID", help="A document's key, or its _id.")],
    index: Index,
    query: Query = None,
    model: Model = None,
    id_field: IdField = None,
    context: Context = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Show a document's rank before and after reranking, and each part of its score."""
    with connected(url) as cluster:
        result = cluster.index(index).why(words, id, query=query, model=model, id_field=id_field, context=context)
    warn_of_weight(result.model, result.weight)
    console.show(result, as_json, views.why)
