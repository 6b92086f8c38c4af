"""Which documents are good for which queries."""

import operator
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.query_key import query_key
from dssm_reranker.data.judgment_files import Row, Usage, read_rows
from dssm_reranker.errors import InvalidInput

FIRST_PAGE = 10


@dataclass(frozen=True)
class JudgedQuery:
    """A query, and the grades of the documents that were judged for it."""

    id: str
    text: str
    grades: Mapping[str, float]
    """By document id. 0 is judged not relevant."""
    frequency: float = 1
    """How often it was searched for."""
    from_clicks: bool = False
    clients: int = 1
    """How many independent observations it stands for."""
    usage: Mapping[str, Usage] = field(default_factory=dict)
    """For each clicked document, if the judgments were made from a log."""
    log_times: Sequence[float] = ()
    """When that log starts and ends, in seconds since 1970."""
    id_field: str | None = None
    """The field by which the judgments say that they name their documents."""

    def shown(self, bm25: Sequence[str]) -> set[str]:
        """Returns the documents that users had a chance to click: the judged ones, and the first page of `bm25`.

        A log says nothing of any other document, good or bad.
        """
        return {*self.grades, *bm25[:FIRST_PAGE]}


def read_judgments(
    path: str | Path, progress: Progress = SILENT, *, topics: Path | None = None, need_query_text: bool = True
) -> list[JudgedQuery]:
    """Reads a judgments file into its queries, in the file's order.

    Spellings with one `query_key` are one query. A pair that is graded twice gets the mean. One with no grade is
    unjudged, and a negative grade counts as 0. Judgments that name queries by id take their text from `topics`, unless
    `need_query_text` is false.

    Raises `InvalidInput` if the file is malformed, or names no relevant document.
    """
    path = Path(path)
    rows = read_rows(path, topics, progress, need_query_text=need_query_text)
    queries = _group_by_query(_graded_rows(rows, path, progress), path)
    if not relevant_documents(queries):
        raise InvalidInput(f"{path} has no grade above 0, so it names no relevant document.")
    return queries


def relevant_documents(queries: Iterable[JudgedQuery]) -> set[str]:
    """Returns the ids of the documents that have a grade above 0 for any of the queries."""
    documents: set[str] = set()
    for query in queries:
        documents.update(document for document, grade in query.grades.items() if grade > 0)
    return documents


def judged_documents(queries: Iterable[JudgedQuery]) -> set[str]:
    """Returns the ids of the documents that have any grade for any of the queries."""
    documents: set[str] = set()
    for query in queries:
        documents.update(query.grades.keys())
    return documents


def log_period(queries: Iterable[JudgedQuery]) -> Period | None:
    """Returns the dates of the logs that the judgments were made from, if they give any."""
    times = [time for query in queries for time in query.log_times]
    return (
        Period(first=datetime.fromtimestamp(min(times), UTC), last=datetime.fromtimestamp(max(times), UTC))
        if times
        else None
    )


@dataclass
class _QueryRows:
    """What the rows so far have said of one query."""

    text: str
    grades: dict[str, list[float]] = field(default_factory=dict)
    frequencies: dict[str, float] = field(default_factory=dict)
    """Of each of its spellings."""
    from_clicks: bool = False
    usage: dict[str, Usage] = field(default_factory=dict)
    log_times: Sequence[float] = ()
    id_field: str | None = None

    def judged(self, query_id: str) -> JudgedQuery:
        mean_grades = {document: fmean(grades) for document, grades in self.grades.items()}
        frequency = sum(self.frequencies.values()) if self.frequencies else 1
        return JudgedQuery(
            query_id,
            self.text,
            mean_grades,
            frequency,
            self.from_clicks,
            usage=self.usage,
            log_times=self.log_times,
            id_field=self.id_field,
        )


def _graded_rows(rows: Iterable[Row], path: Path, progress: Progress) -> Iterator[tuple[Row, float]]:
    """Yields each row that has a grade, with that grade as a number. Such a row has a query and a document."""
    ungraded = 0
    for row in rows:
        if row.grade is None:
            ungraded += 1
            continue
        if row.query is None or row.doc_id is None:
            lacking = "query" if row.query is None else "doc_id"
            raise InvalidInput(
                f"Row {row.number:,} of {path} has a grade but no {lacking}. Fill that in, or remove the row."
            )
        yield row, max(row.grade, 0)
    if ungraded:
        progress.note(f"{ungraded:,} rows of {path} have no grade, and are left out.")


def _group_by_query(graded_rows: Iterable[tuple[Row, float]], path: Path) -> list[JudgedQuery]:
    queries: dict[str, _QueryRows] = {}
    first_spellings: dict[str, str] = {}
    for row, grade in graded_rows:
        spelling = " ".join(unicodedata.normalize("NFC", str(row.query)).split())
        text = first_spellings.setdefault(query_key(spelling), spelling)
        query_id = row.query_id or text
        if query_id not in queries:
            queries[query_id] = _QueryRows(text)
        query = queries[query_id]
        if query.text != text:
            raise InvalidInput(
                f"Row {row.number:,} of {path} gives query_id {query_id!r} to {text!r}, but it already stands for "
                f"{query.text!r}. Give each query its own id, or remove that column."
            )

        query.grades.setdefault(str(row.doc_id), []).append(grade)
        if row.from_clicks:
            query.from_clicks = True
        query.log_times = row.log_times or query.log_times
        query.id_field = row.id_field or query.id_field
        if row.usage:
            used = _usage(row.usage, query.usage.get(str(row.doc_id)))
            if grade or used.earlier_grade or used.recent_clicks:
                query.usage[str(row.doc_id)] = used
        if row.frequency is not None:
            query.frequencies.setdefault(spelling, row.frequency)
    return [query.judged(query_id) for query_id, query in queries.items()]


def _usage(numbers: Sequence[float], so_far: Usage | None) -> Usage:
    """The clicks of a pair that has several rows add up."""
    return Usage(*map(operator.add, numbers, so_far)) if so_far else Usage(*numbers)
