"""Joins judgments with what the index holds and what BM25 finds."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low
from typing import NamedTuple, Self

from pydantic import TypeAdapter

from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import MAX_FIELDS
from dssm_encoder.progress import Progress
from dssm_encoder.training.example import Example
from dssm_encoder.training.pseudo_queries import pseudo_queries
from dssm_reranker.backends.preflight import check_fields, check_id_field, check_numeric_fields
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.judged_keys import by_key, id_field_of
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_numbers, read_texts, sample_keys
from dssm_reranker.data.judgments import FIRST_PAGE, JudgedQuery, judged_documents, read_judgments, relevant_documents
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import VECTORS
from dssm_reranker.errors import InvalidInput
from dssm_reranker.training.by_time import earlier_queries, has_seen_recent_part, has_usage, recent_clicks
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.hold_out import HoldOut, hold_out
from dssm_reranker.training.windows import WindowHit, find_windows

_TRAINING_DEPTH = 30
"""Deeper negatives are too easy to be worth fetching."""
_ENOUGH_DEV = 500
"""A smaller dev is joined by held-out queries."""
_STAND_INS = 200
_WHOLE_WINDOWS = 1000
_METADATA = ("_id", "_index", "_routing", "_source")


@dataclass(frozen=True)
class Labels:
    """Holds the judged queries that the user gave: to train on, and to choose the weight on."""

    train: list[JudgedQuery]
    """Each has a relevant document in the index."""
    dev: list[JudgedQuery]
    id_field: str | None
    """The field by which both name their documents."""


@dataclass(frozen=True)
class TrainingData:
    """Holds all that training needs from an index, so that it asks the cluster nothing more."""

    documents: dict[str, list[str]]
    """By key, the text of each field of every document that is sampled, checked or learnt from."""
    sample: list[str]
    """Drawn from the whole index."""
    train: list[JudgedQuery]
    held: HoldOut
    dev: list[JudgedQuery]
    """The queries that stand for the traffic."""
    checks: list[JudgedQuery]
    """`dev`, then any other held-out queries. With none, spans of the sample, to measure the neutral cosine on."""
    hits: dict[str, list[WindowHit]]
    """By each query's text."""
    groups: dict[str, str]
    """What the team's search collapses each hit and each judged document of the checks by."""
    numbers: dict[str, dict[str, float]]
    """For each numeric field, the value of each of `documents` that has one."""
    documents_in_index: int
    page_size: int
    """How many hits the team's search asks for."""
    by_time: bool
    """Whether `dev` is traffic that came after `held.train`."""

    @property
    def scores_clicks(self) -> bool:
        """Whether each of `dev` is one recent click's document, and not a query with grades."""
        return self.by_time and self.held.train != self.train

    @property
    def shown_only(self) -> bool:
        """Whether `dev` has grades from clicks, which judge only what users were shown."""
        return bool(self.dev) and not self.scores_clicks and all(query.from_clicks for query in self.dev)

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
            hits = _shown(query, self.hits[query.text])[:_TRAINING_DEPTH]
            grades = {positions[id]: grade for id, grade in query.grades.items() if grade > 0 and id in positions}
            bm25 = {positions[id]: score for id, score, *_ in hits if id in positions and score}
            if grades:
                examples.append(Example(query.text, grades, bm25, noisy=query.from_clicks))
        return examples

    def learnt_documents(self) -> set[str]:
        """Lists the documents that any example may name."""
        hits = (_shown(query, self.hits[query.text])[:_TRAINING_DEPTH] for query in self.train)
        return {hit.id for found in hits for hit in found} | relevant_documents([*self.train, *self.held.train])

    def checked_documents(self) -> set[str]:
        """Lists the documents whose signals validation reads."""
        windows = [*self.scored_hits().values(), *(self.hits[query.text] for query in self.with_whole_windows())]
        return {hit.id for hits in windows for hit in hits}

    def with_whole_windows(self) -> list[JudgedQuery]:
        """Gives enough of the checks, each with a text of its own, to measure how scores spread over a window."""
        distinct = list({query.text: query for query in self.checks}.values())
        return distinct[:: math.ceil(len(distinct) / _WHOLE_WINDOWS)]

    def scored_hits(self) -> dict[str, list[WindowHit]]:
        """Gives the hits whose order is scored for each of the checks. Clicks can judge only those that were shown.

        By time, that is the first page and what was clicked earlier. A deep hit must not be there just because it is
        about to be clicked, or lifting any deep hit would seem a gain.
        """
        if not self.by_time:
            return {query.text: _shown(query, self.hits[query.text]) for query in self.checks}
        page = max(FIRST_PAGE, median_low(len(query.grades) for query in self.train))
        clicked_earlier = {query.text: relevant_documents([query]) for query in self.held.train}
        scored = {}
        for query in self.checks:
            hits = self.hits[query.text]
            clicked = clicked_earlier.get(query.text, set())
            on_page = set(list(dict.fromkeys(self.groups[hit.id] for hit in hits))[:page])
            scored[query.text] = [
                hit for hit in hits if self.groups[hit.id] in on_page or hit.id in clicked or not query.from_clicks
            ]
        return scored


