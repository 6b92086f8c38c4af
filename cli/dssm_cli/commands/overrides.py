"""The commands under `override`, which fix a document's place for one query."""

from typing import Annotated

import typer
from typer import Argument, Option

from dssm_cli import console
from dssm_cli.defaults import Configured
from dssm_cli.options import LOCAL, AsJson, IdField, Index, Url, Words, connected
from dssm_cli.views.deployment import overrides as view

override = typer.Typer(help="Put a document first or last for one query.", no_args_is_help=True, rich_markup_mode=None)


@override.command(cls=Configured)
def add(
    words: Words,
    id: Annotated[str, Argument(metavar="DOC_ID", help="A document's key, or its _id.")],
    index: Index,
    first: Annotated[bool, Option("--first/--last", help="Where it goes.")] = True,
    id_field: IdField = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Fix a document's place, at once and under every model. Your filters still hold."""
    with connected(url) as cluster:
        result = cluster.index(index).add_override(words, id, last=not first, id_field=id_field)
    console.show(result, as_json, view)


@override.command("list", cls=Configured)
def list_all(index: Index, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """List the overrides."""
    with connected(url) as cluster:
        result = cluster.index(index).overrides()
    console.show(result, as_json, view)


@override.command(cls=Configured)
def remove(
    words: Words,
    index: Index,
    id: Annotated[str | None, Argument(metavar="[DOC_ID]", help="[default: all of that query's]")] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Leave a document's place to the model again."""
    with connected(url) as cluster:
        result = cluster.index(index).remove_override(words, id)
    console.show(result, as_json, lambda result: view(result, f"Removed. {words!r} has no override left."))
