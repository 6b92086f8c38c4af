"""Compares rankings of the same judged queries with BM25's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.deployment.record import Mode
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, means

Rankings = Sequence[Sequence[str]]
"""The ids that each query found, best first."""


@dataclass(frozen=True)
class Segment:
    queries: int
    bm25: float
    gain: Difference


@dataclass(frozen=True)
class ModelResult:
    model: str
    weight: float
    verdict: Literal["better", "worse", "not surely different"]
    metrics: dict[str, float]
    gain: Difference
    """In nDCG@10, over BM25."""
    gains: dict[str, Difference]
    judged: float
    """The share of the top 10 that has a judgment. The rest counts as not relevant."""
    segments: dict[str, Segment]
    """nDCG@10 for queries that seek `known` documents and `new` ones; and, given frequencies, `head` and `tail`."""


@dataclass(frozen=True)
class Evaluation:
    queries: int
    bm25: dict[str, float]
    bm25_judged: float
    models: list[ModelResult]
    shown_only: bool = False
    """Whether hits that no user saw were left out before scoring. The judged shares count them all the same."""
    mode: Mode | None = None

    def below(self, floor: float | None) -> list[str]:
        """The models whose nDCG@10 is below `floor`, or below BM25's if that is None. With no model, BM25 is judged."""
        scores = {model.model: model.metrics[PRIMARY] for model in self.models} or {"BM25": self.bm25[PRIMARY]}
        return [name for name, score in scores.items() if score < (self.bm25[PRIMARY] if floor is None else floor)]


def compare(
    model: str,
    weight: float,
    queries: Sequence[JudgedQuery],
    rankings: Rankings,
    baseline: Mapping[str, PerQuery],
    scores: Mapping[str, PerQuery],
    known: Known | None,
) -> ModelResult:
    gains = {metric: Difference.between(baseline[metric], scores[metric]) for metric in scores}
    before, after, gain = baseline[PRIMARY], scores[PRIMARY], gains[PRIMARY]
    groups = head_and_tail(queries)
    if known is not None:
        new = np.array([known.seeks_new(query.grades) for query in queries])
        groups |= {"known": ~new, "new": new}
    return ModelResult(
        model,
        weight,
        "better" if gain.low > 0 else "worse" if gain.high < 0 else "not surely different",
        means(scores),
        gain,
        gains,
        judged_share(queries, rankings),
        segments(groups, before, after),
    )


def segments(groups: Mapping[str, NDArray[np.bool_]], before: PerQuery, after: PerQuery) -> dict[str, Segment]:
    """For each group that has any queries."""
    return {
        name: Segment(int(among.sum()), float(before[among].mean()), Difference.between(before[among], after[among]))
        for name, among in groups.items()
        if among.any()
    }


def judged_share(queries: Sequence[JudgedQuery], rankings: Rankings) -> float:
    judged = [id in query.grades for query, ids in zip(queries, rankings, strict=True) for id in ids[:10]]
    return sum(judged) / max(len(judged), 1)


def head_and_tail(queries: Sequence[JudgedQuery]) -> dict[str, NDArray[np.bool_]]:
    """The head is the most frequent queries, which make half of the searches. Empty if all are equally frequent."""
    frequencies = np.array([query.frequency for query in queries])
    descending = np.sort(frequencies)[::-1]
    least = descending[np.searchsorted(descending.cumsum(), frequencies.sum() / 2)]
    head = (frequencies >= least) & (frequencies > descending[-1])
    return {"head": head, "tail": ~head} if head.any() else {}
