"""How long `train` takes on a dataset, and the first `retrain` on a shop. Run it with nothing else running.

python benchmarks/training_time.py DATASET SHOP

It uses only what release dc9714c has too. To time that, put its four packages on PYTHONPATH.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.query.template import QueryTemplate

_WARM_UP = 10_000


def timed(url: str, folder: Path, *arguments: object) -> str:
    start = time.monotonic()
    command = [sys.executable, "-m", "dssm_cli", *map(str, arguments), "--url", url]
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    return f"{time.monotonic() - start:.0f} s"


def load(url: str, folder: Path) -> tuple[str, ...]:
    """Fills an index that is named after the folder, and gives the options that describe it.

    It is searched for some of its own words, since a node that has just started would spend a core on compiling.
    """
    description = json.loads((folder / "dataset.json").read_text())
    dataset = Dataset(folder, QueryTemplate.read(folder / "query.json"), description["fields"], description["index"])
    cluster = Cluster.connect(url)
    dataset.load(cluster, folder.name)
    titles = [source[dataset.fields[0]] for _, source in dataset.documents()]
    for title in islice(cycle(titles), _WARM_UP):
        cluster.request("POST", folder.name, "_search", body=dataset.template.fill(title))
    return ("--index", folder.name, "--query", str(folder / "query.json"), "--fields", ",".join(dataset.fields))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("shop", type=Path)
    options = parser.parse_args()
    dataset, shop = options.dataset.resolve(), options.shop.resolve()
    with LocalNode(heap="2g") as node, tempfile.TemporaryDirectory() as scratch:
        url, folder = node.url, Path(scratch)
        labels = ("--judgments", dataset / "train.tsv.gz", "--dev", dataset / "dev.tsv.gz")
        print("train:", timed(url, folder, "train", *load(url, dataset), *labels, "--out", "model"), flush=True)
        timed(url, folder, "init", *load(url, shop), "--logs", shop / "log.tsv.gz")
        if "id_field" not in (config := (folder / "dssm.toml").read_text()).replace("# id_field", ""):
            (folder / "dssm.toml").write_text(f'{config}id_field = "product"\n')
        print("the first retrain:", timed(url, folder, "retrain"))


if __name__ == "__main__":
    main()
