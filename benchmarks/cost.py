"""What reranking costs, against plain BM25 on the same node. Run it with nothing else running.

python benchmarks/cost.py DATASET [--parts PART...] [--sizes N...] [--keep DIR] [--jfr FILE]
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from costs import caching, client_mode, encoding, searching, writing
from costs.bench import Bench
from dssm_plugin import LocalNode
from dssm_reranker.demo.dataset import Dataset

PARTS = {
    "search": searching.at_each_size,
    "cache": caching.measure,
    "options": searching.with_options,
    "towers": searching.with_each_tower,
    "writes": writing.measure,
    "client": client_mode.measure,
    "encoding": encoding.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[0, 200_000, 2_000_000], help="0 is the dataset's own.")
    parser.add_argument("--main-size", type=int, default=200_000, help="For all parts but search and cache.")
    parser.add_argument("--searches", type=int, default=5000, help="Timed, for each side of a row.")
    parser.add_argument("--runs", type=int, default=5, help="How many parts those are cut into, to show the spread.")
    parser.add_argument(
        "--keep", type=Path, help="Keeps the models and indexes, for the next run. DIR/bag is the model."
    )
    parser.add_argument("--elasticsearch-home", type=Path, help="Measures on that, in place of OpenSearch.")
    parser.add_argument("--jfr", type=Path, help="Writes the node's profile here.")
    options = parser.parse_args()
    recording = f"-XX:StartFlightRecording=settings=profile,filename={options.jfr}"
    profiling = [recording, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"] if options.jfr else []
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)  # Root's node runs as another user.
        node = stack.enter_context(
            LocalNode(
                elasticsearch_home=options.elasticsearch_home, heap="4g", data=folder / "node", java_options=profiling
            )
        )
        bench = Bench(node, options.dataset, folder, options.sizes, options.main_size, options.searches, options.runs)
        for part in options.parts:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
