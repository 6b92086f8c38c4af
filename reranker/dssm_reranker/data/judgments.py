"""Which documents are good for which queries."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.data.judgment_files import Row, read_rows
from dssm_reranker.errors import DssmError

MAX_GRADE = 10_000
_FIRST_PAGE = 10


@dataclass(frozen=True)
class JudgedQuery:
    id: str
    text: str
    grades: Mapping[str, float]
    """By document id. 0 is judged not relevant."""
    frequency: float = 1
    """How often it was searched for."""
    from_clicks: bool = False

    def shown(self, bm25: Sequence[str]) -> set[str]:
        """What users had a chance to click. A log says nothing of any other document, good or bad."""
        return {*self.grades, *bm25[:_FIRST_PAGE]}


def read_judgments(
    path: str | Path, progress: Progress = SILENT, *, topics: Path | None = None, need_words: bool = True
) -> list[JudgedQuery]:
    """A pair that is graded twice gets the mean. One with no grade is unjudged, and a negative grade counts as 0."""
    path = Path(path)
    queries = _grouped(_graded(read_rows(path, topics, progress, need_words=need_words), path, progress), path)
    if not any(grade > 0 for query in queries for grade in query.grades.values()):
        raise DssmError(f"{path} has no grade above 0, so it names no relevant document.")
    return queries


def relevant_documents(queries: Iterable[JudgedQuery]) -> set[str]:
    return {document for query in queries for document, grade in query.grades.items() if grade > 0}


def judged_documents(queries: Iterable[JudgedQuery]) -> set[str]:
    return {document for query in queries for document in query.grades}


def _graded(rows: Iterable[Row], path: Path, progress: Progress) -> Iterator[tuple[Row, float]]:
    ungraded = 0
    for row in rows:
        if row.grade is None:
            ungraded += 1
            continue
        if not abs(grade := _number(row.grade)) <= MAX_GRADE:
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


def _grouped(graded: Iterable[tuple[Row, float]], path: Path) -> list[JudgedQuery]:
    texts: dict[str, str] = {}
    frequencies: dict[str, float] = {}
    from_clicks: set[str] = set()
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
        if row.looks is not None:
            from_clicks.add(id)
        if row.frequency and id not in frequencies:
            frequencies[id] = _number(re.sub(r"[,.'\s](?=\d{3}\b)", "", row.frequency))
            if not 0 <= frequencies[id] < math.inf:
                raise DssmError(f"Row {row.number:,} of {path} has the frequency {row.frequency!r}, not a count.")
    return [
        JudgedQuery(
            id,
            text,
            {doc: fmean(given) for doc, given in grades[id].items()},
            frequencies.get(id, 1),
            id in from_clicks,
        )
        for id, text in texts.items()
    ]


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
