"""Fits the towers to queries with known good and bad documents."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.towers import TwoTowers

GAMMA = 10.0
"""Scales cosines into logits."""
BATCH = 128
NEGATIVES = 24
PATIENCE = 2
"""Training stops after this many epochs with no gain on dev."""


@dataclass(frozen=True)
class Example:
    """One query. Documents are named by their position among the documents' bags."""

    grades: Mapping[int, float]
    """The relevant documents, each with a grade above 0."""
    negatives: Sequence[int]
    """What BM25 finds for the query besides them, best first."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    towers: TwoTowers,
    queries: Bags,
    documents: Bags,
    examples: Sequence[Example],
    dev_score: Callable[[], float],
    *,
    epochs: int,
    seed: int,
    progress: Progress = SILENT,
) -> int:
    """Train until `dev_score` stops rising. Leaves `towers` as they were at their best epoch, and returns its number."""
    random = np.random.default_rng(seed)
    optimiser = towers.optimiser()
    steps = math.ceil(len(examples) / BATCH)
    best_score, best_epoch, best_state = -math.inf, 0, towers.state_dict()
    for epoch in range(1, epochs + 1):
        for step, batch in enumerate(np.array_split(random.permutation(len(examples)), steps), 1):
            optimiser.zero_grad()
            loss = _softmax_loss(towers, queries.take(batch), documents, [examples[i] for i in batch], random)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            progress.advance("Training", (epoch - 1) * steps + step, epochs * steps)
        if (score := dev_score()) > best_score:
            best_score, best_epoch, best_state = score, epoch, copy.deepcopy(towers.state_dict())
        elif epoch - best_epoch >= PATIENCE:
            progress.advance("Training", epoch * steps, epoch * steps)
            break
    towers.load_state_dict(best_state)
    return best_epoch


def _softmax_loss(
    towers: TwoTowers, queries: Bags, documents: Bags, examples: Sequence[Example], random: np.random.Generator
) -> Tensor:
    """-log P(D|Q), for one relevant document of each query, drawn by grade, among a sample of its negatives."""
    lists = np.array([_draw(example, len(documents), random) for example in examples])
    distinct, positions = np.unique(lists, return_inverse=True)
    query_vectors = towers.query(queries.thinned(towers.recipe.dropout, random))
    document_vectors = towers.document(documents.take(distinct).thinned(towers.recipe.dropout, random))
    cosines = (query_vectors @ document_vectors.T).gather(1, torch.from_numpy(positions).to(query_vectors.device))
    return -torch.log_softmax(GAMMA * cosines, dim=1)[:, 0].mean()


def _draw(example: Example, documents: int, random: np.random.Generator) -> list[int]:
    grades = np.array(list(example.grades.values()))
    relevant = random.choice(list(example.grades), p=grades / grades.sum())
    negatives = random.permutation(np.array(example.negatives, np.int64))[:NEGATIVES]
    # Where BM25 finds too few, random documents fill the list, as in the paper.
    return [relevant, *negatives, *random.integers(documents, size=NEGATIVES - len(negatives))]
