"""Gives a command the option --config, and the defaults that dssm.toml holds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import dssm_reranker as dssm

_USUAL_FILE = Path("dssm.toml")
_WITHOUT_AN_INDEX = ("pairs", "score_run", "baseline")
"""With one of these options, a command is not about the configured index."""
_LOG_SOURCES = ("files", "ubi", "ubi_indexes")


class Configured(TyperCommand):
    """A command that takes its defaults from dssm.toml. A flag comes first."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params.append(_config_option())

    def invoke(self, context: Any) -> Any:
        """Runs the command, unless DSSM_URL would turn it on another cluster than the file is for."""
        has_a_file = context.obj or _USUAL_FILE.exists()
        needs_no_cluster = any(context.params.get(option) for option in _WITHOUT_AN_INDEX)
        if has_a_file and not needs_no_cluster and _source_of(context, "url") == "ENVIRONMENT":
            config_of(context).check_cluster(context.params["url"])
        return super().invoke(context)


def config_of(context: typer.Context) -> dssm.Config:
    """Returns the configuration, for a command that needs one."""
    return context.obj or dssm.Config.read(_USUAL_FILE)


def _load(context: typer.Context, path: Path | None) -> None:
    if context.resilient_parsing or not (path or _USUAL_FILE.exists()):
        return
    try:
        config = context.obj = dssm.Config.read(path or _USUAL_FILE)
    except dssm.InvalidInput:
        if path:
            raise
        # A typo must not keep `disable` from working, given all its flags. Reading the file again raises again.
        context.default_map = dict.fromkeys(("url", "index", "query", "column"), dssm.Config.read)
        return
    of_the_index = {
        "index": config.index,
        "query": config.query,
        "fields": ",".join(config.fields),
        "numeric_fields": ",".join(config.numeric_fields),
        "teacher": config.teacher,
        "id_field": config.id_field,
        "keep_bots": config.keep_bots,
        "column": [f"{role}={header}" for role, header in config.columns.items()],
        "action": [f"{name}={meaning}" for name, meaning in config.actions.items()],
        "only_clicks": config.only_clicks,
        "dates": config.dates,
        "search_url": config.search_url,
        "document_url": config.document_url,
        "exclude": [f"{start.isoformat()}/{end.isoformat()}" for start, end in config.exclude],
        "files": config.log_names,
        "ubi": config.ubi,
        "ubi_indexes": config.ubi_indexes,
    }
    defaults = {name: _unless_overruled(context, name, value) for name, value in of_the_index.items() if value}
    context.default_map = {"url": config.url, **defaults}


def _unless_overruled(context: typer.Context, name: str, value: object) -> Callable[[], object]:
    """A default is asked for only after the flags that were given have been read."""

    def was_given(option: str) -> bool:
        return _source_of(context, option) == "COMMANDLINE" and bool(context.params.get(option))

    def default() -> object:
        is_another_index = was_given("index") and context.params["index"] != context.obj.index
        rivals = (*_WITHOUT_AN_INDEX, *_LOG_SOURCES) if name in _LOG_SOURCES else _WITHOUT_AN_INDEX
        return None if is_another_index or any(map(was_given, rivals)) else value

    return default


def _source_of(context: typer.Context, option: str) -> str | None:
    source = context.get_parameter_source(option)
    return source.name if source else None


def _takes_config(
    config: Annotated[
        Path | None,
        typer.Option(
            envvar="DSSM_CONFIG",
            help="The file of defaults. [default: dssm.toml, if it is here]",
            callback=_load,
            is_eager=True,
            expose_value=False,
        ),
    ] = None,
) -> None:
    """Typer makes an option only from a function's signature."""


@functools.cache
def _config_option() -> Any:
    app = typer.Typer(add_completion=False)
    app.command()(_takes_config)
    return typer.main.get_command(app).params[0]
