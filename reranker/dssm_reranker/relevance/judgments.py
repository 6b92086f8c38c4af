"""Which documents are good for which queries."""

import math
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from dssm_encoder.errors import DssmError
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.relevance import tables

MAX_GRADE = 10_000

_ROLES = {
    "query_id": ("query_id", "qid", "topic"),
    "query": ("query", "query_text", "user_query", "search_term"),
    "doc_id": ("doc_id", "document_id", "docno", "product_id", "object_id"),
    "grade": ("grade", "rating", "relevance", "judgment", "judgement", "label"),
}


@dataclass(frozen=True)
class JudgedQuery:
    id: str
    text: str
    grades: Mapping[str, float]
    """By document id. 0 is judged not relevant."""


class _Row(NamedTuple):
    number: int
    query_id: str | None
    query: str | None
    doc_id: str | None
    grade: str | None


def read_judgments(path: str | Path, progress: Progress = SILENT) -> list[JudgedQuery]:
    """A pair that is graded twice gets the mean. One with no grade is unjudged, and a negative grade counts as 0."""
    path = Path(path)
    with tables.database() as db:
        table = tables.read_table(db, path, _ROLES, ("query", "doc_id", "grade"))
        rows = db.execute(f"SELECT row, query_id, query, doc_id, grade FROM {table.name} ORDER BY row").fetchall()
    queries = _grouped(_graded(map(_Row._make, rows), path, progress), path)
    if not any(grade > 0 for query in queries for grade in query.grades.values()):
        raise DssmError(f"{path} has no grade above 0, so it names no relevant document.")
    return queries


def hold_out(queries: Sequence[JudgedQuery], seed: int) -> tuple[list[JudgedQuery], list[JudgedQuery]]:
    """Split into train and dev. Dev gets a tenth, or up to a quarter where that is needed to reach 200 queries."""
    shuffled = sorted(queries, key=lambda query: (zlib.crc32(f"{seed} {query.text}".encode()), query.id))
    size = max(len(queries) // 10, min(200, len(queries) // 4))
    return shuffled[size:], shuffled[:size]


def judged_documents(queries: Iterable[JudgedQuery]) -> set[str]:
    return {document for query in queries for document in query.grades}


def _graded(rows: Iterable[_Row], path: Path, progress: Progress) -> Iterator[tuple[_Row, float]]:
    ungraded = 0
    for row in rows:
        if row.grade is None:
            ungraded += 1
            continue
        try:
            grade = float(row.grade.replace(",", "."))
        except ValueError:
            grade = math.nan
        if not abs(grade) <= MAX_GRADE:
            raise DssmError(
                f"Row {row.number:,} of {path} has the grade {row.grade!r}, not a number up to {MAX_GRADE:,}."
            )
        if row.query is None or row.doc_id is None:
            lacking = "query" if row.query is None else "doc_id"
            raise DssmError(
                f"Row {row.number:,} of {path} has a grade but no {lacking}. Fill that in, or remove the row."
            )
        yield row, max(grade, 0)
    if ungraded:
        progress.note(f"{ungraded:,} rows of {path} have no grade, and are left out.")


def _grouped(graded: Iterable[tuple[_Row, float]], path: Path) -> list[JudgedQuery]:
    texts: dict[str, str] = {}
    grades: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, grade in graded:
        text = unicodedata.normalize("NFC", str(row.query))
        id = row.query_id or text
        if texts.setdefault(id, text) != text:
            raise DssmError(
                f"Row {row.number:,} of {path} gives query_id {id!r} to {text!r}, but it already stands for "
                f"{texts[id]!r}. Give each query its own id, or remove that column."
            )
        grades[id][str(row.doc_id)].append(grade)
    return [JudgedQuery(id, texts[id], {doc: fmean(given) for doc, given in grades[id].items()}) for id in texts]
