"""A gateway's resident memory, as it reranks ever new queries over more documents than it can cache.

python benchmarks/gateway_memory.py DATASET MODEL [--documents N] [--searches N] [--window N]

Each generated title and query has words drawn from the dataset's titles. It reads /proc, so it needs Linux.
"""

import argparse
import json
import random
import re
import subprocess
from itertools import islice
from pathlib import Path

from costs.bench import heading, row
from costs.timing import Searches
from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from harness import INDEX, command, dssm, force_merge

_BULK = 10_000
_QUERY_WORDS = 6
"""With so many, each search has several hits that no other has had."""
_REPORT_EVERY = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("model", type=Path)
    parser.add_argument("--documents", type=int, default=2_000_000)
    parser.add_argument("--searches", type=int, default=1_000_000)
    parser.add_argument("--window", type=int, default=10)
    options = parser.parse_args()
    dataset, rng = options.dataset, random.Random(0)
    field = dataset.fields[0]
    words = sorted({word for _, source in dataset.documents() for word in re.findall(r"\w+", source[field].lower())})

    def text(length: int) -> str:
        return " ".join(rng.choices(words, k=length))

    with LocalNode(plugin=False, heap="2g") as node:
        cluster = Cluster.connect(node.url)
        cluster.request("PUT", INDEX, body=dataset.index_body)
        cluster.request("POST", INDEX, "_doc", body=next(iter(dataset.documents()))[1])  # With every field.
        lines = (f'{{"index":{{}}}}\n{json.dumps({field: text(3)})}\n' for _ in range(options.documents - 1))
        while body := "".join(islice(lines, _BULK)):
            cluster.request("POST", INDEX, "_bulk", body=body.encode(), filter_path="errors")
        force_merge(cluster, INDEX)
        dssm(node.url, "deploy", options.model, "--index", INDEX)
        dssm(node.url, "enable", "--index", INDEX, "--window", options.window)
        with subprocess.Popen(command(node.url, "serve", "--port", 0), stdout=subprocess.PIPE) as gateway:
            assert gateway.stdout
            try:
                port = int(json.loads(gateway.stdout.readline())["url"].rpartition(":")[2])
                search = Searches(port, INDEX, dataset.template).one_by_one()
                heading("searches", "resident memory")
                for done in range(1, options.searches + 1):
                    search(text(_QUERY_WORDS))()
                    if done % _REPORT_EVERY == 0:
                        row(f"{done:,}", f"{_resident_megabytes(gateway.pid):.0f} MB")
            finally:
                gateway.terminate()


def _resident_megabytes(pid: int) -> float:
    [kilobytes] = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1000


if __name__ == "__main__":
    main()
