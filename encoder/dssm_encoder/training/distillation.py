"""Teaches the towers a teacher's vectors, on the corpus alone."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import orthogonal_procrustes
from torch import Tensor
from torch.nn.functional import normalize

from dssm_encoder.arrays import Floats
from dssm_encoder.training.bags import Bags, Positions
from dssm_encoder.training.distributed import DistributedContext
from dssm_encoder.training.loop import Loop, Stage
from dssm_encoder.training.pseudo_queries import pseudo_queries
from dssm_encoder.training.teacher import Teacher
from dssm_encoder.training.towers import Tower, TwoTowers

Mask = NDArray[np.bool_]

_MOST_QUERIES = 30_000
_BATCH = 256
_NO_DOCUMENT = -1


@dataclass(frozen=True)
class Imitation:
    """Says how the towers follow a teacher's vectors."""

    document_pull: float
    """A span's target adds this much of its document's vector, so that the towers learn where words lead."""
    whitening: float
    """How far the variances of the principal components are evened out, from 0 to 1."""
    epochs: int


_OF_A_MODEL = Imitation(document_pull=1.0, whitening=0.5, epochs=8)
_OF_A_TEXT_MATCH = Imitation(document_pull=2.0, whitening=0.8, epochs=4)
"""It has less to teach, and its vector of a span says nothing that the span doesn't."""


@dataclass(frozen=True)
class DistillationSet:
    """Holds the texts that the towers are distilled on, and a teacher's vector for each."""

    documents: Sequence[Sequence[str]]
    document_vectors: Floats
    queries: Sequence[str]
    query_vectors: Floats
    sources: NDArray[np.int64]
    """For each query, the position of the document that it was cut from, or -1 if it is not a span."""
    imitation: Imitation

    @classmethod
    def from_teacher(cls, teacher: Teacher, documents: Sequence[Sequence[str]], real_queries: Sequence[str]) -> Self:
        """Have a teacher embed the documents, spans of them, its own vocabulary, and queries that users typed."""
        document_vectors = teacher.encode_documents(documents, "The teacher reads documents")
        groups = {
            "spans": pseudo_queries(documents),
            "its vocabulary": dict.fromkeys(teacher.vocabulary(), _NO_DOCUMENT),
            "queries": dict.fromkeys(real_queries[:_MOST_QUERIES], _NO_DOCUMENT),
        }
        queries: list[str] = []
        sources: list[int] = []
        vectors = []
        for name, group in groups.items():
            if group:
                queries += group.keys()
                sources += group.values()
                vectors.append(teacher.encode_queries(list(group), f"The teacher reads {name}"))
        return cls(documents, document_vectors, queries, np.concatenate(vectors), np.array(sources), _OF_A_MODEL)

    @classmethod
    def from_towers(cls, towers: TwoTowers, documents: Sequence[Sequence[str]]) -> Self:
        """Have towers embed the documents and spans of them.

        With no teacher, an untrained bag stands in this way: it knows only which texts share rare words.
        """
        spans = pseudo_queries(documents)
        return cls(
            documents=documents,
            document_vectors=towers.document.encode(towers.document_bags(documents)),
            queries=list(spans),
            query_vectors=towers.query.encode(towers.query_bags(spans)),
            sources=np.array(list(spans.values()), np.int64),
            imitation=_OF_A_TEXT_MATCH,
        )

    def queries_of(self, documents: Mask, real_queries: Collection[str]) -> Mask:
        """Mark the spans of the marked `documents`, and these `real_queries`."""
        is_span = self.sources != _NO_DOCUMENT
        is_listed = [text in real_queries for text in self.queries]
        return np.where(is_span, documents[self.sources], is_listed)


