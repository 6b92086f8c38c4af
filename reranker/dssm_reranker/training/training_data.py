"""Joins judgments with what the index holds and what BM25 finds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import MAX_FIELDS
from dssm_encoder.progress import Progress
from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_encoder.training.example import Example
from dssm_encoder.training.pseudo_queries import pseudo_queries
from dssm_reranker.backends.preflight import check_fields
from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import check_ids_match, read_texts, sample_ids
from dssm_reranker.data.judgments import JudgedQuery, judged_documents, read_judgments, relevant_documents
from dssm_reranker.deployment.embedding import VECTORS
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import InvalidInput
from dssm_reranker.training.hold_out import HoldOut, hold_out

_TRAINING_DEPTH = 50
"""Deeper negatives are too easy to be worth fetching."""
_ENOUGH_DEV = 500
"""A smaller dev is joined by held-out queries."""
_STAND_INS = 200


@dataclass(frozen=True)
class Labels:
    """Holds the judged queries that the user gave: to train on, and to choose the weight on."""

    train: list[JudgedQuery]
    """Each has a relevant document in the index."""
    dev: list[JudgedQuery]


@dataclass(frozen=True)
class TrainingData:
    """Holds all that training needs from an index, so that it asks the cluster nothing more."""

    documents: dict[str, list[str]]
    """By id, the text of each field of every document that is sampled, judged or found."""
    sample: list[str]
    """Drawn from the whole index."""
    train: list[JudgedQuery]
    held: HoldOut
    dev: list[JudgedQuery]
    """The queries that stand for the traffic."""
    checks: list[JudgedQuery]
    """`dev`, then any other held-out queries. With none, spans of the sample, to measure the neutral cosine on."""
    hits: dict[str, list[Hit]]
    """By each query's text."""

    def to_bytes(self) -> bytes:
        """Serialise the data for a checkpoint."""
        return json.dumps(self, default=vars).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        return TypeAdapter(cls).validate_python(json.loads(content))

    def examples(self, queries: Sequence[JudgedQuery], positions: Mapping[str, int]) -> list[Example]:
        """Turn judged queries into the trainer's examples, which name only the documents that have a position.

        A query that is left with no relevant document is dropped.
        """
        examples = []
        for query in queries:
            hits = self.hits[query.text][:_TRAINING_DEPTH]
            grades = {positions[id]: grade for id, grade in query.grades.items() if grade > 0 and id in positions}
            bm25 = {positions[id]: score for id, score in hits if id in positions}
            if grades:
                examples.append(Example(query.text, grades, bm25, noisy=query.from_clicks))
        return examples


def check_index(cluster: Cluster, index: str, fields: Sequence[str]) -> Target:
    """Check that an index can be read and that its `fields` can be embedded. Returns what its name stands for."""
    check_names(fields)
    target = Target.to_read(cluster, index)
    check_fields(cluster, target.indexes, fields)
    return target


def check_names(fields: Sequence[str]) -> None:
    """Check that a model may embed fields of these names, or raise `InvalidInput`."""
    has_repeats = len(set(fields)) < len(fields)
    if has_repeats or not 1 <= len(fields) <= MAX_FIELDS:
        raise InvalidInput(f"Give `fields` from 1 to {MAX_FIELDS} different fields, such as title,brand.")
    for field in fields:
        if field.startswith("_") or field.partition(".")[0] == VECTORS or "*" in field:
            raise InvalidInput(
                f"{field!r} can't be embedded. Give `fields` the full names of the documents' own fields."
            )


