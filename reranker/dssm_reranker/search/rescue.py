"""For a search that finds nothing: the documents nearest its words, among those that its filters let through."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring import Floats
from dssm_reranker import score_script
from dssm_reranker.cluster import Json
from dssm_reranker.embedding import KNN
from dssm_reranker.engine import Engine
from dssm_reranker.search.query_words import find_words, without_words
from dssm_reranker.search.skip import listed, skip_if

NEAREST = 20
MAX_SCANNED = 100_000
"""Without a k-NN field, how many documents of a shard are read."""
_CANDIDATES = 200


@dataclass(frozen=True)
class Rescue:
    body: Json
    filters: Json
    """The query, with the clauses that hold the words matching every document."""
    field: str
    vector: Floats

    @classmethod
    def of(cls, body: Json, encoder: Encoder, words: str | None) -> Self:
        """Raises `Skip`."""
        typed = find_words(body["query"], encoder.manifest.fields)
        [vector] = encoder.encode_queries([typed if words is None else words])
        skip_if(not vector.any(), "no_features")
        return cls(body, without_words(body["query"], typed), encoder.manifest.vector_field, vector)

    def nearest(self, knn: Engine | None) -> Json:
        """The search for the ids: in that engine's k-NN field, or else by reading every vector."""
        filters = [self.filters, *listed(self.body.get("post_filter")), {"exists": {"field": self.field}}]
        among: Json = {"bool": {"filter": filters}}
        options = {"size": NEAREST, "_source": False, "track_total_hits": False}
        options |= {key: self.body[key] for key in ("runtime_mappings", "derived", "timeout") if key in self.body}
        if knn is None:
            return {"query": self._by_cosine(among), "terminate_after": MAX_SCANNED, **options}
        values = np.rint(self.vector / np.abs(self.vector).max() * 127).astype(int).tolist()
        return {"query": self._by_cosine(knn.knn_query(self.field + KNN, values, _CANDIDATES, among)), **options}

    def among(self, ids: Sequence[str]) -> Json:
        """The search itself, with its pages, sort and aggregations, over those documents."""
        rest = {key: value for key, value in self.body.items() if key not in ("min_score", "rescore")}
        return rest | {"query": self._by_cosine({"bool": {"filter": [self.filters, {"ids": {"values": ids}}]}})}

    def _by_cosine(self, query: Json) -> Json:
        script = score_script.function(self.field, self.vector, neutral=-1, weight=1)
        return {"function_score": {"query": query, **script, "boost_mode": "replace"}}


def found_nothing(answer: Json, whole: Json) -> bool:
    """An empty page after the last is not that. Nor is an answer that may be incomplete."""
    hits = answer.get("hits", {})
    if answer.get("timed_out") or answer.get("terminated_early") or hits.get("hits") != []:
        return False
    if (total := hits.get("total", -1)) != -1:
        return total in (0, {"value": 0, "relation": "eq"})
    return str(whole.get("from", 0)) == "0" and str(whole.get("size")) != "0" and "search_after" not in whole
