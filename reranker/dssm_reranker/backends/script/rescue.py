"""Gives a search that finds nothing the documents nearest its query text, among those that its filters let through.

Near is by the vector, and by spelling. A model that is trained to rank can't place a word with a typo by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.rule import Floats
from dssm_reranker.backends.script import score_script
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.engine import Engine
from dssm_reranker.deployment.embedding import KNN
from dssm_reranker.query.skip import listed, skip_if
from dssm_reranker.query.text import covers, find_query_text, without_query_text

NEAREST = 20
MAX_SCANNED = 100_000
"""Without a k-NN field, how many documents of a shard are read."""
_CANDIDATES = 200
_FUZZY = {"fuzziness": "AUTO", "max_expansions": 10, "lenient": True}
_MAX_FUZZY_CHARACTERS = 100
"""Each word costs the engine an automaton for each field."""
_ALL: Json = {"match_all": {}}


@dataclass(frozen=True)
class Rescue:
    """Builds the two searches of a rescue: `nearest` finds ids, and `among` runs the caller's search over those."""

    body: Json
    filters: Json
    """The query, with the clauses that hold the query text matching every document."""
    spelling: Json | None
    """A fuzzy match of the query text."""
    field: str
    vector: Floats

    @classmethod
    def of(cls, body: Json, encoder: Encoder, query_text: str | None) -> Self:
        """Prepares the rescue of a search, or raises `Skip`. Without a `query_text`, that is found in the query."""
        skip_if("min_score" in body, "min_score")
        model_fields = encoder.manifest.fields
        text_in_query = find_query_text(body["query"], model_fields)
        searched_fields: list[str] = []
        filters = without_query_text(body["query"], text_in_query, model_fields[0], searched_fields)
        skip_if(not searched_fields, "no_words")
        if query_text is None:
            query_text = text_in_query
        [vector] = encoder.encode_queries([query_text])
        skip_if(not vector.any(), "no_features")
        fuzzy_fields = _fuzzy_fields(searched_fields, model_fields)
        spelling = {"multi_match": {"query": query_text[:_MAX_FUZZY_CHARACTERS], "fields": fuzzy_fields, **_FUZZY}}
        return cls(body, filters, spelling, encoder.manifest.vector_field, vector)

    def by_vector_alone(self) -> Self:
        """Returns the same rescue with no fuzzy match."""
        return replace(self, spelling=None)

    def nearest(self, knn: Engine | None) -> Json:
        """Builds the search for the nearest ids. It uses that engine's k-NN field, or else reads every vector."""
        filters = [self.filters, *listed(self.body.get("post_filter"))]
        options = {"size": NEAREST, "_source": False, "track_total_hits": False}
        options |= {key: self.body[key] for key in ("runtime_mappings", "derived", "timeout") if key in self.body}
        if knn is None:
            near = {"exists": {"field": self.field}}
            return {"query": self._scored(filters, near), "terminate_after": MAX_SCANNED, **options}
        scaled_to_int8 = self.vector / np.abs(self.vector).max() * 127
        values = np.rint(scaled_to_int8).astype(int).tolist()
        near = knn.knn_query(self.field + KNN, values, _CANDIDATES, {"bool": {"filter": filters}})
        return {"query": self._scored(filters, near), **options}

    def among(self, ids: Sequence[str]) -> Json:
        """Builds the caller's own search, with its pages, sort and aggregations, over those documents."""
        rest = {key: value for key, value in self.body.items() if key != "rescore"}
        filters = [self.filters, {"ids": {"values": ids}}]
        return rest | {"query": self._scored(filters, _ALL)}

    def _scored(self, filters: Sequence[object], near: Json) -> Json:
        """Scores (1 + the fuzzy match's BM25) * exp(1 + cosine), for those that are `near` or have such a match."""
        either = [{"constant_score": {"filter": near, "boost": 0}}, *listed(self.spelling)]
        matches = {"bool": {"filter": filters, "must": _ALL, "should": either, "minimum_should_match": 1}}
        script = score_script.function(self.field, self.vector, neutral=-1, weight=1)
        return {"function_score": {"query": matches, **script}}


def found_nothing(answer: Json, whole: Json) -> bool:
    """Tells whether a search matched no document. `whole` is its body, with what its URL adds.

    An empty page after the last is not that. Nor is an answer that may be incomplete.
    """
    hits = answer.get("hits", {})
    if answer.get("timed_out") or answer.get("terminated_early") or hits.get("hits") != []:
        return False
    total = hits.get("total", -1)
    if total != -1:
        return total in (0, {"value": 0, "relation": "eq"})
    is_first_page = str(whole.get("from", 0)) == "0" and "search_after" not in whole
    asks_for_hits = str(whole.get("size")) != "0"
    return is_first_page and asks_for_hits


def _fuzzy_fields(searched_fields: Sequence[str], model_fields: Sequence[str]) -> list[str]:
    """Keeps the searched fields that hold the model's text. A pattern becomes the model's fields that it covers."""
    fields = set()
    for searched in searched_fields:
        for model_field in model_fields:
            if covers(searched, model_field):
                fields.add(model_field if "*" in searched else searched)
    return sorted(fields)