def check_index(cluster: Cluster, target: Target, fields: Sequence[str], numeric_fields: Sequence[str]) -> None:
    """Check that an index has fields of these kinds, and that they can be read."""
    check_names(fields)
    check_fields(cluster, target.indexes, fields)
    check_numeric_fields(cluster, target.indexes, numeric_fields)


def check_names(fields: Sequence[str]) -> None:
    """Check that a model may embed fields of these names, or raise `InvalidInput`."""
    has_repeats = len(set(fields)) < len(fields)
    if has_repeats or not 1 <= len(fields) <= MAX_FIELDS:
        raise InvalidInput(f"Give `fields` from 1 to {MAX_FIELDS} different fields, such as title,brand.")
    for field in fields:
        if field in _METADATA or field.partition(".")[0] == VECTORS or "*" in field:
            raise InvalidInput(
                f"{field!r} can't be embedded. Give `fields` the full names of the documents' own fields."
            )


def read_labels(
    cluster: Cluster,
    target: Target,
    judgments: str | Path | None,
    dev_judgments: str | Path | None,
    progress: Progress,
    *,
    topics: Path | None = None,
    parent: Bundle | None = None,
) -> Labels:
    """Read the training and dev judgments, and check their ids against the index. `topics` serves both.

    They are keyed by the target's id field if that has their ids, or as the clicks that a `parent` hands down are.
    A query that is in both is kept for dev, unless training is on a log, whose queries do come again.
    Raises `InvalidInput` if `judgments` then has nothing to train on.
    """
    queries = read_judgments(judgments, progress, topics=topics) if judgments else []
    dev = read_judgments(dev_judgments, progress, topics=topics) if dev_judgments else []
    if has_usage(queries) and queries == dev:
        raise InvalidInput(f"{judgments} is {dev_judgments} too. Leave out `dev`, to validate on the log's last part.")
    dev_texts = set() if has_usage(queries) else {query.text for query in dev}
    not_in_dev = [query for query in queries if query.text not in dev_texts]
    if queries and not not_in_dev:
        raise InvalidInput(f"Every query in {judgments} is in {dev_judgments} too. Leave out `dev`, to hold some out.")
    in_both = len(queries) - len(not_in_dev)
    if in_both:
        progress.note(f"{in_both:,} queries are in {dev_judgments} too, and are left out of training.")

    if parent and parent.manifest.has_clicks and not has_usage(queries):
        id_field = parent.manifest.id_field
    else:
        id_field = id_field_of(cluster, target, not_in_dev or dev, target.id_field)
    check_id_field(cluster, target.indexes, id_field)
    not_in_dev, present = by_key(cluster, target.keyed_by(id_field), not_in_dev, judgments, progress)
    dev, _ = by_key(cluster, target.keyed_by(id_field), dev, dev_judgments, progress)
    train = [query for query in not_in_dev if relevant_documents([query]) & present]
    if queries and not train:
        raise InvalidInput(f"No relevant document of {judgments} is in {target.name!r}. Judge more queries.")
    return Labels(train, dev, id_field)


