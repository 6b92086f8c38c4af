"""Ranks one search as a deployment, an arm or the request says, and falls back on the search as it came."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_reranker.backends.script.rescoring import Scoring, rescored
from dssm_reranker.backends.script.rescue import Rescue, found_nothing
from dssm_reranker.cluster.connection import Json, reason
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.record import Deployment, Ranking
from dssm_reranker.experiments.definition import Arm, Experiment
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.options import Options
from dssm_reranker.serving.search_request import SearchRequest, Steps, failures, hits_of, note
from dssm_reranker.serving.snapshot import Snapshot
from dssm_reranker.serving.vector_check import VectorCheck

_NOT_DUE_TO_RERANKING = (401, 429)
_SCOPE_PARAMS = (
    "index",
    "routing",
    "preference",
    "search_pipeline",
    "timeout",
    "ignore_unavailable",
    "allow_no_indices",
    "expand_wildcards",
)
"""The parameters that say which documents a search may see."""
_NO_RANKING = Ranking()


@dataclass(frozen=True, slots=True)
class FailOpenReranker:
    """Reranks one search in such a way that its caller gets BM25's answer if reranking fails."""

    snapshot: Snapshot
    counts: Counts
    indexes: Sequence[Index]
    options: Options
    experiment: Experiment | None = None
    arm: Arm | None = None
    """The arm of `experiment` that serves the search."""

    def rank(self, search: SearchRequest, *, may_rescue: bool = True) -> Steps:
        """Sends the search reranked, or as it came if that is skipped or fails. It may rescue one with no hits."""
        scorings = []
        reranked = None
        try:
            scorings = self._scorings(search)
            body = rescored(search.body, scorings, self.options.words, search.from_url)
            vector_fields = [scoring.encoder.manifest.vector_field for scoring in scorings if scoring.encoder]
            check = VectorCheck.of(search, vector_fields)
            reranked = search.with_body(check.added_to(body))
        except Skip as skip:
            self.counts.skip(skip.reason)
        except Exception as error:  # Most likely the search is malformed, and the engine will say how.
            self._count_failure(repr(error))

        answer = yield reranked or search
        if reranked:
            if failures(answer) and answer.get("status") not in _NOT_DUE_TO_RERANKING:
                plain = yield search
                reranking_is_to_blame = failures(plain) < failures(answer)
                if reranking_is_to_blame:
                    self._count_failure(_cause_of(answer))
                if reranking_is_to_blame or "error" in answer:
                    return plain
            if check.found_none(answer):
                self.counts.skip("no_vectors")
                self.counts.warn("A search saw no vector", "its user's role hides the field dssm, or a backfill is due")
            else:
                self.counts.add("reranked")

        if may_rescue and len(scorings) == 1 and scorings[0].ranking.rescue and not failures(answer):
            return (yield from self._rescue(search, scorings[0], answer))
        return answer

    def _scorings(self, search: SearchRequest) -> list[Scoring]:
        """Says how the indexes of each deployment in the search are scored, or raises `Skip`."""
        skip_if(self.options.enabled is False, "switched_off")
        by_deployment: dict[str | None, list[Index]] = {}
        for index in self.indexes:
            by_deployment.setdefault(index.deployment, []).append(index)
        scorings = [self._scoring(indexes) for indexes in by_deployment.values()]
        skip_if(not any(scoring.has_model for scoring in scorings), "bm25_arm" if self.arm else "not_enabled")
        skip_if("scroll" in search.params, "scroll")
        return scorings

    def _scoring(self, indexes: Sequence[Index]) -> Scoring:
        deployment = self.snapshot.deployment_of(indexes[0])
        if deployment is None:
            return Scoring(indexes, None, 0, _NO_RANKING)
        model, weight = self._model_and_weight(deployment)
        if model is None:
            return Scoring(indexes, None, 0, deployment.ranking)
        ranking = deployment.ranking
        if self.options.window is not None or self.options.every_match is not None:
            overrides = self.options.model_dump(include={"window", "every_match"}, exclude_none=True)
            ranking = ranking.but(**overrides)
        encoder = self.snapshot.encoders.get(model)
        if encoder is None:
            return Scoring(indexes, None, 0, ranking, awaits_model=True)
        if weight is None:
            weight = encoder.manifest.weight
        return Scoring(indexes, encoder, weight, ranking)

    def _model_and_weight(self, deployment: Deployment) -> tuple[str | None, float | None]:
        """The arm comes first, then the search's own options, and then what the deployment serves."""
        if self.arm and deployment.experiment == self.experiment:
            return self.arm.model, self.arm.weight
        options = self.options
        serving = deployment.serving
        if serving and options.model in (None, serving.id):
            weight = serving.weight if options.weight is None else options.weight
            return serving.id, weight
        return options.model, options.weight

    def _rescue(self, search: SearchRequest, scoring: Scoring, original: Json) -> Steps:
        """Returns the nearest documents if the `original` answer found nothing, and otherwise that answer."""
        if not scoring.encoder or "q" in search.params or not found_nothing(original, search.whole):
            return original
        try:
            rescue = Rescue.of(search.body, scoring.encoder, self.options.words)
        except Exception:  # A Skip, or a query that only the engine can read.
            return original
        deployment = self.snapshot.deployment_of(scoring.indexes[0])
        knn_engine = self.snapshot.engine if deployment and deployment.knn else None
        same_scope = search.keeping(_SCOPE_PARAMS)

        answer = yield same_scope.with_body(rescue.nearest(knn_engine))
        if failures(answer) and answer.get("status") not in _NOT_DUE_TO_RERANKING:
            rescue = rescue.by_vector_alone()  # A cluster can forbid fuzzy queries.
            answer = yield same_scope.with_body(rescue.nearest(knn_engine))
        if not failures(answer):
            ids = [hit["_id"] for hit in hits_of(answer)]
            if not ids:
                return original
            answer = yield search.with_body(rescue.among(ids))
        if failures(answer):
            self.counts.add("rescue_errors")
            self.counts.warn("A search could not be rescued", reason(answer.get("error") or answer["_shards"]))
            return original
        self.counts.add("rescued")
        note(answer, rescued=True)
        return answer

    def _count_failure(self, cause: str) -> None:
        self.counts.skip("error")
        self.counts.warn("A search could not be reranked, and kept BM25's order", cause)


def _cause_of(failed_answer: Json) -> str:
    if failed_answer.get("error"):
        return reason(failed_answer["error"])
    shard_failures = failed_answer["_shards"].get("failures", [""])
    return reason(shard_failures[0])
