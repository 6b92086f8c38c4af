"""The forms of judgments that have one on each line, and no header: TREC's qrels, and RankLib's lists."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput

_QREL = re.compile(r"\s*(?P<topic>\S+)\s+(?:[\d.]+|Q0)\s+(?P<document>\S+)\s+(?P<grade>-?[\d.,]+)\s*", re.IGNORECASE)

_RANKLIB_START = re.compile(r"\s*(#|-?[\d.]+\s)\s*qid:")
_RANKLIB_JUDGMENT = re.compile(
    r"\s*(?P<grade>-?[\d.]+)\s+qid:(?P<topic>[^\s#]+)[^#]*#\s*(?:doc_?id\s*[=:]\s*(?P<letor_document>\S+).*|"
    r"(?P<document>\S+)(?P<comment>.*))"
)
_RANKLIB_QUERY = re.compile(r"\s*#\s*qid:(?P<topic>[^\s:]+):\s*(?P<text>.*?)(?:\*\d+)?\s*")
"""A comment that gives a query's text, and perhaps a weight after a star."""


class Line(NamedTuple):
    """One judgment, as text."""

    number: int
    query_id: str
    query: str | None
    doc_id: str
    grade: str


def is_qrels(head: Sequence[str]) -> bool:
    first_line = next((line for line in head if line.strip()), "")
    return _QREL.fullmatch(first_line) is not None


def is_ranklib(head: Sequence[str]) -> bool:
    return any(_RANKLIB_START.match(line) for line in head)


def parse_qrels(lines: Sequence[str], path: File) -> list[Line]:
    """Parses lines of a topic, a round of judging, a document and a grade."""
    parsed = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        qrel = _QREL.fullmatch(line)
        if qrel is None:
            raise InvalidInput(
                f"Line {number:,} of {path} is not 'topic 0 document grade', as its first is. Mend that."
            )
        parsed.append(Line(number, qrel["topic"], None, qrel["document"], qrel["grade"]))
    return parsed


def parse_ranklib(lines: Sequence[str], path: File, *, infer_text: bool) -> list[Line]:
    """Parses lines such as `3 qid:1 1:0.5 # sku-1 blue cup`, whose features are ignored.

    The query text comes from comments such as `# qid:1: blue cup`. With none of those, `infer_text` takes what
    follows the document, if the lines of a query show that this is the same for all, and so not the document's title.
    """
    declared: dict[str, str] = {}
    judgments = []
    for number, line in enumerate(lines, 1):
        query = _RANKLIB_QUERY.fullmatch(line)
        judgment = _RANKLIB_JUDGMENT.fullmatch(line)
        if query:
            declared[query["topic"]] = query["text"]
        elif judgment:
            judgments.append((number, judgment))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise InvalidInput(f"Line {number:,} of {path} is not RankLib's 'grade qid:1 # document'. Mend that.")

    texts = declared
    if infer_text and not declared:
        texts = _texts_in_comments([judgment for _, judgment in judgments])
    parsed = []
    for number, judgment in judgments:
        topic = judgment["topic"]
        document = judgment["document"] or judgment["letor_document"]
        parsed.append(Line(number, topic, texts.get(topic) or None, document, judgment["grade"]))
    return parsed


def _texts_in_comments(judgments: Sequence[re.Match[str]]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for judgment in judgments:
        comment = (judgment["comment"] or "").strip()
        text = re.sub(r'^"(.*)"$', r"\1", comment)
        if texts.setdefault(judgment["topic"], text) != text:
            return {}
    return texts if len(texts) < len(judgments) else {}
