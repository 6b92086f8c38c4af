"""Chooses a model's setting on the queries that were kept out of training, and measures its gain without bias.

The best of many settings always looks good on the data that chose it. So that data is cut into folds, and each fold is
scored under the setting that the other folds choose. Only that gain is claimed, and tested.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from dssm_encoder.scoring.rule import MAX_WEIGHT, ScoringRule, Signals, numeric_signal
from dssm_reranker.evaluation.comparison import Segment, segments
from dssm_reranker.evaluation.difference import Difference, QueryMask, Sample
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.training.candidates import Candidates, Scores
from dssm_reranker.training.coefficients import Feature, fit_coefficients
from dssm_reranker.training.setting import Setting

WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0)
LABEL_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
FOLDS = 3
_FOLD_DEPENDENCE = 2
"""Two folds that agree by luck each flatter the other. That doubles the variance of their gain, at most."""
_CLICK_STRENGTHS = (1.0, 2.0, 4.0, 8.0, 16.0)
_LEAST_FOR_FRESH_CLICKS = 8.0
"""With less, a launch could not overtake the old favourite that the towers have learnt."""
BORROWED_SHARE = 0.15
"""The least that borrowed clicks count for, against a query's own. Few held-out queries borrow, too few for a fit."""
_RULES = "rules"
_OF_THE_TEXT = ("cosine", "coverage")
_FEWEST_NEW = 20
_FEWEST_WINS = 6
"""Fewer can be luck, however alike they are: this is where a sign test starts to pass."""

Evidence = Literal["sure", "unsure", "hurts_new", "serves_worse", "none"]
"""What dev showed: a significant gain; none; one, but only at new documents' cost; a loss on the node; or no dev."""


@dataclass(frozen=True)
class ValidationResult:
    """Reports what was chosen, and how it did on the queries that were kept out of training."""

    setting: Setting
    evidence: Evidence
    metrics: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """On dev: of `bm25`, and of `reranked`."""
    gain: Difference | None = None
    """In nDCG@10 on dev. Where the weight is 0, it is that of the best settings that were tried."""
    segments: Mapping[str, Segment] = field(default_factory=dict)
    optimism: float = 0
    """How much more the setting seems to gain on dev for having been chosen there."""
    measured: int | None = None
    """How many of dev's queries or clicks the figures are of, if not all."""


class _Tried(NamedTuple):
    setting: Setting
    ndcg: PerQuery


class _Fold(NamedTuple):
    """Some observations, and a setting that they had no part in choosing."""

    sample: Sample
    setting: Setting


