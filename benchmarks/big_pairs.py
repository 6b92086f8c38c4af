"""Whether memory stays flat as the training pairs grow: one epoch of `dssm train --pairs` on generated files.

python benchmarks/big_pairs.py [--pairs 1000000 10000000]
"""

import argparse
import string
import tempfile
from pathlib import Path

import numpy as np

from harness import dssm

_WORDS = 50_000
_CHUNK = 100_000


def write_pairs(path: Path, count: int) -> Path:
    """A document has 8 words. Its query has a synonym for each of the first 3, so that only learning can match them."""
    random = np.random.default_rng(0)
    letters = np.array(list(string.ascii_lowercase))
    words, synonyms = (
        np.array(["".join(random.choice(letters, length)) for length in random.integers(3, 9, _WORDS)])
        for _ in range(2)
    )
    with path.open("w") as file:
        file.write("query\tdocument\n")
        for start in range(0, count, _CHUNK):
            drawn = (_WORDS ** random.random((min(_CHUNK, count - start), 8))).astype(int) - 1  # Zipf's law.
            sides = zip(synonyms[drawn[:, :3]].tolist(), words[drawn].tolist(), strict=True)
            file.writelines(f"{' '.join(query)}\t{' '.join(document)}\n" for query, document in sides)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", nargs="+", type=int, default=[1_000_000, 10_000_000])
    print("| pairs | file | time | pairs a second | peak memory | held-out accuracy |\n" + "| --- " * 6 + "|")
    for count in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as folder:
            file = write_pairs(Path(folder, "pairs.tsv"), count)
            run = dssm(None, "train", "--pairs", file, "--epochs", 1, "--out", Path(folder, "model"))
            print(
                f"| {count:,} | {file.stat().st_size / 1e6:.0f} MB | {run.seconds:.0f} s "
                f"| {run.result['pairs_a_second']:,.0f} "
                f"| {run.peak_bytes / 1e9:.2f} GB | {run.result['accuracy']:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
