"""For a search that finds nothing: the documents nearest its words, among those that its filters let through.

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
from dssm_reranker.query.text import covers, find_words, without_words

NEAREST = 20
MAX_SCANNED = 100_000
"""Without a k-NN field, how many documents of a shard are read."""
_CANDIDATES = 200
_FUZZY = {"fuzziness": "AUTO", "max_expansions": 10, "lenient": True}
_MOST_FUZZY = 100
"""Characters. Each word costs the engine an automaton for each field."""
_ALL: Json = {"match_all": {}}


@dataclass(frozen=True)
class Rescue:
    body: Json
    filters: Json
    """The query, with the clauses that hold the words matching every document."""
    spelling: Json | None
    field: str
    vector: Floats

    @classmethod
    def of(cls, body: Json, encoder: Encoder, words: str | None) -> Self:
        """Raises `Skip`."""
        skip_if("min_score" in body, "min_score")
        ours, sought = encoder.manifest.fields, list[str]()
        typed = find_words(body["query"], ours)
        filters = without_words(body["query"], typed, ours[0], sought)
        skip_if(not sought, "no_words")
        [vector] = encoder.encode_queries([words := typed if words is None else words])
        skip_if(not vector.any(), "no_features")
        fields = {field if "*" in theirs else theirs for theirs in sought for field in ours if covers(theirs, field)}
        spelling = {"multi_match": {"query": words[:_MOST_FUZZY], "fields": sorted(fields), **_FUZZY}}
        return cls(body, filters, spelling, encoder.manifest.vector_field, vector)

    def by_vector_alone(self) -> Self:
        return replace(self, spelling=None)

    def nearest(self, knn: Engine | None) -> Json:
        """The search for the ids: in that engine's k-NN field, or else by reading every vector."""
        filters = [self.filters, *listed(self.body.get("post_filter"))]
        options = {"size": NEAREST, "_source": False, "track_total_hits": False}
        options |= {key: self.body[key] for key in ("runtime_mappings", "derived", "timeout") if key in self.body}
        if knn is None:
            near = {"exists": {"field": self.field}}
            return {"query": self._scored(filters, near), "terminate_after": MAX_SCANNED, **options}
        values = np.rint(self.vector / np.abs(self.vector).max() * 127).astype(int).tolist()
        near = knn.knn_query(self.field + KNN, values, _CANDIDATES, {"bool": {"filter": filters}})
        return {"query": self._scored(filters, near), **options}

    def among(self, ids: Sequence[str]) -> Json:
        """The search itself, with its pages, sort and aggregations, over those documents."""
        rest = {key: value for key, value in self.body.items() if key != "rescore"}
        return rest | {"query": self._scored([self.filters, {"ids": {"values": ids}}], _ALL)}

    def _scored(self, filters: Sequence[object], near: Json) -> Json:
        """(1 + the fuzzy match's BM25) * exp(1 + cosine), for those that are `near` or have such a match."""
        either = [{"constant_score": {"filter": near, "boost": 0}}, *listed(self.spelling)]
        matches = {"bool": {"filter": filters, "must": _ALL, "should": either, "minimum_should_match": 1}}
        return {"function_score": {"query": matches, **score_script.function(self.field, self.vector, -1, weight=1)}}


def found_nothing(answer: Json, whole: Json) -> bool:
    """An empty page after the last is not that. Nor is an answer that may be incomplete."""
    hits = answer.get("hits", {})
    if answer.get("timed_out") or answer.get("terminated_early") or hits.get("hits") != []:
        return False
    if (total := hits.get("total", -1)) != -1:
        return total in (0, {"value": 0, "relation": "eq"})
    return str(whole.get("from", 0)) == "0" and str(whole.get("size")) != "0" and "search_after" not in whole
