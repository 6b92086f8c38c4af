"""Widens a search by the documents that its text clause missed. Additions.java and AddedQuery.java are its twins.

They are the documents that were clicked for the query, and its neighbours, which one more search must find. A rescue
also adds those that are spelt almost like it, since a model that is trained to rank can't place a typo by itself.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.script import score_script
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.engine import Engine
from dssm_reranker.deployment.embedding import KNN
from dssm_reranker.deployment.parts import Override
from dssm_reranker.query.clause import ADDED, Added, Clause
from dssm_reranker.query.place import TextPlace
from dssm_reranker.query.skip import skip_if
from dssm_reranker.query.text import find_query_text
from dssm_reranker.query.widening import Widening, holding

MAX_NEIGHBOURS = 50
MAX_SCANNED = 100_000
"""Without a k-NN field, how many documents of a shard are read."""
_CANDIDATES = 200
_FUZZY = {"fuzziness": "AUTO", "max_expansions": 10, "minimum_should_match": "2<-34%", "lenient": True}
"""Nonsense is often near one word by chance, and seldom near most of several."""
_MAX_FUZZY_CHARACTERS = 100
"""Each word costs the engine an automaton for each field."""


@dataclass(frozen=True)
class Additions:
    """Builds the two searches that widen one: `nearest` finds the neighbours, and `widened` lets them in."""

    body: Json
    encoder: Encoder
    query: EncodedQuery
    parts: Collection[str]
    """The texts in the query that stand for the query text."""

    @classmethod
    def of(cls, body: Json, encoder: Encoder, place: TextPlace, query_text: str | None) -> Self:
        """Prepares to widen a search, or raises `Skip`. Without a `query_text`, that is found in the query."""
        fields = encoder.manifest.fields
        whole_query = Clause(body["query"])
        found = find_query_text(whole_query, fields, place)
        widening = Widening(found.parts, fields[0], lambda clause, _: clause)
        skip_if(widening.apply(whole_query) is None, "no_words")
        query = encoder.encode_search(found.text if query_text is None else query_text)
        skip_if(not query.vector.any(), "no_features")
        return cls(body, encoder, query, found.parts)

    def with_first(self, overrides: Mapping[str, Override], *, alone: bool) -> Self:
        """Adds the documents that an override puts first. If they come `alone`, the clicked ones stay out."""
        first = overrides.get(Override.key(self.query.text), Override()).first
        clicked = dict.fromkeys(first, 0.0) | ({} if alone else self.query.clicked)
        return replace(self, query=replace(self.query, clicked=clicked))

    def nearest(self, knn: Engine | None) -> Json:
        """Builds the search for the nearest ids. It uses that engine's k-NN field, or else reads every vector.

        It has none of the query's filters, so that a facet's count is what a click on the facet then finds.
        """
        field = self.encoder.manifest.vector_field
        options = {"size": MAX_NEIGHBOURS, "_source": False, "track_total_hits": False}
        if "timeout" in self.body:
            options["timeout"] = self.body["timeout"]
        if knn is None:
            near = {"exists": {"field": field}}
            options["terminate_after"] = MAX_SCANNED
        else:
            scaled_to_int8 = self.query.vector / np.abs(self.query.vector).max() * 127
            values = np.rint(scaled_to_int8).astype(int).tolist()
            near = knn.knn_query(field + KNN, values, _CANDIDATES)
        candidates = {"bool": {"filter": near}}
        by_cosine = score_script.cosine_function(self.encoder, self.query)
        return {"query": {"function_score": {"query": candidates, "boost_mode": "replace", **by_cosine}}, **options}

    def widened(self, nearest_hits: Sequence[Json], *, by_spelling: bool) -> Json:
        """Builds the caller's own search, which now matches the additions too. `nearest_hits` answer `nearest`."""
        scores = self._scores(nearest_hits)
        title = self.encoder.manifest.fields[0]
        by_id = {"dis_max": {"queries": [_scoring({"ids": {"values": [id]}}, score) for id, score in scores.items()]}}

        def widen(clause: Clause, searched_fields: Collection[str]) -> Clause:
            # An added hit would tell what its title is about, to a user whose role hides that field.
            may_see_title: Json = {"exists": {"field": holding(searched_fields, [title])[0]}}
            if clause.kind == "nested":
                may_see_title = {"nested": {"path": clause.options["path"], "query": may_see_title}}
            added: list[Json] = [{"bool": {"must": by_id, "filter": may_see_title}}] if scores else []
            if by_spelling:
                added = [*added, self._spelling(searched_fields)]
            is_added = {"filter": {"dis_max": {"queries": added}}, "must_not": self.body["query"], "_name": ADDED}
            additions = Added(dis_max={"queries": [*added, _scoring({"bool": is_added}, 0)]})
            return Clause({"dis_max": {"queries": [clause.json, additions]}})

        if not scores and not by_spelling:
            return self.body
        widened = Widening(self.parts, title, widen).apply(Clause(self.body["query"]))
        return self.body | {"query": widened.json} if widened else self.body

    def _scores(self, nearest_hits: Sequence[Json]) -> dict[str, float]:
        """What each added document scores in place of BM25."""
        scores: dict[str, float] = {}
        for hit in nearest_hits:
            cosine = math.log(hit["_score"]) - 1
            if cosine >= self.query.min_cosine:
                scores.setdefault(hit["_id"], cosine * self.query.base_score)
        return scores | dict.fromkeys(self.query.clicked, self.query.base_score)

    def _spelling(self, searched_fields: Collection[str]) -> Json:
        fields = holding(searched_fields, self.encoder.manifest.fields)
        return {"multi_match": {"query": self.query.text[:_MAX_FUZZY_CHARACTERS], "fields": fields, **_FUZZY}}


def _scoring(filter: Json, score: float) -> Json:
    return {"constant_score": {"filter": filter, "boost": score}}
