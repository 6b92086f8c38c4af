"""Ranks one search as a deployment, an arm or the request says, and falls back on the search as it came."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_reranker.backends.script.rescoring import Scoring, rescored
from dssm_reranker.backends.script.rescue import Rescue, found_nothing
from dssm_reranker.cluster.connection import Json, reason
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.experiments.definition import Arm, Experiment
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.serving.catalog import Snapshot
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.options import Options
from dssm_reranker.serving.search_request import Search, Steps, failures, hits_of, note
from dssm_reranker.serving.vector_check import VectorCheck

_NOT_OUR_DOING = (401, 429)
_WHERE = (
    *("index", "routing", "preference", "search_pipeline", "timeout"),
    *("ignore_unavailable", "allow_no_indices", "expand_wildcards"),
)
"""The parameters that say which documents a search may see."""
_NOBODY = Deployment(name="")


@dataclass(frozen=True, slots=True)
class Ranker:
    snapshot: Snapshot
    counts: Counts
    indexes: Sequence[Index]
    asked: Options
    served: tuple[Experiment, Arm] | None = None

    def rank(self, search: Search, *, may_rescue: bool = True) -> Steps:
        scorings, reranked = [], None
        try:
            scorings = self._scorings(search)
            body = rescored(search.body, scorings, self.asked.words, search.from_url)
            check = VectorCheck.of(search, [one.encoder.manifest.vector_field for one in scorings if one.encoder])
            reranked = search.with_body(check.added_to(body))
        except Skip as skip:
            self.counts.skip(skip.reason)
        except Exception as error:  # Most likely the search is malformed, and the engine will say how.
            self._failed(repr(error))
        answer = yield reranked or search
        if reranked and failures(answer) and answer.get("status") not in _NOT_OUR_DOING:
            plain = yield search
            if failures(plain) < failures(answer):
                self._failed(reason(answer.get("error") or answer["_shards"].get("failures", [""])[0]))
            if failures(plain) < failures(answer) or "error" in answer:
                return plain
        if reranked and check.found_none(answer):
            self.counts.skip("no_vectors")
            self.counts.warn("A search saw no vector", "its user's role hides the field dssm, or a backfill is due")
        elif reranked:
            self.counts.add("reranked")
        if may_rescue and len(scorings) == 1 and scorings[0].ranking.rescue and not failures(answer):
            return (yield from self._rescue(search, scorings[0], answer))
        return answer

    def _scorings(self, search: Search) -> list[Scoring]:
        skip_if(self.asked.enabled is False, "switched_off")
        groups: dict[str | None, list[Index]] = {}
        for index in self.indexes:
            groups.setdefault(index.deployment, []).append(index)
        scorings = [self._scoring(indexes) for indexes in groups.values()]
        skip_if(not any(scoring.encoder for scoring in scorings), "bm25_arm" if self.served else "not_enabled")
        skip_if("scroll" in search.params, "scroll")
        return scorings

    def _scoring(self, indexes: Sequence[Index]) -> Scoring:
        asked, deployment = self.asked, self.snapshot.deployment_of(indexes[0]) or _NOBODY
        model, weight = asked.model, asked.weight
        if self.served and deployment.experiment == self.served[0]:
            model, weight = self.served[1].model, self.served[1].weight
        elif (serving := deployment.serving) and model in (None, serving.id):
            model, weight = serving.id, serving.weight if weight is None else weight
        if model is None or deployment is _NOBODY:
            return Scoring(indexes, None, 0, deployment.ranking)
        if (encoder := self.snapshot.encoders.get(model)) is None:
            raise Skip("model_not_ready")
        ranking = deployment.ranking
        if asked.window is not None or asked.every_match is not None:
            ranking = ranking.but(**asked.model_dump(include={"window", "every_match"}, exclude_none=True))
        return Scoring(indexes, encoder, encoder.manifest.weight if weight is None else weight, ranking)

    def _rescue(self, search: Search, scoring: Scoring, empty: Json) -> Steps:
        if not scoring.encoder or "q" in search.params or not found_nothing(empty, search.whole):
            return empty
        try:
            rescue = Rescue.of(search.body, scoring.encoder, self.asked.words)
        except Exception:  # A Skip, or a query that only the engine can read.
            return empty
        knn = self.snapshot.engine if (self.snapshot.deployment_of(scoring.indexes[0]) or _NOBODY).knn else None
        answer = yield search.keeping(_WHERE).with_body(rescue.nearest(knn))
        if failures(answer) and answer.get("status") not in _NOT_OUR_DOING:  # A cluster can forbid fuzzy queries.
            rescue = rescue.by_vector_alone()
            answer = yield search.keeping(_WHERE).with_body(rescue.nearest(knn))
        if not failures(answer):
            if not (ids := [hit["_id"] for hit in hits_of(answer)]):
                return empty
            answer = yield search.with_body(rescue.among(ids))
        if failures(answer):
            self.counts.add("rescue_errors")
            self.counts.warn("A search could not be rescued", reason(answer.get("error") or answer["_shards"]))
            return empty
        self.counts.add("rescued")
        note(answer, rescued=True)
        return answer

    def _failed(self, cause: str) -> None:
        self.counts.skip("error")
        self.counts.warn("A search could not be reranked, and kept BM25's order", cause)