@dataclass(frozen=True)
class Validation:
    """Holds the queries that were kept out of training, with their hits' signals under each version of the towers."""

    candidates: Candidates
    signals: Mapping[float, Signals]
    """By label share."""
    template: ScoringRule | None
    """The numeric fields and neutral values of any rule. None if the model's vectors allow the cosine alone."""
    sample: Sample
    dev: QueryMask
    """The queries that stand for the traffic."""
    groups: Mapping[str, QueryMask]
    """The segments to report on. `new` has the cold-start queries, in dev or not."""
    by_time: bool
    """Whether dev is later traffic. New documents then have their true share in it, and need no protection."""
    held_out: bool
    """Whether dev was held out at random, so that its share of new documents says nothing of the traffic's."""
    seed: int = 0
    gets_fresh_clicks: bool = False
    """Whether the model will read a click table that is refreshed, where validation's clicks stand still."""

    def run(self, fallback: Setting | None) -> ValidationResult:
        """Chooses the best setting if the gain is significant. Else it is `fallback` if that loses nothing, or BM25."""
        parts = self._split()
        others = [Sample(self.sample.weights - part.weights, self.sample.counts - part.counts) for part in parts]
        tried = [self._try_settings(other) for other in others]

        def crossed(*, protect_new: bool) -> list[_Fold]:
            settings = [self._best(*of_fold, protect_new=protect_new) for of_fold in zip(tried, others, strict=True)]
            return list(map(_Fold, parts, settings))

        protecting = crossed(protect_new=not self.by_time)
        if _is_significant(self._gain(protecting)):
            setting = self._best(self._try_settings(self.sample), self.sample, protect_new=not self.by_time)
            if setting.weight:
                return self._result(setting, "sure", protecting)
        if fallback and self._loses_nothing(fallback):
            return self._result(fallback, "unsure", [_Fold(self.sample, fallback)])

        best_gain = self._gain(crossed(protect_new=False))
        evidence: Evidence = "hurts_new" if _is_significant(best_gain) else "unsure"
        unchanged = self._result(self._bm25, evidence, [_Fold(self.sample, self._bm25)])
        return ValidationResult(self._bm25, evidence, unchanged.metrics, best_gain, unchanged.segments)

    @property
    def _bm25(self) -> Setting:
        return Setting(max(self.signals), 0.0)

    def _split(self) -> list[Sample]:
        """Deals the observations out among the folds. A pair's clicks go their separate ways."""
        counts = self.sample.counts
        dealt = np.random.default_rng(self.seed).permutation(counts.sum()) % FOLDS
        owners = np.repeat(np.arange(len(counts)), counts)
        parts = [np.bincount(owners[dealt == fold], minlength=len(counts)) for fold in range(FOLDS)]
        return [Sample(self.sample.weights * (part / np.maximum(counts, 1)), part) for part in parts]

    def _try_settings(self, sample: Sample) -> list[_Tried]:
        objective = self._objective(sample)
        settings = []
        for share, signals in self.signals.items():
            strengths = fit_coefficients(self.candidates, self._features(signals), objective)
            strengths.pop(_RULES, None)
            settings += self._settings_near(share, strengths, objective)
        return [_Tried(setting, self._ndcg(setting)) for setting in settings]

    def _features(self, signals: Signals) -> dict[str, Feature]:
        """The rules are fitted too, so that no signal gets the credit for what they do already."""
        rules = {_RULES: Feature(self.candidates.rules_lift, True)} if self.candidates.has_rules else {}
        if self.template is None:
            return {"cosine": Feature(signals["cosine"]), **rules}
        numeric = {numeric_signal(field.name) for field in self.template.numeric}
        values = self.template.values(signals)
        return {name: Feature(values[name], name in numeric) for name in values if name != "exact"} | rules

    def _settings_near(self, share: float, fitted: Mapping[str, float], objective: Sample) -> list[Setting]:
        """The fit gives the signals' proportions. Labels then choose the weight by nDCG.

        Clicks can't: they show no gain from below the page, and any error in the position bias shifts their peak. So
        they keep the fit's own weight.
        """
        if fitted.keys() == {"clicks"}:
            return [self._with_clicks(share, {}, objective)]
        strengths = {name: value for name, value in fitted.items() if name != "clicks"} or {"cosine": 1.0}
        strongest = max(map(abs, strengths.values()))
        from_clicks = all(query.from_clicks for query in self.candidates.queries)
        weights = [min(strongest, MAX_WEIGHT)] if from_clicks else WEIGHTS
        if from_clicks and not self.by_time:  # New documents may need less.
            weights = [*weights, *(weight for weight in WEIGHTS if weight < strongest)]
        scaled = [{name: value * weight / strongest for name, value in strengths.items()} for weight in weights]
        if self.candidates.has_rules and strengths.keys() - _OF_THE_TEXT:  # The rules may favour the popular enough.
            scaled += [{name: one[name] for name in _OF_THE_TEXT if name in one} for one in scaled]
        return [self._with_clicks(share, others, objective) for others in scaled]

    def _with_clicks(self, share: float, others: Mapping[str, float], objective: Sample) -> Setting:
        """A query's own clicks get as strong a voice as does no harm, so that enough decide.

        That they add nothing here is no reason to drop them. Popularity may explain as much among the shown hits.
        """
        template = self.template or ScoringRule()
        without = Setting.of(share, others, template)
        if self.template is None or not self.signals[share]["clicks"].any():
            return without
        settings = [Setting.of(share, self._and_clicks(others, strength), template) for strength in _CLICK_STRENGTHS]
        scores = [self._ndcg(setting) for setting in settings]
        best = max(scores, key=objective.mean)
        if objective.mean(best) < objective.mean(self._ndcg(without)):
            return without
        harmless = []
        for setting, ndcg in zip(settings, scores, strict=True):
            change = Difference.between(best, ndcg, objective)
            standard_error = (change.high - change.mean) / 2
            if change.mean + standard_error >= 0:
                harmless.append(setting)
        least = settings[_CLICK_STRENGTHS.index(_LEAST_FOR_FRESH_CLICKS) if self.gets_fresh_clicks else 0]
        return max(harmless[-1], least, key=settings.index)

    def _and_clicks(self, others: Mapping[str, float], strength: float) -> dict[str, float]:
        strengths = {**others, "clicks": strength}
        if self.gets_fresh_clicks:
            strengths["similar"] = max(others.get("similar", 0), BORROWED_SHARE * strength)
        return strengths

    def _best(self, tried: Sequence[_Tried], sample: Sample, *, protect_new: bool) -> Setting:
        """The setting whose gain has the highest lower bound. With few labels, that shrinks the weight toward 0."""
        bm25 = self._ndcg(self._bm25)
        objective = self._objective(sample)
        allowed = [one for one in tried if not (protect_new and self._hurts_new(bm25, one.ndcg, sample))]
        gains = {one.setting: Difference.between(bm25, one.ndcg, objective) for one in allowed}
        gaining = [setting for setting, gain in gains.items() if gain.mean > 0]
        return max(gaining, key=lambda setting: gains[setting].low, default=self._bm25)

    def _objective(self, sample: Sample) -> Sample:
        """What a setting is chosen on: dev or, if that was held out, known and new documents in equal parts."""
        new = self.groups["new"]
        if not self.held_out or min(new.sum(), (~new).sum()) < _FEWEST_NEW:
            return sample.among(self.dev)
        group_weights = np.where(new, self.sample.weights[new].sum(), self.sample.weights[~new].sum())
        return Sample(sample.weights / group_weights, sample.counts)

    def _hurts_new(self, bm25: PerQuery, reranked: PerQuery, sample: Sample) -> bool:
        """Any loss counts. Among a handful of queries, where one is as likely as not, only a significant loss does."""
        new = sample.among(self.groups["new"])
        gain = Difference.between(bm25, reranked, new)
        return gain.mean < 0 if new.size >= _FEWEST_NEW else gain.high < 0

    def _loses_nothing(self, setting: Setting) -> bool:
        if self._gain([_Fold(self.sample, setting)]).mean < 0:
            return False
        return self.by_time or not self._hurts_new(self._ndcg(self._bm25), self._ndcg(setting), self.sample)

    def _gain(self, folds: Sequence[_Fold]) -> Difference:
        before, after, sample = self._side_by_side(folds)
        return Difference.between(before, after, sample.among(np.tile(self.dev, len(folds))))

    def _result(self, setting: Setting, evidence: Evidence, folds: Sequence[_Fold]) -> ValidationResult:
        metrics = {"bm25": self._dev_metrics([_Fold(self.sample, self._bm25)]), "reranked": self._dev_metrics(folds)}
        groups = {name: np.tile(members, len(folds)) for name, members in self.groups.items()}
        by_segment = segments(groups, *self._side_by_side(folds))
        gain = self._gain(folds)
        optimism = max(self._gain([_Fold(self.sample, setting)]).mean - gain.mean, 0)
        return ValidationResult(setting, evidence, metrics, gain, by_segment, optimism)

    def _side_by_side(self, folds: Sequence[_Fold]) -> tuple[PerQuery, PerQuery, Sample]:
        """The nDCG of BM25 and of each fold's setting, with the queries once for each fold."""
        before = np.tile(self._ndcg(self._bm25), len(folds))
        after = np.concatenate([self._ndcg(fold.setting) for fold in folds])
        return before, after, _joined(folds)

    def _dev_metrics(self, folds: Sequence[_Fold]) -> dict[str, float]:
        by_fold = [self.candidates.metrics(self._scores(fold.setting)) for fold in folds]
        sample = _joined(folds).among(np.tile(self.dev, len(folds)))
        return sample.means({name: np.concatenate([scores[name] for scores in by_fold]) for name in by_fold[0]})

    def _ndcg(self, setting: Setting) -> PerQuery:
        return self.candidates.ndcg(self._scores(setting))

    def _scores(self, setting: Setting) -> Scores:
        share = min(setting.label_share, max(self.signals))  # With no labels there is only share 0.
        return self.candidates.scores(setting.rule.merit(self.signals[share]), setting.weight, setting.rule)


def _joined(folds: Sequence[_Fold]) -> Sample:
    weights = np.concatenate([fold.sample.weights for fold in folds])
    counts = np.concatenate([fold.sample.counts for fold in folds])
    return Sample(weights, counts, _FOLD_DEPENDENCE if len(folds) > 1 else 1)


def _is_significant(gain: Difference) -> bool:
    return gain.low > 0 and gain.wins >= _FEWEST_WINS
