"""Sets queries and whole documents aside, to see how a model does on what it never learnt."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery, relevant_documents


@dataclass(frozen=True)
class HoldOut:
    train: list[JudgedQuery]
    """The other queries, with no grade for any of `documents`."""
    queries: list[JudgedQuery]
    """Drawn at random."""
    documents: list[str]
    cold_start_queries: list[JudgedQuery]
    """The queries that give at least half of their grades to `documents`."""


def hold_out(
    queries: Sequence[JudgedQuery], seed: int, known: Known | None = Known(), *, at_random: bool = True
) -> HoldOut:
    """Each part gets a tenth of the queries, or more of a small set.

    What an earlier model has `known` is never held. If that can't be told, nothing is.
    """
    if known is None:
        return HoldOut(list(queries), [], [], [])
    fresh = [query for query in queries if not known.has_query(query.text)]
    fresh.sort(key=lambda query: (_shuffled(query.text, seed), query.id))
    drawn = fresh[: _size(len(fresh), 4) if at_random else 0]
    rest, wanted = fresh[len(drawn) :], _size(len(fresh), 6)
    one_by_one = sorted(relevant_documents(rest), key=lambda id: (_shuffled(id, seed), id))
    documents, cold_start_queries = _whole_documents(rest, one_by_one, wanted, known)
    if (
        len(cold_start_queries) < wanted / 2
    ):  # Where a query has many relevant documents, chance seldom takes half of them.
        by_query = [id for query in rest for id in _better_half(query)]
        documents, cold_start_queries = _whole_documents(rest, by_query, wanted, known)
    held = {query.text for query in drawn + cold_start_queries}
    train = [
        replace(query, grades={id: grade for id, grade in query.grades.items() if id not in documents})
        for query in queries
        if query.text not in held
    ]
    return HoldOut(train, drawn, sorted(documents), cold_start_queries)


def _whole_documents(
    queries: Sequence[JudgedQuery], order: Sequence[str], wanted: int, known: Known
) -> tuple[set[str], list[JudgedQuery]]:
    """Takes documents in `order` until `wanted` queries seek them, or it has a quarter of the relevant ones."""
    relevant: dict[str, dict[int, float]] = defaultdict(dict)
    for at, query in enumerate(queries):
        for id, grade in query.grades.items():
            if grade > 0 and id not in known:
                relevant[id][at] = grade
    short_of_half = [sum(query.grades.values()) / 2 for query in queries]
    documents, cold_start_queries = set[str](), set[int]()
    for id in filter(relevant.__contains__, dict.fromkeys(order)):
        if len(cold_start_queries) >= wanted or len(documents) >= len(relevant) // 4:
            break
        tipped = {at for at, grade in relevant[id].items() if grade >= short_of_half[at]}
        if len(tipped - cold_start_queries) > max(2, wanted / 10):  # One best-seller must not speak for all new stock.
            continue
        documents.add(id)
        cold_start_queries |= tipped
        for at, grade in relevant[id].items():
            short_of_half[at] -= grade
    return documents, [queries[at] for at in sorted(cold_start_queries)]


def _better_half(query: JudgedQuery) -> list[str]:
    relevant = sorted(relevant_documents([query]), key=lambda id: (-query.grades[id], id))
    return relevant[: (len(relevant) + 1) // 2]


def _size(queries: int, at_most_one_in: int) -> int:
    return max(queries // 10, min(200, queries // at_most_one_in))


def _shuffled(text: str, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {text}".encode(errors="surrogatepass")).digest()
