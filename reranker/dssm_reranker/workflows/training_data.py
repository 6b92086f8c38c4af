"""Joins judgments with what the index holds and what BM25 finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.errors import DssmError
from dssm_encoder.example import Example
from dssm_encoder.manifest import MAX_FIELDS
from dssm_encoder.progress import Progress
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment import DEFAULT_WINDOW
from dssm_reranker.deployment_store import Target
from dssm_reranker.indexing.preflight import VECTORS, check_fields
from dssm_reranker.relevance.judgments import JudgedQuery, hold_out, judged_documents, read_judgments
from dssm_reranker.search.documents import check_ids_match, read_texts
from dssm_reranker.search.query_template import QueryTemplate
from dssm_reranker.search.searcher import Hit, Searcher

_TRAINING_DEPTH = 50
"""Deeper negatives are too easy to be worth fetching."""


@dataclass(frozen=True)
class TrainingData:
    documents: list[list[str]]
    """The text of each field, for every document that is judged or found."""
    positions: dict[str, int]
    """Where each id is in `documents`."""
    examples: list[Example]
    dev: list[JudgedQuery]
    dev_hits: list[list[Hit]]


def gather(
    cluster: Cluster,
    index: str,
    template: QueryTemplate,
    fields: Sequence[str],
    judgments: str | Path,
    dev_judgments: str | Path | None,
    seed: int,
    progress: Progress,
) -> TrainingData:
    _check_names(fields)
    train, dev = _split(judgments, dev_judgments, seed, progress)
    target = Target.to_read(cluster, index)
    check_fields(cluster, target.indexes, fields)
    present = check_ids_match(
        cluster, target, judged_documents(train if dev_judgments else train + dev), str(judgments), progress
    )
    if dev_judgments:
        check_ids_match(cluster, target, judged_documents(dev), str(dev_judgments), progress)
    train = [query for query in train if any(query.grades[id] > 0 for id in query.grades.keys() & present)]
    if not train or not any(grade > 0 for query in dev for grade in query.grades.values()):
        raise DssmError(
            f"{judgments} has too few queries with a relevant document in {index!r} to train on some and check on "
            "others. Judge more queries."
        )
    searcher = Searcher(cluster, target, template, progress)
    dev_hits = _candidates(searcher, dev, DEFAULT_WINDOW, "Searching dev queries")
    train_hits = _candidates(searcher, train, _TRAINING_DEPTH, "Searching training queries")
    if not any(train_hits):
        raise DssmError(f"{template.name} finds nothing in {index!r} for any query. Check its fields and filters.")
    ids = {hit.id for hits in (*train_hits, *dev_hits) for hit in hits} | (judged_documents(train) & present)
    texts = read_texts(cluster, target, ids, fields, progress)
    for position, field in enumerate(fields):
        if not any(document[position] for document in texts.values()):
            raise DssmError(f"No document that was found has {field!r} in its _source. Leave it out of --fields.")
    positions = {id: position for position, id in enumerate(sorted(texts))}
    examples = [_example(query, hits, positions) for query, hits in zip(train, train_hits, strict=True)]
    return TrainingData([texts[id] for id in positions], positions, [e for e in examples if e.grades], dev, dev_hits)


def _check_names(fields: Sequence[str]) -> None:
    if not 0 < len(set(fields)) == len(fields) <= MAX_FIELDS:
        raise DssmError(f"Give --fields from 1 to {MAX_FIELDS} different fields, such as title,brand.")
    for field in fields:
        if field.startswith("_") or field.partition(".")[0] == VECTORS or "*" in field:
            raise DssmError(f"{field!r} can't be embedded. Give --fields the full names of the documents' own fields.")


def _split(
    judgments: str | Path, dev_judgments: str | Path | None, seed: int, progress: Progress
) -> tuple[list[JudgedQuery], list[JudgedQuery]]:
    queries = read_judgments(judgments, progress)
    train, dev = (queries, read_judgments(dev_judgments, progress)) if dev_judgments else hold_out(queries, seed)
    dev_texts = {query.text for query in dev}
    unseen = [query for query in train if query.text not in dev_texts]
    if dev_judgments and not unseen:
        raise DssmError(f"Every query in {judgments} is in {dev_judgments} too. Leave out --dev, to hold some out.")
    if dev_judgments and len(unseen) < len(train):
        progress.note(f"{len(train) - len(unseen):,} queries are in {dev_judgments} too, and are left out of training.")
    return unseen, dev


def _candidates(searcher: Searcher, queries: Sequence[JudgedQuery], depth: int, step: str) -> list[list[Hit]]:
    found = searcher.rank([query.text for query in queries], None, depth, step)
    return [_shown(query, hits) if query.from_clicks else hits for query, hits in zip(queries, found, strict=True)]


def _shown(query: JudgedQuery, hits: Sequence[Hit]) -> list[Hit]:
    shown = query.shown([hit.id for hit in hits])
    return [hit for hit in hits if hit.id in shown]


def _example(query: JudgedQuery, hits: Sequence[Hit], positions: Mapping[str, int]) -> Example:
    return Example(
        query.text,
        grades={positions[id]: grade for id, grade in query.grades.items() if grade > 0 and id in positions},
        bm25={positions[hit.id]: hit.score for hit in hits if hit.id in positions},
        noisy=query.from_clicks,
    )
