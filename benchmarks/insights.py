"""How long `dssm insights` takes on a shop's log, and on one that is ten times as large.

python benchmarks/insights.py FOLDER [--times 10] [--client-mode]

FOLDER is laid out as `shop` is. The larger log repeats the first under new clients. A model serves, with expansion.
"""

import argparse
import tempfile
from pathlib import Path

from costs.bench import heading, row
from dssm_plugin import LocalNode
from harness import dssm
from real_traffic import open_without_judgments
from ruled import rows
from stores import ALIAS, Shop, write_log


def measure(shop: Shop, times: int) -> None:
    clicks = list(rows(shop.dataset.folder / "log.tsv.gz"))
    small, large = shop.folder / "small.tsv", shop.folder / "large.tsv"
    write_log(small, clicks)
    write_log(large, ({**one, "client_id": f"{one['client_id']}-{copy}"} for copy in range(times) for one in clicks))
    shop.build(f"{ALIAS}-1", lambda id: id)
    shop.init(dict(shop.dataset.template.body), small)
    shop.run("retrain")
    shop.run("enable", "--expand")

    heading("searches", "queries replayed", "seconds", "peak MB")
    for log in (small, large):
        run = dssm(shop.url, "insights", log, "--config", shop.folder / "dssm.toml", "--html", shop.folder / "x.html")
        counts = (f"{run.result[key]:,}" for key in ("searches", "replayed_queries"))
        row(*counts, f"{run.seconds:.1f}", f"{run.peak_bytes / 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--client-mode", action="store_true")
    arguments = parser.parse_args()
    with LocalNode(plugin=not arguments.client_mode) as node, tempfile.TemporaryDirectory() as scratch:
        measure(Shop(node.url, open_without_judgments(arguments.folder), Path(scratch)), arguments.times)


if __name__ == "__main__":
    main()
