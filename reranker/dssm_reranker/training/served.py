"""Measures a chosen setting on the node: the team's whole search, with its rules, sort, collapse and expansion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.trial import Trial
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.comparison import segments
from dssm_reranker.evaluation.difference import Difference, QueryMask, Sample
from dssm_reranker.evaluation.drawing import priority_sample
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer
from dssm_reranker.training.validation import ValidationResult, evidence_of, is_a_loss, unranked

_MOST_TEXTS = 1000
"""More would slow training down, and narrow the interval little."""
_MOST_TEXTS_TO_EXPAND = 300
"""What expansion would add decides nothing."""
_DEPTH = 30

_Metrics = Mapping[str, PerQuery]


@dataclass(frozen=True)
class Served:
    """Holds what the node gave some of the held-out queries: under the team's own search, and under the model."""

    sample: Sample
    dev: QueryMask
    bm25: _Metrics
    by_model: _Metrics

    def judging(self, chosen: ValidationResult, groups: Mapping[str, QueryMask]) -> ValidationResult:
        """Replaces the figures of a setting by the served ones. If those show a loss, it gets weight 0."""
        served = self.by_model
        on_dev = self.sample.among(self.dev)
        gain = Difference.between(self.bm25[PRIMARY], served[PRIMARY], on_dev)
        bm25 = on_dev.means(self.bm25)
        optimism = min(chosen.optimism, max(gain.mean, 0))
        gain = replace(gain, mean=gain.mean - optimism, low=gain.low - optimism, high=gain.high - optimism)
        result = replace(
            chosen,
            evidence=evidence_of(gain),
            metrics={"bm25": bm25, "reranked": {name: mean - optimism for name, mean in on_dev.means(served).items()}},
            gain=gain,
            measured=on_dev.size,
            segments=segments(groups, self.bm25[PRIMARY], served[PRIMARY], self.sample),
        )
        return unranked(result) if is_a_loss(result) else result


@dataclass(frozen=True)
class OnTheNode:
    """Searches for held-out queries by a model. With `shown_only`, clicks judge only the hits that users were shown."""

    trial: Trial
    encoder: Encoder
    queries: Sequence[JudgedQuery]
    sample: Sample
    dev: QueryMask
    shown_only: bool
    _rankings: dict[bool | None, dict[str, list[str]]] = field(default_factory=dict)
    """By whether the search was expanded, or None for BM25's."""

    def served(self) -> Served:
        """Measures the search as the deployment would serve it."""
        sample = self._drawn(self.sample, _MOST_TEXTS)
        expands = self.trial.deployment.ranking.expand and self._can_expand
        return Served(sample, self.dev, self._metrics(sample, None), self._metrics(sample, expands))

    def expansion_gain(self) -> Difference | None:
        """Measures what expansion adds to reranking on dev. It is None if the search can gain no documents."""
        if not self._can_expand:
            return None
        sample = self._drawn(self.sample.among(self.dev), _MOST_TEXTS_TO_EXPAND)
        reranked, expanded = (self._metrics(sample, expands)[PRIMARY] for expands in (False, True))
        return Difference.between(reranked, expanded, sample)

    @property
    def _can_expand(self) -> bool:
        fields = self.encoder.manifest.fields
        return self.trial.runner.template.can_widen(fields, self.trial.layout_of(fields))

    def _drawn(self, sample: Sample, most_texts: int) -> Sample:
        _, of_query = np.unique([query.text for query in self.queries], return_inverse=True)
        of_each_text = np.bincount(of_query, sample.weights).astype(np.float64)
        stands_for = priority_sample(of_each_text, most_texts, seed=0)[of_query]
        return replace(sample, weights=sample.weights * stands_for).among(stands_for > 0)

    def _metrics(self, sample: Sample, expands: bool | None) -> _Metrics:
        rankings = self._ranked(sample, expands)
        if self.shown_only:
            shown = (query.shown(ids) for query, ids in zip(self.queries, self._ranked(sample, None), strict=True))
            rankings = [[id for id in ids if id in seen] for ids, seen in zip(rankings, shown, strict=True)]
        return Scorer(self.queries).per_query(rankings)

    def _ranked(self, sample: Sample, expands: bool | None) -> list[list[str]]:
        """A query that isn't in the sample may get no hits."""
        runner, encoder = self.trial.runner, self.encoder
        known = self._rankings.setdefault(expands, {})
        drawn = (query.text for query, count in zip(self.queries, sample.counts, strict=True) if count)
        texts = [text for text in dict.fromkeys(drawn) if text not in known]
        depth = min(_DEPTH, runner.target.max_hits)
        if expands is None:
            found = [[hit.id for hit in hits] for hits in runner.rank(texts, None, depth, "Searching with BM25")]
        else:
            bodies = list(map(runner.body, texts))
            found = self.trial.rank(encoder, encoder.own_clicks, encoder.manifest.weight, bodies, depth, expand=expands)
        known.update(zip(texts, found, strict=True))
        rankings = [known.get(query.text, []) for query in self.queries]
        return runner.as_judged(rankings, [query.grades for query in self.queries])
