"""Commands that change, or report, what is deployed to an index."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from dssm_cli import console
from dssm_cli.options import LOCAL, AsJson, Index, Model, Url, connected
from dssm_cli.views import deployment as views


def deploy(
    model: Annotated[Path, Argument(help="The folder that dssm train or dssm export wrote.")],
    index: Index,
    knn: Annotated[
        bool | None, Option("--knn/--no-knn", help="Without the plugin: fail if there can be no k-NN index.")
    ] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Put a model into the cluster. Ranking doesn't change."""
    with connected(url) as cluster:
        result = cluster.index(index).deploy(model, knn=knn)
    views.warn_of_weight(result.model, result.weight)
    console.show(result, as_json, lambda result: views.deployed(result, index))


def export(
    out: Annotated[Path, Option(help="The folder to write.")], index: Index, url: Url = LOCAL, as_json: AsJson = False
) -> None:
    """Write the serving ranking to a folder, with its clicks, overrides and settings."""
    with connected(url) as cluster:
        result = cluster.index(index).export(out)
    console.show(result, as_json, views.exported)


def backfill(
    index: Index,
    slices: Annotated[
        int | None, Option(min=1, max=64, help="Parallel workers. [default: one a shard, 2 to 8]")
    ] = None,
    rate: Annotated[float | None, Option(min=0.01, help="At most this many documents a second.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the documents to write, and write none.")] = False,
    rerun_final_pipeline: Annotated[bool, Option("--rerun-final-pipeline", hidden=True)] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Store vectors: in the index with the plugin, and in a k-NN index without it."""
    with connected(url) as cluster:
        result = cluster.index(index).backfill(
            slices=slices,
            rate=rate,
            dry_run=dry_run,
            rerun_final_pipeline=rerun_final_pipeline,
        )
    console.show(result, as_json, views.backfilled)


def enable(
    index: Index,
    model: Model = None,
    weight: Annotated[float | None, Option(min=0, max=10, help="In place of the one chosen in training.")] = None,
    window: Annotated[
        int | None,
        Option(min=0, max=10_000, help="Hits reranked on each shard. At first, or with 0, as many as training chose."),
    ] = None,
    every_match: Annotated[
        bool | None, Option("--every-match/--no-every-match", help="Rerank every match, not a window. Slower.")
    ] = None,
    pin: Annotated[str | None, Option(help="A filter, as JSON, for hits that must not fall. {} clears it.")] = None,
    bury: Annotated[str | None, Option(help="A filter, as JSON, for hits that must not rise. {} clears it.")] = None,
    expand: Annotated[
        bool | None, Option("--expand/--no-expand", help="Add clicked and near documents that the query text missed.")
    ] = None,
    rescue: Annotated[
        bool | None, Option("--rescue/--no-rescue", help="Add those, and fuzzy matches, to a search with no hits.")
    ] = None,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Skip these checks: that the model's weight is above 0; that its query can be reranked and widened; "
            "that its fields can be read; and that the index has the documents that an export's clicks are on.",
        ),
    ] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Rerank the index's searches, or change how."""
    with connected(url) as cluster:
        result = cluster.index(index).enable(
            model=model,
            weight=weight,
            window=window,
            every_match=every_match,
            pin=_filter(pin, "--pin"),
            bury=_filter(bury, "--bury"),
            expand=expand,
            rescue=rescue,
            force=force,
        )
    views.warn_of_weight(result.model, result.weight)
    console.show(result, as_json, views.serving)


def disable(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Go back to plain BM25."""
    with connected(url) as cluster:
        result = cluster.index(index).disable()
    console.show(result, as_json, views.serving)


def rollback(
    index: Index,
    training: Annotated[
        bool | None, Option("--training/--refresh", help="Undo the last one of that kind. [default: the last change]")
    ] = None,
    lift: Annotated[bool, Option("--lift", help="Undo nothing, and let the clicks be refreshed again.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Undo the last refresh, training or enable."""
    if lift and training is not None:
        raise BadParameter("--lift undoes nothing, so it takes neither --training nor --refresh.")
    with connected(url) as cluster:
        target = cluster.index(index)
        if lift:
            result = target.lift_rollback()
        else:
            result = target.rollback(None if training is None else "training" if training else "refresh")
    if lift and not as_json:
        console.say("Lifted. The next retraining refreshes the clicks.")
    console.show(result, as_json, views.serving)


def repair(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Put back what the cluster has lost, or move to the plugin. No model changes."""
    with connected(url) as cluster:
        result = cluster.index(index).repair()
    console.show(result, as_json, views.serving)


def remove(
    index: Index,
    model: Model = None,
    everything: Annotated[bool, Option("--all", help="Every model, and the deployment itself.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Retire a model, or undo the whole deployment."""
    if everything and model:
        raise BadParameter("Give --all or --model, not both.")
    with connected(url) as cluster:
        target = cluster.index(index)
        result = target.remove_all() if everything else target.remove(model=model)
    console.show(result, as_json, lambda result: views.removed(result, index, everything))


def status(
    index: Index,
    verify: Annotated[
        bool, Option("--verify", help="Read every document, to count missing and stale vectors.")
    ] = False,
    check: Annotated[bool, Option("--check", help="Exit with 1 if there is a problem.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Show the models, their history, and any problems."""
    with connected(url) as cluster:
        result = cluster.index(index).status(verify=verify)
    console.show(result, as_json, lambda result: views.status(result, index))
    if check and result.problems:
        raise Exit(1)


def _filter(text: str | None, flag: str) -> dict[str, Any] | None:
    try:
        return None if text is None else {**json.loads(text)}
    except (TypeError, ValueError) as error:
        raise BadParameter("""Give a query as JSON, such as '{"term": {"sale": true}}'.""", param_hint=flag) from error
