"""Ranks one search as a deployment, an arm or the request says, and falls back on the search as it came."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.reranking import reranked
from dssm_reranker.backends.client.scoring import Caller, Scoring
from dssm_reranker.backends.outcomes import OUTCOMES, RERANKED, stats_group
from dssm_reranker.cluster.connection import Json, cause_of
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.parts import Ranking
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.experiments.definition import BM25, Arm, Experiment
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.serving.arm_pipelines import arm_named_by
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.expander import Expander
from dssm_reranker.serving.lookups import looked_up
from dssm_reranker.serving.options import NO_OPTIONS, Options
from dssm_reranker.serving.search_request import (
    SearchRequest,
    Steps,
    failed_by_our_fault,
    failures,
    found_nothing,
    note,
)
from dssm_reranker.serving.snapshot import Snapshot

_RANKING_OPTIONS = {"window", "every_match", "expand", "rescue"}
_NO_RANKING = Ranking()


@dataclass(slots=True)
class _Outcome:
    """How one search fares: `reranked`, or the reason why not."""

    name: str = RERANKED
    is_unseen: bool = True

    def note_query(self, query: EncodedQuery) -> None:
        self.is_unseen &= not query.clicked


@dataclass(frozen=True, slots=True)
class FailOpenReranker:
    """Reranks one search in such a way that its caller gets BM25's answer if reranking fails."""

    catalog: Catalog
    snapshot: Snapshot
    indexes: Sequence[Index]
    options: Options
    experiment: Experiment | None = None
    arm: Arm | None = None
    """The arm of `experiment` that serves the search."""

    @property
    def counts(self) -> Counts:
        return self.catalog.counts

    def rank(self, search: SearchRequest, *, may_rescue: bool = True) -> Steps:
        """Sends the search reranked, or as it came if that is skipped or fails. It may expand or rescue it too."""
        start = time.monotonic()
        outcome = _Outcome()
        try:
            scorings = self._scorings(search)
        except Skip as skip:
            outcome.name = skip.reason
            answer = yield search
        else:
            caller = self._caller(search)
            expander = Expander(self.counts, search.with_query_in_body(), caller, scorings, self.options.words)
            expanded = yield from expander.expanded()
            answer = yield from self._rerank(expanded, scorings, caller, fallback=search, outcome=outcome)
            if may_rescue and expander.should_rescue(answer):
                answer = yield from self._rescue(expander, scorings, answer)
        self._count(outcome, time.monotonic() - start, is_empty=found_nothing(search, answer))
        return answer

    def _caller(self, search: SearchRequest) -> Caller:
        named = search.params.get("search_pipeline")
        has_default = any(index.search_pipeline for index in self.indexes)
        has_pipeline = has_default or "search_pipeline" in search.body or bool(named and not arm_named_by(named))
        scope = search.target, str(search.scope), str(search.body.get("search_pipeline"))
        caller = Caller(self.catalog.caches, search.user, scope)
        return caller.with_pipeline(search.body) if has_pipeline else caller

    def _count(self, outcome: _Outcome, seconds: float, *, is_empty: bool) -> None:
        """A search that names a model, or switches reranking off, is a tool's, and no part of the traffic."""
        if outcome.name == RERANKED:
            self.counts.add(RERANKED)
        else:
            self.counts.skip(outcome.name)
        deployment = next(filter(None, map(self.snapshot.deployment_of, self.indexes)), None)
        if deployment is None or self.options.model or self.options.enabled is False:
            return
        model, _ = self._model_and_weight(deployment)
        with self.counts.traffic(deployment.name, model or BM25) as traffic:
            traffic.outcomes[outcome.name] += 1
            traffic.unseen += outcome.name == RERANKED and outcome.is_unseen
            traffic.answered(seconds, found_nothing=is_empty)

    def _rerank(
        self,
        search: SearchRequest,
        scorings: Sequence[Scoring],
        caller: Caller,
        fallback: SearchRequest | None,
        outcome: _Outcome,
    ) -> Steps:
        """Sends the search reranked if it can be. If that fails, and `fallback` doesn't, it gives that one's answer."""
        try:
            steps = reranked(search.body, scorings, caller, self.options.words, search.from_url, outcome.note_query)
            body = yield from looked_up(steps, search, caller)
            sent = self._counted(search.with_body(body), RERANKED, scorings)
        except Skip as skip:
            outcome.name = skip.reason
            sent = self._counted(search, skip.reason, scorings)
        except Exception as error:
            plain = yield fallback or search
            if "error" not in plain:  # Otherwise the search itself is at fault, and the engine has said how.
                self._note_failure(outcome, repr(error))
            return plain

        answer = yield sent
        if fallback and sent.body is not fallback.body and failed_by_our_fault(answer):
            plain = yield fallback
            reranking_is_to_blame = failures(plain) < failures(answer)
            if reranking_is_to_blame:
                self._note_failure(outcome, cause_of(answer))
            if reranking_is_to_blame or "error" in answer:
                return plain
        return answer

    def _counted(self, search: SearchRequest, outcome: str, scorings: Sequence[Scoring]) -> SearchRequest:
        """Has the index count the outcome, for `status`."""
        encoder = next((scoring.encoder for scoring in scorings if scoring.encoder), None)
        if encoder is None or self.options.model or outcome not in OUTCOMES:
            return search
        return search.counted_as(stats_group(encoder.manifest.id, outcome))

    def _scorings(self, search: SearchRequest) -> list[Scoring]:
        """Says how the indexes of each deployment in the search are scored, or raises `Skip`."""
        skip_if(self.options.enabled is False, "switched_off")
        by_deployment: dict[tuple[str | None, str | None], list[Index]] = {}
        for index in self.indexes:
            by_deployment.setdefault((index.deployment, index.alias_filter), []).append(index)
        scorings = [self._scoring(search, indexes) for indexes in by_deployment.values()]
        skip_if(not any(scoring.has_model for scoring in scorings), "bm25_arm" if self.arm else "not_enabled")
        skip_if("scroll" in search.params, "scroll")
        return scorings

    def _scoring(self, search: SearchRequest, indexes: Sequence[Index]) -> Scoring:
        deployment = self.snapshot.deployment_of(indexes[0])
        if deployment is None:
            return Scoring(indexes, None, 0, _NO_RANKING)
        model, weight = self._model_and_weight(deployment)
        if model is None:
            return Scoring(indexes, None, 0, deployment.ranking)
        ranking = deployment.ranking
        if self.options is not NO_OPTIONS:
            ranking = ranking.but(**self.options.model_dump(include=_RANKING_OPTIONS, exclude_none=True))
        if ranking.expand and self.experiment and self.experiment.interleaved:
            # An interleaved page has the control's total and facets, so neither of its rankings is expanded.
            ranking = ranking.but(expand=False)
        encoder = self.snapshot.encoders.get(model)
        version = deployment.table_of(deployment.model(model)) if model in deployment.ids else None
        if encoder is None or (version and version.id not in self.snapshot.tables):
            return Scoring(indexes, None, 0, ranking, awaits_model=True)

        clicks = self.snapshot.tables[version.id] if version else encoder.own_clicks
        neighbours = neighbour_index.name_of(deployment, encoder.manifest.vector_field)
        nearest = functools.partial(self.catalog.nearest, neighbours) if neighbours in self.snapshot.names else None
        scoring = Scoring.of(deployment, indexes, encoder, clicks, nearest)
        scoring = replace(scoring, weight=encoder.manifest.weight if weight is None else weight, ranking=ranking)
        return scoring.for_search(search.body, self.options.context)

    def _model_and_weight(self, deployment: Deployment) -> tuple[str | None, float | None]:
        """The arm comes first, then the search's own options, and then what the deployment serves."""
        if self.arm and deployment.experiment == self.experiment:
            return self.arm.model, self.arm.weight
        options = self.options
        serving = deployment.serving
        named = next((model.id for model in deployment.models if model.name == options.model), options.model)
        if serving and named in (None, serving.id):
            weight = serving.weight if options.weight is None else options.weight
            return serving.id, weight
        return named, options.weight

    def _rescue(self, expander: Expander, scorings: Sequence[Scoring], original: Json) -> Steps:
        """Returns the answer of the expanded search if that finds anything, and otherwise the `original`."""
        answer = original
        for expanded in (yield from expander.rescues()):
            # The search has been counted once already.
            answer = yield from self._rerank(expanded, scorings, expander.caller, fallback=None, outcome=_Outcome())
            if not failed_by_our_fault(answer):
                break
        if failures(answer):
            self.counts.add("rescue_errors")
            self.counts.warn("A search could not be rescued", cause_of(answer))
            return original
        if found_nothing(expander.search, answer):
            return original
        self.counts.add("rescued")
        note(answer, rescued=True)
        return answer

    def _note_failure(self, outcome: _Outcome, cause: str) -> None:
        outcome.name = "error"
        self.counts.warn("A search could not be reranked, and kept BM25's order", cause)
