"""The forms that judgments come in: a table, Quepid's book export, Workbench's JSON, and TREC qrels.

TREC's topics and runs, which go with qrels, are read here too.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dssm_encoder.progress import Progress
from dssm_reranker.data.database import Database, temporary_database
from dssm_reranker.data.files import explain_read_errors, is_json, json_records_sql, read_head, read_lines
from dssm_reranker.data.formulas import unescape_formula_sql
from dssm_reranker.data.tables import MissingColumn, read_table
from dssm_reranker.errors import InvalidInput


class Usage(NamedTuple):
    """What a log says of a query and a document, beyond the grade. Each member is a column that `judge_clicks` writes.

    Clicks are corrected for position and include reformulations. The log's last fifth is recent, and the rest earlier.
    """

    clicks: float
    """Decayed by age, with the strongest client left out."""
    popularity: float
    """The same, of the document for all queries."""
    earlier_grade: float
    earlier_clicks: float
    earlier_popularity: float
    recent_clicks: float
    """Not decayed, and with every client."""
    recent_clients: float

    def as_earlier(self) -> "Usage":
        """Gives the signals as they were before the recent part."""
        return self._replace(clicks=self.earlier_clicks, popularity=self.earlier_popularity)


_ROLES = {
    "query_id": ("query_id", "qid", "topic"),
    "query": ("query", "query_text", "user_query", "search_term"),
    "doc_id": ("doc_id", "document_id", "docno", "product_id", "object_id"),
    "grade": ("grade", "rating", "relevance", "judgment", "judgement", "label"),
    "frequency": ("frequency",),
    "examinations": ("looks",),
    **{column: (column,) for column in Usage._fields},
}
_TOPIC_ROLES = {
    "query_id": (*_ROLES["query_id"], "id"),
    "query": (*_ROLES["query"], "text", "title"),
}

_QUEPID_HEADER = re.compile(r"\W*query\W+docid\W+\w", re.IGNORECASE)
_QREL = re.compile(r"\s*(?P<topic>\S+)\s+(?:\d+|Q0)\s+(?P<document>\S+)\s+(?P<grade>-?[\d.]+)\s*", re.IGNORECASE)
_MARKED_UP_TOPIC = re.compile(r"<num>(?:\s*Number:)?\s*([^\s<]+).*?<title>(?:\s*Topic:)?([^<]*)")
_TOPIC_LINE = re.compile(r"\s*(?P<topic>[^\s,;:]+)[\s,;:]+(?P<text>.*\S)")


class Row(NamedTuple):
    """One judgment as a file has it, before any check. An empty value is None."""

    number: int
    query_id: str | None
    query: str | None
    doc_id: str | None
    grade: str | None
    frequency: str | None = None
    examinations: str | None = None
    """From the column `looks`, which only judgments made from clicks have."""
    usage: Sequence[str | None] | None = None
    """The columns of its `Usage`, if the file has them all."""


def read_rows(path: Path, topics: Path | None, progress: Progress, *, need_query_text: bool = True) -> list[Row]:
    """Reads the rows of a judgments file, in whichever form it is.

    TREC qrels have no query text, so it comes from the file `topics`. Without `need_query_text`, that file may be left
    out, and each topic's id stands for its text.
    """
    with temporary_database() as db:
        head = [line for line in read_head(db, path) if line.strip()]
        if is_json(head) and '"judgmentRatings"' in "".join(head):
            return _read_workbench(db, path, head)
        if head and _QREL.fullmatch(head[0]):
            if need_query_text and topics is None:
                raise InvalidInput(
                    f"{path} is TREC qrels, which lack the queries' words. Give `evaluate()` those with `topics`."
                )
            lines = read_lines(db, path)
            query_texts = _read_topics(db, topics) if topics else None
            return _parse_qrels(lines, path, query_texts)
        return _read_table(db, path, head, progress)


def read_run(path: Path) -> dict[str, list[str]]:
    """Reads each topic's documents from a TREC run, in trec_eval's order: by score, then by id, both descending."""
    with temporary_database() as db:
        read_head(db, path)  # For its messages about a file that is missing, empty or not text.
        lines = read_lines(db, path)

    scores: dict[str, dict[str, float]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            topic, _, document, _, score, *_ = line.split()
            scores.setdefault(topic, {})[document] = float(score)
        except ValueError:
            raise InvalidInput(f"Line {number:,} of {path} is not 'topic Q0 document rank score tag'.") from None
    return {topic: _best_first(by_document) for topic, by_document in scores.items()}


def _best_first(scores: Mapping[str, float]) -> list[str]:
    return sorted(scores, key=lambda document: (scores[document], document), reverse=True)


def _read_table(db: Database, path: Path, head: Sequence[str], progress: Progress) -> list[Row]:
    # A Quepid book has no column for the grade, but one for each judge, under the judge's name.
    may_be_a_book = any(_QUEPID_HEADER.match(line) for line in head)
    required = ("query", "doc_id") if may_be_a_book else ("query", "doc_id", "grade")
    table = read_table(db, path, _ROLES, required, others=may_be_a_book)

    grade_columns = ["grade"]
    if "grade" not in table.found and table.others:
        progress.note(f"{path} is read as a Quepid book: each grade is the mean of {', '.join(table.others)}.")
        grade_columns = list(table.others.values())

    has_usage = {"examinations", *Usage._fields}.issubset(table.found)
    usage = f"[{', '.join(Usage._fields)}]" if has_usage else "NULL"
    selected = db.execute(f"""
        SELECT row, query_id, {unescape_formula_sql("query")}, {unescape_formula_sql("doc_id")},
            unnest([{", ".join(grade_columns)}]), frequency, examinations, {usage}
        FROM {table.name} ORDER BY row
    """).fetchall()
    rows = [Row(*values) for values in selected]
    if len(grade_columns) > 1:
        # It is usual for a judge to skip a pair, so that is not reported as a row with no grade.
        return [row for row in rows if row.grade]
    return rows


def _read_workbench(db: Database, path: Path, head: Sequence[str]) -> list[Row]:
    with explain_read_errors(path):
        selected = db.execute(f"""
            SELECT row_number() OVER (), NULL, query, rating ->> 'docId', nullif(rating ->> 'rating', '') FROM (
                SELECT judged ->> 'query' AS query, unnest(json_extract(judged, '$.ratings[*]')) AS rating FROM (
                    SELECT unnest(json_extract(json, '$..judgmentRatings[*]')) AS judged
                    FROM {json_records_sql(path, head)}
                )
            )
        """).fetchall()
    return [Row(*values) for values in selected]


def _parse_qrels(lines: Sequence[str], path: Path, query_texts: Mapping[str, str] | None) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        qrel = _QREL.fullmatch(line)
        if qrel is None:
            raise InvalidInput(
                f"Line {number:,} of {path} is not 'topic 0 document grade', as its first is. Mend that."
            )
        topic = qrel["topic"]
        if query_texts is not None and topic not in query_texts:
            raise InvalidInput(f"Line {number:,} of {path} is for topic {topic}, which `topics` lacks. Add it there.")
        query_text = query_texts[topic] if query_texts else topic
        rows.append(Row(number, topic, query_text, qrel["document"], qrel["grade"]))
    return rows


def _read_topics(db: Database, path: Path) -> dict[str, str]:
    """Reads each topic's query text from TREC's own markup, from a table, or from lines of an id and a text."""
    head = read_head(db, path)
    lines = read_lines(db, path)
    marked_up = _MARKED_UP_TOPIC.findall(" ".join(lines))
    if marked_up:
        return {topic: " ".join(title.split()) for topic, title in marked_up}

    try:
        table = read_table(db, path, _TOPIC_ROLES, required=tuple(_TOPIC_ROLES))
    except MissingColumn:
        if is_json(head):
            raise
        matches = [_TOPIC_LINE.match(line) for line in lines]
        return {match["topic"]: match["text"] for match in matches if match}
    return dict(db.execute(f"SELECT query_id, {unescape_formula_sql('query')} FROM {table.name}").fetchall())
