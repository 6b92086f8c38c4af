"""The losses, each summed over a batch of queries and the documents drawn for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dssm_encoder.training.example import Pair

GAMMA = 8.0
"""Scales cosines into logits."""
PAIR_GAMMA = 15.0
"""Larger, since there the cosine has no help from BM25."""
BM25_POWER = 2.5
"""The logit holds BM25 too, as the served score does, so the towers learn only what BM25 gets wrong."""


@dataclass(frozen=True)
class TrainingBatch:
    """Holds the documents that were drawn for some queries, and computes the losses from their cosines.

    Every query meets every document: its own BM25 candidates are the hard negatives, the others' the easy ones.
    """

    documents: NDArray[np.int64]
    """[documents]: their positions in the corpus."""
    positives: NDArray[np.int64]
    """[queries, draws]: columns, drawn in proportion to grade."""
    weights: NDArray[np.float32]
    """[queries, draws]. A query counts by the root of its number of positives; a noisy positive, by its grade."""
    negatives: NDArray[np.bool_]
    """[queries, draws, documents]: those that each positive should beat."""
    log_bm25: NDArray[np.float32]
    """[queries, documents], over the query's last candidate. A document that wasn't found ties with that one."""
    costs: NDArray[np.float32]
    """[queries, documents]: 0 for the query's best grade, up to 1 for a document that isn't relevant."""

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
