"""Decides whether a search may gain documents, and takes the steps that find them. Reranker.java is its twin."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_reranker.backends.client.additions import Additions
from dssm_reranker.backends.client.scoring import Caller, Scoring
from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.shape import allows_widening, check_shape, orders_by_score
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.lookups import looked_up
from dssm_reranker.serving.search_request import Part, SearchRequest, failures, found_nothing


@dataclass(frozen=True, slots=True)
class Expander:
    """Adds documents to one search, for expansion, an override or a rescue."""

    counts: Counts
    search: SearchRequest
    caller: Caller
    scorings: Sequence[Scoring]
    query_text: str | None

    def expanded(self) -> Part[SearchRequest]:
        """Returns the search with the documents that expansion or an override adds, or as it is if there are none."""
        scoring = self.scorings[0]
        may_add = scoring.weight and (scoring.ranking.expand or scoring.overrides)
        additions = self._additions(as_rescue=False) if may_add else None
        if additions is None:
            return self.search
        neighbours = None
        if scoring.ranking.expand:
            neighbours = yield from self._neighbours(additions)
            self.counts.add("expanded")
        body = additions.expanded(neighbours)
        return self.search if body is self.search.body else self.search.with_body(body)

    def should_rescue(self, answer: Json) -> bool:
        """Tells whether rescue is on, and the search found nothing."""
        return self.scorings[0].ranking.rescue and not failures(answer) and found_nothing(self.search, answer)

    def rescues(self) -> Part[list[SearchRequest]]:
        """Returns the searches to try in turn. The second is for a cluster that forbids fuzzy queries."""
        additions = self._additions(as_rescue=True)
        if additions is None:
            return []
        neighbours = yield from self._neighbours(additions)
        return [self.search.with_body(additions.expanded(neighbours, by_spelling=fuzzy)) for fuzzy in (True, False)]

    def _additions(self, *, as_rescue: bool) -> Additions | None:
        """Clicked ids and neighbours are one model's, and mean nothing in another index."""
        search = self.search
        [scoring, *others] = self.scorings
        if others or scoring.encoder is None:
            return None
        try:
            if not allows_widening(search.whole):
                return None
            if not as_rescue and orders_by_score(search.whole):
                # Only reranking can put added hits in their place among others that are ordered by score.
                check_shape(search.whole)
            return Additions.of(search.body, scoring, scoring.encoder, self.query_text)
        except Exception:  # A Skip, or a query that only the engine can read.
            return None

    def _neighbours(self, additions: Additions) -> Part[dict[str, float]]:
        try:
            return (yield from looked_up(additions.neighbours(self.caller), self.search, self.caller))
        except Exception as error:  # The search goes on without them.
            self.counts.add("neighbour_errors")
            self.counts.warn("A search's neighbours could not be found", repr(error))
            return {}
