"""Checks training and ONNX Runtime on CUDA, and measures both against this machine's CPU. Exits with 1 on a fault.

python benchmarks/gpu.py [--device cpu]    With cpu, it compares the CPU with itself, to try the script.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import get_args

import numpy as np

from big_pairs import write_pairs
from dssm_encoder import DssmError, Encoder
from dssm_encoder.encoder import Device
from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.training.distillation import Distillation, DistillationSet
from dssm_encoder.training.distributed import joined
from dssm_encoder.training.example import Example
from dssm_encoder.training.loop import Loop
from dssm_encoder.training.recipes import RECIPES, Loss
from dssm_encoder.training.teacher import Teacher
from dssm_encoder.training.trainer import fit_examples, untrained
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.on_pairs import train_pairs
from harness import TEACHER

SAME_VECTORS = 1e-4
SAME_ACCURACY = 0.05
"""Mixed precision takes other steps, and should arrive at about the same place."""
_TEXTS = 10_000


def measure(architecture: Architecture, device: Device, pairs: Path, teacher: str) -> bool:
    devices: list[Device] = [device, "cpu"]
    there, here = (
        train_pairs(pairs, pairs.with_name(f"model-{at}"), config=TrainingConfig(architecture, epochs=1, device=one))
        for at, one in enumerate(devices)
    )
    queries, documents = zip(*(line.split("\t") for line in pairs.read_text().splitlines()[:_TEXTS]), strict=True)
    vectors, rates = [], []
    for one in devices:
        encoder = Encoder(there.path, device=one)
        vectors.append(np.concatenate([encoder.encode_queries([*queries, "!!!"]), encoder.encode_documents(documents)]))
        start = time.monotonic()
        encoder.encode_documents(documents)
        rates.append(len(documents) / (time.monotonic() - start))
    gap = float(np.abs(vectors[0] - vectors[1]).max())
    before, learnt, expected = (value or 0 for value in (there.accuracy_before, there.accuracy, here.accuracy))
    sound = gap <= SAME_VECTORS and learnt > before and learnt >= expected - SAME_ACCURACY
    sound &= check_judgments(architecture, device, pairs, teacher)
    print(
        f"| {architecture} | {there.pairs_a_second:,.0f} ({there.pairs_a_second / here.pairs_a_second:.1f}x) "
        f"| {rates[0]:,.0f} ({rates[0] / rates[1]:.1f}x) | {learnt:.1%} ({expected:.1%}) | {gap:.0e} "
        f"| {'passed' if sound else 'FAILED'} |",
        flush=True,
    )
    return sound


def check_judgments(architecture: Architecture, device: Device, pairs: Path, teacher: str) -> bool:
    """The stages that an index's training has: a teacher, each loss, and then the same again from a checkpoint."""
    queries, titles = zip(*(line.split("\t") for line in pairs.read_text().splitlines()[1:501]), strict=True)
    documents = [[title, ""] for title in titles]
    examples = [Example(query, {at: 1}, dict.fromkeys(range(20), 1.0)) for at, query in enumerate(queries)]
    kept, accuracies = Checkpoint(pairs.with_name("checkpoint")), []
    with joined(device) as context:
        distillation_set = DistillationSet.from_teacher(Teacher(teacher, context, kept), documents, queries)
        loop = Loop(context=context, checkpoint=kept.within(architecture))
        for _ in range(2):
            towers = untrained(RECIPES[architecture], documents, 0).to(context.device)
            Distillation.of(towers, distillation_set, context).run(towers, loop, "corpus")
            bags = towers.document_bags(documents)
            for loss in get_args(Loss):
                fit_examples(towers, bags, examples, loop, epochs=10, loss=loss, name=loss)
            nearest = (towers.query.encode(towers.query_bags(queries)) @ towers.document.encode(bags).T).argmax(axis=1)
            accuracies.append(np.mean(nearest == np.arange(len(queries))))
    return bool(accuracies[0] == accuracies[1] > 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=get_args(Device), default="cuda")
    parser.add_argument("--pairs", type=int, default=200_000)
    parser.add_argument("--teacher", default=TEACHER)
    options = parser.parse_args()
    print("| tower | pairs a second | documents a second | accuracy (the CPU's) | ONNX gap | |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        pairs = write_pairs(Path(folder, "pairs.tsv"), options.pairs)
        try:
            results = [
                measure(architecture, options.device, pairs, options.teacher) for architecture in get_args(Architecture)
            ]
        except DssmError as error:
            raise SystemExit(str(error)) from error
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