@dataclass(frozen=True)
class Distillation:
    """Holds a distillation set as one pair of towers takes it: their inputs, and the vector that each should get."""

    queries: Bags
    query_targets: Tensor
    documents: Bags
    document_targets: Tensor
    epochs: int

    @classmethod
    def of(cls, towers: TwoTowers, distillation_set: DistillationSet, context: DistributedContext) -> Self:
        """Fit the teacher's vectors to these towers, as they are now."""
        documents = towers.document_bags(distillation_set.documents)
        for_queries, for_documents = context.run_on_leader(
            lambda: _targets(distillation_set, towers.document.encode(documents))
        )
        return cls(
            queries=towers.query_bags(distillation_set.queries),
            query_targets=normalize(torch.from_numpy(for_queries)).to(context.device),
            documents=documents,
            document_targets=normalize(torch.from_numpy(for_documents)).to(context.device),
            epochs=distillation_set.imitation.epochs,
        )

    def part(self, queries: Mask, documents: Mask) -> Self:
        """Select the marked queries and documents."""
        query_positions = np.flatnonzero(queries)
        document_positions = np.flatnonzero(documents)
        return type(self)(
            queries=self.queries.take(query_positions),
            query_targets=self.query_targets[query_positions],
            documents=self.documents.take(document_positions),
            document_targets=self.document_targets[document_positions],
            epochs=self.epochs,
        )

    def run(self, towers: TwoTowers, loop: Loop, name: str) -> None:
        """Train the towers, in place, to point where the teacher's vectors do. Progress calls the stage `name`."""
        steps_per_epoch = math.ceil(len(self.queries) / (_BATCH * loop.context.world_size))
        query_batches = loop.batches(len(self.queries), steps_per_epoch)
        document_batches = loop.batches(len(self.documents), steps_per_epoch)

        def loss(step: int) -> Tensor:
            cosines = _sum_of_cosines(towers.query, self.queries, self.query_targets, query_batches(step))
            if len(self.documents):
                cosines += _sum_of_cosines(
                    towers.document, self.documents, self.document_targets, document_batches(step)
                )
            return torch.neg(cosines)

        loop.run(towers, Stage(name, self.epochs * steps_per_epoch, loss, table_rate=0.02, dense_rate=1e-3))


def _sum_of_cosines(tower: Tower, bags: Bags, targets: Tensor, batch: Positions) -> Tensor:
    vectors: Tensor = tower(bags.take(batch))
    return (vectors * targets[batch]).sum()


def _targets(distillation_set: DistillationSet, current: Floats) -> tuple[Floats, Floats]:
    """The teacher's query and document vectors, cut by PCA to the width of the towers' `current` document vectors.

    They are then rotated to agree with those, as far as they can.
    """
    documents = distillation_set.document_vectors
    queries = distillation_set.query_vectors.copy()
    sources = distillation_set.sources
    imitation = distillation_set.imitation
    is_span = sources != _NO_DOCUMENT
    queries[is_span] += imitation.document_pull * documents[sources[is_span]]

    sample = np.concatenate([documents, queries[::4]])
    mean = sample.mean(axis=0)
    whitening = _whitened_components(sample, current.shape[1], imitation.whitening)
    rotation, _ = orthogonal_procrustes((documents - mean) @ whitening, current)
    projection = (whitening @ rotation).astype(np.float32)
    return (queries - mean) @ projection, (documents - mean) @ projection


def _whitened_components(sample: Floats, width: int, whitening: float) -> NDArray[np.float64]:
    """[the sample's dimensions, width]: its principal components, largest first, and partly whitened."""
    ascending_variances, ascending_directions = np.linalg.eigh(np.cov(sample.T))
    variances = ascending_variances[::-1][:width]
    directions = ascending_directions[:, ::-1][:, :width]
    # A small corpus has fewer directions than the width. The floor keeps the rest from being blown up.
    floor = 1e-2 * variances[0] + 1e-12
    scales = np.maximum(variances, floor) ** (-whitening / 2)
    missing_columns = width - len(variances)
    return np.asarray(np.pad(directions * scales, ((0, 0), (0, missing_columns))))
