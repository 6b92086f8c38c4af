"""Commands that make a model, or look into one."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from dssm_cli.options import LOCAL, AsJson, EveryMatch, Url, connect

Folder = Annotated[Path, Argument(metavar="MODEL", help="The folder that dssm train wrote.")]


def train(
    out: Annotated[Path, Option(help="The folder to write the model to.")],
    index: Annotated[str | None, Option(help="An index, alias, pattern or comma-separated list.")] = None,
    query: Annotated[Path | None, Option(help="Your search body, with %SearchText% for the user's words.")] = None,
    fields: Annotated[str, Option(help="The fields to embed, such as title,brand.", show_default=False)] = "",
    judgments: Annotated[Path | None, Option(help="A table with query, doc_id and grade.")] = None,
    dev: Annotated[Path | None, Option(help="Judgments to choose the weight on. [default: held-out queries]")] = None,
    teacher: Annotated[str | None, Option(help="A sentence-transformers model to distil, by name or folder.")] = None,
    sample: Annotated[int, Option(min=1, help="How many documents to distil, at most.")] = 20_000,
    pairs: Annotated[Path | None, Option(help="A table with two columns of text, in place of an index.")] = None,
    columns: Annotated[str, Option(help="Of --pairs: the query's and the document's.", show_default=False)] = "",
    start_from: Annotated[Path | None, Option("--from", help="A model to continue from.")] = None,
    freeze_documents: Annotated[
        bool, Option("--freeze-documents", help="With --from: change only the query tower, so no backfill is needed.")
    ] = False,
    arch: Annotated[Literal["bag", "dssm", "cdssm", "lstm"] | None, Option(help="The tower. [default: bag]")] = None,
    input: Annotated[
        Literal["trigrams", "words", "projection"] | None, Option(help="What a word becomes. [default: trigrams]")
    ] = None,
    loss: Annotated[Literal["softmax", "bayes-risk"], Option(help="For judgments.")] = "softmax",
    epochs: Annotated[int | None, Option(min=1, help="Passes over the judgments or pairs. [default: by tower]")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    device: Annotated[Literal["cpu", "cuda"] | None, Option(help="[default: cuda, where there is one]")] = None,
    checkpoint: Annotated[Path | None, Option(help="Save progress in this folder, and resume from it.")] = None,
    every_match: EveryMatch = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Train a model: on an index, with judgments, a teacher or both; or on pairs of texts."""
    if pairs and (index or query or judgments or dev or every_match or loss != "softmax"):
        raise BadParameter("--pairs takes none of --index, --query, --judgments, --dev, --every-match and --loss.")
    if not pairs and (columns or not (index and query and (fields or start_from) and (judgments or teacher))):
        raise BadParameter("Give --index, --query and --fields, with --judgments or --teacher. Or give --pairs.")
    if freeze_documents and not start_from:
        raise BadParameter("--freeze-documents needs --from.")
    from dssm_cli import console
    from dssm_cli.views import models as model_views
    from dssm_reranker.query.template import QueryTemplate
    from dssm_reranker.training import on_index, on_pairs
    from dssm_reranker.training.config import Plan

    plan = Plan(
        architecture=arch,
        input=input,
        loss=loss,
        teacher=teacher,
        sample=sample,
        start_from=start_from,
        freeze_documents=freeze_documents,
        epochs=epochs,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
    )
    speaks = "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"
    if pairs:
        with console.progress(quiet=not speaks) as progress:
            paired = on_pairs.train_pairs(
                pairs, out, columns=_names(columns), fields=_names(fields), plan=plan, progress=progress
            )
        if speaks:
            console.show(paired, as_json, model_views.trained_on_pairs)
    elif index and query:
        with console.progress(quiet=not speaks) as progress:
            result = on_index.train(
                connect(url),
                index,
                QueryTemplate.read(query),
                judgments,
                _names(fields),
                out,
                dev=dev,
                plan=plan,
                every_match=every_match,
                progress=progress,
            )
        if speaks:
            model_views.warn_of_weight(result)
            console.show(result, as_json, lambda result: model_views.trained(result, index))


def explain(
    model: Folder,
    query: Annotated[str, Argument(help="What a user would type.")],
    document: Annotated[str, Argument(help="The text of the model's first field, or a JSON object of fields.")],
    as_json: AsJson = False,
) -> None:
    """Show which words of a query and a document made their match."""
    from dssm_cli import console
    from dssm_cli.views import models as model_views
    from dssm_encoder import Encoder
    from dssm_encoder.inspection import explanation

    try:
        source = json.loads(document) if document.lstrip().replace(" ", "").startswith('{"') else document
    except ValueError as error:
        raise BadParameter(f"It starts as JSON, but: {error}.", param_hint="DOCUMENT") from error
    console.show(explanation.explain(Encoder(model), query, source), as_json, model_views.explanation)


def similar(
    model: Folder,
    text: str,
    among: Annotated[Path, Option(help="A file with a text on each line.")],
    words: Annotated[bool, Option("--words", help="Compare with the file's words, not its lines.")] = False,
    size: Annotated[int, Option(min=1, max=10_000)] = 10,
    device: Literal["cpu", "cuda"] = "cpu",
    as_json: AsJson = False,
) -> None:
    """List the texts or words that a model finds nearest to a text."""
    from dssm_cli import console
    from dssm_cli.views import models as model_views
    from dssm_encoder import Encoder
    from dssm_encoder.inspection import similar

    result = similar.similar(Encoder(model, device=device), text, among, size=size, words=words)
    console.show(result, as_json, model_views.similar)


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]
