"""The softmax loss, over a batch of queries and the documents drawn for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dssm_encoder.example import Example

GAMMA = 8.0
"""Scales cosines into logits."""
BM25_POWER = 2.5
"""The logit holds BM25 too, as the served score does, so the towers learn only what BM25 gets wrong."""
POSITIVES = 4
NEGATIVES = 24
NOISY_MARGIN = 0.1
"""Among noisy grades, a rival has less than this share of the positive's."""


@dataclass(frozen=True)
class Contest:
    """Every query meets every document: its own BM25 candidates are the hard negatives, the others' the easy ones."""

    documents: NDArray[np.int64]
    """[documents]: their positions in the corpus."""
    positives: NDArray[np.int64]
    """[queries, POSITIVES]: columns, drawn in proportion to grade."""
    weights: NDArray[np.float32]
    """[queries, POSITIVES], with a sum of 1. A noisy positive counts by its grade."""
    rivals: NDArray[np.bool_]
    """[queries, POSITIVES, documents]: those that each positive should beat."""
    log_bm25: NDArray[np.float32]
    """[queries, documents], over the query's last candidate. A document that wasn't found ties with that one."""

    @classmethod
    def draw(cls, examples: Sequence[Example], random: np.random.Generator) -> Self:
        positives, negatives = [], []
        for example in examples:
            grades = np.array(list(example.grades.values()))
            positives.append(random.choice(list(example.grades), POSITIVES, p=grades / grades.sum()))
            worse = [document for document in example.bm25 if example.grades.get(document, 0) < grades.max()]
            negatives.append(random.permutation(np.array(worse, np.int64))[:NEGATIVES])
        documents = np.unique(np.concatenate(positives + negatives))
        columns = {document: column for column, document in enumerate(documents.tolist())}
        graded, ratios = np.zeros((2, len(examples), len(documents)), np.float32)
        for row, example in enumerate(examples):
            last = min((score for score in example.bm25.values() if score > 0), default=1)
            for document in example.grades.keys() & columns.keys():
                graded[row, columns[document]] = example.grades[document]
            for document in example.bm25.keys() & columns.keys():
                ratios[row, columns[document]] = example.bm25[document] / last
        drawn = np.searchsorted(documents, positives)
        noisy, their_grades = np.array([[example.noisy] for example in examples]), np.take_along_axis(graded, drawn, 1)
        weights = np.where(noisy, their_grades, np.float32(1))
        bars = np.where(noisy, NOISY_MARGIN * their_grades, their_grades)
        rivals = graded[:, None, :] < bars[:, :, None]
        return cls(documents, drawn, weights / weights.sum(), rivals, np.log(np.maximum(ratios, 1)))

    def softmax_loss(self, cosines: Tensor) -> Tensor:
        """The mean of -log P(D|Q) over the positives, each among its rivals."""
        positives, weights, rivals, log_bm25 = (
            torch.from_numpy(array).to(cosines.device)
            for array in (self.positives, self.weights, self.rivals, self.log_bm25)
        )
        logits = GAMMA * cosines + BM25_POWER * log_bm25
        odds = torch.exp(logits - logits.detach().amax(dim=1, keepdim=True))
        against = torch.bmm(rivals.float(), odds[:, :, None])[:, :, 0]
        return (weights * torch.log1p(against / odds.gather(1, positives).clamp(min=1e-15))).sum()
