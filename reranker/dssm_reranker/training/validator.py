"""Tries trained towers on the queries that were kept out of training, beside the other signals."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import hashes_of
from dssm_encoder.clicks.own import OwnClicks
from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.vocabulary import Vocabulary
from dssm_encoder.scoring.expansion import Expansion
from dssm_encoder.scoring.rule import DEFAULT_WINDOW, WITH_A_NEUTRAL, ScoringRule, Signals
from dssm_encoder.scoring.signals import SIGNALS, Hits
from dssm_encoder.scoring.spread import Spread
from dssm_encoder.text.rarity import Rarity
from dssm_encoder.text.signature import Signatures, sign
from dssm_encoder.text.title import Titles
from dssm_encoder.text.word_hashing import WordHashing
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.export import export
from dssm_encoder.training.towers import TwoTowers
from dssm_encoder.training.trainer import FineTuning
from dssm_reranker.backends.trial import Trial
from dssm_reranker.data.judgments import JudgedQuery, relevant_documents
from dssm_reranker.evaluation.difference import Difference, QueryMask, Sample
from dssm_reranker.query.hybrid import is_hybrid
from dssm_reranker.training import neighbours
from dssm_reranker.training.by_time import clicks_of, has_usage
from dssm_reranker.training.candidates import Candidates, Corpus
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.defaults import FOR_TENANTS
from dssm_reranker.training.served import OnTheNode
from dssm_reranker.training.setting import Setting, numeric_fields
from dssm_reranker.training.spread import measure_spread
from dssm_reranker.training.training_data import TrainingData
from dssm_reranker.training.validation import LABEL_SHARES, Validation, ValidationResult
from dssm_reranker.training.window import smallest_window


@dataclass(frozen=True)
class Choice:
    """Holds what the held-out queries have decided."""

    validation: ValidationResult
    window: int = DEFAULT_WINDOW
    expansion_gain: Difference | None = None
    spread: Spread | None = None


class Validator:
    """Holds what every measurement of some towers needs, so that it is computed once."""

    def __init__(
        self, data: TrainingData, config: TrainingConfig, hashing: WordHashing, documents: Bags, trial: Trial
    ) -> None:
        self._trial = trial
        self._data = data
        self._config = config
        checked = data.checked_documents().union(data.sample)
        self._documents = documents.take(np.flatnonzero([id in checked for id in data.documents]))
        words = {id: list(map(hashing.words, texts)) for id, texts in data.documents.items() if id in checked}
        self.rarity = Rarity.of(words[id] for id in data.sample)
        self._corpus = Corpus(
            positions={id: position for position, id in enumerate(words)},
            hashing=hashing,
            documents=_without_vectors(words, config.vector_format),
            numbers={name: _in_order(values, words) for name, values in data.numbers.items()},
            groups=data.groups,
            expansion=Expansion(score=neighbours.typical_best_score(data.hits, hashing)),
            rarity=self.rarity,
        )
        self._clicks = self.clicks_of(data.held.train)
        self._candidates = Candidates(data.checks, data.scored_hits(), self._corpus, self._clicks.open())
        weights = np.array([query.frequency if query.from_clicks else 1.0 for query in data.checks], np.float64)
        self._sample = Sample(weights, np.array([query.clients for query in data.checks]) * (weights > 0))
        self._is_dev = np.arange(len(data.checks)) < len(data.dev)

    def clicks_of(self, queries: Sequence[JudgedQuery]) -> OwnClicks:
        """Gathers the clicks in some judgments. If training has no log, the parent's clicks stay."""
        if self._config.parent and not has_usage(self._data.train):
            return self._config.parent.read_clicks()
        return clicks_of(queries, self._corpus.hashing.alphabet, self._trial.runner.target.id_field)

    def choose(self, run: FineTuning, fields: Sequence[str]) -> Choice:
        """Chooses a setting and a window for towers that have not learnt the checks."""
        signals = {}
        for share in LABEL_SHARES if self._data.train else (0.0,):
            run.keep(share)
            signals[share], _ = self._signals(run.towers, self._candidates)
        validation = Validation(
            candidates=self._candidates,
            signals=signals,
            template=self._template() if self._config.allows_every_signal else None,
            defaults=self._config.defaults,
            sample=self._sample,
            dev=self._is_dev,
            groups=self._groups(),
            by_time=self._data.by_time,
            held_out=bool(self._data.held.queries),
            seed=self._config.seed,
            gets_fresh_clicks=not self._config.keeps_clicks,
        )
        result = validation.run(self.assumed())
        setting = result.setting
        if not setting.weight:
            return Choice(result)
        run.keep(setting.label_share)
        window = self._window(signals[min(setting.label_share, max(signals))], setting)
        choice = Choice(result, window, spread=self._spread(run.towers, setting))
        on_the_node = self._on_the_node(run.towers, fields, choice)
        if not self._is_served_as_tried():
            result = on_the_node.served().judging(result, self._groups())
        if not result.setting.weight:
            return Choice(result)
        return replace(choice, validation=result, expansion_gain=on_the_node.expansion_gain())

    def assumed(self) -> Setting:
        """Gives the setting that needs no judgments: the parent's, or else the defaults."""
        config = self._config
        if config.inherited or not config.allows_every_signal:
            return config.unchecked
        return Setting.of(0.0, {**config.defaults, **(FOR_TENANTS if config.for_tenants else {})}, self._template())

    def neutral_cosine(self, towers: TwoTowers) -> float:
        """Measures the cosine that a document with no vector should get."""
        _, neutral = self._signals(towers, self._candidates)
        return neutral

    def expansion(self, towers: TwoTowers) -> Expansion:
        """Measures how near a neighbour must be under these towers, and what an added document should score."""
        data = self._data
        hashing = self._corpus.hashing
        nonsense = neighbours.nonsense([data.documents[id] for id in data.sample], hashing, self._config.seed)
        least, if_familiar = neighbours.least_cosines(*self._vectors(towers, nonsense), data.documents_in_index)
        return Expansion(min_cosine=least, familiar_cosine=if_familiar, score=self._corpus.expansion.score)

    def vocabulary_of(self, queries: Sequence[JudgedQuery]) -> Vocabulary:
        """Gathers the words of the documents, and of some queries. What only one client typed may be private."""
        shared = [query for query in queries if not query.usage or any(used.clicks for used in query.usage.values())]
        texts = chain(chain.from_iterable(self._data.documents.values()), (query.text for query in shared))
        return Vocabulary.of(map(self._corpus.hashing.words, texts))

    def _spread(self, towers: TwoTowers, setting: Setting) -> Spread | None:
        """It takes whole windows, and not only the hits that were shown."""
        candidates = Candidates(self._data.with_whole_windows(), self._data.hits, self._corpus, self._clicks.open())
        signals, _ = self._signals(towers, candidates)
        return measure_spread(candidates, signals, setting, self._corpus.expansion.score)

    def _on_the_node(self, towers: TwoTowers, fields: Sequence[str], choice: Choice) -> OnTheNode:
        setting = choice.validation.setting
        with tempfile.TemporaryDirectory(prefix="dssm-trial-") as folder:
            bundle = export(
                towers,
                Path(folder),
                fields=fields,
                weight=setting.weight,
                window=choice.window,
                rule=setting.rule,
                clicks=self._clicks,
                expansion=self.expansion(towers),
                spread=choice.spread,
                vocabulary=self.vocabulary_of(self._data.held.train),
                rarity=self.rarity,
                neutral=self.neutral_cosine(towers),
                documents_of=self._config.documents_of,
            )
            encoder = Encoder(bundle.path)
        data = self._data
        return OnTheNode(self._trial, encoder, data.checks, self._sample, self._is_dev, data.shown_only)

    def _is_served_as_tried(self) -> bool:
        """The offline order of a plain search is the node's. Its figures are of every query, and need no correction."""
        deployment = self._trial.deployment
        ranking = deployment.ranking
        body = self._trial.runner.template.body
        is_plain = not (self._candidates.has_rules or body.keys() & {"sort", "collapse"} or is_hybrid(body))
        has_settings = ranking.expand or ranking.window or ranking.pin or ranking.bury or deployment.overrides
        return is_plain and not has_settings and not any(query.from_clicks for query in self._data.checks)

    def _window(self, signals: Signals, setting: Setting) -> int:
        """Clicks can lift a hit from any depth, and can't show that fewer hits will do."""
        if self._clicks.content or any(query.from_clicks for query in self._data.checks):
            return DEFAULT_WINDOW
        merit = setting.rule.merit(signals)
        return smallest_window(self._candidates, merit, setting, self._sample, self._data.page_size)

    def _vectors(self, towers: TwoTowers, texts: Sequence[str]) -> tuple[Floats, Floats]:
        return towers.query.encode(towers.query_bags(texts)), towers.document.encode(self._documents)

    def _signals(self, towers: TwoTowers, candidates: Candidates) -> tuple[Signals, float]:
        return candidates.signals(*self._vectors(towers, candidates.texts))

    def _template(self) -> ScoringRule:
        of_hits = {name: self._candidates.fixed_signals[name][self._candidates.is_hit] for name in WITH_A_NEUTRAL}
        neutrals = {f"neutral_{name}": round(float(hits.mean()), 4) for name, hits in of_hits.items() if len(hits)}
        template = {
            "exact": int(self._config.vector_format >= SIGNALS["exact"].vector_format),
            "numeric": numeric_fields(self._corpus.numbers, self._config.numeric_signals),
        }
        return ScoringRule.model_validate(template | neutrals)

    def _groups(self) -> dict[str, QueryMask]:
        learnt = self._data.held.train
        known = self._config.known.plus(relevant_documents(learnt), (query.text for query in learnt))
        new = np.array([known.seeks_new(query.grades) for query in self._data.checks])
        groups = {"known": ~new, "new": new}
        if self._data.by_time:
            seen = np.array([known.has_query(query.text) for query in self._data.checks])
            groups = {"seen": seen, "unseen": ~seen} | groups
        return groups


def _without_vectors(documents: Mapping[str, Sequence[Sequence[str]]], vector_format: int) -> Hits:
    """`documents` has the words of each field."""
    return Hits(
        vectors=np.zeros((len(documents), 0), np.float32),
        titles=Titles.of([fields[0] for fields in documents.values()]),
        signatures=Signatures([sign(fields, max(vector_format, 2)) for fields in documents.values()]),
        keys=list(documents),
        key_hashes=hashes_of(list(documents)),
    )


def _in_order(values: dict[str, float], ids: Iterable[str]) -> Floats:
    return np.array([values.get(id, np.nan) for id in ids], np.float32)
