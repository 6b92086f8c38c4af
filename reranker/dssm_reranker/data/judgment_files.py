"""The forms that judgments come in: a table, Quepid's book, Workbench's and ranx's JSON, TREC qrels and RankLib.

TREC's runs, which go with qrels, are read here too.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dssm_encoder.progress import Progress
from dssm_reranker.data.database import Database, count_rows, temporary_database
from dssm_reranker.data.files import Source, explain_read_errors, json_records_sql, open_source, read_lines
from dssm_reranker.data.formulas import unescape_formula_sql
from dssm_reranker.data.headers import header_key, header_words, match_roles
from dssm_reranker.data.judgment_lines import Line, is_qrels, is_ranklib, parse_qrels, parse_ranklib
from dssm_reranker.data.lists import spread_lists
from dssm_reranker.data.numbers import number_sql, thousands_separator
from dssm_reranker.data.tables import Columns, Layout, Table, check_values, copy_table, find_layout, match_columns
from dssm_reranker.data.topics import QUERY_HEADERS, QUERY_ID_HEADERS, beir_topics, read_topics
from dssm_reranker.errors import InvalidInput

MAX_GRADE = 10_000
_MAX_COUNT = 1e12
_LAST_TIME = 1e11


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


_LOG_TIMES = ("log_start", "log_end")
"""In seconds since 1970, which no spreadsheet takes for a date and rewrites."""
_ROLES = {
    "query_id": QUERY_ID_HEADERS,
    "query": QUERY_HEADERS,
    "doc_id": ("doc_id", "document_id", "docno", "product_id", "object_id", "corpus_id"),
    "grade": ("grade", "rating", "relevance", "judgment", "judgement", "label", "score"),
    "frequency": ("frequency",),
    "examinations": ("looks",),
    **{column: (column,) for column in (*Usage._fields, *_LOG_TIMES, "id_field")},
}
_RANK = {"rank": ("rank", "position", "pos", "ordinal")}
_NOT_A_JUDGE = re.compile(
    r"\b(rank(ing)?|position|pos|ordinal|score|clicks?|impressions?|count|^price|title|date|year|id)\b"
)
_QUEPID_HEADER = re.compile(r"\W*query\W+docid\W+\w", re.IGNORECASE)

_WORKBENCH_ROWS = """
SELECT row_number() OVER () AS row, NULL::VARCHAR AS query_id, query, rating ->> 'docId' AS doc_id,
    nullif(rating ->> 'rating', '') AS grade
FROM (
    SELECT judged ->> 'query' AS query, unnest(json_extract(judged, '$.ratings[*]')) AS rating
    FROM (SELECT unnest(json_extract(json, '$..judgmentRatings[*]')) AS judged FROM records)
)
"""

# An id has no spaces, so a key that has some is the query text.
_RANX_ROWS = """
SELECT row_number() OVER () AS row, query_id, if(bool_or(contains(query_id, ' ')) OVER (), query_id, NULL) AS query,
    doc_id, grade
