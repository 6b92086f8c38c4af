"""What the examples share: their command line, their tables, training on pairs, and printing scores."""

import argparse
import csv
import gzip
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsFloat

import torch
from numpy.typing import NDArray
from torch import Tensor

from dssm_encoder import Encoder
from dssm_reranker import train_on_pairs

Array = NDArray[Any]
Row = dict[str, str]
GAMMA = 10
"""Scales cosines into logits."""


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="The data, laid out as examples/README.md says.")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="The split to score.")
    return parser


def read_split(folder: Path, split: str, columns: Sequence[str]) -> list[Row]:
    """Read the rows of a split, or exit with the reason why they can't be read."""
    path = folder / f"{split}.tsv.gz"
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
            lines = [cells for cells in csv.reader(file, delimiter="\t", strict=True) if any(cells)]
    except (OSError, EOFError, UnicodeError, csv.Error) as error:
        sys.exit(f"Can't read {path} as a gzipped table in UTF-8: {error}")
    header = [cell.strip().lower() for cell in lines[0]] if lines else []
    if not set(columns) <= set(header) or len(lines) < 2:
        sys.exit(f"{path} must start with a header that has {', '.join(columns)}, parted by tabs, and have rows.")
    for cells in lines:
        if len(cells) != len(header):
            sys.exit(f"{path} has {len(header)} columns, but this row has {len(cells)}: {cells}")
    return [dict(zip(header, cells, strict=True)) for cells in lines[1:]]


def train_dssm(pairs: Iterable[tuple[str, str]], **options: Any) -> Encoder:
    """Train a model as `dssm train --pairs` does, and load it."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "pairs.csv")
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("query", "document"), *pairs])
        return Encoder(train_on_pairs(table, Path(folder, "model"), **options).path)


def matching_loss(left: Tensor, right: Tensor) -> Tensor:
    """The DSSM's loss, both ways: each unit vector should pick the other side's at its own position."""
    logits = GAMMA * left @ right.T
    return -(torch.log_softmax(logits, dim=0) + torch.log_softmax(logits, dim=1)).diagonal().sum() / 2


def print_scores(title: str, scores: Mapping[str, SupportsFloat], digits: int = 3) -> None:
    print(title)
    width = max(map(len, scores))
    for system, score in scores.items():
        print(f"  {system:<{width}}  {float(score):.{digits}f}")
    print()
