"""Expands a search by the documents that its text clause missed. Additions.java and AddedQuery.java are its twins.

They are the documents that were clicked for the query, and its neighbours. A rescue also adds those that are spelt
almost like it, since a model that is trained to rank can't place a typo by itself.
"""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.stored_vector import unpack
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client.reading import Reader
from dssm_reranker.backends.client.scoring import Caller, Nearest, Scoring
from dssm_reranker.backends.client.steps import Steps
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.keys import having_keys
from dssm_reranker.deployment.parts import Override
from dssm_reranker.query.clause import ADDED, Added, Clause, unnamed
from dssm_reranker.query.hybrid import is_hybrid
from dssm_reranker.query.processors import with_rerank_text
from dssm_reranker.query.skip import skip_if
from dssm_reranker.query.text import find_query_text
from dssm_reranker.query.widening import Widening, holding

MAX_NEIGHBOURS = 50
_NO_DOCUMENT = {"term": {"_id": "\0"}}
"""Unlike `match_none`, it doesn't make the engine drop the clauses beside it."""
_FUZZY = {"fuzziness": "AUTO", "max_expansions": 10, "minimum_should_match": "2<-34%", "lenient": True}
"""Nonsense is often near one word by chance, and seldom near most of several."""
_MAX_FUZZY_CHARACTERS = 100
"""Each word costs the engine an automaton for each field."""


@dataclass(frozen=True)
class Additions:
    """Finds the documents that one search may gain, and lets them in."""

    body: Json
    scoring: Scoring
    encoder: Encoder
    query: EncodedQuery
    parts: Collection[str]
    """The texts in the query that stand for the query text."""

    @classmethod
    def of(cls, body: Json, scoring: Scoring, encoder: Encoder, query_text: str | None) -> Self:
        """Prepares to expand a search, or raises `Skip`. Without a `query_text`, that is found in the query."""
        fields = encoder.manifest.fields
        whole_query = Clause(body["query"])
        found = find_query_text(whole_query, fields, scoring.place)
        widening = Widening(found.parts, fields[0], scoring.place, lambda clause, _: clause)
        skip_if(widening.apply(whole_query) is None, "no_words")
        query = scoring.query(encoder, found.text if query_text is None else query_text)
        skip_if(not query.vector.any(), "no_features")
        return cls(body, scoring, encoder, query, found.parts)

    def neighbours(self, caller: Caller) -> Steps[dict[str, float]]:
        """Finds the cosine of each neighbour, by the text that it has now and that the caller may see.

        None of the query's filters apply, so that a facet's count is what a click on the facet then finds.
        """
        nearest = self.scoring.nearest
        if nearest is None or self.query.min_cosine > 1:
            return {}
        key = caller.user, caller.scope, self.encoder.manifest.id, self.query.text
        return (yield from caller.caches.recent(key, lambda: self._checked(nearest, caller), MAX_NEIGHBOURS))

    def expanded(self, neighbours: Mapping[str, float] | None, *, by_spelling: bool = False) -> Json:
        """Builds the caller's search, which now matches the additions too. With None, those are an override's alone."""
        scored = self._scored(neighbours)
        title = self.encoder.manifest.fields[0]
        place = self.scoring.place

        def widen(clause: Clause, searched_fields: Collection[str]) -> Clause:
            # An added hit would tell what its title is about, to a user whose role hides that field.
            name = holding(searched_fields, [title], place.layout)[0]
            may_see_title = _here_or_joined({"exists": {"field": name}}, clause)
            added: list[Json] = (
                [{"bool": {"must": {"dis_max": {"queries": scored}}, "filter": may_see_title}}] if scored else []
            )
            if by_spelling:
                added.append(self._spelling(searched_fields))
            if not is_hybrid(self.body):  # Only a second run of its other lists could tell which hits were added.
                added.append(_naming_hits_outside(self.body["query"]))
            return Clause({"dis_max": {"queries": [clause.json, Added(dis_max={"queries": added})]}})

        if not scored and not by_spelling:
            return self.body
        widened = Widening(self.parts, title, place, widen).apply(Clause(self.body["query"]))
        return with_rerank_text(self.body) | {"query": widened.json} if widened else self.body

    def _checked(self, nearest: Nearest, caller: Caller) -> Steps[dict[str, float]]:
        proposed = yield functools.partial(nearest, self.query)
        if not proposed:
            return {}
        size = min(len(proposed), *(index.max_hits for index in self.scoring.indexes))
        _, documents = yield from Reader(caller, [self.scoring]).read(
            {"query": {"ids": {"values": proposed[:size]}}, "size": size}
        )
        manifest = self.encoder.manifest
        vectors = unpack([one.vector for one in documents], manifest.dimensions, manifest.vector_format).vectors
        cosines = zip(documents, (vectors @ self.query.vector).tolist(), strict=True)
        return {document.id: cosine for document, cosine in cosines if cosine >= self.query.min_cosine}

    def _scored(self, neighbours: Mapping[str, float] | None) -> list[Json]:
        """Builds the clauses that give the added documents their scores, in place of BM25's."""
        first = self.scoring.overrides.get(Override.key(self.query.text), Override()).first
        wanted = [] if neighbours is None else self.query.wanted
        chosen = ((self.scoring.id_field, first), (self.query.clicks.keying.id_field, wanted))
        base_score = self.query.base_score
        near = [_scoring({"term": {"_id": id}}, cosine * base_score) for id, cosine in (neighbours or {}).items()]
        return near + [_scoring(having_keys(id_field, keys), base_score) for id_field, keys in chosen if keys]

    def _spelling(self, searched_fields: Collection[str]) -> Json:
        fields = holding(searched_fields, self.encoder.manifest.fields, self.scoring.place.layout)
        return {"multi_match": {"query": self.query.text[:_MAX_FUZZY_CHARACTERS], "fields": fields, **_FUZZY}}


def _here_or_joined(condition: Json, clause: Clause) -> Json:
    """Builds the filter for a condition on a hit itself, or on any document that the clause joins to it."""
    joined = [join.joining(Clause(_here_or_joined(condition, *join.other_scoring))).json for join in clause.joins]
    return {"bool": {"should": [condition, *joined]}} if joined else condition


def _naming_hits_outside(query: Json) -> Json:
    """The engine tries a named query on each hit that it returns, whether or not the clause around it matches."""
    is_added = {"bool": {"must_not": unnamed(query), "_name": ADDED}}
    return {"bool": {"filter": [_NO_DOCUMENT, is_added]}}


def _scoring(filter: Json, score: float) -> Json:
    return {"constant_score": {"filter": filter, "boost": score}}
