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


@dataclass(frozen=True)
class Contest:
    """Every query meets every document: its own BM25 candidates are the hard negatives, the others' the easy ones."""

    documents: NDArray[np.int64]
    """[documents]: their positions in the corpus."""
    positives: NDArray[np.int64]
    """[queries, POSITIVES]: columns, drawn in proportion to grade."""
    grades: NDArray[np.float32]
    """[queries, documents]."""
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
        return cls(documents, np.searchsorted(documents, positives), graded, np.log(np.maximum(ratios, 1)))

    def softmax_loss(self, cosines: Tensor) -> Tensor:
        """The mean of -log P(D|Q) over the positives, each among the documents of lower grade."""
        positives, grades, log_bm25 = (
            torch.from_numpy(array).to(cosines.device) for array in (self.positives, self.grades, self.log_bm25)
        )
        logits = GAMMA * cosines + BM25_POWER * log_bm25
        odds = torch.exp(logits - logits.detach().amax(dim=1, keepdim=True))
        worse = grades[:, None, :] < grades.gather(1, positives)[:, :, None]
        rivals = torch.bmm(worse.float(), odds[:, :, None])[:, :, 0]
        return torch.log1p(rivals / odds.gather(1, positives).clamp(min=1e-15)).mean()
