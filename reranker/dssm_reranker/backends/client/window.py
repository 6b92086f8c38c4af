"""Finds a search's window, which is the top of the team's whole query, and gives each hit its new text score.

WindowScorer.java is its twin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.arrays import Floats
from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_encoder.scoring.rule import numeric_signal
from dssm_reranker.backends.client.reading import Read, Reader
from dssm_reranker.backends.client.scoring import Scoring
from dssm_reranker.backends.client.steps import Lookup, Steps
from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import unnamed
from dssm_reranker.query.rules import Rules

_SCOPE = ("post_filter", "runtime_mappings", "derived", "timeout", "terminate_after", "indices_boost")
_MAGNIFIED = 2.0**30
"""OpenSearch's document-level security adds 1 to each score. Beside a score this much larger, that rounds away."""


@dataclass(frozen=True, slots=True)
class Window:
    """The hits that are reranked. A text score is 0 where only a rule found the hit."""

    indexes: list[str]
    ids: list[str]
    original: NDArray[np.float64]
    """The text scores that the engine gave."""
    scores: NDArray[np.float64]
    """The new ones."""


@dataclass(frozen=True, slots=True)
class PreQuery:
    """The search for a window. Its hits have their text scores if it can give those, and else the query's own."""

    body: Json
    text: Json | None
    """The text clause, if one more search must ask for its scores."""
    magnified: float = 1

    @classmethod
    def of(cls, search: Json, rules: Rules, scorings: Sequence[Scoring], size: int, *, is_direct: bool) -> "PreQuery":
        """Builds the pre-query of a search. `is_direct` is false if a pipeline may change its hits or their scores."""
        body = {key: search[key] for key in _SCOPE if key in search} | {"size": size}
        query = unnamed(search["query"])
        if is_direct and not is_ruled(search, rules):
            if search.get("min_score") is not None:
                body["min_score"] = float(search["min_score"]) * _MAGNIFIED
            return cls(body | {"query": {"bool": {"must": query, "boost": _MAGNIFIED}}}, None, _MAGNIFIED)
        body["query"] = clearing_min_score(query, search)
        text = unnamed(rules.text_alone.json)
        indexes = [index for scoring in scorings for index in scoring.indexes]
        # Between shards, the hits would be chosen by their text scores, and a promoted one lost.
        if is_direct and sum(index.shards for index in indexes) == 1 and size <= indexes[0].max_window:
            text_alone = {"rescore_query": text, "query_weight": 0}
            return cls(body | {"rescore": {"window_size": size, "query": text_alone}}, None)
        return cls(body, text)


def is_ruled(search: Json, rules: Rules) -> bool:
    """Tells whether anything but the text clause has a part in a hit's score, before any rescorer."""
    return rules.exist or bool(search.get("indices_boost"))


def clearing_min_score(query: Json, search: Json) -> Json:
    """Puts a search's `min_score` into its query, where it goes on testing the original scores."""
    least = search.get("min_score")
    return query if least is None else {"function_score": {"query": query, "min_score": least}}


def scored_window(pre_query: PreQuery, reader: Reader, scorings: Sequence[Scoring], text: str) -> Steps[Window]:
    """Runs a pre-query, and scores its hits for the query text."""
    read = yield from reader.read(pre_query.body)
    indexes = [hit["_index"] for hit in read.hits]
    ids = [document.id for document in read.documents]
    window = _Scorer(pre_query, read, indexes, ids)
    if pre_query.text:
        original = yield from window.scores_by(pre_query.text)
    else:
        original = np.array([hit["_score"] for hit in read.hits], np.float64) / pre_query.magnified
    scores = original.copy()
    for scoring in scorings:
        own = [at for at, index in enumerate(indexes) if len(scorings) == 1 or reader.scoring_of(index) is scoring]
        if scoring.encoder and own:
            query = scoring.query(scoring.encoder, text)
            merits = yield from window.merits(scoring, scoring.encoder, query, own)
            curve = scoring.encoder.curve(query, scoring.weight)
            scores[own] = curve.score(original[own], merits)
    return Window(indexes, ids, original, scores)


@dataclass(frozen=True, slots=True)
class _Scorer:
    pre_query: PreQuery
    read: Read
    indexes: list[str]
    ids: list[str]

    def merits(
        self, scoring: Scoring, encoder: Encoder, query: EncodedQuery, positions: Sequence[int]
    ) -> Steps[Floats]:
        rule = encoder.manifest.rule
        documents = [self.read.documents[position] for position in positions]
        vectors = [document.vector for document in documents]
        table = np.frombuffer(b"".join([document.numbers for document in documents]), np.float32)
        columns = enumerate(rule.numeric)
        numbers = {numeric_signal(field.name): table[column :: len(rule.numeric)] for column, field in columns}
        merits = rule.merit(encoder.signals(query, vectors, [document.key for document in documents]) | numbers)

        for filter, merit in ((scoring.ranking.bury, 0), (scoring.ranking.pin, rule.largest_merit)):
            if filter:
                matches = yield from self.scores_by({"constant_score": {"filter": filter}})
                merits[matches[positions] > 0] = merit
        return merits

    def scores_by(self, query: Json) -> Steps[NDArray[np.float64]]:
        """Asks what a query gives each hit of the window. It is 0 for one that doesn't match."""
        if not self.ids:
            return np.zeros(0)
        body = {key: value for key, value in self.pre_query.body.items() if key in ("runtime_mappings", "derived")}
        body["query"] = {"bool": {"must": query, "filter": matching(self.indexes, self.ids), "boost": _MAGNIFIED}}
        body |= {"size": len(self.ids), "_source": False, "track_total_hits": False}
        hits = yield Lookup(body, skips_pipeline=True)
        scores = {(hit["_index"], hit["_id"]): hit["_score"] for hit in hits}
        found = [scores.get(address, 0) for address in zip(self.indexes, self.ids, strict=True)]
        return np.array(found, np.float64) / _MAGNIFIED


def matching(indexes: Sequence[str], ids: Sequence[str]) -> Json:
    """Builds the filter for some hits. Two indexes may have the same id."""
    by_index: dict[str, list[str]] = {}
    for index, id in zip(indexes, ids, strict=True):
        by_index.setdefault(index, []).append(id)
    each = [[{"term": {"_index": index}}, {"ids": {"values": own}}] for index, own in by_index.items()]
    return {"bool": {"should": [{"bool": {"filter": filters}} for filters in each]}}
