"""Splits judgments from a log by time, so that a model is validated on traffic that came after all that it learnt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dssm_encoder.clicks.building import base_of_texts
from dssm_encoder.clicks.own import OwnClicks
from dssm_encoder.formats.known import Known
from dssm_encoder.text.alphabet import Alphabet
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.drawing import priority_sample

_MOST_QUERIES = 5000
"""More would slow validation down, and tell little more."""
_LIKELY_SEEN = 0.5
"""A model from before the recent part knows few of the queries that are new in it."""


def has_usage(queries: Sequence[JudgedQuery]) -> bool:
    """Tells whether the judgments come with a log's clicks, as `judge_clicks` writes them."""
    return any(query.usage for query in queries)


def earlier_queries(queries: Sequence[JudgedQuery]) -> list[JudgedQuery]:
    """Gives the judgments as they were before the log's recent part."""
    earlier = []
    for query in queries:
        usage = {id: used.as_earlier() for id, used in query.usage.items() if used.earlier_grade}
        if usage:
            grades = {id: query.usage[id].earlier_grade for id in usage}
            earlier.append(replace(query, grades=grades, usage=usage))
    return earlier


def recent_clicks(queries: Sequence[JudgedQuery], seed: int) -> list[JudgedQuery]:
    """Makes a query of each pair that was clicked recently, with that document as its one relevant result.

    Its frequency is the pair's clicks, corrected for position. Of too many queries it draws some, the busiest for sure,
    and raises the frequency of the others to make up for those that it leaves.
    """
    clients = np.array([sum(used.recent_clients for used in query.usage.values()) for query in queries])
    stands_for = priority_sample(clients, _MOST_QUERIES, seed)
    pairs = []
    for position in np.flatnonzero(stands_for).tolist():
        query = queries[position]
        for id, used in query.usage.items():
            if used.recent_clients and used.recent_clicks:
                frequency = used.recent_clicks * float(stands_for[position])
                pairs.append(JudgedQuery(query.id, query.text, {id: 1}, frequency, True, int(used.recent_clients)))
    return pairs


def has_seen_recent_part(known: Known, earlier: Sequence[JudgedQuery], recent: Sequence[JudgedQuery]) -> bool:
    """Tells whether an earlier model may have been trained on the recent part. It then knows its new queries."""
    recent_texts = {query.text for query in recent}
    new_texts = recent_texts - {query.text for query in earlier}
    telling = new_texts or recent_texts
    return sum(map(known.has_query, telling)) > _LIKELY_SEEN * len(telling)


def clicks_of(queries: Sequence[JudgedQuery], alphabet: Alphabet, id_field: str | None) -> OwnClicks:
    """Gathers the clicks and the popularity in some judgments."""
    clicks = []
    popularity: dict[str, float] = {}
    for query in queries:
        for id, used in query.usage.items():
            clicks.append((query.text, id, used.clicks))
            popularity[id] = max(used.popularity, popularity.get(id, 0))
    base = base_of_texts(clicks, popularity, alphabet)
    return OwnClicks(base.content if base else b"", id_field=id_field)
