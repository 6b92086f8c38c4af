"""The types of arguments that several calls share, and the functions that check and convert them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data import places
from dssm_reranker.data.places import INDEX_PREFIX, STANDARD_INPUT, find_files
from dssm_reranker.data.time_ranges import Time, range_of
from dssm_reranker.errors import InvalidInput
from dssm_reranker.operations.search_templates import rendered
from dssm_reranker.query.template import QueryTemplate, read_search

if TYPE_CHECKING:
    from dssm_reranker.clicks.logs.options import Logs
    from dssm_reranker.retraining.config import Config
    from dssm_reranker.training.config import TrainingConfig

File = str | Path
Files = File | Sequence[File]
Query = File | Mapping[str, Any]
"""A search body with %SearchText% for the query text, or a file that holds one."""

_UBI_INDEXES = "ubi_queries,ubi_events"


class LogOptions(TypedDict, total=False):
    """How click logs are found and read."""

    ubi: bool
    """Whether to read the cluster's User Behavior Insights (UBI) indexes, as well as any files."""
    ubi_indexes: str | None
    """The UBI indexes to read, comma-separated, if they don't have the usual names."""
    headers: Mapping[str, str]
    """Maps a standard column name to the header that your table uses, as in `{"doc_id": "sku"}`."""
    actions: Mapping[str, str | float]
    """Says what an action counts as, or how many clicks it is worth, as in `{"tile_tap": "click", "purchase": 5}`."""
    only_clicks: bool
    """Whether each row is a click, in a table that has no column to say so."""
    dates: Literal["day-first", "month-first"] | None
    """How to read a date such as 01/02/2026."""
    search_url: str | None
    """For a web server's log, what the URL of a search looks like, as in `/search?q={query}`."""
    document_url: str | None
    """What the URL of a document looks like, as in `/product/{id}`."""
    exclude: Sequence[Sequence[Time]]
    """Ranges of time whose events are left out, each as its start and its end."""


class TrainingOptions(TypedDict, total=False):
    """How a model is trained. docs/models.md explains each."""

    teacher: str | None
    numeric_fields: str | Sequence[str]
    sample: int
    start_from: File | None
    freeze_documents: bool
    architecture: Literal["bag", "dssm", "cdssm", "lstm"] | None
    input: Literal["trigrams", "words", "projection"] | None
    loss: Literal["softmax", "bayes-risk"]
    epochs: int | None
    seed: int
    device: Literal["cpu", "cuda"] | None
    checkpoint: File | None


def template_of(cluster: Cluster, query: Query) -> QueryTemplate:
    """Makes a checked template from a search body or a search template, or from the file that holds one."""
    name = "the given search" if isinstance(query, Mapping) else str(query)
    written = query if isinstance(query, Mapping) else read_search(query)
    return QueryTemplate.checked(rendered(cluster, written, name), name)


def logs_of(names: Files, options: LogOptions) -> "Logs":
    """Finds some logs, and combines them with their options. Raises `InvalidInput` if one is missing."""
    _check_known(options, LogOptions)
    files: list[places.File] = []
    for name in map(str, as_list(names)):
        if Path(name).is_file() and name not in STANDARD_INPUT:
            files.append(Path(name))
        elif not name.startswith(INDEX_PREFIX):
            found = find_files(name)
            if not found:
                raise InvalidInput(f"There is no file {'in ' if Path(name).is_dir() else ''}{name}.")
            files += found
    return _logs(files, map(str, as_list(names)), options)


def configured_logs(config: "Config", *, waits: bool = True) -> "Logs":
    """Finds the logs that a configuration names. Raises `InvalidInput` if there are none.

    Unless it `waits` for the end of standard input, it gives what has come so far.
    """
    of_files = [name for name in config.logs if not name.startswith(INDEX_PREFIX)]
    files = sorted({file for name in of_files for file in find_files(name, waits=waits)}, key=str)
    if not (files or len(of_files) < len(config.logs) or config.ubi or config.ubi_indexes):
        where = f"No click log matches {', '.join(config.logs)}" if config.logs else "The configuration names no logs"
        raise InvalidInput(f"{where}. Set the key logs, or ubi = true. docs/clicks.md says what a log must have.")
    options: LogOptions = {
        "ubi": config.ubi,
        "ubi_indexes": config.ubi_indexes,
        "headers": config.columns | ({"context": config.context} if config.context else {}),
        "actions": config.actions,
        "only_clicks": config.only_clicks,
        "dates": config.dates,
        "search_url": config.search_url,
        "document_url": config.document_url,
        "exclude": config.exclude,
    }
    return _logs(files, config.logs, options)


def _logs(files: Sequence[places.File], names: Iterable[str], options: LogOptions) -> "Logs":
    from dssm_reranker.clicks.logs.options import Logs

    return Logs(
        files,
        options.get("ubi_indexes") or (_UBI_INDEXES if options.get("ubi") else None),
        columns=options.get("headers", {}),
        dates=options.get("dates"),
        actions=options.get("actions", {}),
        only_clicks=options.get("only_clicks", False),
        indexes=[name.removeprefix(INDEX_PREFIX) for name in names if name.startswith(INDEX_PREFIX)],
        search_url=options.get("search_url"),
        document_url=options.get("document_url"),
        exclude=[range_of(pair) for pair in options.get("exclude", ())],
    )


def training_config_of(options: TrainingOptions) -> "TrainingConfig":
    """Makes a `TrainingConfig` from keyword options, with defaults for those that were left out."""
    from dssm_reranker.training.config import TrainingConfig

    _check_known(options, TrainingOptions)
    given: dict[str, Any] = dict(options)
    for name in ("start_from", "checkpoint"):
        given[name] = optional_path(given.get(name))
    given["numeric_fields"] = tuple(names_in(options.get("numeric_fields", ())))
    return TrainingConfig(**given)


def optional_path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def as_list(given: Files) -> list[File]:
    """Puts a single path into a list, so that a string is never read letter by letter."""
    return [given] if isinstance(given, str | Path) else list(given)


def names_in(given: str | Sequence[str]) -> list[str]:
    """Returns a list of names, given either a list or one comma-separated string."""
    names = given.split(",") if isinstance(given, str) else given
    return [name.strip() for name in names if name.strip()]


def _check_known(options: Mapping[str, object], option_type: type) -> None:
    """Rejects a misspelt keyword, which `**options` would otherwise accept in silence."""
    unknown = sorted(options.keys() - option_type.__annotations__.keys())
    if unknown:
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
