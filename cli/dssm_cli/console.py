"""The terminal: results on stdout, progress and notices on stderr. Nothing printed is read as markup."""

import argparse
import contextlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import rich.progress
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Column, Table
from rich.text import Text

from dssm_encoder import SILENT, Progress
from dssm_reranker import in_cli_terms

_Result = TypeVar("_Result")
_LOG_SECONDS = 10
_NO_PLUGIN = (
    "Client mode, with no plugin: only searches that go through dssm serve, or a client from dssm_reranker.wrap, are "
    "reranked."
)


def plain(text: str) -> str:
    """Takes out the control characters by which a document's title could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def one_line(title: str) -> str:
    """Shortens a document's title for a table."""
    return " ".join(title.split())[:48]


def advise(message: str) -> str:
    """Gives a message of the library's with the flags and commands that it means, for this call's index."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--index", nargs="?")
    return in_cli_terms(message, parser.parse_known_args()[0].index)


def say(*lines: str) -> None:
    print(plain("\n".join(lines)), flush=True)


def warn(message: str) -> None:
    print(f"Note: {plain(message)}", file=sys.stderr, flush=True)


def listed(counts: Mapping[str, int]) -> str:
    """Writes counts as "3 bots, 1,200 repeats", without those that are 0."""
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "none"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """Prints a table. The columns after the first `text_columns` hold numbers."""
    columns = [
        Column(Text(plain(header)), justify="left" if position < text_columns else "right", overflow="fold")
        for position, header in enumerate(headers)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        grid.add_row(*(Text(plain(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(grid)


def show(result: _Result, as_json: bool, for_people: Callable[[_Result], None]) -> None:
    """Prints a command's result, as JSON or through its view."""
    if getattr(result, "mode", None) == "script":
        warn(_NO_PLUGIN)
    show_line(result, as_json, for_people)


def show_line(result: _Result, as_json: bool, for_people: Callable[[_Result], None]) -> None:
    """Prints one of the many results of a command that goes on."""
    if as_json:
        printed = to_jsonable_python(result, inf_nan_mode="null")
        if "problems" in printed:
            printed["problems"] = [advise(problem) for problem in printed["problems"]]
        if "refused" in printed:
            printed["reason"] = advise(printed["reason"])
        print(json.dumps(printed), flush=True)
    else:
        for_people(result)


@contextlib.contextmanager
def progress(*, quiet: bool = False) -> Iterator[Progress]:
    """Shows how long work is getting on: bars on a terminal, and elsewhere a line now and then."""
    if quiet or not sys.stderr.isatty():
        yield SILENT if quiet else _Log()
        return
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    with rich.progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        yield _Bars(bars)


class _Notes(Progress):
    def note(self, message: str) -> None:
        warn(advise(message))


class _Bars(_Notes):
    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def advance(self, step: str, done: int, total: int | None) -> None:
        if step not in self._tasks:
            self._tasks[step] = self._bars.add_task(escape(plain(step)), total=total)
        self._bars.update(self._tasks[step], completed=done, total=total)


class _Log(_Notes):
    def __init__(self) -> None:
        self._step = ""
        self._done_at_start = 0
        self._started = 0.0
        self._logged = 0.0

    def advance(self, step: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if step != self._step:
            self._step = step
            self._done_at_start = done
            self._started = self._logged = now
            print(f"{step}...", file=sys.stderr, flush=True)
        elif now - self._logged >= _LOG_SECONDS and total and self._done_at_start < done < total:
            self._logged = now
            left = (total - done) * (now - self._started) / (done - self._done_at_start)
            print(f"{step}: {done:,} of {total:,}, about {left:,.0f} s left", file=sys.stderr, flush=True)


def size(bytes: int) -> str:
    """Words a number of bytes.

    >>> size(1500), size(21_000_000)
    ('1.5 kB', '21.0 MB')
    """
    return f"{bytes / 1e3:.1f} kB" if bytes < 1e6 else f"{bytes / 1e6:.1f} MB"