def read_labels(
    cluster: Cluster, target: Target, judgments: str | Path | None, dev_judgments: str | Path | None, progress: Progress
) -> Labels:
    """Read the training and dev judgments, and check their ids against the index.

    A query that is in both is kept for dev. Raises `InvalidInput` if `judgments` then has nothing to train on.
    """
    queries = read_judgments(judgments, progress) if judgments else []
    dev = read_judgments(dev_judgments, progress) if dev_judgments else []
    dev_texts = {query.text for query in dev}
    not_in_dev = [query for query in queries if query.text not in dev_texts]
    if queries and not not_in_dev:
        raise InvalidInput(f"Every query in {judgments} is in {dev_judgments} too. Leave out `dev`, to hold some out.")
    in_both = len(queries) - len(not_in_dev)
    if in_both:
        progress.note(f"{in_both:,} queries are in {dev_judgments} too, and are left out of training.")

    present = check_ids_match(cluster, target, judged_documents(not_in_dev), str(judgments), progress)
    check_ids_match(cluster, target, judged_documents(dev), str(dev_judgments), progress)
    train = [query for query in not_in_dev if relevant_documents([query]) & present]
    if queries and not train:
        raise InvalidInput(f"No relevant document of {judgments} is in {target.name!r}. Judge more queries.")
    return Labels(train, dev)


def gather(
    runner: QueryRunner, fields: Sequence[str], labels: Labels, known: Known | None, sample_size: int, seed: int
) -> TrainingData:
    """Collect the training data: hold queries out, sample the index, search for each query, and read the documents.

    `known` is as for `hold_out`. Raises `InvalidInput` if a field has no text, or the searches find nothing.
    """
    cluster = runner.cluster
    target = runner.target
    dev_is_enough = len(labels.dev) >= _ENOUGH_DEV
    held = hold_out(labels.train, seed, known, at_random=not dev_is_enough)
    checks = labels.dev + held.queries + held.cold_start_queries
    dev = labels.dev if dev_is_enough else checks

    sampled_ids = sample_ids(cluster, target, sample_size)
    texts = read_texts(cluster, target, sampled_ids, fields, runner.progress)
    sample = sorted(id for id, document in texts.items() if any(document))
    if not sample:
        raise InvalidInput(
            f"No document in {target.name!r} has text in {', '.join(fields)}. Check `index` and `fields`."
        )
    if not checks:
        checks = _stand_in_queries({id: texts[id] for id in sample[:_STAND_INS]})

    hits = _search_all(runner, checks, labels.train)
    needed_ids = judged_documents(labels.train)
    for found in hits.values():
        needed_ids.update(hit.id for hit in found)
    texts |= read_texts(cluster, target, needed_ids - texts.keys(), fields, runner.progress)
    for position, field in enumerate(fields):
        if not any(document[position] for document in texts.values()):
            raise InvalidInput(f"No document that was found has {field!r} in its _source. Leave it out of `fields`.")
    return TrainingData(
        documents=dict(sorted(texts.items())),
        sample=sample,
        train=labels.train,
        held=held,
        dev=dev,
        checks=checks,
        hits=hits,
    )


def _stand_in_queries(documents: Mapping[str, Sequence[str]]) -> list[JudgedQuery]:
    """Spans of the documents, each with its own document as the relevant one."""
    ids = list(documents)
    spans = pseudo_queries(list(documents.values()))
    last_spans = list(spans.items())[-_STAND_INS:]
    return [JudgedQuery(span, span, {ids[source]: 1}) for span, source in last_spans]


def _search_all(
    runner: QueryRunner, checks: Sequence[JudgedQuery], train: Sequence[JudgedQuery]
) -> dict[str, list[Hit]]:
    hits = _search(runner, checks, DEFAULT_WINDOW, "Searching dev queries")
    remaining = [query for query in train if query.text not in hits]
    hits |= _search(runner, remaining, _TRAINING_DEPTH, "Searching training queries")
    if not any(hits.values()):
        raise InvalidInput(
            f"{runner.template.name} finds nothing in {runner.target.name!r} for any query. "
            "Check its fields and filters."
        )
    return hits


def _search(runner: QueryRunner, queries: Sequence[JudgedQuery], depth: int, step: str) -> dict[str, list[Hit]]:
    """BM25's hits, by query text. A query from clicks keeps only those that users were shown."""
    found = runner.rank([query.text for query in queries], None, depth, step)
    hits_by_text = {}
    for query, hits in zip(queries, found, strict=True):
        hits_by_text[query.text] = _shown(query, hits) if query.from_clicks else hits
    return hits_by_text


def _shown(query: JudgedQuery, hits: Sequence[Hit]) -> list[Hit]:
    shown = query.shown([hit.id for hit in hits])
    return [hit for hit in hits if hit.id in shown]
