"""Compares rankings of the same judged queries with BM25's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.deployment.parts import Mode
from dssm_reranker.evaluation.difference import Difference, QueryMask, Sample
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery

Rankings = Sequence[Sequence[str]]
"""The ids that each query found, best first."""
Verdict = Literal["better", "worse", "not surely different"]
"""Whether a model's change in nDCG@10 is significant, and in which direction."""

_JUDGED_DEPTH = 10
_WRONG_LISTED = 10


@dataclass(frozen=True)
class Segment:
    """How a group of the queries fares: its size, BM25's nDCG@10 on it, and the model's gain over that."""

    queries: int
    bm25: float
    gain: Difference


@dataclass(frozen=True)
class NoHits:
    """How many of the queries find nothing, and their share of the searches."""

    queries: int
    share: float


@dataclass(frozen=True)
class Wrong:
    """A query whose first hit is not one of its best documents."""

    query: str
    frequency: float
    first: str | None
    best: str
    rank_of_best: int | None
    """None if it isn't among the hits that were read."""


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
    """nDCG@10 for queries that were `seen` in training and those `unseen`, for those that seek `known` documents and
    `new` ones, and, given frequencies, for the `head` and the `tail`."""
    no_hits: NoHits
    wrong: list[Wrong]
    """The busiest such queries."""
    over_baselines: dict[str, Difference]
    """In nDCG@10, over each of the evaluation's baselines."""
    name: str = ""
    """The model's."""
    expands: bool = False
    """Whether these figures are with expansion."""
    expansion_gain: Difference | None = None
    """What expansion adds, or would add, in nDCG@10 over all hits. None if the search can't be expanded."""


@dataclass(frozen=True)
class Evaluation:
    """The scores of BM25 and of each model, on one set of judged queries."""

    queries: int
    bm25: dict[str, float]
    """Its mean in each metric."""
    bm25_judged: float
    """The share of its top 10 that has a judgment."""
    bm25_no_hits: NoHits
    baselines: dict[str, dict[str, float]]
    """The metrics of `popularity` and `signals boosting`, by the clicks of the latest model that has any."""
    models: list[ModelResult]
    weighted: bool
    """Whether queries count by their frequency."""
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


def sample_of(queries: Sequence[JudgedQuery]) -> Sample:
    """Weighs the queries by their frequency, which is 1 where the judgments give none."""
    frequencies = np.array([query.frequency for query in queries], np.float64)
    return Sample.weighted(frequencies if frequencies.any() else np.ones(len(queries)))


def compare(
    model: str,
    weight: float,
    queries: Sequence[JudgedQuery],
    rankings: Rankings,
    scores: Mapping[str, PerQuery],
    bm25: Mapping[str, PerQuery],
    baselines: Mapping[str, PerQuery],
    known: Known | None,
) -> ModelResult:
    """Compares a model's `scores` with those of `bm25`, overall and in each segment, and with the baselines' nDCG@10.

    `rankings` are the model's. `known` says what it was trained on, if that was recorded.
    """
    sample = sample_of(queries)
    gains = {metric: Difference.between(bm25[metric], scores[metric], sample) for metric in scores}
    groups = head_and_tail(queries)
    if known is not None:
        seen = np.array([known.has_query(query.text) for query in queries])
        seeks_new = np.array([known.seeks_new(query.grades) for query in queries])
        groups |= {"seen": seen, "unseen": ~seen, "known": ~seeks_new, "new": seeks_new}
    return ModelResult(
        model=model,
        weight=weight,
        verdict=_verdict(gains[PRIMARY]),
        metrics=sample.means(scores),
        gain=gains[PRIMARY],
        gains=gains,
        judged=judged_share(queries, rankings),
        segments=segments(groups, bm25[PRIMARY], scores[PRIMARY], sample),
        no_hits=no_hits(queries, rankings),
        wrong=_busiest_wrong(queries, rankings),
        over_baselines={name: Difference.between(ndcg, scores[PRIMARY], sample) for name, ndcg in baselines.items()},
    )


def no_hits(queries: Sequence[JudgedQuery], rankings: Rankings) -> NoHits:
    """Counts the queries that find nothing."""
    is_empty = np.array([not ranking for ranking in rankings], np.float64)
    return NoHits(int(is_empty.sum()), sample_of(queries).mean(is_empty))


def segments(groups: Mapping[str, QueryMask], before: PerQuery, after: PerQuery, sample: Sample) -> dict[str, Segment]:
    """Compares the scores `before` and `after` reranking within each group that has any queries."""
    by_name = {}
    for name, members in groups.items():
        part = sample.among(members)
        if part.size:
            by_name[name] = Segment(part.size, part.mean(before), Difference.between(before, after, part))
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


def _busiest_wrong(queries: Sequence[JudgedQuery], rankings: Rankings) -> list[Wrong]:
    wrong = []
    for query, ranking in zip(queries, rankings, strict=True):
        best = max(query.grades, key=lambda id: query.grades[id])
        first = ranking[0] if ranking else None
        if query.grades.get(first or "", 0) < query.grades[best]:
            rank = ranking.index(best) + 1 if best in ranking else None
            wrong.append(Wrong(query.text, query.frequency, first, best, rank))
    return sorted(wrong, key=lambda one: -one.frequency)[:_WRONG_LISTED]


def _verdict(gain: Difference) -> Verdict:
    if gain.low > 0:
        return "better"
    if gain.high < 0:
        return "worse"
    return "not surely different"
