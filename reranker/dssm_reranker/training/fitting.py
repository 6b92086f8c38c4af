"""Fits towers to an index's data, in two runs.

A validation run trains without the held-out queries and documents, and the weight is chosen on those. The final run
then trains on everything.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
    """Holds trained towers, and what their manifest must say of them."""

    towers: TwoTowers
    known: Known
    neutral: float
    validation: ValidationResult


def fit(data: TrainingData, config: TrainingConfig, teacher: Teacher | None, loop: Loop) -> Fitted:
    """Train towers on the data, and choose their weight and how much of the labels they keep."""
    fitter = _Fitter(data, config, teacher, loop)
    unchecked = Choice(label_share=0.0 if config.teacher else 1.0, weight=config.unchecked_weight, evidence="none")
    validation = ValidationResult(unchecked)
    if data.dev and data.train:
        validation_run = fitter.learn(data.held.train, set(data.held.documents), for_validation=True)
        validation = loop.context.run_on_leader(lambda: fitter.validate(validation_run))
        del validation_run  # It holds three copies of the weights.

    label_share = validation.choice.label_share
    learnt_queries = data.train if label_share else []
    final_run = fitter.learn(learnt_queries, (), for_validation=False)
    if data.dev and not data.train:
        # Nothing had to be held out, so the final run itself can be validated.
        validation = loop.context.run_on_leader(lambda: fitter.validate(final_run))
    final_run.keep(label_share)

    known = config.known.plus(relevant_documents(learnt_queries), (query.text for query in learnt_queries))
    neutral = fitter.cosines(final_run.towers).neutral
    return Fitted(final_run.towers, known, neutral, validation)


class _Fitter:
    """Holds what the two runs share, so that it is computed once."""

    def __init__(self, data: TrainingData, config: TrainingConfig, teacher: Teacher | None, loop: Loop) -> None:
        self.data = data
        self.config = config
        self.loop = loop
        positions = {id: position for position, id in enumerate(data.documents)}
        hits = [data.hits[query.text] for query in data.checks]
        self.candidates = Candidates(data.checks, hits, positions)
        self.sample = [data.documents[id] for id in data.sample]
        # Only the towers' hashing is used here, so one document is enough to make them.
        self.bags = config.first_towers(self.sample[:1], loop).document_bags(data.documents.values())
        self.distillation_set = self._make_distillation_set(teacher)

    def learn(self, queries: Sequence[JudgedQuery], unseen: Collection[str], *, for_validation: bool) -> FineTuning:
        """Distil towers and fine-tune them on `queries`, without the documents whose ids are in `unseen`."""
        data = self.data
        prefix = "Trial: " if for_validation else ""
        is_unseen = np.array([id in unseen for id in data.sample])
        seen_sample = [self.sample[position] for position in np.flatnonzero(~is_unseen)]
        towers = self.config.first_towers(seen_sample or self.sample, self.loop)
        if self.distillation_set:
            unseen_queries = {query.text for query in data.checks} if for_validation else set()
            distillation_set = self.distillation_set.without(is_unseen, unseen_queries)
            distil(towers, distillation_set, self.loop, f"{prefix}Learning the corpus")

        positions_among_all = {id: position for position, id in enumerate(data.documents) if id not in unseen}
        positions_among_seen = {id: position for position, id in enumerate(positions_among_all)}
        examples = data.examples(queries, positions_among_seen)
        if not examples:
            return FineTuning.unchanged(towers)
        documents = self.bags.take(np.array(list(positions_among_all.values())))
        return fit_examples(
            towers,
            documents,
            examples,
            self.loop,
            epochs=self.config.recipe.epochs,
            loss=self.config.loss,
            name=f"{prefix}Learning the judgments",
        )

    def cosines(self, towers: TwoTowers) -> Cosines:
        """The towers' cosines for the candidates of the queries that were kept out of training."""
        queries = towers.query_bags(query.text for query in self.data.checks)
        return self.candidates.cosines(towers.query.encode(queries), towers.document.encode(self.bags))

    def validate(self, run: FineTuning) -> ValidationResult:
        """Try each label share and weight on the queries that were kept out of training, and choose among them."""
        cosines, scores = self._try_each_choice(run)
        choice = scores.choose(
            self._fallback(),
            from_clicks=all(query.from_clicks for query in self.data.dev),
            held_out=bool(self.data.held.queries),
        )
        chosen_cosines = cosines[choice.label_share]
        metrics = {
            "bm25": self._dev_metrics(chosen_cosines, 0),
            "reranked": self._dev_metrics(chosen_cosines, choice.weight),
        }
        gain = scores.gain(choice.label_share, choice.weight, scores.dev) if choice.weight else scores.best_dev_gain()
        reranked_ndcg = self.candidates.ndcg(chosen_cosines, choice.weight)
        by_segment = segments({"known": ~scores.new, "new": scores.new}, scores.bm25, reranked_ndcg)
        return ValidationResult(choice, metrics, gain, by_segment)

    def _make_distillation_set(self, teacher: Teacher | None) -> DistillationSet | None:
        if teacher:
            real_queries = sorted({query.text for query in self.data.train})
            return DistillationSet.from_teacher(teacher, self.sample, real_queries)
        if self.config.parent:
            return None
        text_match = untrained(RECIPES["bag"], self.sample, self.config.seed)
        return DistillationSet.from_towers(text_match, self.sample)

    def _try_each_choice(self, run: FineTuning) -> tuple[Mapping[float, Cosines], ValidationScores]:
        """The cosines at each label share, and the nDCG at each share and weight."""
        data = self.data
        weights = set(WEIGHTS)
        if self.config.inherited_weight:
            weights.add(self.config.inherited_weight)
        shares = LABEL_SHARES if data.train else (0.0,)
        cosines = {}
        reranked = {}
        for done, share in enumerate(shares, 1):
            run.keep(share)
            cosines[share] = self.cosines(run.towers)
            reranked[share] = {weight: self.candidates.ndcg(cosines[share], weight) for weight in sorted(weights)}
            self.loop.progress.advance("Choosing the weight", done, len(shares))
        known = self.config.known.plus(relevant_documents(data.held.train))
        scores = ValidationScores(
            bm25=self.candidates.ndcg(cosines[0], 0),
            reranked=reranked,
            dev=self._is_dev(),
            new=np.array([known.seeks_new(query.grades) for query in data.checks]),
        )
        return cosines, scores

    def _fallback(self) -> Choice | None:
        """What to choose if no gain is significant, so long as it loses nothing."""
        if self.config.inherited_weight is not None:
            return Choice(1.0, self.config.inherited_weight, "unsure")
        if self.config.teacher:
            return Choice(0.0, CAUTIOUS_WEIGHT, "unsure")
        return None

    def _is_dev(self) -> NDArray[np.bool_]:
        return np.arange(len(self.data.checks)) < len(self.data.dev)

    def _dev_metrics(self, cosines: Cosines, weight: float) -> dict[str, float]:
        is_dev = self._is_dev()
        per_query = self.candidates.metrics(cosines, weight)
        return means({metric: values[is_dev] for metric, values in per_query.items()})
