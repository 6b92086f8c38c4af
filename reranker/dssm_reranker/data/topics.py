"""Finds the query text for judgments that name each query by an id, which TREC calls a topic."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dssm_reranker.data.database import Database
from dssm_reranker.data.files import open_source, read_lines
from dssm_reranker.data.formulas import unescape_formula_sql
from dssm_reranker.data.tables import MissingColumn, read_table
from dssm_reranker.errors import InvalidInput

QUERY_ID_HEADERS = ("query_id", "qid", "topic", "topic_id")
QUERY_HEADERS = ("query", "query_text", "user_query", "search_term", "keywords")

_ROLES = {"query_id": (*QUERY_ID_HEADERS, "id"), "query": (*QUERY_HEADERS, "text", "title")}
_MARKUPS = (
    re.compile(r"<num>(?:\s*Number:)?\s*([^\s<]+).*?<title>(?:\s*Topic:)?([^<]*)"),
    re.compile(r'<topic number="([^"]+)"[^>]*>\s*<query>([^<]*)'),
)
_TOPIC_LINE = re.compile(r"\s*(?P<topic>[^\s,;:]+)[\s,;:]+(?P<text>[^\t]*[^\s])")
"""Further columns may follow a tab."""
_QUOTED_LINE = re.compile(r'\s*"?(?P<topic>[^\s,;"]+)"?[,;]"(?P<text>(?:[^"]|"")*)"\s*')


def beir_topics(judgments: Path) -> Path | None:
    """Returns the queries of a BEIR dataset, if `judgments` is in the `qrels` folder of one."""
    folder = judgments.absolute().parent
    queries = folder.parent / "queries.jsonl"
    return queries if folder.name == "qrels" and queries.is_file() else None


def read_topics(db: Database, path: Path) -> dict[str, str]:
    """Reads each topic's query text from TREC's own markup, from a table, or from lines of an id and a text."""
    source = open_source(db, path, _ROLES)
    lines = [] if source.is_parquet or source.is_json else read_lines(db, source)
    for markup in _MARKUPS:
        marked_up = markup.findall(" ".join(lines))
        if marked_up:
            return {topic: html.unescape(text) for topic, text in marked_up}

    try:
        table = read_table(db, source, _ROLES, required=tuple(_ROLES))
    except MissingColumn:
        if not lines:
            raise
        return _by_topic(_parse_lines(lines), path)
    rows = db.execute(f"SELECT query_id, {unescape_formula_sql('query')} FROM {table.name} WHERE query IS NOT NULL")
    return _by_topic(rows.fetchall(), path)


def _parse_lines(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        quoted = _QUOTED_LINE.fullmatch(line)
        plain = _TOPIC_LINE.match(line)
        if quoted:
            yield quoted["topic"], quoted["text"].replace('""', '"')
        elif plain:
            yield plain["topic"], plain["text"]


def _by_topic(pairs: Iterable[tuple[str, str]], path: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    for topic, text in pairs:
        if texts.setdefault(topic, text) != text and topic:
            raise InvalidInput(f"{path} gives topic {topic} two texts, {texts[topic]!r} and {text!r}. Remove one.")
    return texts
