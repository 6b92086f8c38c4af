"""Ranks a log's queries by any model, here and not in the cluster, so that a refused model is never deployed."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.signature import Signatures
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.judging import ids_in_index
from dssm_reranker.cluster.documents import read_numbers, read_texts
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.errors import InvalidInput
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.training.candidates import Candidates, Corpus

_DEPTH = 50

Orders = Mapping[str, Sequence[str]]
"""For each query text, its hits' ids, best first."""


class Pair(Protocol):
    """A query text, and a document as the log names it."""

    @property
    def query(self) -> str: ...

    @property
    def doc(self) -> str: ...


class Scoreboard:
    """Holds BM25's hits for some pairs' queries, and says where each pair's document comes in any order of them."""

    def __init__(self, runner: QueryRunner, pairs: Sequence[Pair], id_field: str | None) -> None:
        self._runner = runner
        texts = sorted({pair.query for pair in pairs})
        depth = min(_DEPTH, runner.target.max_hits)
        self._hits = dict(zip(texts, runner.rank(texts, None, depth, "Searching the log's queries"), strict=True))
        self.bm25: Orders = {text: [hit.id for hit in hits] for text, hits in self._hits.items()}
        self.ids: Mapping[str, str] = {}
        """The `_id` of each of the log's documents that the index has."""
        with contextlib.suppress(InvalidInput):  # That hardly any id joins is for the checks to say.
            self.ids = ids_in_index(runner.cluster, runner.target, sorted({pair.doc for pair in pairs}), id_field)
        self._encoded: dict[str, tuple[dict[str, int], Floats, Signatures]] = {}

    def orders(self, model: Bundle, weight: float) -> Orders:
        """Reranks the hits of each query."""
        if not any(self._hits.values()):
            return self.bm25
        encoder = Encoder(model.path)
        rule = model.manifest.rule
        positions, vectors, signatures = self._documents(encoder)
        by_field = read_numbers(
            self._runner.cluster, self._runner.target, positions, [one.name for one in rule.numeric]
        )
        numbers = {
            field: np.array([values.get(id, np.nan) for id in positions], np.float32)
            for field, values in by_field.items()
        }
        corpus = Corpus(positions, encoder.hashing, signatures, numbers)
        candidates = Candidates(
            [JudgedQuery(text, text, {}) for text in self._hits], self._hits, corpus, encoder.memory
        )
        cosines = candidates.cosines(encoder.encode_queries(candidates.texts), vectors)
        rankings = candidates.rankings(rule.merit(candidates.signals(cosines)), weight)
        return dict(zip(candidates.texts, rankings, strict=True))

    def scores(self, orders: Orders, pairs: Sequence[Pair]) -> PerQuery:
        """Gives the reciprocal rank of each pair's document: 1 if it is first, 1/2 if second, and 0 if not found."""
        scores = []
        for pair in pairs:
            order = orders[pair.query]
            id = self.ids.get(pair.doc)
            scores.append(1 / (order.index(id) + 1) if id in order else 0.0)
        return np.array(scores, np.float64)

    def _documents(self, encoder: Encoder) -> tuple[dict[str, int], Floats, Signatures]:
        """Models with one vector field have one document tower, so a refresh encodes nothing again."""
        manifest = encoder.manifest
        if manifest.vector_field not in self._encoded:
            runner = self._runner
            ids = {id for order in self.bm25.values() for id in order}
            texts = read_texts(runner.cluster, runner.target, ids, manifest.fields, runner.progress)
            positions = {id: position for position, id in enumerate(texts)}
            vectors = encoder.encode_fields("document", list(texts.values()))
            signatures = Signatures([encoder.hashing.signature(document) for document in texts.values()])
            self._encoded[manifest.vector_field] = positions, vectors, signatures
        return self._encoded[manifest.vector_field]
