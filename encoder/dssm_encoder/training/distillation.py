"""Teaches the towers a teacher's vectors, on the corpus alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import orthogonal_procrustes
from torch import Tensor
from torch.nn.functional import normalize

from dssm_encoder.scoring.rule import Floats
from dssm_encoder.training.loop import Loop, Stage
from dssm_encoder.training.pseudo_queries import pseudo_queries
from dssm_encoder.training.teacher import Teacher
from dssm_encoder.training.towers import TwoTowers

_DOCUMENT_PULL = 2.0
"""A span's target adds this much of its document's vector: the towers learn where words lead, besides their sense."""
_WHITENING = 0.8
"""How far the variances of the principal components are evened out, from 0 to 1."""
_MOST_QUERIES = 30_000
_BATCH = 256
_EPOCHS = 4
_NO_DOCUMENT = -1


@dataclass(frozen=True)
class DistillationSet:
    """Holds the texts that the towers are distilled on, and a teacher's vector for each."""

    documents: Sequence[Sequence[str]]
    document_vectors: Floats
    queries: Sequence[str]
    query_vectors: Floats
    sources: NDArray[np.int64]
    """For each query, the position of the document that it was cut from, or -1 if it is not a span."""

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
        return cls(documents, document_vectors, queries, np.concatenate(vectors), np.array(sources))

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
            sources=np.array(list(spans.values())),
        )

    def without(self, documents: NDArray[np.bool_], queries: set[str]) -> Self:
        """Make a copy that lacks the marked `documents` with their spans, and these `queries`."""
        is_span = self.sources != _NO_DOCUMENT
        is_listed = [text in queries for text in self.queries]
        query_is_dropped = np.where(is_span, documents[self.sources], is_listed)
        kept_queries = np.flatnonzero(~query_is_dropped)
        kept_documents = np.flatnonzero(~documents)
        new_positions = np.cumsum(~documents) - 1
        new_sources = np.where(is_span, new_positions[self.sources], _NO_DOCUMENT)
        return type(self)(
            documents=[self.documents[position] for position in kept_documents.tolist()],
            document_vectors=self.document_vectors[~documents],
            queries=[self.queries[position] for position in kept_queries.tolist()],
            query_vectors=self.query_vectors[kept_queries],
            sources=new_sources[kept_queries],
        )


def distil(towers: TwoTowers, distillation_set: DistillationSet, loop: Loop, name: str) -> None:
    """Train the towers, in place, to point where the teacher's vectors do. Progress calls the stage `name`."""
    if not distillation_set.queries or not distillation_set.documents:
        return
    context = loop.context
    queries = towers.query_bags(distillation_set.queries)
    documents = towers.document_bags(distillation_set.documents)
    for_queries, for_documents = context.run_on_leader(
        lambda: _targets(distillation_set, towers.document.encode(documents))
    )
    query_targets = normalize(torch.from_numpy(for_queries)).to(context.device)
    document_targets = normalize(torch.from_numpy(for_documents)).to(context.device)
    steps_per_epoch = math.ceil(len(queries) / (_BATCH * context.world_size))
    query_batches = loop.batches(len(queries), steps_per_epoch)
    document_batches = loop.batches(len(documents), steps_per_epoch)

    def loss(step: int) -> Tensor:
        query_batch = query_batches(step)
        document_batch = document_batches(step)
        query_vectors = towers.query(queries.take(query_batch))
        cosines = (query_vectors * query_targets[query_batch]).sum()
        document_vectors = towers.document(documents.take(document_batch))
        cosines += (document_vectors * document_targets[document_batch]).sum()
        return torch.neg(cosines)

    loop.run(towers, Stage(name, _EPOCHS * steps_per_epoch, loss, table_rate=0.02, dense_rate=1e-3))


def _targets(distillation_set: DistillationSet, current: Floats) -> tuple[Floats, Floats]:
    """The teacher's query and document vectors, cut by PCA to the width of the towers' `current` document vectors.

    They are then rotated to agree with those, as far as they can.
    """
    documents = distillation_set.document_vectors
    queries = distillation_set.query_vectors.copy()
    sources = distillation_set.sources
    is_span = sources != _NO_DOCUMENT
    queries[is_span] += _DOCUMENT_PULL * documents[sources[is_span]]

    sample = np.concatenate([documents, queries[::4]])
    mean = sample.mean(axis=0)
    whitening = _whitened_components(sample, width=current.shape[1])
    rotation, _ = orthogonal_procrustes((documents - mean) @ whitening, current)
    projection = (whitening @ rotation).astype(np.float32)
    return (queries - mean) @ projection, (documents - mean) @ projection


def _whitened_components(sample: Floats, width: int) -> NDArray[np.float64]:
    """[the sample's dimensions, width]: its principal components, largest first, and partly whitened."""
    ascending_variances, ascending_directions = np.linalg.eigh(np.cov(sample.T))
    variances = ascending_variances[::-1][:width]
    directions = ascending_directions[:, ::-1][:, :width]
    # A small corpus has fewer directions than the width. The floor keeps the rest from being blown up.
    floor = 1e-2 * variances[0] + 1e-12
    scales = np.maximum(variances, floor) ** (-_WHITENING / 2)
    missing_columns = width - len(variances)
    return np.asarray(np.pad(directions * scales, ((0, 0), (0, missing_columns))))
