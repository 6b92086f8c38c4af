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

_CONTEXT = 2.0
"""A span's target adds this much of its document's vector: the towers learn where words lead, besides their sense."""
_WHITENING = 0.8
"""How far the variances of the principal components are evened out, from 0 to 1."""
_MOST_QUERIES = 30_000
_BATCH = 256
_EPOCHS = 4
_NO_DOCUMENT = -1


@dataclass(frozen=True)
class DistillationSet:
    """Texts, and a teacher's vector for each."""

    documents: Sequence[Sequence[str]]
    document_vectors: Floats
    queries: Sequence[str]
    query_vectors: Floats
    sources: NDArray[np.int64]
    """For each query, the document that it was cut from."""

    @classmethod
    def from_teacher(cls, teacher: Teacher, documents: Sequence[Sequence[str]], typed: Sequence[str]) -> Self:
        """`typed` are queries of real users."""
        document_vectors = teacher.encode_documents(documents, "The teacher reads documents")
        groups = {
            "spans": pseudo_queries(documents),
            "its vocabulary": dict.fromkeys(teacher.vocabulary(), _NO_DOCUMENT),
            "queries": dict.fromkeys(typed[:_MOST_QUERIES], _NO_DOCUMENT),
        }
        vectors = [teacher.encode_queries([*g], f"The teacher reads {name}") for name, g in groups.items() if g]
        queries = [query for group in groups.values() for query in group]
        sources = np.array([source for group in groups.values() for source in group.values()])
        return cls(documents, document_vectors, queries, np.concatenate(vectors), sources)

    @classmethod
    def from_towers(cls, towers: TwoTowers, documents: Sequence[Sequence[str]]) -> Self:
        """With no teacher, an untrained bag stands in: it knows only which texts share rare words."""
        spans = pseudo_queries(documents)
        return cls(
            documents,
            towers.document.encode(towers.document_bags(documents)),
            list(spans),
            towers.query.encode(towers.query_bags(spans)),
            np.array(list(spans.values())),
        )

    def without(self, documents: NDArray[np.bool_], queries: set[str]) -> Self:
        """Leaves out the marked documents with their spans, and `queries`."""
        is_span = self.sources != _NO_DOCUMENT
        kept = np.flatnonzero(~np.where(is_span, documents[self.sources], [text in queries for text in self.queries]))
        return type(self)(
            [document for document, left_out in zip(self.documents, documents, strict=True) if not left_out],
            self.document_vectors[~documents],
            [self.queries[at] for at in kept.tolist()],
            self.query_vectors[kept],
            np.where(is_span, np.cumsum(~documents)[self.sources] - 1, _NO_DOCUMENT)[kept],
        )


def distil(towers: TwoTowers, distillation_set: DistillationSet, loop: Loop, name: str) -> None:
    if not distillation_set.queries or not distillation_set.documents:
        return
    queries, documents = towers.query_bags(distillation_set.queries), towers.document_bags(distillation_set.documents)
    query_targets, document_targets = (
        normalize(torch.from_numpy(targets)).to(loop.context.device)
        for targets in loop.context.once(lambda: _targets(distillation_set, towers.document.encode(documents)))
    )
    steps = math.ceil(len(queries) / (_BATCH * loop.context.size))
    query_batch, document_batch = loop.batches(len(queries), steps), loop.batches(len(documents), steps)

    def loss(step: int) -> Tensor:
        some, others = query_batch(step), document_batch(step)
        cosines = (towers.query(queries.take(some)) * query_targets[some]).sum()
        cosines += (towers.document(documents.take(others)) * document_targets[others]).sum()
        return torch.neg(cosines)

    loop.run(towers, Stage(name, _EPOCHS * steps, loss, table_rate=0.02, dense_rate=1e-3))


def _targets(distillation_set: DistillationSet, current: Floats) -> tuple[Floats, Floats]:
    """The teacher's vectors, cut by PCA to the width of the `current` ones, and turned to agree with those."""
    documents, queries = distillation_set.document_vectors, distillation_set.query_vectors.copy()
    is_span = distillation_set.sources != _NO_DOCUMENT
    queries[is_span] += _CONTEXT * documents[distillation_set.sources[is_span]]
    sample = np.concatenate([documents, queries[::4]])
    mean, width = sample.mean(axis=0), current.shape[1]
    variances, directions = (part[..., ::-1][..., :width] for part in np.linalg.eigh(np.cov(sample.T)))
    # A small corpus has fewer directions than the width. The floor keeps the rest from being blown up.
    projection = directions * np.maximum(variances, 1e-2 * variances[0] + 1e-12) ** (-_WHITENING / 2)
    projection = np.pad(projection, ((0, 0), (0, width - len(variances))))
    projection = (projection @ orthogonal_procrustes((documents - mean) @ projection, current)[0]).astype(np.float32)
    return (queries - mean) @ projection, (documents - mean) @ projection
