"""Fits a model to an index's data, in two runs.

A validation run trains without the held-out queries and documents, or without a log's recent part, and the setting is
chosen on those. The final run then trains on everything.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dssm_encoder.formats.click_memory import ClickMemory
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.vocabulary import Vocabulary
from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.training.distillation import DistillationSet, distil
from dssm_encoder.training.loop import Loop
from dssm_encoder.training.recipes import RECIPES
from dssm_encoder.training.teacher import Teacher
from dssm_encoder.training.towers import TwoTowers
from dssm_encoder.training.trainer import FineTuning, default_epochs, fit_examples, untrained
from dssm_reranker.data.judgments import JudgedQuery, relevant_documents
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.training_data import TrainingData
from dssm_reranker.training.validation import ValidationResult
from dssm_reranker.training.validator import Validator

_CHOOSING = "Choosing the weight"


@dataclass(frozen=True)
class Fitted:
    """Holds trained towers, and all else that their bundle must have."""

    towers: TwoTowers
    known: Known
    memory: ClickMemory
    neutral: float
    expansion: Expansion
    vocabulary: Vocabulary
    validation: ValidationResult
    expansion_gain: Difference | None


def fit(data: TrainingData, config: TrainingConfig, teacher: Teacher | None, loop: Loop) -> Fitted:
    """Train towers on the data, and choose the rule, the weight, and how much of the labels the towers keep."""
    fitter = _Fitter(data, config, teacher, loop)
    validator = Validator(data, config, fitter.hashing, fitter.bags)

    def validate(run: FineTuning) -> tuple[ValidationResult, Difference | None]:
        loop.progress.advance(_CHOOSING, 0, None)
        result = validator.validate(run)
        run.keep(result.setting.label_share)
        gain = validator.expansion_gain(run.towers, result.setting) if result.setting.weight else None
        loop.progress.advance(_CHOOSING, 1, 1)
        return result, gain

    validation = ValidationResult(config.unchecked, "none")
    expansion_gain = None
    holds_some_out = data.held.train != data.train
    if data.dev and holds_some_out:
        validation_run = fitter.learn(data.held.train, set(data.held.documents), for_validation=True)
        validation, expansion_gain = loop.context.run_on_leader(lambda: validate(validation_run))
        del validation_run  # It holds three copies of the weights.

    share_is_open = bool(data.dev) and not holds_some_out  # Then the final run itself can be validated.
    final_run = fitter.learn(data.train if share_is_open or validation.setting.label_share else [], ())
    if share_is_open:
        validation, expansion_gain = loop.context.run_on_leader(lambda: validate(final_run))
    final_run.keep(validation.setting.label_share)

    memory = validator.memory_of(data.train)
    learnt = data.train if validation.setting.label_share or memory else []
    return Fitted(
        towers=final_run.towers,
        known=config.known.plus(relevant_documents(learnt), (query.text for query in learnt)),
        memory=memory,
        neutral=validator.neutral_cosine(final_run.towers),
        expansion=validator.expansion(final_run.towers),
        vocabulary=validator.vocabulary_of(data.train),
        validation=validation,
        expansion_gain=expansion_gain,
    )


class _Fitter:
    """Holds what the two runs share, so that it is computed once."""

    def __init__(self, data: TrainingData, config: TrainingConfig, teacher: Teacher | None, loop: Loop) -> None:
        self.data = data
        self.config = config
        self.loop = loop
        self.sample = [data.documents[id] for id in data.sample]
        # Only the towers' hashing is used here, so one document is enough to make them.
        towers = config.first_towers(self.sample[:1], loop)
        self.hashing = towers.hashing
        self.bags = towers.document_bags(data.documents.values())
        self.distillation_set = self._make_distillation_set(teacher)

    def learn(
        self, queries: Sequence[JudgedQuery], unseen: Collection[str], *, for_validation: bool = False
    ) -> FineTuning:
        """Distil towers and fine-tune them on `queries`, without the documents whose ids are in `unseen`."""
        data = self.data
        prefix = "Trial: " if for_validation else ""
        is_unseen = np.array([id in unseen for id in data.sample])
        seen_sample = [self.sample[position] for position in np.flatnonzero(~is_unseen)]
        towers = self.config.first_towers(seen_sample or self.sample, self.loop)
        if self.distillation_set:
            checked = {query.text for query in data.checks} if for_validation else set()
            unseen_queries = checked - {query.text for query in queries}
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
            epochs=self.config.epochs or default_epochs(self.config.recipe, len(data.train)),
            loss=self.config.loss,
            name=f"{prefix}Learning the judgments",
        )

    def _make_distillation_set(self, teacher: Teacher | None) -> DistillationSet | None:
        if teacher:
            real_queries = sorted({query.text for query in self.data.train})
            return DistillationSet.from_teacher(teacher, self.sample, real_queries)
        if self.config.parent:
            return None
        text_match = untrained(RECIPES["bag"], self.sample, self.config.seed)
        return DistillationSet.from_towers(text_match, self.sample)
