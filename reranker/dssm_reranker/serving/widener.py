"""Decides whether a search may gain documents, and takes the step that finds them. Reranker.java is its twin."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from dssm_reranker.backends.script.additions import Additions
from dssm_reranker.backends.script.rescoring import Scoring
from dssm_reranker.cluster.connection import Json, cause_of
from dssm_reranker.query.shape import allows_widening, check_shape, orders_by_score
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.search_request import SearchRequest, failures, found_nothing, hits_of
from dssm_reranker.serving.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Widener:
    """Widens one search, for expansion or for a rescue."""

    snapshot: Snapshot
    counts: Counts
    search: SearchRequest
    scorings: Sequence[Scoring]
    query_text: str | None

    def expanded(self) -> Generator[SearchRequest, Json, SearchRequest]:
        """Returns the search with the documents that expansion or an override adds, or as it is if there are none."""
        scoring = self.scorings[0]
        may_add = scoring.weight and (scoring.ranking.expand or scoring.overrides)
        additions = self._additions(as_rescue=False) if may_add else None
        if additions is None:
            return self.search
        additions = additions.with_first(scoring.overrides, alone=not scoring.ranking.expand)
        if not scoring.ranking.expand:
            body = additions.widened((), by_spelling=False)
            return self.search if body is self.search.body else self.search.with_body(body)
        neighbours = yield from self._nearest(additions)
        self.counts.add("expanded")
        return self.search.with_body(additions.widened(neighbours, by_spelling=False))

    def should_rescue(self, answer: Json) -> bool:
        """Tells whether rescue is on, and the search found nothing."""
        return self.scorings[0].ranking.rescue and not failures(answer) and found_nothing(self.search, answer)

    def rescues(self) -> Generator[SearchRequest, Json, list[SearchRequest]]:
        """Returns the searches to try in turn. The second is for a cluster that forbids fuzzy queries."""
        additions = self._additions(as_rescue=True)
        if additions is None:
            return []
        neighbours = yield from self._nearest(additions)
        return [self.search.with_body(additions.widened(neighbours, by_spelling=fuzzy)) for fuzzy in (True, False)]

    def _additions(self, *, as_rescue: bool) -> Additions | None:
        """Clicked ids and neighbours are one model's, and mean nothing in another index."""
        search = self.search
        encoder = self.scorings[0].encoder
        if len(self.scorings) > 1 or encoder is None or "q" in search.params:
            return None
        try:
            if not allows_widening(search.whole):
                return None
            if not as_rescue and orders_by_score(search.whole):
                # Only reranking can put added hits in their place among others that are ordered by score.
                check_shape(search.whole)
            return Additions.of(search.body, encoder, self.scorings[0].place, self.query_text)
        except Exception:  # A Skip, or a query that only the engine can read.
            return None

    def _nearest(self, additions: Additions) -> Generator[SearchRequest, Json, list[Json]]:
        deployment = self.snapshot.deployment_of(self.scorings[0].indexes[0])
        knn_engine = self.snapshot.engine if deployment and deployment.knn else None
        answer = yield self.search.in_its_scope(additions.nearest(knn_engine))
        if failures(answer):
            self.counts.add("neighbour_errors")
            self.counts.warn("A search's neighbours could not be found", cause_of(answer))
            return []
        return hits_of(answer)
