"""Trains twice: a trial without the held-out queries and documents, to choose on; then the model, on everything."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dssm_encoder.formats.known import Known
from dssm_encoder.training.distillation import DistillationSet, distil
from dssm_encoder.training.loop import Loop
from dssm_encoder.training.recipes import RECIPES
from dssm_encoder.training.teacher import Teacher
from dssm_encoder.training.towers import TwoTowers
from dssm_encoder.training.trainer import FineTuning, fit_examples, untrained
from dssm_reranker.data.judgments import JudgedQuery, relevant_documents
from dssm_reranker.evaluation.comparison import segments
from dssm_reranker.evaluation.metrics import means
from dssm_reranker.training.candidates import Candidates, Cosines
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.training_data import TrainingData
from dssm_reranker.training.weight import (
    CAUTIOUS_WEIGHT,
    LABEL_SHARES,
    WEIGHTS,
    Choice,
    ValidationResult,
    ValidationScores,
)


@dataclass(frozen=True)
class Fitted:
    towers: TwoTowers
    known: Known
    neutral: float
    findings: ValidationResult


def fit(data: TrainingData, config: TrainingConfig, teacher: Teacher | None, loop: Loop) -> Fitted:
    run = _Run(data, config, teacher, loop)
    findings = ValidationResult(Choice(0.0 if config.teacher else 1.0, config.unchecked_weight, "none"))
    if data.dev and data.train:
        trial = run.learn(data.held.train, set(data.held.documents), trial=True)
        findings = loop.context.once(lambda: run.judge(trial))
        del trial
    share = findings.choice.label_share
    fine_tuning = run.learn(data.train if share else [], (), trial=False)
    if data.dev and not data.train:
        findings = loop.context.once(lambda: run.judge(fine_tuning))
    fine_tuning.keep(share)
    learnt = data.train if share else []
    known = config.known.plus(relevant_documents(learnt), (query.text for query in learnt))
    return Fitted(fine_tuning.towers, known, run.cosines(fine_tuning.towers).neutral, findings)


class _Run:
    def __init__(self, data: TrainingData, config: TrainingConfig, teacher: Teacher | None, loop: Loop) -> None:
        self.data, self.config, self.loop = data, config, loop
        positions = {id: position for position, id in enumerate(data.documents)}
        self.candidates = Candidates(data.checks, [data.hits[query.text] for query in data.checks], positions)
        self.sample = [data.documents[id] for id in data.sample]
        self.bags = config.first_towers(self.sample[:1], loop).document_bags(data.documents.values())
        self.distillation_set = None
        if teacher:
            self.distillation_set = DistillationSet.from_teacher(
                teacher, self.sample, sorted({query.text for query in data.train})
            )
        elif not config.parent:
            self.distillation_set = DistillationSet.from_towers(
                untrained(RECIPES["bag"], self.sample, config.seed), self.sample
            )

    def learn(self, queries: Sequence[JudgedQuery], unseen: Collection[str], *, trial: bool) -> FineTuning:
        data, config, prefix = self.data, self.config, "Trial: " if trial else ""
        left_out = np.array([id in unseen for id in data.sample])
        towers = config.first_towers([self.sample[at] for at in np.flatnonzero(~left_out)] or self.sample, self.loop)
        if self.distillation_set:
            distillation_set = self.distillation_set.without(
                left_out, {query.text for query in data.checks} if trial else set()
            )
            distil(towers, distillation_set, self.loop, f"{prefix}Learning the corpus")
        seen = {position: id for position, id in enumerate(data.documents) if id not in unseen}
        examples = data.examples(queries, {id: position for position, id in enumerate(seen.values())})
        if not examples:
            return FineTuning.unchanged(towers)
        documents, name = self.bags.take(np.array(list(seen))), f"{prefix}Learning the judgments"
        return fit_examples(
            towers, documents, examples, self.loop, epochs=config.recipe.epochs, loss=config.loss, name=name
        )

    def cosines(self, towers: TwoTowers) -> Cosines:
        queries = towers.query.encode(towers.query_bags(query.text for query in self.data.checks))
        return self.candidates.cosines(queries, towers.document.encode(self.bags))

    def judge(self, trial: FineTuning) -> ValidationResult:
        data, candidates, cosines = self.data, self.candidates, {}
        fallback = Choice(0.0, CAUTIOUS_WEIGHT, "unsure") if self.config.teacher else None
        if self.config.inherited_weight is not None:
            fallback = Choice(1.0, self.config.inherited_weight, "unsure")
        weights = sorted({*WEIGHTS, self.config.inherited_weight or WEIGHTS[0]})
        shares = LABEL_SHARES if data.train else (0.0,)
        reranked = {}
        for done, share in enumerate(shares, 1):
            trial.keep(share)
            cosines[share] = self.cosines(trial.towers)
            reranked[share] = {weight: candidates.ndcg(cosines[share], weight) for weight in weights}
            self.loop.progress.advance("Choosing the weight", done, len(shares))
        known = self.config.known.plus(relevant_documents(data.held.train))
        new = np.array([known.seeks_new(query.grades) for query in data.checks])
        trials = ValidationScores(candidates.ndcg(cosines[0], 0), reranked, np.arange(len(new)) < len(data.dev), new)
        from_clicks = all(query.from_clicks for query in data.dev)
        choice = trials.choose(fallback, from_clicks=from_clicks, held_out=bool(data.held.queries))
        share, weight = choice.label_share, choice.weight
        metrics = {
            name: means(
                {metric: values[trials.dev] for metric, values in candidates.metrics(cosines[share], w).items()}
            )
            for name, w in (("bm25", 0), ("reranked", weight))
        }
        tried = (trials.gain(s, w, trials.dev) for s in shares for w in weights)
        return ValidationResult(
            choice,
            metrics,
            trials.gain(share, weight, trials.dev) if weight else max(tried, key=lambda gain: gain.mean),
            segments({"known": ~new, "new": new}, trials.bm25, candidates.ndcg(cosines[share], weight)),
        )
