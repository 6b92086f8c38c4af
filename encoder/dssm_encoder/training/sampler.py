"""Draws the documents that a batch of judged queries is trained on."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dssm_encoder.training.bags import Positions
from dssm_encoder.training.example import Example
from dssm_encoder.training.loss import TrainingBatch

POSITIVES = 4
NOISY_MARGIN = 0.1
"""Among noisy grades, a negative has less than this share of the positive's."""
_PADDING = -1


class Sampler:
    """Holds the examples as arrays, so that a step draws for all its queries at once."""

    def __init__(self, examples: Sequence[Example], documents: int) -> None:
        self._grades = _matrix([example.grades for example in examples], documents)
        self._log_bm25 = _matrix([_log_ratios(example.bm25) for example in examples], documents)
        self._running_grades = np.concatenate([[0], self._grades.data.cumsum(dtype=np.float64)])
        self._negatives = _padded([_worse_than_best(example) for example in examples])
        self._is_noisy = np.array([example.noisy for example in examples])

    def draw(self, queries: Positions, hard_negatives: int, random: np.random.Generator) -> TrainingBatch:
        """Draw `POSITIVES` relevant documents for each of these examples, and up to `hard_negatives` of its hits."""
        drawn_positives = self._draw_positives(queries, random)
        drawn_negatives = self._draw_hard_negatives(queries, hard_negatives, random)
        documents = np.union1d(drawn_positives, drawn_negatives)
        positives = np.searchsorted(documents, drawn_positives)

        all_grades = self._grades[queries]
        grades = all_grades[:, documents].toarray()
        positive_grades = np.take_along_axis(grades, positives, 1)
        is_noisy = self._is_noisy[queries, None]
        relevant_counts = np.diff(all_grades.indptr)[:, None]
        weights = np.where(is_noisy, positive_grades / positive_grades.mean(), np.sqrt(relevant_counts)) / POSITIVES
        thresholds = np.where(is_noisy, NOISY_MARGIN * positive_grades, positive_grades)
        return TrainingBatch(
            documents=documents,
            positives=positives,
            weights=weights.astype(np.float32),
            negatives=grades[:, None, :] < thresholds[:, :, None],
            log_bm25=self._log_bm25[queries][:, documents].toarray(),
            costs=1 - grades / grades.max(axis=1, keepdims=True),
        )

    def _draw_positives(self, queries: Positions, random: np.random.Generator) -> Positions:
        """[queries, POSITIVES]. All the grades lie end to end on a line, and points fall on each query's stretch."""
        starts = self._grades.indptr[queries, None]
        ends = self._grades.indptr[queries + 1, None]
        points = random.uniform(self._running_grades[starts], self._running_grades[ends], (len(queries), POSITIVES))
        entries = np.searchsorted(self._running_grades, points, side="right") - 1
        return np.asarray(self._grades.indices[entries.clip(starts, ends - 1)], np.int64)

    def _draw_hard_negatives(self, queries: Positions, most: int, random: np.random.Generator) -> Positions:
        """Those of all the queries together."""
        shuffled = random.permuted(self._negatives[queries], axis=1)
        is_document = shuffled != _PADDING
        is_early = is_document.cumsum(axis=1) <= most
        return np.asarray(shuffled[is_document & is_early])


def _log_ratios(bm25: Mapping[int, float]) -> dict[int, float]:
    """Each score, over the last hit's."""
    last_score = min((score for score in bm25.values() if score > 0), default=1)
    ratios = np.array(list(bm25.values())) / last_score
    return dict(zip(bm25, np.log(np.maximum(ratios, 1)).tolist(), strict=True))


def _worse_than_best(example: Example) -> list[int]:
    best_grade = max(example.grades.values())
    return [document for document in example.bm25 if example.grades.get(document, 0) < best_grade]


def _matrix(rows: Sequence[Mapping[int, float]], documents: int) -> Any:
    """A CSR matrix, [examples, documents]."""
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.fromiter(chain.from_iterable(rows), np.int64)
    values = np.fromiter(chain.from_iterable(row.values() for row in rows), np.float32)
    return sparse.csr_array((values, columns, starts), shape=(len(rows), documents))


def _padded(rows: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    padded = np.full((len(rows), max(map(len, rows))), _PADDING)
    for position, row in enumerate(rows):
        padded[position, : len(row)] = row
    return padded
