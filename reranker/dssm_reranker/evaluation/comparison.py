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
QueryMask = NDArray[np.bool_]
"""For each query, whether it is in a group."""
Verdict = Literal["better", "worse", "not surely different"]
"""Whether a model's change in nDCG@10 is significant, and in which direction."""

_JUDGED_DEPTH = 10


@dataclass(frozen=True)
class Segment:
    """How a group of the queries fares: its size, BM25's nDCG@10 on it, and the model's gain over that."""

    queries: int
    bm25: float
    gain: Difference


@dataclass(frozen=True)
class ModelResult:
    """How one model, at one weight, compares with BM25."""

    model: str
    weight: float
    verdict: Verdict
    metrics: dict[str, float]
    gain: Difference
    """In nDCG@10, over BM25."""
    gains: dict[str, Difference]
    """In each metric."""
    judged: float
    """The share of the top 10 that has a judgment. The rest counts as not relevant."""
    segments: dict[str, Segment]
    """nDCG@10 for queries that seek `known` documents and `new` ones; and, given frequencies, `head` and `tail`."""


@dataclass(frozen=True)
class Evaluation:
    """The scores of BM25 and of each model, on one set of judged queries."""

    queries: int
    bm25: dict[str, float]
    """Its mean in each metric."""
    bm25_judged: float
    """The share of its top 10 that has a judgment."""
    models: list[ModelResult]
    shown_only: bool = False
    """Whether hits that no user saw were left out before scoring. The judged shares count them all the same."""
    mode: Mode | None = None

    def below(self, floor: float | None) -> list[str]:
        """Names the models whose nDCG@10 is below `floor`, or below BM25's if that is None.

        With no model, BM25 itself is held to the floor.
        """
        if floor is None:
            floor = self.bm25[PRIMARY]
        scores = {model.model: model.metrics[PRIMARY] for model in self.models}
        if not scores:
            scores = {"BM25": self.bm25[PRIMARY]}
        return [name for name, score in scores.items() if score < floor]


def compare(
    model: str,
    weight: float,
    queries: Sequence[JudgedQuery],
    rankings: Rankings,
    baseline: Mapping[str, PerQuery],
    scores: Mapping[str, PerQuery],
    known: Known | None,
) -> ModelResult:
    """Compares a model's `scores` with BM25's `baseline`, over all the queries and over each segment of them.

    `rankings` are the model's. `known` says which documents it was trained on, if that was recorded.
    """
    gains = {metric: Difference.between(baseline[metric], scores[metric]) for metric in scores}
    groups = head_and_tail(queries)
    if known is not None:
        seeks_new = np.array([known.seeks_new(query.grades) for query in queries])
        groups |= {"known": ~seeks_new, "new": seeks_new}
    return ModelResult(
        model=model,
        weight=weight,
        verdict=_verdict(gains[PRIMARY]),
        metrics=means(scores),
        gain=gains[PRIMARY],
        gains=gains,
        judged=judged_share(queries, rankings),
        segments=segments(groups, baseline[PRIMARY], scores[PRIMARY]),
    )


def segments(groups: Mapping[str, QueryMask], before: PerQuery, after: PerQuery) -> dict[str, Segment]:
    """Compares the scores `before` and `after` reranking within each group that has any queries."""
    by_name = {}
    for name, members in groups.items():
        if members.any():
            by_name[name] = Segment(
                queries=int(members.sum()),
                bm25=float(before[members].mean()),
                gain=Difference.between(before[members], after[members]),
            )
    return by_name


def judged_share(queries: Sequence[JudgedQuery], rankings: Rankings) -> float:
    """Returns the share of the hits in each query's top 10 that have a judgment."""
    hits = 0
    judged = 0
    for query, ranking in zip(queries, rankings, strict=True):
        top = ranking[:_JUDGED_DEPTH]
        hits += len(top)
        judged += sum(document in query.grades for document in top)
    return judged / max(hits, 1)


def head_and_tail(queries: Sequence[JudgedQuery]) -> dict[str, QueryMask]:
    """Splits the queries into the `head`, the most frequent ones, which make half of the searches, and the `tail`.

    The rarest are always in the tail. If all are equally frequent, there are no groups.
    """
    frequencies = np.array([query.frequency for query in queries])
    descending = np.sort(frequencies)[::-1]
    halfway = np.searchsorted(descending.cumsum(), frequencies.sum() / 2)
    head = (frequencies >= descending[halfway]) & (frequencies > frequencies.min())
    if not head.any():
        return {}
    return {"head": head, "tail": ~head}


def _verdict(gain: Difference) -> Verdict:
    if gain.low > 0:
        return "better"
    if gain.high < 0:
        return "worse"
    return "not surely different"
