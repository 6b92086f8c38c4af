"""The forms that judgments come in: a table, Quepid's book export, Workbench's JSON, and TREC qrels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dssm_encoder.progress import Progress
from dssm_reranker.data import tables
from dssm_reranker.errors import DssmError

_ROLES = {
    "query_id": ("query_id", "qid", "topic"),
    "query": ("query", "query_text", "user_query", "search_term"),
    "doc_id": ("doc_id", "document_id", "docno", "product_id", "object_id"),
    "grade": ("grade", "rating", "relevance", "judgment", "judgement", "label"),
    "frequency": ("frequency",),
    "looks": ("looks",),
}
_QREL = re.compile(r"\s*(\S+)\s+(?:\d+|Q0)\s+(\S+)\s+(-?[\d.]+)\s*", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    query_id: str | None
    query: str | None
    doc_id: str | None
    grade: str | None
    frequency: str | None = None
    looks: str | None = None


def read_rows(path: Path, topics: Path | None, progress: Progress, *, need_words: bool = True) -> list[Row]:
    """`topics` has the words of each query in a qrels file."""
    with tables.database() as db:
        lines = [line for line in tables.head(db, path) if line.strip()]
        if tables.is_json(lines) and '"judgmentRatings"' in "".join(lines):
            return _workbench(db, path, lines)
        if lines and _QREL.fullmatch(lines[0]):
            if need_words and topics is None:
                raise DssmError(
                    f"{path} is TREC qrels, which lack the queries' words. Give dssm eval those with --topics."
                )
            return _qrels(_lines(db, path), path, _topics(db, topics) if topics else None)
        return _table(db, path, lines, progress)


def _table(db: tables.Database, path: Path, lines: Sequence[str], progress: Progress) -> list[Row]:
    quepid = any(re.match(r"\W*query\W+docid\W+\w", line, re.IGNORECASE) for line in lines)
    required = ("query", "doc_id") if quepid else ("query", "doc_id", "grade")
    table = tables.read_table(db, path, _ROLES, required, others=quepid)
    grades = ["grade"]
    if "grade" not in table.found and table.others:
        progress.note(f"{path} is read as a Quepid book: each grade is the mean of {', '.join(table.others)}.")
        grades = list(table.others.values())
    texts = f"query_id, {tables.restored('query')}, {tables.restored('doc_id')}"
    columns = f"row, {texts}, unnest([{', '.join(grades)}]), frequency, looks"
    rows = db.execute(f"SELECT {columns} FROM {table.name} ORDER BY row")
    return [row for row in map(Row._make, rows.fetchall()) if row.grade or len(grades) == 1]


def _workbench(db: tables.Database, path: Path, lines: Sequence[str]) -> list[Row]:
    with tables.reading(path):
        rows = db.execute(f"""
            SELECT row_number() OVER (), NULL, query, rating ->> 'docId', nullif(rating ->> 'rating', '') FROM (
                SELECT judged ->> 'query' AS query, unnest(json_extract(judged, '$.ratings[*]')) AS rating FROM (
                    SELECT unnest(json_extract(json, '$..judgmentRatings[*]')) AS judged
                    FROM {tables.json_records(path, lines)}
                )
            )
        """).fetchall()
    return [Row(*row) for row in rows]


def _qrels(lines: Sequence[str], path: Path, words: dict[str, str] | None) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        if qrel := _QREL.fullmatch(line):
            if words is not None and qrel[1] not in words:
                raise DssmError(
                    f"Line {number:,} of {path} is for topic {qrel[1]}, which --topics lacks. Add it there."
                )
            rows.append(Row(number, qrel[1], words[qrel[1]] if words else qrel[1], qrel[2], qrel[3]))
        elif line.strip():
            raise DssmError(f"Line {number:,} of {path} is not 'topic 0 document grade', as its first is. Mend that.")
    return rows


def _topics(db: tables.Database, path: Path) -> dict[str, str]:
    """TREC's own markup, a table with query_id and query, or an id and its words on each line."""
    head, lines = tables.head(db, path), _lines(db, path)
    if marked := re.findall(r"<num>(?:\s*Number:)?\s*([^\s<]+).*?<title>(?:\s*Topic:)?([^<]*)", " ".join(lines)):
        return {id: " ".join(title.split()) for id, title in marked}
    roles = {"query_id": (*_ROLES["query_id"], "id"), "query": (*_ROLES["query"], "text", "title")}
    try:
        table = tables.read_table(db, path, roles, tuple(roles))
    except tables.MissingColumn:
        if tables.is_json(head):
            raise
        return {pair[1]: pair[2] for line in lines if (pair := re.match(r"\s*([^\s,;:]+)[\s,;:]+(.*\S)", line))}
    return dict(db.execute(f"SELECT query_id, {tables.restored('query')} FROM {table.name}").fetchall())


def read_run(path: Path) -> dict[str, list[str]]:
    """Each topic's documents from a TREC run, in trec_eval's order: by score, then by id, both descending."""
    scored: dict[str, dict[str, float]] = {}
    with tables.database() as db:
        tables.head(db, path)
        for number, line in enumerate(_lines(db, path), 1):
            try:
                if line.strip():
                    topic, _, document, _, score, *_ = line.split()
                    scored.setdefault(topic, {})[document] = float(score)
            except ValueError:
                raise DssmError(f"Line {number:,} of {path} is not 'topic Q0 document rank score tag'.") from None
    return {topic: sorted(hits, key=lambda id: (hits[id], id), reverse=True) for topic, hits in scored.items()}


def _lines(db: tables.Database, path: Path) -> list[str]:
    with tables.reading(path):
        return [line or "" for (line,) in db.execute(f"SELECT line FROM {tables.lines_of(path)}").fetchall()]