FROM (
    SELECT query_id, unnest(json_keys(grades)) AS doc_id, unnest(json_extract_string(grades, '$.*')) AS grade
    FROM (SELECT unnest(json_keys(json)) AS query_id, unnest(json_extract(json, '$.*')) AS grades FROM records)
)
"""
_IS_RANX = """
list_distinct(json_type(json, '$.*')) = ['OBJECT']
AND list_bool_and([
    try_cast(coalesce(grade, '0') AS DOUBLE) IS NOT NULL FOR grade IN json_extract_string(json, '$.*.*')
])
"""


class Row(NamedTuple):
    """One judgment as a file has it. An empty value is None."""

    number: int
    query_id: str | None
    query: str | None
    doc_id: str | None
    grade: float | None
    frequency: float | None = None
    from_clicks: bool = False
    """Whether it has the column `looks`, as only judgments made from clicks do."""
    usage: Sequence[float] | None = None
    """The columns of its `Usage`, if the file has them all."""
    log_times: Sequence[float] | None = None
    """When the log that it was made from starts and ends."""
    id_field: str | None = None
    """The field whose value its `doc_id` is."""


def read_rows(path: Path, topics: Path | None, progress: Progress, *, need_query_text: bool = True) -> list[Row]:
    """Reads the rows of a judgments file, in whichever form it is.

    If it names queries by their ids alone, the query text comes from the file `topics`. Without `need_query_text`,
    that file may be left out, and each id stands for its text.
    """
    with temporary_database() as db:
        rows = _read_any_form(db, open_source(db, path, _ROLES), progress, infer_text=topics is None)
        if any(row.query for row in rows):
            return rows
        topics = topics or beir_topics(path)
        if topics:
            return _with_query_text(rows, read_topics(db, topics), path)
    if need_query_text and any(row.query_id for row in rows):
        raise InvalidInput(
            f"{path} names its queries by id, and lacks their text. "
            "Give `topics` a file with each id and its query text, or use a table with a column query."
        )
    return [row._replace(query=row.query_id) for row in rows]


def read_run(path: Path) -> dict[str, list[str]]:
    """Reads each topic's documents from a TREC run, in trec_eval's order: by score, then by id, both descending."""
    with temporary_database() as db:
        lines = read_lines(db, open_source(db, path))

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


def _read_any_form(db: Database, source: Source, progress: Progress, *, infer_text: bool) -> list[Row]:
    """With `infer_text`, what only looks like query text is taken for it: ranx's keys, or RankLib's line ends."""
    if source.is_json:
        json_rows = _json_rows_sql(db, source, infer_text=infer_text)
        if json_rows:
            return _read_selected(db, source, json_rows)
    elif is_ranklib(source.head):
        return _read_lines(db, source, parse_ranklib(read_lines(db, source), source.path, infer_text=infer_text))
    elif is_qrels(source.head):
        return _read_lines(db, source, parse_qrels(read_lines(db, source), source.path))
    return _read_table(db, source, progress)


def _json_rows_sql(db: Database, source: Source, *, infer_text: bool) -> str | None:
    """Returns the SQL for the judgments in Workbench's or ranx's JSON, or None if the file is a table."""
    with explain_read_errors(source):
        db.execute(f"CREATE VIEW records AS FROM {json_records_sql(source)}")
        if count_rows(db, """records WHERE contains(json, '"judgmentRatings"')"""):
            return _WORKBENCH_ROWS
        if count_rows(db, f"(FROM records LIMIT 1) WHERE {_IS_RANX}"):
            return _RANX_ROWS if infer_text else f"SELECT * REPLACE (NULL::VARCHAR AS query) FROM ({_RANX_ROWS})"
    return None


def _read_lines(db: Database, source: Source, lines: Sequence[Line]) -> list[Row]:
    # One JSON text passes to DuckDB far faster than lists of Python values do.
    db.execute("CREATE TABLE lines AS SELECT unnest(?::JSON::VARCHAR[][]) AS line", [json.dumps(lines)])
    columns = "line[1]::INTEGER AS row, line[2] AS query_id, line[3] AS query, line[4] AS doc_id, line[5] AS grade"
    return _read_selected(db, source, f"SELECT {columns} FROM lines")


def _read_selected(db: Database, source: Source, select: str) -> list[Row]:
    """Reads the judgments of an SQL query that gives `row`, `query_id`, `query`, `doc_id` and `grade` as text."""
    db.execute(f"CREATE TABLE selected AS {select}")
    table = Table("selected", source.path, {"grade": "the grade"}, frozenset(), is_typed=True)
    grade = _grade_sql(db, table, "grade")
    selected = db.execute(f"SELECT row, query_id, query, doc_id, {grade} FROM selected ORDER BY row").fetchall()
    return [Row(*values) for values in selected]


def _read_table(db: Database, source: Source, progress: Progress) -> list[Row]:
    layout = find_layout(db, source, _ROLES)
    columns = match_columns(layout, _ROLES)
    judges = {} if columns["grade"] else _quepid_judges(layout, columns)
    _check_columns(layout, columns, has_judges=bool(judges))
    if judges:
        progress.note(f"{source.path} is read as a Quepid book: each grade is the mean of {', '.join(judges)}.")
    table = copy_table(db, layout, columns | {column: judge for judge, column in judges.items()})
    spread_lists(db, table, as_text=())

    grades = [_grade_sql(db, table, column) for column in judges.values() or ["grade"]]
    frequency = _count_sql(db, table, "frequency", thousands_separator(db, table, "frequency"))
    usage = "NULL"
    if {"examinations", *Usage._fields} <= table.headers.keys():
        counts = [_count_sql(db, table, column) for column in Usage._fields]
        usage = f"[{', '.join(f'coalesce({count}, 0)' for count in counts)}]"
    start, end = (_count_sql(db, table, column) for column in _LOG_TIMES)
    log_times = f"CASE WHEN {start} <= {end} AND {end} < {_LAST_TIME} THEN [{start}, {end}] END"
    selected = db.execute(f"""
        SELECT row, query_id, {unescape_formula_sql("query")}, {unescape_formula_sql("doc_id")},
            unnest([{", ".join(grades)}]), {frequency}, examinations IS NOT NULL, {usage}, {log_times},
            {unescape_formula_sql("id_field")}
        FROM {table.name} ORDER BY row, place
    """).fetchall()
    rows = [Row(*values) for values in selected]
    if len(judges) > 1:
        # It is usual for a judge to skip a pair, so that is not reported as a row with no grade.
        return [row for row in rows if row.grade is not None]
    return rows


def _quepid_judges(layout: Layout, columns: Columns) -> dict[str, str]:
    """Finds the judges of a Quepid book, each of whom has a column of grades. Gives each a name in the database."""
    if not any(_QUEPID_HEADER.match(line) for line in layout.source.head):
        return {}
    judges = [header for header in layout.headers if header not in columns.values()]
    if any(_NOT_A_JUDGE.search(header_words(judge)) for judge in judges):
        return {}
    return {judge: f"judge{number}" for number, judge in enumerate(judges)}


def _check_columns(layout: Layout, columns: Columns, *, has_judges: bool) -> None:
    present = {
        "query": columns["query"] or columns["query_id"],
        "doc_id": columns["doc_id"],
        "grade": columns["grade"] or has_judges,
    }
    for role, is_present in present.items():
        if not is_present:
            raise layout.missing(role, list(present))

    has_only_a_score = header_key(columns["grade"] or "") == "score"
    if has_only_a_score and match_roles(layout.headers, _RANK):
        raise InvalidInput(
            f"{layout.source.path} has a rank and a score, as an engine's results do, and no column grade. "
            "Is the score a judgment? If so, rename that column to grade."
        )


def _grade_sql(db: Database, table: Table, column: str) -> str:
    grade = number_sql(column)
    check_values(db, table, column, f"coalesce(abs({grade}) > {MAX_GRADE}, true)", f"a number up to {MAX_GRADE:,}")
    return grade


def _count_sql(db: Database, table: Table, column: str, thousands: str = "") -> str:
    count = number_sql(column, thousands)
    check_values(db, table, column, f"coalesce({count}, -1) NOT BETWEEN 0 AND {_MAX_COUNT}", "a count")
    return count


def _with_query_text(rows: Sequence[Row], texts: Mapping[str, str], path: Path) -> list[Row]:
    for row in rows:
        if row.query_id and row.query_id not in texts:
            raise InvalidInput(
                f"Row {row.number:,} of {path} is for topic {row.query_id}, which `topics` lacks. Add it there."
            )
    return [row._replace(query=texts.get(row.query_id or "")) for row in rows]