def gather(
    runner: QueryRunner, fields: Sequence[str], labels: Labels, config: TrainingConfig, depth: int
) -> TrainingData:
    """Collect the training data: hold queries out, sample the index, search for each query, and read the documents.

    Each of the checks gets `depth` hits. Raises `InvalidInput` if a field has no text, or the searches find nothing.
    """
    cluster = runner.cluster
    target = runner.target
    known = config.parent.read_known() if config.parent else config.known
    held, dev, checks, by_time = _split_by_time(labels, known, config.seed) or _split_by_query(
        labels, known, config.seed
    )

    sampled_ids = sample_keys(cluster, target, config.sample)
    texts = read_texts(cluster, target, sampled_ids, fields, runner.progress)
    sample = sorted(id for id, document in texts.items() if any(map(str.strip, document)))
    if not sample:
        raise InvalidInput(
            f"No document in {target.name!r} has text in {', '.join(fields)}. Check `index` and `fields`."
        )
    if not checks:
        checks = _stand_in_queries({id: texts[id] for id in sample[:_STAND_INS]})

    hits = _search_all(runner, fields, checks, labels.train, depth)
    checked = {hit.id for query in checks for hit in hits[query.text]} | judged_documents(checks)
    data = TrainingData(
        documents={},
        sample=sample,
        train=labels.train,
        held=held,
        dev=dev,
        checks=checks,
        hits=hits,
        groups=runner.groups(checked),
        numbers={},
        documents_in_index=counting.count(cluster, target.indexes, counting.EVERYTHING),
        page_size=runner.template.page_size,
        by_time=by_time,
    )

    needed = data.checked_documents() | data.learnt_documents()
    texts |= read_texts(cluster, target, needed - texts.keys(), fields, runner.progress)
    for position, field in enumerate(fields):
        if not any(document[position] for document in texts.values()):
            raise InvalidInput(f"No document that was found has text in {field!r}. Leave it out of `fields`.")
    numbers = read_numbers(cluster, target, texts, config.numeric_signals)
    return replace(data, documents=dict(sorted(texts.items())), numbers=numbers)


class _Split(NamedTuple):
    held: HoldOut
    dev: list[JudgedQuery]
    checks: list[JudgedQuery]
    by_time: bool


def _split_by_time(labels: Labels, known: Known | None, seed: int) -> _Split | None:
    """None if there is no log, or too little of one."""
    if not has_usage(labels.train):
        return None
    if labels.dev:
        return _Split(HoldOut(labels.train, [], [], []), labels.dev, labels.dev, by_time=True)
    earlier = earlier_queries(labels.train)
    recent = recent_clicks(labels.train, seed)
    if not earlier or not recent:
        return None
    if known is None or has_seen_recent_part(known, earlier, recent):
        return _Split(HoldOut(labels.train, [], [], []), [], [], by_time=False)
    return _Split(HoldOut(earlier, [], [], []), recent, recent, by_time=True)


def _split_by_query(labels: Labels, known: Known | None, seed: int) -> _Split:
    dev_is_enough = len(labels.dev) >= _ENOUGH_DEV
    held = hold_out(labels.train, seed, known, at_random=not dev_is_enough)
    checks = labels.dev + held.queries + held.cold_start_queries
    return _Split(held, labels.dev if dev_is_enough else checks, checks, by_time=False)


def _stand_in_queries(documents: Mapping[str, Sequence[str]]) -> list[JudgedQuery]:
    """Spans of the documents, each with its own document as the relevant one."""
    ids = list(documents)
    spans = pseudo_queries(list(documents.values()))
    last_spans = list(spans.items())[-_STAND_INS:]
    return [JudgedQuery(span, span, {ids[source]: 1}) for span, source in last_spans]


def _search_all(
    runner: QueryRunner, fields: Sequence[str], checks: Sequence[JudgedQuery], train: Sequence[JudgedQuery], depth: int
) -> dict[str, list[WindowHit]]:
    checked = list(dict.fromkeys(query.text for query in checks))
    hits = find_windows(runner, fields, checked, depth, "Searching dev queries", with_rules=True)
    remaining = list(dict.fromkeys(query.text for query in train if query.text not in hits))
    hits |= find_windows(runner, fields, remaining, _TRAINING_DEPTH, "Searching training queries", with_rules=False)
    if not any(hits.values()):
        raise InvalidInput(
            f"{runner.template.name} finds nothing in {runner.target.name!r} for any query. "
            "Check its fields and filters."
        )
    return hits


def _shown(query: JudgedQuery, hits: list[WindowHit]) -> list[WindowHit]:
    """A query from clicks keeps only the hits that users were shown."""
    if not query.from_clicks:
        return hits
    shown = query.shown([hit.id for hit in hits])
    return [hit for hit in hits if hit.id in shown]
