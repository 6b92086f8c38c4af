"""Joins judgments with what the index holds and what BM25 finds."""

import json
from collections.abc import Collection, Mapping, Sequence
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
from dssm_reranker.data.judgments import JudgedQuery, judged_documents, read_judgments
from dssm_reranker.deployment.embedding import VECTORS
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import DssmError
from dssm_reranker.training.hold_out import HoldOut, hold_out

_TRAINING_DEPTH = 50
"""Deeper negatives are too easy to be worth fetching."""
_ENOUGH_DEV = 500
"""A smaller dev is joined by held-out queries."""
_STAND_INS = 200


@dataclass(frozen=True)
class Labels:
    train: list[JudgedQuery]
    """Each has a relevant document in the index."""
    dev: list[JudgedQuery]


@dataclass(frozen=True)
class TrainingData:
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
        return json.dumps(self, default=vars).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return TypeAdapter(cls).validate_python(json.loads(content))

    def examples(self, queries: Sequence[JudgedQuery], positions: Mapping[str, int]) -> list[Example]:
        """They name only the documents that have a position."""
        examples = [
            Example(
                query.text,
                grades={positions[id]: grade for id, grade in query.grades.items() if grade > 0 and id in positions},
                bm25={positions[id]: score for id, score in self.hits[query.text][:_TRAINING_DEPTH] if id in positions},
                noisy=query.from_clicks,
            )
            for query in queries
        ]
        return [example for example in examples if example.grades]


def check_index(cluster: Cluster, index: str, fields: Sequence[str]) -> Target:
    check_names(fields)
    target = Target.to_read(cluster, index)
    check_fields(cluster, target.indexes, fields)
    return target


def check_names(fields: Sequence[str]) -> None:
    if not 0 < len(set(fields)) == len(fields) <= MAX_FIELDS:
        raise DssmError(f"Give --fields from 1 to {MAX_FIELDS} different fields, such as title,brand.")
    for field in fields:
        if field.startswith("_") or field.partition(".")[0] == VECTORS or "*" in field:
            raise DssmError(f"{field!r} can't be embedded. Give --fields the full names of the documents' own fields.")


def read_labels(
    cluster: Cluster, target: Target, judgments: str | Path | None, dev_judgments: str | Path | None, progress: Progress
) -> Labels:
    queries, dev = (read_judgments(path, progress) if path else [] for path in (judgments, dev_judgments))
    dev_texts = {query.text for query in dev}
    unseen = [query for query in queries if query.text not in dev_texts]
    if queries and not unseen:
        raise DssmError(f"Every query in {judgments} is in {dev_judgments} too. Leave out --dev, to hold some out.")
    if len(unseen) < len(queries):
        progress.note(
            f"{len(queries) - len(unseen):,} queries are in {dev_judgments} too, and are left out of training."
        )
    present = check_ids_match(cluster, target, judged_documents(unseen), str(judgments), progress)
    check_ids_match(cluster, target, judged_documents(dev), str(dev_judgments), progress)
    train = [query for query in unseen if any(query.grades[id] > 0 for id in query.grades.keys() & present)]
    if queries and not train:
        raise DssmError(f"No relevant document of {judgments} is in {target.name!r}. Judge more queries.")
    return Labels(train, dev)


def gather(
    runner: QueryRunner, fields: Sequence[str], labels: Labels, known: Known | None, sample_size: int, seed: int
) -> TrainingData:
    cluster, target, progress = runner.cluster, runner.target, runner.progress
    held = hold_out(labels.train, seed, known, at_random=len(labels.dev) < _ENOUGH_DEV)
    checks = labels.dev + held.queries + held.seekers
    dev = labels.dev if len(labels.dev) >= _ENOUGH_DEV else checks
    texts = read_texts(cluster, target, sample_ids(cluster, target, sample_size), fields, progress)
    sample = sorted(id for id, document in texts.items() if any(document))
    if not sample:
        raise DssmError(f"No document in {target.name!r} has text in {', '.join(fields)}. Check --index and --fields.")
    checks = checks or _stand_ins({id: texts[id] for id in sample[:_STAND_INS]})
    hits = _candidates(runner, checks, DEFAULT_WINDOW, "Searching dev queries")
    hits |= _candidates(runner, _besides(labels.train, hits), _TRAINING_DEPTH, "Searching training queries")
    if not any(hits.values()):
        raise DssmError(
            f"{runner.template.name} finds nothing in {target.name!r} for any query. Check its fields and filters."
        )
    ids = {hit.id for found in hits.values() for hit in found} | judged_documents(labels.train)
    texts |= read_texts(cluster, target, ids - texts.keys(), fields, progress)
    for position, field in enumerate(fields):
        if not any(document[position] for document in texts.values()):
            raise DssmError(f"No document that was found has {field!r} in its _source. Leave it out of --fields.")
    return TrainingData(dict(sorted(texts.items())), sample, labels.train, held, dev, checks, hits)


def _besides(queries: Sequence[JudgedQuery], texts: Collection[str]) -> list[JudgedQuery]:
    return [query for query in queries if query.text not in texts]


def _stand_ins(documents: Mapping[str, Sequence[str]]) -> list[JudgedQuery]:
    ids, spans = list(documents), list(pseudo_queries(list(documents.values())).items())[-_STAND_INS:]
    return [JudgedQuery(span, span, {ids[source]: 1}) for span, source in spans]


def _candidates(runner: QueryRunner, queries: Sequence[JudgedQuery], depth: int, step: str) -> dict[str, list[Hit]]:
    found = runner.rank([query.text for query in queries], None, depth, step)
    return {q.text: _shown(q, hits) if q.from_clicks else hits for q, hits in zip(queries, found, strict=True)}


def _shown(query: JudgedQuery, hits: Sequence[Hit]) -> list[Hit]:
    shown = query.shown([hit.id for hit in hits])
    return [hit for hit in hits if hit.id in shown]
