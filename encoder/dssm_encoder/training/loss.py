"""The losses, each summed over a batch of queries and the documents drawn for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dssm_encoder.training.example import Example, Pair

GAMMA = 8.0
"""Scales cosines into logits."""
PAIR_GAMMA = 15.0
"""Larger, since there the cosine has no help from BM25."""
BM25_POWER = 2.5
"""The logit holds BM25 too, as the served score does, so the towers learn only what BM25 gets wrong."""
POSITIVES = 4
NOISY_MARGIN = 0.1
"""Among noisy grades, a rival has less than this share of the positive's."""


@dataclass(frozen=True)
class TrainingBatch:
    """Every query meets every document: its own BM25 candidates are the hard negatives, the others' the easy ones."""

    documents: NDArray[np.int64]
    """[documents]: their positions in the corpus."""
    positives: NDArray[np.int64]
    """[queries, POSITIVES]: columns, drawn in proportion to grade."""
    weights: NDArray[np.float32]
    """[queries, POSITIVES]. A query counts by the root of its number of positives; a noisy positive, by its grade."""
    negatives: NDArray[np.bool_]
    """[queries, POSITIVES, documents]: those that each positive should beat."""
    log_bm25: NDArray[np.float32]
    """[queries, documents], over the query's last candidate. A document that wasn't found ties with that one."""
    costs: NDArray[np.float32]
    """[queries, documents]: 0 for the query's best grade, up to 1 for a document that isn't relevant."""

    @classmethod
    def draw(cls, examples: Sequence[Example], hard: int, random: np.random.Generator) -> Self:
        positives, negatives = [], []
        for example in examples:
            grades = np.array(list(example.grades.values()))
            positives.append(random.choice(list(example.grades), POSITIVES, p=grades / grades.sum()))
            best = max(example.grades.values())
            worse = [document for document in example.bm25 if example.grades.get(document, 0) < best]
            negatives.append(random.permutation(np.array(worse, np.int64))[:hard])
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
        counts = np.array([[len(example.grades)] for example in examples], np.float32)
        weights = np.where(noisy, their_grades / their_grades.mean(), np.sqrt(counts)) / POSITIVES
        bars = np.where(noisy, NOISY_MARGIN * their_grades, their_grades)
        rivals = graded[:, None, :] < bars[:, :, None]
        costs = 1 - graded / graded.max(axis=1, keepdims=True)
        return cls(documents, drawn, weights.astype(np.float32), rivals, np.log(np.maximum(ratios, 1)), costs)

    def softmax_loss(self, cosines: Tensor) -> Tensor:
        """-log P(D|Q) for the positives, each among its rivals."""
        positives, weights, rivals = (
            torch.from_numpy(array).to(cosines.device) for array in (self.positives, self.weights, self.negatives)
        )
        logits = self._logits(cosines)
        odds = torch.exp(logits - logits.detach().amax(dim=1, keepdim=True))
        against = (rivals * odds[:, None, :]).sum(dim=2)
        return (weights * torch.log1p(against / odds.gather(1, positives).clamp(min=1e-15))).sum()

    def bayes_risk(self, cosines: Tensor) -> Tensor:
        """The expected cost of the document that P(D|Q) would pick."""
        return (self._logits(cosines).softmax(dim=1) * torch.from_numpy(self.costs).to(cosines.device)).sum()

    def _logits(self, cosines: Tensor) -> Tensor:
        return GAMMA * cosines.float() + BM25_POWER * torch.from_numpy(self.log_bm25).to(cosines.device)


def pair_loss(cosines: Tensor, pairs: Sequence[Pair]) -> Tensor:
    """-log P(D|Q) for each pair, among the batch's documents that its query is not paired with."""
    queries, documents = (
        torch.tensor([numbers.setdefault(text, len(numbers)) for text in texts], device=cosines.device)
        for texts, numbers in zip(zip(*pairs, strict=True), (dict[str, int](), dict[str, int]()), strict=True)
    )
    paired = torch.zeros_like(cosines, dtype=torch.bool)
    paired[queries, documents] = True
    also_right = paired[queries][:, documents].fill_diagonal_(False)
    return -(PAIR_GAMMA * cosines.float()).masked_fill(also_right, -torch.inf).log_softmax(dim=1).diagonal().sum()
