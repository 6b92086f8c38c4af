"""Commands that change, or report, what is deployed to an index."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from dssm_cli.options import LOCAL, AsJson, Index, Model, Url, connect


def deploy(
    model: Annotated[Path, Argument(help="The folder that dssm train wrote.")],
    index: Index,
    knn: Annotated[
        bool | None, Option("--knn/--no-knn", help="Without the plugin: also fill a k-NN field, for enable --rescue.")
    ] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Put a model into the cluster. Ranking doesn't change."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import deploy

    with console.progress() as progress:
        result = deploy.deploy(connect(url), model, index, knn=knn, progress=progress)
    index_views.warn_of_weight(result.model, result.weight)
    console.show(result, as_json, lambda result: index_views.deployed(result, index))


def backfill(
    index: Index,
    slices: Annotated[
        int | None, Option(min=1, max=64, help="Parallel workers. [default: one a shard, 2 to 8]")
    ] = None,
    rate: Annotated[float | None, Option(min=0.01, help="At most this many documents a second.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the documents to write, and write none.")] = False,
    rerun_final_pipeline: Annotated[
        bool, Option("--rerun-final-pipeline", help="Without the plugin: let your final pipeline run again.")
    ] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Store vectors in the index, for old documents and new."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import backfill

    with console.progress() as progress:
        result = backfill.backfill(
            connect(url),
            index,
            slices=slices,
            rate=rate,
            dry_run=dry_run,
            rerun_final_pipeline=rerun_final_pipeline,
            progress=progress,
        )
    console.show(result, as_json, index_views.backfilled)


def enable(
    index: Index,
    model: Model = None,
    weight: Annotated[float | None, Option(min=0, max=10, help="In place of the one chosen in training.")] = None,
    window: Annotated[int | None, Option(min=1, max=10_000, help="Hits reranked on each shard. At first 100.")] = None,
    every_match: Annotated[
        bool | None, Option("--every-match/--no-every-match", help="Score every match, so collapse and sorts work.")
    ] = None,
    pin: Annotated[str | None, Option(help="A filter, as JSON, for hits that must not fall. {} clears it.")] = None,
    bury: Annotated[str | None, Option(help="A filter, as JSON, for hits that must not rise. {} clears it.")] = None,
    rescue: Annotated[
        bool | None,
        Option("--rescue/--no-rescue", help="Without the plugin: give a search with no hits the nearest documents."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Skip the checks of coverage and of the model's query.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Rerank the index's searches, or change how."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import life_cycle

    with console.progress() as progress:
        result = life_cycle.enable(
            connect(url),
            index,
            model=model,
            weight=weight,
            window=window,
            every_match=every_match,
            pin=_filter(pin, "--pin"),
            bury=_filter(bury, "--bury"),
            rescue=rescue,
            force=force,
            progress=progress,
        )
    index_views.warn_of_weight(result.model, result.weight)
    console.show(result, as_json, index_views.serving)


def disable(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Go back to plain BM25."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import life_cycle

    console.show(life_cycle.disable(connect(url), index), as_json, index_views.serving)


def rollback(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Undo the last enable."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import life_cycle

    console.show(life_cycle.rollback(connect(url), index), as_json, index_views.serving)


def repair(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Put back what the cluster has lost. No model or setting changes."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import life_cycle

    console.show(life_cycle.repair(connect(url), index), as_json, index_views.serving)


def remove(
    index: Index,
    model: Model = None,
    everything: Annotated[bool, Option("--all", help="Every model, and the deployment itself.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Retire a model, or undo the whole deployment."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import removal

    if everything and model:
        raise BadParameter("Give --all or --model, not both.")
    cluster = connect(url)
    result = removal.remove_all(cluster, index) if everything else removal.remove(cluster, index, model=model)
    console.show(result, as_json, lambda result: index_views.removed(result, index, everything))


def status(
    index: Index,
    verify: Annotated[
        bool, Option("--verify", help="Read every document, to count missing and stale vectors.")
    ] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Show the models, their vectors, and any problems."""
    from dssm_cli import console
    from dssm_cli.views import deployment as index_views
    from dssm_reranker.operations import status

    result = status.status(connect(url), index, verify=verify)
    console.show(result, as_json, lambda result: index_views.status(result, index))


def _filter(text: str | None, flag: str) -> dict[str, Any] | None:
    try:
        return None if text is None else {**json.loads(text)}
    except (TypeError, ValueError) as error:
        raise BadParameter("""Give a query as JSON, such as '{"term": {"sale": true}}'.""", param_hint=flag) from error
