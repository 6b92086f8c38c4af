"""What it costs to keep the clicks fresh: an hour from the CLI, and a watcher under a stream of events.

python benchmarks/watching.py FOLDER [--rate 2000] [--times 10]

FOLDER is laid out as `shop` is. The stream repeats its log under new clients, until the log is `--times` as long.
The watcher is held to one core. Its memory is read from /proc, so this needs Linux.
"""

import argparse
import contextlib
import csv
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import count, groupby, islice
from pathlib import Path
from statistics import median

from costs.bench import heading, row
from dssm_plugin import LocalNode
from harness import command, dssm
from real_traffic import open_without_judgments
from replay import Click, time_of
from ruled import rows
from stores import ALIAS, COLUMNS, Shop, write_log

_HOURS = 7


def append(log: Path, clicks: Iterable[Click]) -> None:
    with log.open("a", encoding="utf-8", newline="") as file:
        csv.DictWriter(file, COLUMNS, delimiter="\t").writerows(clicks)


def hour_seconds(shop: Shop, log: Path, hours: Sequence[Sequence[Click]]) -> float:
    runs = []
    for hour in hours:
        append(log, hour)
        runs.append(dssm(shop.url, "retrain", "--config", shop.folder / "dssm.toml"))
        assert runs[-1].result["promoted"], runs[-1].result["reason"]
    return median(run.seconds for run in runs)


def stream(earlier: Sequence[Click], after: Click, rate: int) -> Iterator[Click]:
    """It runs through the last week again and again, so that tastes stay as they are."""
    start = time_of(after)
    week = [click for click in earlier if time_of(click) > start - timedelta(weeks=1)]
    for number in count():
        click = week[number % len(week)]
        moment = start + timedelta(seconds=number // rate)
        yield {**click, "timestamp": moment.isoformat(), "client_id": f"{click['client_id']}-{number // len(week)}"}


def watch(shop: Shop, log: Path, clicks: Iterator[Click], rate: int, seconds: int) -> None:
    def write() -> None:
        start = time.monotonic()
        for second in range(seconds):
            append(log, islice(clicks, rate))
            time.sleep(max(start + second + 1 - time.monotonic(), 0))

    heading("after, in seconds", "clicks learnt", "in this batch", "its seconds", "the oldest had waited", "MB")
    arguments = command(shop.url, "retrain", "--watch", "--config", shop.folder / "dssm.toml")
    one_core = {"stdout": subprocess.PIPE, "preexec_fn": lambda: os.sched_setaffinity(0, {0})}
    with subprocess.Popen(arguments, **one_core) as watcher:  # type: ignore[call-overload]
        watcher.stdout.readline()
        threading.Thread(target=write, daemon=True).start()
        start, learnt = time.monotonic(), 0
        while learnt < rate * (seconds - 1):  # A few clicks are repeats, which count once.
            result: Mapping[str, float] = json.loads(watcher.stdout.readline())
            assert not result["refused"], result["reason"]
            now = time.monotonic() - start
            waited, learnt = now - learnt / rate, learnt + int(result["clicks"])
            [resident] = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{watcher.pid}/status").read_text())
            figures = (f"{learnt:,}", f"{result['clicks']:,}", f"{result['seconds']:.1f}", f"{waited:.0f}")
            row(f"{now:.0f}", *figures, f"{int(resident) / 1000:.0f}")
        watcher.terminate()


def measure(shop: Shop, rate: int, times: int) -> None:
    earlier = list(rows(shop.dataset.folder / "log.tsv.gz"))
    later = rows(shop.dataset.folder / "later.tsv.gz")
    hours = [list(hour) for _, hour in islice(groupby(later, key=lambda click: click["timestamp"][:13]), 24)]
    log = shop.folder / "log.tsv"
    write_log(log, earlier)
    shop.build(f"{ALIAS}-1", lambda id: id)
    shop.init(shop.search, log)
    print(f"The first run takes {dssm(shop.url, 'retrain', '--config', shop.folder / 'dssm.toml').seconds:.0f} s.")

    print(f"An hour takes {hour_seconds(shop, log, hours[:_HOURS]):.2f} s from the CLI.", flush=True)
    watch(shop, log, stream(earlier, hours[_HOURS - 1][-1], rate), rate, (times - 1) * len(earlier) // rate)
    print(f"With the log {times} times as long, an hour takes {hour_seconds(shop, log, hours[-_HOURS:]):.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rate", type=int, default=2000, help="Events a second.")
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--url", help="A node with the plugin, in place of a new one.")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode(heap="2g")).url
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure(Shop(url, open_without_judgments(options.folder), folder), options.rate, options.times)


if __name__ == "__main__":
    main()
