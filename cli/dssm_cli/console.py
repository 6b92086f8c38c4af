"""The terminal: results on stdout, progress and notices on stderr. Nothing printed is read as markup."""

import contextlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import rich.progress
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from dssm_encoder.progress import SILENT, Progress

_Result = TypeVar("_Result")
_LOG_SECONDS = 10
_NO_PLUGIN = (
    "Script mode, with no plugin: Python encodes, and a stored script rescores. Only requests that go through dssm "
    "serve, or a client from dssm_reranker.wrap, are reranked or get vectors."
)


def plain(text: str) -> str:
    """Without the control characters by which a document's title could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def say(*lines: str) -> None:
    print(plain("\n".join(lines)), flush=True)


def warn(message: str) -> None:
    print(f"Note: {plain(message)}", file=sys.stderr, flush=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The columns after the first `text_columns` hold numbers."""
    columns = [
        Column(Text(plain(header)), justify="left" if position < text_columns else "right", overflow="fold")
        for position, header in enumerate(headers)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        grid.add_row(*(Text(plain(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(grid)


def show(result: _Result, as_json: bool, for_people: Callable[[_Result], None]) -> None:
    if getattr(result, "mode", None) == "script":
        warn(_NO_PLUGIN)
    if as_json:
        print(json.dumps(to_jsonable_python(result, inf_nan_mode="null")), flush=True)
    else:
        for_people(result)


@contextlib.contextmanager
def progress(*, quiet: bool = False) -> Iterator[Progress]:
    """Bars on a terminal; elsewhere, a line now and then."""
    if quiet or not sys.stderr.isatty():
        yield SILENT if quiet else _Log()
        return
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    with rich.progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        yield _Bars(bars)


class _Notes(Progress):
    def note(self, message: str) -> None:
        warn(message)


class _Bars(_Notes):
    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def advance(self, step: str, done: int, total: int | None) -> None:
        if step not in self._tasks:
            self._tasks[step] = self._bars.add_task(step, total=total)
        self._bars.update(self._tasks[step], completed=done, total=total)


class _Log(_Notes):
    def __init__(self) -> None:
        self._step, self._first, self._started, self._logged = "", 0, 0.0, 0.0

    def advance(self, step: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if step != self._step:
            self._step, self._first, self._started, self._logged = step, done, now, now
            print(f"{step}...", file=sys.stderr, flush=True)
        elif now - self._logged >= _LOG_SECONDS and total and done > self._first:
            self._logged = now
            left = (total - done) * (now - self._started) / (done - self._first)
            print(f"{step}: {done:,} of {total:,}, about {left:,.0f} s left", file=sys.stderr, flush=True)
