"""Sets queries and whole documents aside, to see how a model does on what it never learnt."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery, relevant_documents


@dataclass(frozen=True)
class HoldOut:
    """Splits judged queries into those that a validation run trains on and those that it is scored on."""

    train: list[JudgedQuery]
    """The other queries, with no grade for any of `documents`."""
    queries: list[JudgedQuery]
    """Drawn at random."""
    documents: list[str]
    """The ids of those that stand for new documents."""
    cold_start_queries: list[JudgedQuery]
    """The queries that give at least half of their grades to `documents`."""


def hold_out(
    queries: Sequence[JudgedQuery], seed: int, known: Known | None = Known(), *, at_random: bool = True
) -> HoldOut:
    """Set aside random queries, and documents together with their cold-start queries.

    Each part gets a tenth of the queries, or more of a small set. `at_random=False` leaves the first part empty.
    What an earlier model has `known` is never held out. If that can't be told, `known` is None, and nothing is.
    """
    if known is None:
        return HoldOut(train=list(queries), queries=[], documents=[], cold_start_queries=[])
    eligible = [query for query in queries if not known.has_query(query.text)]
    eligible.sort(key=lambda query: (_shuffle_key(query.text, seed), query.id))
    random_count = _part_size(len(eligible), at_most_one_in=4) if at_random else 0
    random_queries = eligible[:random_count]
    rest = eligible[random_count:]

    wanted = _part_size(len(eligible), at_most_one_in=6)
    shuffled_ids = sorted(relevant_documents(rest), key=lambda id: (_shuffle_key(id, seed), id))
    documents, cold_start_queries = _take_documents(rest, shuffled_ids, wanted, known)
    if len(cold_start_queries) < wanted / 2:
        # Where a query has many relevant documents, chance seldom takes half of them.
        ids_by_query = list(chain.from_iterable(map(_better_half, rest)))
        documents, cold_start_queries = _take_documents(rest, ids_by_query, wanted, known)

    held_texts = {query.text for query in random_queries + cold_start_queries}
    train = [_without(query, documents) for query in queries if query.text not in held_texts]
    return HoldOut(train, random_queries, sorted(documents), cold_start_queries)


def _take_documents(
    queries: Sequence[JudgedQuery], order: Sequence[str], wanted: int, known: Known
) -> tuple[set[str], list[JudgedQuery]]:
    """Takes documents in `order` until they have `wanted` cold-start queries, or are a quarter of the relevant ones."""
    grades_by_document = _grades_by_document(queries, known)
    most_documents = len(grades_by_document) // 4
    most_per_document = max(2, wanted / 10)  # One best-seller must not speak for all new stock.
    short_of_half = [sum(query.grades.values()) / 2 for query in queries]
    documents: set[str] = set()
    cold_start: set[int] = set()
    for id in dict.fromkeys(order):
        if id not in grades_by_document:
            continue
        if len(cold_start) >= wanted or len(documents) >= most_documents:
            break
        grades = grades_by_document[id]
        reaching_half = {position for position, grade in grades.items() if grade >= short_of_half[position]}
        if len(reaching_half - cold_start) > most_per_document:
            continue
        documents.add(id)
        cold_start |= reaching_half
        for position, grade in grades.items():
            short_of_half[position] -= grade
    return documents, [queries[position] for position in sorted(cold_start)]


def _grades_by_document(queries: Sequence[JudgedQuery], known: Known) -> dict[str, dict[int, float]]:
    """For each relevant document that isn't known, its grade from each query, by the query's position."""
    grades: dict[str, dict[int, float]] = defaultdict(dict)
    for position, query in enumerate(queries):
        for id, grade in query.grades.items():
            if grade > 0 and id not in known:
                grades[id][position] = grade
    return grades


def _without(query: JudgedQuery, documents: set[str]) -> JudgedQuery:
    grades = {id: grade for id, grade in query.grades.items() if id not in documents}
    return replace(query, grades=grades)


def _better_half(query: JudgedQuery) -> list[str]:
    relevant = sorted(relevant_documents([query]), key=lambda id: (-query.grades[id], id))
    return relevant[: (len(relevant) + 1) // 2]


def _part_size(queries: int, at_most_one_in: int) -> int:
    for_small_set = min(200, queries // at_most_one_in)
    return max(queries // 10, for_small_set)


def _shuffle_key(text: str, seed: int) -> bytes:
    """Sorting by a hash shuffles in a way that doesn't depend on the file's order."""
    return hashlib.sha256(f"{seed} {text}".encode(errors="surrogatepass")).digest()
