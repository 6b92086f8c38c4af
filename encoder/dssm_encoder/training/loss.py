"""The losses, each summed over a batch of queries and the documents drawn for them."""

from collections.abc import Iterable, Mapping, Sequence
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
"""Among noisy grades, a negative has less than this share of the positive's."""


@dataclass(frozen=True)
class TrainingBatch:
    """Holds the documents that were drawn for some queries, and computes the losses from their cosines.

    Every query meets every document: its own BM25 candidates are the hard negatives, the others' the easy ones.
    """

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
    def draw(cls, examples: Sequence[Example], hard_negatives: int, random: np.random.Generator) -> Self:
        """Draw `POSITIVES` relevant documents for each example, and up to `hard_negatives` of its BM25 candidates."""
        drawn_positives = []
        drawn_negatives = []
        for example in examples:
            drawn_positives.append(_draw_positives(example, random))
            drawn_negatives.append(_draw_hard_negatives(example, hard_negatives, random))
        documents = np.unique(np.concatenate(drawn_positives + drawn_negatives))
        columns = {document: column for column, document in enumerate(documents.tolist())}
        positives = np.searchsorted(documents, drawn_positives)

        grades = _grade_matrix(examples, columns)
        positive_grades = np.take_along_axis(grades, positives, 1)
        is_noisy = np.array([[example.noisy] for example in examples])
        relevant_counts = np.array([[len(example.grades)] for example in examples], np.float32)
        weights = np.where(is_noisy, positive_grades / positive_grades.mean(), np.sqrt(relevant_counts)) / POSITIVES
        thresholds = np.where(is_noisy, NOISY_MARGIN * positive_grades, positive_grades)
        return cls(
            documents=documents,
            positives=positives,
            weights=weights.astype(np.float32),
            negatives=grades[:, None, :] < thresholds[:, :, None],
            log_bm25=_log_bm25_matrix(examples, columns),
            costs=1 - grades / grades.max(axis=1, keepdims=True),
        )

    def softmax_loss(self, cosines: Tensor) -> Tensor:
        """Compute -log P(D|Q) for the positives, each among its negatives. `cosines` is [queries, documents]."""
        positives = torch.from_numpy(self.positives).to(cosines.device)
        weights = torch.from_numpy(self.weights).to(cosines.device)
        negatives = torch.from_numpy(self.negatives).to(cosines.device)
        logits = self._logits(cosines)
        odds = torch.exp(logits - logits.detach().amax(dim=1, keepdim=True))
        negative_odds = (negatives * odds[:, None, :]).sum(dim=2)
        positive_odds = odds.gather(1, positives).clamp(min=1e-15)
        return (weights * torch.log1p(negative_odds / positive_odds)).sum()

    def bayes_risk(self, cosines: Tensor) -> Tensor:
        """Compute the expected cost of the document that P(D|Q) would pick. `cosines` is [queries, documents]."""
        probabilities = self._logits(cosines).softmax(dim=1)
        costs = torch.from_numpy(self.costs).to(cosines.device)
        return (probabilities * costs).sum()

    def _logits(self, cosines: Tensor) -> Tensor:
        log_bm25 = torch.from_numpy(self.log_bm25).to(cosines.device)
        return GAMMA * cosines.float() + BM25_POWER * log_bm25


def pair_loss(cosines: Tensor, pairs: Sequence[Pair]) -> Tensor:
    """Compute -log P(D|Q) for each pair, among the batch's documents that its query is not paired with.

    `cosines` is [pairs, pairs]: each pair's query with each pair's document.
    """
    query_ids = _distinct_ids((query for query, _ in pairs), cosines.device)
    document_ids = _distinct_ids((document for _, document in pairs), cosines.device)
    paired = torch.zeros_like(cosines, dtype=torch.bool)
    paired[query_ids, document_ids] = True
    other_positives = paired[query_ids][:, document_ids].fill_diagonal_(False)
    logits = (PAIR_GAMMA * cosines.float()).masked_fill(other_positives, -torch.inf)
    return -logits.log_softmax(dim=1).diagonal().sum()


def _distinct_ids(texts: Iterable[str], device: torch.device) -> Tensor:
    """A number for each text, which equal texts share."""
    ids: dict[str, int] = {}
    return torch.tensor([ids.setdefault(text, len(ids)) for text in texts], device=device)


def _draw_positives(example: Example, random: np.random.Generator) -> NDArray[np.int64]:
    grades = np.array(list(example.grades.values()))
    return random.choice(list(example.grades), POSITIVES, p=grades / grades.sum())


def _draw_hard_negatives(example: Example, most: int, random: np.random.Generator) -> NDArray[np.int64]:
    best_grade = max(example.grades.values())
    worse = [document for document in example.bm25 if example.grades.get(document, 0) < best_grade]
    return random.permutation(np.array(worse, np.int64))[:most]


def _grade_matrix(examples: Sequence[Example], columns: Mapping[int, int]) -> NDArray[np.float32]:
    grades = np.zeros((len(examples), len(columns)), np.float32)
    for row, example in enumerate(examples):
        for document in example.grades.keys() & columns.keys():
            grades[row, columns[document]] = example.grades[document]
    return grades


def _log_bm25_matrix(examples: Sequence[Example], columns: Mapping[int, int]) -> NDArray[np.float32]:
    ratios = np.zeros((len(examples), len(columns)), np.float32)
    for row, example in enumerate(examples):
        last_score = min((score for score in example.bm25.values() if score > 0), default=1)
        for document in example.bm25.keys() & columns.keys():
            ratios[row, columns[document]] = example.bm25[document] / last_score
    return np.log(np.maximum(ratios, 1))
